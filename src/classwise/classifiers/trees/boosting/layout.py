"""Where each bin lives in a histogram, and which cells each row adds to.

Features are sorted by their number of bins and cut into groups of `GROUP`. A group's part of the
histogram has a *line* of `GROUP` cells for each bin, a lane for each feature, so one vector scans
all its features at once. Line 0 is for missing values, and line `b + 1` for bin `b`.

Neighbouring groups form a block that fits the fastest cache. For each block, a row lists the cells
that it adds to as 16-bit offsets. A bin that holds most of a column's rows is left out, and found
later by subtraction, so one-hot and sparse columns cost only their other cells. The lists are
padded to one width with cells of a spare line at the block's start.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.codes import Codes, line_of
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import aligned_empty, round_up

GROUP = 16
MAX_LINES = 257
UNROLL = 4

_CACHED_CELLS = 5500
_ADDRESSABLE_CELLS = 1 << 16
_ENTRIES_WORTH_A_PASS = 8
_SAMPLE_ROWS = 256
_TILE_ROWS = 512
_CELLS_PER_TASK = 1 << 20


def fields(**dtypes: type) -> np.dtype:
    """Give the dtype of a record whose fields a kernel reads by name."""
    return np.dtype(list(dtypes.items()), align=True)


# `skipped` is the code that rows leave out, or -1; `cell` is the feature's lane of line 0.
_LANE = fields(feature=np.int32, n_bins=np.int32, skipped=np.int32, cell=np.int32)
_GROUP = fields(cell=np.int64, n_lines=np.int64, n_sides=np.int64, categorical=bool, skips=bool)
_BLOCK = fields(cell=np.int64, stop=np.int64, entry=np.int64, width=np.int64)


class Layout(NamedTuple):
    """The shape of a histogram. A lane that no feature fills has no bins."""

    lanes: np.ndarray
    groups: np.ndarray
    lane_of: np.ndarray  # for each feature
    monotone: np.ndarray  # for each lane: -1, 0 or 1


class Cells(NamedTuple):
    """The cells of each row, block after block."""

    blocks: np.ndarray
    entries: np.ndarray


def lay_out(
    codes: Codes, n_rows: int, bins: Bins, monotone: np.ndarray, n_jobs: int | None
) -> tuple[Layout, Cells]:
    """Arrange the histogram of a binned matrix, and list the cells of its first `n_rows`."""
    feature = _deal_lanes(bins)
    used = feature >= 0
    skipped, share_listed = _dominant_codes(codes, n_rows)

    def by_group(values: np.ndarray, unused: int = 0) -> np.ndarray:
        return np.where(used, values[feature], unused).reshape(-1, GROUP)

    lanes, groups = np.zeros(len(feature), _LANE), np.zeros(len(feature) // GROUP, _GROUP)
    lanes["feature"], lanes["n_bins"] = feature, by_group(bins.counts).ravel()
    lanes["skipped"] = by_group(skipped, -1).ravel()
    groups["categorical"] = categorical = by_group(bins.categorical).any(axis=1)
    # Sorted categories need a line more: missing is one of them, and line 0 pools the rare ones.
    groups["n_lines"] = by_group(bins.counts).max(axis=1) + 1 + categorical
    groups["n_sides"] = 1 + (categorical | by_group(bins.has_missing).any(axis=1))
    groups["skips"] = by_group(skipped >= 0).any(axis=1)
    groups["cell"], blocks = _cut_blocks(groups["n_lines"], by_group(share_listed).sum(axis=1))
    lanes["cell"] = (groups["cell"][:, None] + np.arange(GROUP)).ravel()
    lane_of = np.argsort(feature)[-len(bins.counts) :]
    layout = Layout(lanes, groups, lane_of, by_group(monotone).ravel().astype(np.float32))
    return layout, _list_cells(codes, n_rows, lanes[used], blocks, n_jobs)


def _deal_lanes(bins: Bins) -> np.ndarray:
    """Give the feature of each lane, or -1. Numbers and categories never share a group."""
    order = np.argsort(-bins.counts, kind="stable")
    kinds = order[~bins.categorical[order]], order[bins.categorical[order]]
    return np.concatenate([part for k in kinds for part in (k, np.full(-len(k) % GROUP, -1))])


def _dominant_codes(codes: Codes, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the code that fills most of each column, or -1, and the share of rows to list."""
    sample = np.sort(codes.sample(slice(0, n_rows, -(-n_rows // _SAMPLE_ROWS))), kind="stable")
    median = sample[:, sample.shape[1] // 2].astype(np.int32)
    others = (sample != median[:, None]).mean(axis=1)
    return np.where(others < 0.5, median, -1), np.where(others < 0.5, others, 1)


def _cut_blocks(n_lines: np.ndarray, n_listed: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Give the first cell of each group, and the blocks."""
    firsts, starts, cell, entries = [], [0], GROUP, 0.0
    for size, listed in zip((n_lines * GROUP).tolist(), n_listed.tolist(), strict=True):
        room = _CACHED_CELLS if entries >= _ENTRIES_WORTH_A_PASS else _ADDRESSABLE_CELLS
        if cell + size - starts[-1] > room:
            starts.append(cell)
            cell, entries = cell + GROUP, 0.0
        firsts.append(cell)
        cell, entries = cell + size, entries + listed
    blocks = np.zeros(len(starts), _BLOCK)
    blocks["cell"], blocks["stop"] = starts, [*starts[1:], cell]
    return firsts, blocks


def _list_cells(
    codes: Codes, n_rows: int, lanes: np.ndarray, blocks: np.ndarray, n_jobs: int | None
) -> Cells:
    members = np.split(lanes, np.searchsorted(lanes["cell"], blocks["cell"][1:]))
    counts = np.empty(n_rows, np.uint16)
    blocks["width"] = [round_up(_longest_list(codes, part, counts), UNROLL) for part in members]
    blocks["entry"] = (np.cumsum(blocks["width"]) - blocks["width"]) * n_rows
    entries = aligned_empty(blocks["width"].sum() * n_rows, np.uint16)

    def fill(start: int, stop: int) -> None:
        lengths = np.empty(_TILE_ROWS, np.int64)
        for (cell, _, entry, width), part in zip(blocks.tolist(), members, strict=True):
            lists = entries[entry : entry + width * n_rows].reshape(n_rows, width)
            _fill_lists(codes, part, cell, start, stop, lengths, lists)

    for_chunks(fill, n_rows, max(_CELLS_PER_TASK // len(lanes), 8 * _TILE_ROWS), n_jobs)
    return Cells(blocks, entries)


@kernel
def _longest_list(codes: Codes, lanes: np.ndarray, n_skipped: np.ndarray) -> int:
    n_rows, fewest = len(n_skipped), len(lanes)
    for row in range(n_rows):
        n_skipped[row] = 0
    for j in range(len(lanes)):
        skipped = lanes[j].skipped
        if skipped >= 0:
            column = codes.lines[line_of(codes, int64(lanes[j].feature), int64(0), n_rows)]
            for row in range(n_rows):
                n_skipped[row] += column[row] == skipped
    for row in range(n_rows):
        fewest = min(fewest, n_skipped[row])
    return len(lanes) - fewest


@kernel
def _fill_lists(
    codes: Codes,
    lanes: np.ndarray,
    first_cell: int,
    start: int,
    stop: int,
    lengths: np.ndarray,
    lists: np.ndarray,
) -> None:
    for top in range(start, stop, _TILE_ROWS):
        size = min(_TILE_ROWS, stop - top)
        for i in range(size):
            write(lengths, i, 0)
        for j in range(len(lanes)):
            feature, n_bins, skipped = lanes[j].feature, lanes[j].n_bins, lanes[j].skipped
            cell = lanes[j].cell - first_cell
            column = codes.lines[line_of(codes, int64(feature), top, top + size)]
            for i in range(size):
                code = read(column, top + i)
                if code != skipped:
                    length = read(lengths, i)
                    write(lists, (top + i, length), cell + GROUP * (code + 1) * (code != n_bins))
                    write(lengths, i, length + 1)
        for i in range(size):
            for j in range(read(lengths, i), lists.shape[1]):
                write(lists, (top + i, j), j % GROUP)
