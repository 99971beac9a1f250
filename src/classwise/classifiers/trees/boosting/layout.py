"""Where each bin lies in a histogram, and which cells each row adds to.

Features are sorted by their number of bins and cut into groups of `VECTOR_LANES`. A group's part of
the histogram is (bins, VECTOR_LANES), with a SIMD lane for each feature, so one vector scans all
its features at once. Bin 0 is for missing values, and bin `c + 1` for code `c`.

Neighbouring groups form a block that fits the L1 cache. For each block, a row lists the cells that
it adds to as 16-bit offsets. A *dominant* bin, which holds most of a feature's rows, is left out
and found later by subtraction, so one-hot and sparse features cost only their other cells. The
lists are padded to one width with `VECTOR_LANES` spare cells at the block's start.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.codes import BinCodes, dense_column
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write
from classwise.runtime.structs import by_reference, struct_dtype
from classwise.runtime.tile import aligned_empty, round_up

VECTOR_LANES = 16
MAX_HISTOGRAM_BINS = 257
UNROLL = 4

_CACHED_CELLS = 5500
_ADDRESSABLE_CELLS = 1 << 16
_MIN_CELLS_PER_PASS = 8
_SAMPLE_ROWS = 256
_TILE_ROWS = 512
_CELLS_PER_TASK = 1 << 20


# `cell` is that of the feature's bin 0, and `dominant_code` is -1 if no code is left out.
_LANE = struct_dtype(feature=np.int32, n_codes=np.int32, dominant_code=np.int32, cell=np.int32)
_GROUP = struct_dtype(
    cell=np.int64, n_bins=np.int64, n_missing_sides=np.int64, categorical=bool, has_dominant=bool
)
# A block spans `cell:stop`, and its rows' lists of `width` cells each start at `offset`.
_BLOCK = struct_dtype(cell=np.int64, stop=np.int64, offset=np.int64, width=np.int64)


class HistogramLayout(NamedTuple):
    """The shape of a histogram. A lane that no feature fills has no bins."""

    lanes: np.ndarray
    groups: np.ndarray
    feature_position: np.ndarray  # for each feature
    monotone: np.ndarray  # for each lane: -1, 0 or 1


class RowCells(NamedTuple):
    """The cells of each row, block after block."""

    blocks: np.ndarray
    offsets: np.ndarray


@inline
def bin_of(code: int, n_codes: int) -> int:
    """Return the histogram bin of a code. A feature's code for missing values is `n_codes`."""
    return 0 if code == n_codes else code + 1


