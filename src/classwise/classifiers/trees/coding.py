"""Giving each value of some columns the code of its bin.

The bins' greatest values are searched as a tree with `_FAN` branches a node, so that one vector
comparison takes a value down a level. The levels lie end to end, from the bins up to the root, each
padded with infinity to whole nodes. A block of values goes down in step, so that no lookup waits
for the one before it. With only a few bins, a vector holds values instead.
"""

import numpy as np

from classwise.classifiers.trees.bins import MAX_BINS, Bins, choose_bins
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, trailing_zeros, write
from classwise.runtime.vector import bits, load

_FAN_BITS = 4
_FAN = 1 << _FAN_BITS
_MOST_LEVELS = 8
_FEW_BINS = 8
_BLOCK = 512


def code_columns(
    values: np.ndarray,
    ordered: np.ndarray,
    indptr: np.ndarray,
    n_rows: int,
    limit: int,
    bins: Bins,
    first: int,
) -> np.ndarray:
    """Fill in the bins from column `first` on, and give the code of each value.

    The columns lie end to end in `values`, and each is sorted in `ordered`. A column's other rows
    are zeros.
    """
    most = max(int((indptr[1:] - indptr[:-1]).max()) + 2, MAX_BINS)
    tops = np.empty(most + most // (_FAN - 1) + _FAN * _MOST_LEVELS, values.dtype)
    ends, codes = np.empty(most, np.int32), np.empty(len(values), np.uint32)
    _code(values, ordered, indptr, n_rows, limit, bins, first, tops, ends, codes)
    return codes


@kernel
def _code(
    values: np.ndarray,
    ordered: np.ndarray,
    indptr: np.ndarray,
    n_rows: int,
    limit: int,
    bins: Bins,
    first: int,
    tops: np.ndarray,
    ends: np.ndarray,
    codes: np.ndarray,
) -> None:
    for i in range(len(indptr) - 1):
        start, stop = indptr[i], indptr[i + 1]
        count = choose_bins(ordered[start:stop], n_rows, limit, bins, first + i, tops, ends)
        n_levels, end = _add_levels(tops, count)
        for at in range(start, stop, _BLOCK):
            block = slice(at, min(at + _BLOCK, stop))
            _search(values[block], tops[:end], count, n_levels, codes[block])


@inline
def _level_size(count: int, level: int) -> int:
    return ((max(count - 1, 0) >> _FAN_BITS * (level + 1)) + 1) * _FAN


@inline
def _add_levels(tops: np.ndarray, count: int) -> tuple[int, int]:
    """Build the tree over the first `count` values; give its number of levels, and its end."""
    start, filled, level = 0, count, 0
    while True:
        size = _level_size(count, level)
        for i in range(start + filled, start + size):
            tops[i] = np.inf
        if size == _FAN:
            return level + 1, start + size
        for node in range(size // _FAN):
            write(tops, start + size + node, read(tops, start + node * _FAN + _FAN - 1))
        start, filled, level = start + size, size // _FAN, level + 1


@inline
def _search(
    values: np.ndarray, tops: np.ndarray, count: int, n_levels: int, codes: np.ndarray
) -> None:
    for i in range(len(values)):
        codes[i] = 0
    if count <= _FEW_BINS:
        for top in tops[: max(count - 1, 0)]:
            for i in range(len(values)):
                codes[i] += np.uint32(top < values[i])
    else:
        start = len(tops)
        for level in range(n_levels - 1, -1, -1):
            start -= _level_size(count, level)
            for i in range(len(values)):
                node = read(codes, i) * _FAN
                passed = bits(load(tops, start + node, _FAN) < read(values, i))
                write(codes, i, node + trailing_zeros(~passed))
    for i in range(len(values)):
        codes[i] = np.uint32(count) if np.isnan(values[i]) else codes[i]
