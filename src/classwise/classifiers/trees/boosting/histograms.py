"""Histograms of packed gradients, and histogram subtraction (Ke et al., 2017).

A node's histogram holds, for each output group, feature and bin, the sum of the packed gradients of
its rows in that bin; `layout` says where. The sums are integers, so parent = left + right exactly,
and only the smaller child's histogram is built from rows.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.gradients import MAX_HESSIAN_BITS
from classwise.classifiers.trees.boosting.layout import (
    UNROLL,
    VECTOR_LANES,
    HistogramLayout,
    RowCells,
    bin_of,
)
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import prefetch, read, write
from classwise.runtime.structs import Struct
from classwise.runtime.tile import aligned_empty
from classwise.runtime.vector import lane, load, splat, store

PREFETCH_ROWS = 80
"""Looking so far ahead hides main memory. For rows in the last-level cache, fewer is faster."""

_CACHED_PREFETCH_ROWS, _CACHED_OFFSETS = 32, 1 << 22


class HistogramPool(NamedTuple):
    """The histograms of open leaves. Worker `t` builds its shard's part of one in slot `t - 1`."""

    slots: np.ndarray  # (slots, outputs, cells)
    has_partial: np.ndarray  # (threads, padding against false sharing): whether a worker did so
    totals: np.ndarray  # (nodes, outputs): the sum of each node's packed gradients


def new_pool(shape: tuple[int, int], n_slots: int, n_nodes: int, n_threads: int) -> HistogramPool:
    """Allocate the workers' histograms of this shape, and then `n_slots` for leaves."""
    return HistogramPool(
        slots=aligned_empty((n_threads - 1 + n_slots, *shape), np.int64),
        has_partial=np.zeros((n_threads, 16), np.int64),
        totals=np.zeros((n_nodes, shape[0]), np.int64),
    )


@subroutine
def build_histogram(
    cells: RowCells, packed: np.ndarray, rows: np.ndarray, histogram: np.ndarray, clear: bool
) -> None:
    """Add `rows` but their last `PREFETCH_ROWS` to a histogram, emptied first if `clear`."""
    blocks, offsets = cells.blocks, cells.offsets
    ahead = _CACHED_PREFETCH_ROWS if len(offsets) < _CACHED_OFFSETS else PREFETCH_ROWS
    for b in range(len(blocks)):
        first_cell, first_offset, width = blocks[b].cell, blocks[b].offset, blocks[b].width
        for output in range(len(packed)):
            sums, gradients = histogram[output][first_cell:], packed[output]
            if clear:
                for cell in range(0, blocks[b].stop - first_cell, VECTOR_LANES):
                    store(sums, cell, splat(0, VECTOR_LANES))
            for i in range(len(rows) - PREFETCH_ROWS):
                later_row = read(rows, i + ahead)
                prefetch(offsets, first_offset + later_row * width)
                prefetch(offsets, first_offset + later_row * width + width - 1)
                prefetch(gradients, later_row)
                row = read(rows, i)
                gradient = read(gradients, row)
                position = first_offset + row * width
                end = position + width
                while position < end:
                    for j in range(UNROLL):
                        cell = read(offsets, position + j)
                        write(sums, cell, read(sums, cell) + gradient)
                    position += UNROLL


@subroutine
def add_wide(quantization: Struct, histogram: np.ndarray, wide: np.ndarray) -> None:
    """Add a shard's histogram to one of wide sums (see `gradients`), which has an output more."""
    count_bits, hessian_bits = quantization.count_bits, quantization.hessian_bits
    for output in range(len(histogram)):
        for cell in range(0, histogram.shape[1], VECTOR_LANES):
            packed = load(histogram, (output, cell), VECTOR_LANES)
            if output == 0:
                counts = packed & ((1 << count_bits) - 1)
                store(wide, (0, cell), load(wide, (0, cell), VECTOR_LANES) + counts)
            hessian = (packed >> count_bits) & ((1 << hessian_bits) - 1)
            sums = ((packed >> (count_bits + hessian_bits)) << MAX_HESSIAN_BITS) + hessian
            store(wide, (output + 1, cell), load(wide, (output + 1, cell), VECTOR_LANES) + sums)


@inline
def complete_group(
    layout: HistogramLayout, pool: HistogramPool, group: int, node: int, slot: int, parent_slot: int
) -> None:
    """Finish one feature group of the histogram that the shards just built for `node` in `slot`.

    Add the workers' parts, and fill in each feature's dominant bin from the node's total. Then, if
    `parent_slot` is not negative, subtract the result from it, which leaves the sibling's there.
    """
    slots, has_partial, totals = pool.slots, pool.has_partial, pool.totals
    start = layout.groups[group].cell
    stop = start + layout.groups[group].n_bins * VECTOR_LANES
    for output in range(totals.shape[1]):
        sums = slots[slot, output]
        for thread_id in range(1, len(has_partial)):
            if has_partial[thread_id, 0]:
                for cell in range(start, stop, VECTOR_LANES):
                    partial = load(slots, (thread_id - 1, output, cell), VECTOR_LANES)
                    store(sums, cell, load(sums, cell, VECTOR_LANES) + partial)
        if layout.groups[group].has_dominant:
            remainder = splat(totals[node, output], VECTOR_LANES)
            for cell in range(start, stop, VECTOR_LANES):
                remainder -= load(sums, cell, VECTOR_LANES)
            for j in range(VECTOR_LANES):
                column = layout.lanes[group * VECTOR_LANES + j]
                if column.dominant_code >= 0:
                    dominant_bin = bin_of(column.dominant_code, column.n_codes)
                    write(sums, column.cell + dominant_bin * VECTOR_LANES, lane(remainder, j))
        if parent_slot >= 0:
            parent = slots[parent_slot, output]
            for cell in range(start, stop, VECTOR_LANES):
                store(
                    parent, cell, load(parent, cell, VECTOR_LANES) - load(sums, cell, VECTOR_LANES)
                )
