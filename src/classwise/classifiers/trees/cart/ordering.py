"""Putting a node's entries in order of code, by the cheapest of three methods.

Where codes and classes are few beside the entries, a histogram merges the entries that agree in
both. Otherwise a handful are ranked against each other in vector registers, and more are sorted by
radix. None of the three branches on the data. The result is a run of keys,
`(code - lowest) << 32 | entry`, in the upper half of the keys; the lower half is spare.
"""

import numpy as np
from numba import int32, int64, uint32, uint64

from classwise.classifiers.trees.cart.layout import Entries, Sorter
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import leading_zeros
from classwise.runtime.vector import LANES, iota, load, splat, store, where

HISTOGRAM_CELLS = 1 << 15
RADIX_BITS = 11
RANKED = 4 * LANES
_RANK_BITS = RANKED.bit_length() - 1
CELLS_PER_ENTRY = 4


@inline
def bit_length(value: int) -> int:
    """Count the bits of a non-negative integer."""
    return 64 - leading_zeros(uint64(value))


@inline
def order_entries(
    entries: Entries, first: int, stop: int, lowest: int, span: int, n_labels: int, sorter: Sorter
) -> int:
    """Order the entries `first:stop`, whose codes lie in `span` from `lowest`; count the keys."""
    count, codes, half = stop - first, entries.codes[first:stop], len(sorter.keys) // 2
    keys = sorter.keys[half:]
    if span * n_labels <= min(CELLS_PER_ENTRY * count, HISTOGRAM_CELLS):
        labels, masses = entries.labels[first:], entries.masses[first:]
        _accumulate(codes, labels, masses, lowest, n_labels, sorter.histogram)
        return _list_cells(sorter.histogram, span, n_labels, entries, stop, keys)
    if count <= RANKED and span < 1 << (31 - _RANK_BITS):
        _rank(codes, first, lowest, sorter.counts, keys)
    else:
        _radix_sort(codes, first, lowest, span, sorter.counts, keys, sorter.keys)
    return count


@inline
def _accumulate(
    codes: np.ndarray,
    labels: np.ndarray,
    masses: np.ndarray,
    lowest: int,
    n_labels: int,
    histogram: np.ndarray,
) -> None:
    for i in range(len(codes)):
        histogram[uint64((codes[i] - lowest) * n_labels + labels[i])] += masses[i]


@inline
def _list_cells(
    histogram: np.ndarray, span: int, n_labels: int, entries: Entries, first: int, keys: np.ndarray
) -> int:
    """Empty the histogram into entries from `first` on."""
    count = code = label = 0
    for cell in range(span * n_labels):
        mass, histogram[cell] = histogram[cell], 0
        entries.labels[uint64(first + count)] = label
        entries.masses[uint64(first + count)] = mass
        keys[uint64(count)] = code << 32 | first + count
        count += mass != 0
        wraps = label + 1 == n_labels
        code, label = code + wraps, 0 if wraps else label + 1
    return count


@inline
def _rank(codes: np.ndarray, first: int, lowest: int, ranks: np.ndarray, keys: np.ndarray) -> None:
    """Place each entry by counting those below it. Lanes past the last entry are ignored."""
    distinct = (load(codes, 0, RANKED) - lowest) << _RANK_BITS | iota(np.int32, RANKED)
    store(ranks, 0, distinct)
    below = splat(int32(0), RANKED)
    for i in range(len(codes)):
        below = where(distinct > ranks[i], below + 1, below)
    store(ranks, 0, below)
    for i in range(len(codes)):
        keys[uint32(ranks[i])] = (codes[i] - lowest) << 32 | first + i


@subroutine
def _radix_sort(
    codes: np.ndarray,
    first: int,
    lowest: int,
    span: int,
    counts: np.ndarray,
    keys: np.ndarray,
    spare: np.ndarray,
) -> None:
    n_bits, widest = bit_length(span - 1), min(bit_length(len(codes)) + 1, RADIX_BITS)
    n_passes = (n_bits + widest - 1) // widest
    digit_bits = (n_bits + n_passes - 1) // n_passes
    mask = (1 << digit_bits) - 1
    source, target = (spare, keys) if n_passes & 1 else (keys, spare)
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