def lay_out_histogram(
    codes: BinCodes, n_rows: int, bins: Bins, monotone: np.ndarray
) -> tuple[HistogramLayout, np.ndarray]:
    """Arrange a histogram for rows like the first `n_rows`; return its layout, and its blocks."""
    feature = _assign_lanes(bins)
    used = feature >= 0
    dominant_code, share_listed = _dominant_codes(codes, n_rows)

    def by_group(values: np.ndarray, unused: int = 0) -> np.ndarray:
        return np.where(used, values[feature], unused).reshape(-1, VECTOR_LANES)

    lanes, groups = np.zeros(len(feature), _LANE), np.zeros(len(feature) // VECTOR_LANES, _GROUP)
    lanes["feature"], lanes["n_codes"] = feature, by_group(bins.counts).ravel()
    lanes["dominant_code"] = by_group(dominant_code, -1).ravel()
    groups["categorical"] = categorical = by_group(bins.categorical).any(axis=1)
    # Sorted categories need a bin more: missing is one of them, and bin 0 pools the rare ones.
    groups["n_bins"] = by_group(bins.counts).max(axis=1) + np.where(categorical, 2, 1)
    has_missing = by_group(bins.has_missing).any(axis=1)
    groups["n_missing_sides"] = np.where(categorical | has_missing, 2, 1)
    groups["has_dominant"] = by_group(dominant_code >= 0).any(axis=1)
    n_listed = by_group(share_listed).sum(axis=1)
    groups["cell"], blocks = _group_into_blocks(groups["n_bins"], n_listed)
    lanes["cell"] = (groups["cell"][:, None] + np.arange(VECTOR_LANES)).ravel()
    feature_position = np.argsort(feature)[-len(bins.counts) :]
    layout = HistogramLayout(
        lanes, groups, feature_position, by_group(monotone).ravel().astype(np.float32)
    )
    return layout, blocks


def _assign_lanes(bins: Bins) -> np.ndarray:
    """Return the feature of each lane, or -1. Numbers and categories never share a group."""
    order = np.argsort(-bins.counts, kind="stable")
    numeric, categorical = order[~bins.categorical[order]], order[bins.categorical[order]]
    padded = [
        np.append(kind, np.full(-len(kind) % VECTOR_LANES, -1)) for kind in (numeric, categorical)
    ]
    return np.concatenate(padded)


def _dominant_codes(codes: BinCodes, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the code that fills most of each column, or -1, and the share of rows to list."""
    sample = np.sort(codes.sample(slice(0, n_rows, -(-n_rows // _SAMPLE_ROWS))), kind="stable")
    median = sample[:, sample.shape[1] // 2].astype(np.int32)
    other_share = (sample != median[:, None]).mean(axis=1)
    return np.where(other_share < 0.5, median, -1), np.where(other_share < 0.5, other_share, 1)


def _group_into_blocks(n_bins: np.ndarray, n_listed: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Return the first cell of each group, and the blocks."""
    first_cells, starts = [], [0]
    cell, listed_in_block = VECTOR_LANES, 0.0
    for size, listed in zip((n_bins * VECTOR_LANES).tolist(), n_listed.tolist(), strict=True):
        # A pass over the rows must add to enough cells to pay, even if it outgrows the cache.
        capacity = _CACHED_CELLS if listed_in_block >= _MIN_CELLS_PER_PASS else _ADDRESSABLE_CELLS
        if cell + size - starts[-1] > capacity:
            starts.append(cell)
            cell, listed_in_block = cell + VECTOR_LANES, 0.0
        first_cells.append(cell)
        cell, listed_in_block = cell + size, listed_in_block + listed
    blocks = np.zeros(len(starts), _BLOCK)
    blocks["cell"], blocks["stop"] = starts, [*starts[1:], cell]
    return first_cells, blocks


def list_cells(
    codes: BinCodes, n_rows: int, layout: HistogramLayout, blocks: np.ndarray, n_jobs: int | None
) -> RowCells:
    """List the cells that each of the first `n_rows` adds to."""
    lanes, blocks = layout.lanes[layout.lanes["feature"] >= 0], blocks.copy()
    block_lanes = np.split(lanes, np.searchsorted(lanes["cell"], blocks["cell"][1:]))
    counts = np.empty(n_rows, np.uint16)
    blocks["width"] = [round_up(_longest_list(codes, part, counts), UNROLL) for part in block_lanes]
    blocks["offset"] = (np.cumsum(blocks["width"]) - blocks["width"]) * n_rows
    offsets = aligned_empty(blocks["width"].sum() * n_rows, np.uint16)

    def fill(start: int, stop: int) -> None:
        lengths = np.empty(_TILE_ROWS, np.int64)
        for (cell, _, offset, width), part in zip(blocks.tolist(), block_lanes, strict=True):
            lists = offsets[offset : offset + width * n_rows].reshape(n_rows, width)
            _fill_lists(codes, part, cell, start, stop, lengths, lists)

    for_chunks(fill, n_rows, max(_CELLS_PER_TASK // len(lanes), 8 * _TILE_ROWS), n_jobs)
    return RowCells(blocks, offsets)


@kernel
def _longest_list(codes: BinCodes, lanes: np.ndarray, n_dominant: np.ndarray) -> int:
    n_rows, fewest = len(n_dominant), len(lanes)
    for row in range(n_rows):
        n_dominant[row] = 0
    for j in range(len(lanes)):
        dominant_code = lanes[j].dominant_code
        if dominant_code >= 0:
            feature = int64(lanes[j].feature)
            column = codes.dense[dense_column(by_reference(codes), feature, int64(0), n_rows)]
            for row in range(n_rows):
                n_dominant[row] += column[row] == dominant_code
    for row in range(n_rows):
        fewest = min(fewest, n_dominant[row])
    return len(lanes) - fewest


@kernel
def _fill_lists(
    codes: BinCodes,
    lanes: np.ndarray,
    first_cell: int,
    start: int,
    stop: int,
    lengths: np.ndarray,
    lists: np.ndarray,
) -> None:
    for first_row in range(start, stop, _TILE_ROWS):
        last_row = min(first_row + _TILE_ROWS, stop)
        size = last_row - first_row
        for i in range(size):
            write(lengths, i, 0)
        for j in range(len(lanes)):
            n_codes, dominant_code = lanes[j].n_codes, lanes[j].dominant_code
            feature = int64(lanes[j].feature)
            cell = lanes[j].cell - first_cell
            column = codes.dense[dense_column(by_reference(codes), feature, first_row, last_row)]
            for i in range(size):
                code = read(column, first_row + i)
                if code != dominant_code:
                    length = read(lengths, i)
                    write(
                        lists, (first_row + i, length), cell + VECTOR_LANES * bin_of(code, n_codes)
                    )
                    write(lengths, i, length + 1)
        for i in range(size):
            for j in range(read(lengths, i), lists.shape[1]):
                write(lists, (first_row + i, j), j % VECTOR_LANES)
