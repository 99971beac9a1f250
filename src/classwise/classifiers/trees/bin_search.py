"""Finding the bin of each value: `np.searchsorted`, without its mispredicted branches.

The bins' upper edges are searched as a static B+ tree with `_FANOUT` keys a node, so one vector
comparison takes a value down a level (k-ary search: Schlegel, Gemulla and Lehner, 2009). The levels
lie end to end, from the bins up to the root, each padded with infinity to whole nodes. A block of
values goes down in step, so that no lookup waits for the one before it. With only a few bins, a
vector holds values instead.
"""

import numpy as np

from classwise.classifiers.trees.bins import MAX_BINS, Bins, choose_bins
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, trailing_zeros, write
from classwise.runtime.vector import bits, load

_FANOUT_BITS = 4
_FANOUT = 1 << _FANOUT_BITS
_MAX_LEVELS = 8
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
    """Fill in the bins from column `first` on, and return the code of each value.

    The columns lie end to end in `values`, and each is sorted in `ordered`. A column's other rows
    are zeros.
    """
    max_runs = max(int((indptr[1:] - indptr[:-1]).max()) + 2, MAX_BINS)
    edges = np.empty(max_runs + max_runs // (_FANOUT - 1) + _FANOUT * _MAX_LEVELS, values.dtype)
    ends, codes = np.empty(max_runs, np.int32), np.empty(len(values), np.uint32)
    _code(values, ordered, indptr, n_rows, limit, bins, first, edges, ends, codes)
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
    edges: np.ndarray,
    ends: np.ndarray,
    codes: np.ndarray,
) -> None:
    for i in range(len(indptr) - 1):
        start, stop = indptr[i], indptr[i + 1]
        count = choose_bins(ordered[start:stop], n_rows, limit, bins, first + i, edges, ends)
        n_levels, end = _add_levels(edges, count)
        for at in range(start, stop, _BLOCK):
            block = slice(at, min(at + _BLOCK, stop))
            _search(values[block], edges[:end], count, n_levels, codes[block])


def search_sorted(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `edges.searchsorted(values)`, for at most `MAX_BINS` edges that end in infinity.

    >>> search_sorted(np.array([0.1, np.inf]), np.array([0, 0.1, np.nan], np.float32)).tolist()
    [0, 1, 2]
    """
    tree = np.empty(_FANOUT * (_FANOUT + 1), values.dtype)
    own, codes = tree[: len(edges)], np.empty(len(values), np.uint32)
    with np.errstate(over="ignore"):
        own[:] = edges
    own[own > edges] = np.nextafter(own[own > edges], -np.inf)  # Rounded down, they order alike.
    _search_all(values, tree, len(edges), codes)
    return codes


@kernel
def _search_all(values: np.ndarray, edges: np.ndarray, count: int, codes: np.ndarray) -> None:
    n_levels, end = _add_levels(edges, count)
    for at in range(0, len(values), _BLOCK):
        _search(values[at : at + _BLOCK], edges[:end], count, n_levels, codes[at : at + _BLOCK])


@inline
def _level_size(count: int, level: int) -> int:
    return ((max(count - 1, 0) >> (_FANOUT_BITS * (level + 1))) + 1) * _FANOUT


@inline
def _add_levels(edges: np.ndarray, count: int) -> tuple[int, int]:
    """Build the tree over the first `count` values; return its number of levels, and its end."""
    start, filled, level = 0, count, 0
    while True:
        size = _level_size(count, level)
        for i in range(start + filled, start + size):
            edges[i] = np.inf
        if size == _FANOUT:
            return level + 1, start + size
        for node in range(size // _FANOUT):
            write(edges, start + size + node, read(edges, start + node * _FANOUT + _FANOUT - 1))
        start, filled, level = start + size, size // _FANOUT, level + 1


@inline
def _search(
    values: np.ndarray, edges: np.ndarray, count: int, n_levels: int, codes: np.ndarray
) -> None:
    for i in range(len(values)):
        codes[i] = 0
    if count <= _FEW_BINS:
        for edge in edges[: max(count - 1, 0)]:
            for i in range(len(values)):
                codes[i] += np.uint32(edge < values[i])
    else:
        start = len(edges)
        for level in range(n_levels - 1, -1, -1):
            start -= _level_size(count, level)
            for i in range(len(values)):
                node = read(codes, i) * _FANOUT
                passed = bits(load(edges, start + node, _FANOUT) < read(values, i))
                write(codes, i, node + trailing_zeros(~passed))
    for i in range(len(values)):
        codes[i] = np.uint32(count) if np.isnan(values[i]) else codes[i]
