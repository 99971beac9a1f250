"""Reading one feature's codes for the items of a node.

Dense codes are kept both ways: a large node reads along a column, and a small one across its few
rows, which then stay in the cache for its whole subtree. A sparse feature is looked up in each row
of a small node. For a larger node its column is listed, with one entry a class for all the zeros.
A split on a rare word parts only a few rows from the rest, so the larger child keeps its parent's
mark on its rows, by which a column picks them out.

`cells` is None for a dense matrix, which leaves the sparse code uncompiled.
"""

import numpy as np
from numba import int32, int64, uint32, uint64

from classwise.classifiers.trees.cart.layout import Cells, Matrix, Record, Workspace
from classwise.classifiers.trees.cart.weighing import mass_of
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import trailing_zeros
from classwise.runtime.vector import (
    LANES,
    bits,
    iota,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    where,
)

_ROWS_PER_SMALL_NODE_ITEM = 32
_CELLS_PER_LOOKUP = 8


@inline
def read_codes(
    matrix: Matrix, cells: Cells | None, feature: int, items: np.ndarray, work: Workspace
) -> None:
    """Write each item's code to its entry."""
    place, codes = matrix.places[feature], work.entries.codes
    if cells is not None:
        if is_worth_listing(cells, feature, len(items)):
            _spread_and_gather(cells, feature, items, work.members.line, codes)
        else:
            _look_up(cells, feature, items, codes)
    elif place < 0:
        _gather(matrix.fine[~place], items, codes)
    elif len(items) * _ROWS_PER_SMALL_NODE_ITEM < len(matrix.by_row):
        _gather(matrix.by_row[:, place], items, codes)
    else:
        _gather(matrix.by_column[place], items, codes)


@inline
def _gather(column: np.ndarray, items: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(items)):
        codes[i] = column[uint32(items[i])]


@subroutine
def _spread_and_gather(
    cells: Cells, feature: int, items: np.ndarray, line: np.ndarray, codes: np.ndarray
) -> None:
    start, stop = cells.column_starts[feature], cells.column_starts[feature + 1]
    rows, stored, zero = (
        cells.rows[start:stop],
        cells.column_codes[start:stop],
        cells.zero_bin[feature],
    )
    for i in range(len(rows)):
        line[rows[i]] = stored[i] ^ zero
    for i in range(len(items)):
        codes[i] = line[uint32(items[i])] ^ zero
    for row in rows:
        line[row] = 0


@subroutine
def _look_up(cells: Cells, feature: int, items: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(items)):
        row = uint32(items[i])
        at, size = cells.row_starts[row], cells.row_starts[row + 1] - cells.row_starts[row]
        while size > 1:
            at += (size >> 1) * (cells.columns[uint64(at + (size >> 1))] <= feature)
            size -= size >> 1
        stored = size > 0 and cells.columns[at] == feature
        codes[i] = cells.row_codes[at] if stored else cells.zero_bin[feature]


@inline
def value_of(matrix: Matrix, feature: int, item: int) -> float:
    """Give an item's own value of a fine feature."""
    at = uint64(uint32(item) * matrix.row_step + feature * matrix.column_step)
    return matrix.singles[at] if len(matrix.singles) else matrix.doubles[at]


@inline
def bound_of(
    matrix: Matrix,
    bounds: np.ndarray,
    feature: int,
    code: int,
    items: np.ndarray,
    codes: np.ndarray,
) -> float:
    """Look a bin up in `lower` or `upper`. A fine one is the value of any item with its code."""
    if matrix.places[feature] >= 0:
        return bounds[uint64(matrix.bin_starts[feature] + code)]
    i = 0
    while bits(load(codes, i) == code) == 0:
        i += LANES
    return value_of(matrix, feature, items[i + trailing_zeros(bits(load(codes, i) == code))])


@inline
def code_range(codes: np.ndarray, count: int, above: int, below: int) -> tuple[int, int]:
    """Give the lowest code that is over `above`, and the highest that is under `below`."""
    lowest, highest = splat(int32(2**31 - 1)), splat(int32(-1))
    for i in range(0, count, LANES):
        some, inside = load(codes, i), iota(np.int32) < count - i
        lowest = where(inside & (some > above), minimum(lowest, some), lowest)
        highest = where(inside & (some < below), maximum(highest, some), highest)
    return int64(smallest(lowest)), int64(largest(highest))


@inline
def mark_rows(node: Record, work: Workspace) -> None:
    """Give a node a mark of its own."""
    node.mark = mark = node.index
    for item in work.sample.items[node.start : node.stop]:
        work.members.marks[uint32(item)] = mark


@inline
def note_members(node: Record, search: Record, work: Workspace) -> None:
    """Prepare for sparse columns to pick out a node's rows, and to number their classes."""
    if node.index == work.progress[0].root:
        mark_rows(node, work)
    for label in range(search.n_present):
        work.members.labels[work.classes.labels[label]] = label


@inline
def is_worth_listing(cells: Cells, feature: int, n_items: int) -> bool:
    """Say whether going down a sparse column costs less than searching the node's rows."""
    stored = cells.column_starts[feature + 1] - cells.column_starts[feature]
    return stored < n_items * _CELLS_PER_LOOKUP


@inline
def list_column(
    cells: Cells, feature: int, labels: np.ndarray, first: int, search: Record, work: Workspace
) -> int:
    """Write a sparse column's entries from `first` on; give their end."""
    entries, members, zeros = work.entries, work.members, work.classes.left
    mark, stop = work.node[0].mark, first
    work.progress[0].budget -= cells.column_starts[feature + 1] - cells.column_starts[feature]
    for cell in range(cells.column_starts[feature], cells.column_starts[feature + 1]):
        row = cells.rows[cell]
        if members.marks[row] == mark:
            mass = mass_of(work.sample.weights[row], search.scale, search.count_bits)
            for label in labels[row]:
                entries.codes[stop] = cells.column_codes[cell]
                entries.labels[stop] = members.labels[label]
                entries.masses[stop] = mass
                stop += 1
    if stop == first:
        return stop
    for label in range(search.n_present):
        zeros[label] = work.classes.totals[label]
    for entry in range(first, stop):
        zeros[entries.labels[entry]] -= entries.masses[entry]
    for label in range(search.n_present):
        entries.codes[stop] = cells.zero_bin[feature]
        entries.labels[stop], entries.masses[stop] = label, zeros[label]
        stop += zeros[label] != 0
    return stop
