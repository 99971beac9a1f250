"""Putting a node's entries in order of code.

Where codes and classes are few beside the entries, a histogram merges the entries that agree in
both. Otherwise they are sorted by radix. The result is a run of keys, each of them
`(code - lowest) << 32 | entry`.
"""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.cart.layout import Entries, Sorter
from classwise.runtime.jit import inline
from classwise.runtime.scalar import leading_zeros, trailing_zeros
from classwise.runtime.vector import bits, load, splat, store

RADIX_BITS = 11
_MOST_CELLS = 1 << 15
_CELLS_PER_ENTRY = 8
_WORD = 64


def room_needed(n_entries: int, n_cells: int) -> tuple[int, int, int]:
    """Give the most histogram cells, entries made from them, and keys, that ordering may use.

    `n_cells` is the most codes of any feature times the number of classes.
    """
    touched = min(_CELLS_PER_ENTRY * n_entries, n_cells, _MOST_CELLS)
    merged = min(n_entries, touched)
    return touched + _WORD, merged, merged if n_cells <= _MOST_CELLS else n_entries


@inline
def bit_length(value: int) -> int:
    """Count the bits of a non-negative integer."""
    return 64 - leading_zeros(uint64(value))


@inline
def suits_histogram(n_cells: int, n_entries: int) -> bool:
    """Say whether the cells are few enough, beside the entries, to be worth going through."""
    return n_cells <= min(_CELLS_PER_ENTRY * n_entries, _MOST_CELLS)


@inline
def order_entries(
    entries: Entries, first: int, stop: int, lowest: int, span: int, n_labels: int, sorter: Sorter
) -> int:
    """Order the entries `first:stop`, whose codes lie in `span` from `lowest`; count the keys."""
    codes, labels, masses = (
        entries.codes[first:stop],
        entries.labels[first:],
        entries.masses[first:],
    )
    if not suits_histogram(span * n_labels, len(codes)):
        _radix_sort(codes, first, lowest, span, sorter)
        return len(codes)
    for i in range(len(codes)):
        sorter.histogram[uint64((codes[i] - lowest) * n_labels + labels[i])] += masses[i]
    return _list_cells(sorter.histogram, span, n_labels, entries, stop, sorter.keys)


@inline
def _list_cells(
    histogram: np.ndarray, span: int, n_labels: int, entries: Entries, first: int, keys: np.ndarray
) -> int:
    """Empty the histogram into entries from `first` on."""
    labels, masses = entries.labels[first:], entries.masses[first:]
    count, reciprocal = 0, (1 << 32) // n_labels + 1
    for word in range(0, span * n_labels, _WORD):
        occupied = int64(bits(load(histogram, word, _WORD) != 0))
        while occupied:
            cell = word + trailing_zeros(uint64(occupied))
            code = cell * reciprocal >> 32
            labels[uint64(count)] = cell - code * n_labels
            masses[uint64(count)] = histogram[uint64(cell)]
            keys[uint64(count)] = code << 32 | first + count
            count, occupied = count + 1, occupied & occupied - 1
        store(histogram, word, splat(int64(0), _WORD))
    return count


@inline
def _radix_sort(codes: np.ndarray, first: int, lowest: int, span: int, sorter: Sorter) -> None:
    source, target, counts = sorter.keys, sorter.spare, sorter.counts
    n_bits, widest = bit_length(span - 1), min(bit_length(len(codes)), RADIX_BITS)
    n_passes = (n_bits + widest - 1) // widest
    digit_bits = (n_bits + n_passes - 1) // n_passes
    mask = (1 << digit_bits) - 1
    if n_passes & 1:
        source, target = target, source
    for i in range(len(codes)):
        source[i] = (codes[i] - lowest) << 32 | first + i
    for step in range(n_passes):
        shift = 32 + step * digit_bits
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(len(codes)):
            counts[uint64(source[i] >> shift & mask)] += 1
        total = int64(0)
        for digit in range(mask + 1):
            counts[digit], total = total, total + counts[digit]
        for i in range(len(codes)):
            key = source[i]
            slot = uint64(key >> shift & mask)
            place = counts[slot]
            target[uint32(place)], counts[slot] = key, place + 1
        source, target = target, source
