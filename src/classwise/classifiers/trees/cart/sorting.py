"""Sorting a node's entries by code.

Where codes and classes are few beside the entries, a histogram merges the entries that agree in
both. Otherwise a least-significant-digit radix sort orders them; a library's sort would allocate,
and compare. The result is an array of keys, each of them `(code - lowest) << 32 | entry`.
"""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.cart.state import Entries, ScanBuffers
from classwise.runtime.jit import inline
from classwise.runtime.scalar import leading_zeros, trailing_zeros
from classwise.runtime.vector import bits, load, splat, store

RADIX_BITS = 11
_MAX_CELLS = 1 << 15
_CELLS_PER_ENTRY = 8
_MASK_BITS = 64


def buffer_sizes(n_entries: int, n_cells: int) -> tuple[int, int, int]:
    """Return the most histogram cells, entries made from them, and keys, that sorting may use.

    `n_cells` is the most codes of any feature times the number of classes.
    """
    touched = min(_CELLS_PER_ENTRY * n_entries, n_cells, _MAX_CELLS)
    merged = min(n_entries, touched)
    return touched + _MASK_BITS, merged, merged if n_cells <= _MAX_CELLS else n_entries


@inline
def bit_length(value: int) -> int:
    """Count the bits of a non-negative integer."""
    return 64 - leading_zeros(uint64(value))


@inline
def suits_histogram(n_cells: int, n_entries: int) -> bool:
    """Return whether the cells are few enough, beside the entries, to be worth going through."""
    return n_cells <= min(_CELLS_PER_ENTRY * n_entries, _MAX_CELLS)


@inline
def sort_entries(
    entries: Entries,
    first: int,
    stop: int,
    lowest: int,
    span: int,
    n_labels: int,
    buffers: ScanBuffers,
) -> int:
    """Sort the entries `first:stop`, whose codes lie in `span` from `lowest`; count the keys."""
    codes = entries.codes[first:stop]
    labels, packed = entries.labels[first:], entries.packed[first:]
    if not suits_histogram(span * n_labels, len(codes)):
        _radix_sort(codes, first, lowest, span, buffers)
        return len(codes)
    for i in range(len(codes)):
        buffers.histogram[uint64((codes[i] - lowest) * n_labels + labels[i])] += packed[i]
    return _histogram_to_entries(buffers.histogram, span, n_labels, entries, stop, buffers.keys)


@inline
def _histogram_to_entries(
    histogram: np.ndarray, span: int, n_labels: int, entries: Entries, first: int, keys: np.ndarray
) -> int:
    """Empty the histogram into entries from `first` on."""
    labels, packed = entries.labels[first:], entries.packed[first:]
    count, reciprocal = 0, (1 << 32) // n_labels + 1
    for start in range(0, span * n_labels, _MASK_BITS):
        occupied = int64(bits(load(histogram, start, _MASK_BITS) != 0))
        while occupied:
            cell = start + trailing_zeros(uint64(occupied))
            code = (cell * reciprocal) >> 32  # cell // n_labels
            labels[uint64(count)] = cell - code * n_labels
            packed[uint64(count)] = histogram[uint64(cell)]
            keys[uint64(count)] = code << 32 | (first + count)
            count, occupied = count + 1, occupied & (occupied - 1)
        store(histogram, start, splat(int64(0), _MASK_BITS))
    return count


@inline
def _radix_sort(codes: np.ndarray, first: int, lowest: int, span: int, space: ScanBuffers) -> None:
    source, target, counts = space.keys, space.spare_keys, space.digit_counts
    n_bits, widest = bit_length(span - 1), min(bit_length(len(codes)), RADIX_BITS)
    n_passes = (n_bits + widest - 1) // widest
    digit_bits = (n_bits + n_passes - 1) // n_passes
    mask = (1 << digit_bits) - 1
    if n_passes % 2:  # The last pass must write to `keys`.
        source, target = target, source
    for i in range(len(codes)):
        source[i] = (codes[i] - lowest) << 32 | (first + i)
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
            position = counts[slot]
            target[uint32(position)], counts[slot] = key, position + 1
        source, target = target, source
