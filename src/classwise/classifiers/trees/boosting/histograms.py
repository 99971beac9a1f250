"""Building histograms: the smaller child's from its rows, and its sibling's by subtraction."""

import numpy as np

from classwise.classifiers.trees.boosting.layout import GROUP, UNROLL, Cells, Layout
from classwise.classifiers.trees.boosting.state import Histograms
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import prefetch, read, write
from classwise.runtime.vector import lane, load, splat, store

_AHEAD = 32  # rows; `order` is padded so that reading this far past a run is harmless


@subroutine
def accumulate(
    cells: Cells,
    words: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    histogram: np.ndarray,
    fresh: bool,
) -> None:
    """Add the words of the rows `order[start:stop]` to a histogram, emptied first if `fresh`."""
    blocks, entries = cells
    for b in range(len(blocks)):
        base, first, width = blocks[b].cell, blocks[b].entry, blocks[b].width
        for plane in range(len(words)):
            sums, plane_words = histogram[plane][base:], words[plane]
            if fresh:
                for cell in range(0, blocks[b].stop - base, GROUP):
                    store(sums, cell, splat(0, GROUP))
            for i in range(start, stop):
                coming = read(order, i + _AHEAD)
                prefetch(entries, first + coming * width)
                prefetch(entries, first + coming * width + width - 1)
                prefetch(plane_words, coming)
                row = read(order, i)
                word, at = read(plane_words, row), first + row * width
                end = at + width
                while at < end:
                    for j in range(UNROLL):
                        cell = read(entries, at + j)
                        write(sums, cell, read(sums, cell) + word)
                    at += UNROLL


@inline
def complete(
    layout: Layout, histograms: Histograms, group: int, node: int, slot: int, rest: int
) -> None:
    """Finish a group of the node's histogram in `slot`, and take it from the one in `rest`."""
    slots, helped, totals = histograms
    first = layout.groups[group].cell
    last = first + layout.groups[group].n_lines * GROUP
    for plane in range(totals.shape[1]):
        sums = slots[slot, plane]
        for member in range(1, len(helped)):
            if helped[member, 0]:
                for cell in range(first, last, GROUP):
                    share = load(slots, (member - 1, plane, cell), GROUP)
                    store(sums, cell, load(sums, cell, GROUP) + share)
        if layout.groups[group].skips:
            unlisted = splat(totals[node, plane], GROUP)
            for cell in range(first, last, GROUP):
                unlisted -= load(sums, cell, GROUP)
            for j in range(GROUP):
                column = layout.lanes[group * GROUP + j]
                if column.skipped >= 0:
                    line = (column.skipped + 1) * (column.skipped != column.n_bins)
                    write(sums, column.cell + line * GROUP, lane(unlisted, j))
        if rest >= 0:
            others = slots[rest, plane]
            for cell in range(first, last, GROUP):
                store(others, cell, load(others, cell, GROUP) - load(sums, cell, GROUP))
