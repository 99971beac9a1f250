"""Reading one feature's bin codes for the samples of a node.

Dense codes are kept both ways: a large node reads along a column, and a small one across its few
rows, which then stay in the cache for its whole subtree. A sparse feature is searched for in each
row of a small node. A larger node goes down the column instead, with one entry a class for all the
zeros, and knows its own rows by their mark. A split on a rare word separates only a few rows, so
only the smaller child marks its rows anew.

`sparse` is None for a dense matrix, which leaves the sparse code uncompiled.
"""

import numpy as np
from numba import int32, int64, uint32, uint64

from classwise.classifiers.trees.cart.node_stats import pack_weight
from classwise.classifiers.trees.cart.state import CartWorkspace, FeatureCodes, SparseCodes
from classwise.runtime import vector
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import trailing_zeros
from classwise.runtime.structs import Struct
from classwise.runtime.vector import LANES, bits, iota, load, splat, where

_SMALL_NODE_RATIO = 32  # A node with this many times fewer than all rows reads across them.
_CELLS_PER_LOOKUP = 8


@inline
def read_codes(
    matrix: FeatureCodes,
    sparse: SparseCodes | None,
    feature: int,
    samples: np.ndarray,
    work: CartWorkspace,
) -> None:
    """Write each sample's code to its entry."""
    position, codes = matrix.positions[feature], work.entries.codes
    if sparse is not None:
        if is_short(sparse, feature, len(samples)):
            _scatter_and_gather(sparse, feature, samples, work.members.column, codes)
        else:
            _search_rows(sparse, feature, samples, codes)
    elif position < 0:
        _gather(matrix.ranks[~position], samples, codes)
    elif len(samples) * _SMALL_NODE_RATIO < len(matrix.by_row):
        _gather(matrix.by_row[:, position], samples, codes)
    else:
        _gather(matrix.by_column[position], samples, codes)


@inline
def _gather(column: np.ndarray, samples: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(samples)):
        codes[i] = column[uint32(samples[i])]


@subroutine
def _scatter_and_gather(
    sparse: SparseCodes, feature: int, samples: np.ndarray, column: np.ndarray, codes: np.ndarray
) -> None:
    start, stop = sparse.column_starts[feature], sparse.column_starts[feature + 1]
    rows, stored = sparse.rows[start:stop], sparse.column_codes[start:stop]
    zero = sparse.zero_bin[feature]  # XOR with it makes a 0 in `column` stand for its bin.
    for i in range(len(rows)):
        column[rows[i]] = stored[i] ^ zero
    for i in range(len(samples)):
        codes[i] = column[uint32(samples[i])] ^ zero
    for row in rows:
        column[row] = 0


@subroutine
def _search_rows(sparse: SparseCodes, feature: int, samples: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(samples)):
        row = uint32(samples[i])
        at, size = sparse.row_starts[row], sparse.row_starts[row + 1] - sparse.row_starts[row]
        while size > 1:  # A binary search with no branch to mispredict.
            at += (size >> 1) * (sparse.columns[uint64(at + (size >> 1))] <= feature)
            size -= size >> 1
        stored = size > 0 and sparse.columns[at] == feature
        codes[i] = sparse.row_codes[at] if stored else sparse.zero_bin[feature]


@inline
def value_of(matrix: FeatureCodes, feature: int, sample: int) -> float:
    """Return a sample's own value of a ranked feature."""
    at = uint64(uint32(sample) * matrix.row_step + feature * matrix.column_step)
    return matrix.values32[at] if len(matrix.values32) else matrix.values64[at]


@inline
def bin_edge(
    matrix: FeatureCodes,
    edges: np.ndarray,
    feature: int,
    code: int,
    samples: np.ndarray,
    codes: np.ndarray,
) -> float:
    """Look a bin up in `lower` or `upper`. A ranked column's is the value of any sample in it."""
    if matrix.positions[feature] >= 0:
        return edges[uint64(matrix.bin_starts[feature] + code)]
    i = 0
    while bits(load(codes, i) == code) == 0:
        i += LANES
    return value_of(matrix, feature, samples[i + trailing_zeros(bits(load(codes, i) == code))])


@inline
def code_range(codes: np.ndarray, count: int, above: int, below: int) -> tuple[int, int]:
    """Return the lowest code that is over `above`, and the highest that is under `below`."""
    lowest, highest = splat(int32(2**31 - 1)), splat(int32(-1))
    for i in range(0, count, LANES):
        some, inside = load(codes, i), iota(np.int32) < count - i
        lowest = where(inside & (some > above), vector.minimum(lowest, some), lowest)
        highest = where(inside & (some < below), vector.maximum(highest, some), highest)
    return int64(vector.smallest(lowest)), int64(vector.largest(highest))


@inline
def mark_rows(node: Struct, work: CartWorkspace) -> None:
    """Give a node a mark of its own."""
    node.mark = mark = node.index
    for sample in work.tree.samples[node.start : node.stop]:
        work.members.marks[uint32(sample)] = mark


@inline
def index_node(node: Struct, search: Struct, work: CartWorkspace) -> None:
    """Prepare for sparse columns to pick out a node's rows, and to number their classes."""
    if node.index == work.progress[0].root:
        mark_rows(node, work)
    for label in range(search.n_present):
        work.members.labels[work.classes.labels[label]] = label


@inline
def is_short(sparse: SparseCodes, feature: int, n_samples: int) -> bool:
    """Return whether going down a sparse column costs less than searching the node's rows."""
    stored = sparse.column_starts[feature + 1] - sparse.column_starts[feature]
    return stored < n_samples * _CELLS_PER_LOOKUP


@inline
def write_entries(
    sparse: SparseCodes, feature: int, labels: np.ndarray, first: int, work: CartWorkspace
) -> int:
    """Write a sparse column's entries from `first` on; return their end."""
    entries, members, zeros = work.entries, work.members, work.classes.left
    search, mark, stop = work.search[0], work.node[0].mark, first
    work.progress[0].budget -= sparse.column_starts[feature + 1] - sparse.column_starts[feature]
    for cell in range(sparse.column_starts[feature], sparse.column_starts[feature + 1]):
        row = sparse.rows[cell]
        if members.marks[row] == mark:
            packed = pack_weight(work.tree.weights[row], search.scale, search.count_bits)
            for label in labels[row]:
                entries.codes[stop] = sparse.column_codes[cell]
                entries.labels[stop] = members.labels[label]
                entries.packed[stop] = packed
                stop += 1
    if stop == first:
        return stop
    for label in range(search.n_present):
        zeros[label] = work.classes.totals[label]
    for entry in range(first, stop):
        zeros[entries.labels[entry]] -= entries.packed[entry]
    for label in range(search.n_present):
        entries.codes[stop] = sparse.zero_bin[feature]
        entries.labels[stop], entries.packed[stop] = label, zeros[label]
        stop += zeros[label] != 0
    return stop
