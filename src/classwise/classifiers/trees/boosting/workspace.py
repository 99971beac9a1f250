"""The arrays of one fit, sized and allocated once."""

import numpy as np

from classwise.classifiers.trees.boosting.codes import Codes
from classwise.classifiers.trees.boosting.layout import GROUP, MAX_LINES, Cells, Layout
from classwise.classifiers.trees.boosting.state import (
    CHUNK,
    NODE,
    Histograms,
    Output,
    Record,
    Rows,
    Search,
    Targets,
    Workspace,
)
from classwise.runtime.random import stream
from classwise.runtime.tile import aligned_empty, aligned_zeros
from classwise.runtime.workers import new_task_slots

CACHE_BYTES = 64 << 20
"""The room for leaves' histograms. One that does not fit is built again from its rows if needed."""

_STORED_NODES = 1 << 13
_LINE_WORDS = 16  # Rows that different threads write lie this far apart.


def new_targets(y: np.ndarray, weights: np.ndarray, base: np.ndarray, width: int) -> Targets:
    """Give every row the scores `base`, for trees that each feed `width` of them."""
    # An odd number of vectors keeps the classes of one row off the same cache set.
    n_rows = (-(-len(y) // GROUP) | 1) * GROUP
    n_chunks = -(-n_rows // CHUNK)
    targets = Targets(
        y=aligned_zeros((n_rows,), np.int32),
        weights=aligned_zeros((2, n_rows), np.float32),
        scores=aligned_zeros((len(base), n_rows), np.float32),
        softmax=aligned_zeros((2, n_rows * (len(base) > 1)), np.float32),
        derivatives=aligned_zeros((2, n_rows), np.float32),
        chunk_losses=np.zeros((n_chunks, 2)),
        chunk_sums=np.zeros((n_chunks, len(base), 3)),
        classes=np.arange(width),
    )
    targets.y[: len(y)], targets.weights[:, : len(y)], targets.scores[:] = y, weights, base[:, None]
    return targets


def new_workspace(
    plans: np.ndarray,
    codes: Codes,
    layout: Layout,
    cells: Cells,
    targets: Targets,
    n_planes: int,
    n_members: int,
    seed: int,
) -> Workspace:
    """Allocate the rest of a fit's arrays."""
    plan, n_rows, width = plans[0], len(targets.y), len(targets.classes)
    n_nodes = 2 * plan["max_leaves"] + 1
    shape = n_planes, cells.blocks["stop"][-1]
    plan["n_free"] = n_slots = _n_slots(plan, n_rows, 8 * shape[0] * shape[1])
    return Workspace(
        task_slots=new_task_slots(n_members),
        plans=plans,
        codes=codes,
        layout=layout,
        cells=cells,
        targets=targets,
        rows=_new_rows(n_rows, n_members, n_nodes),
        histograms=Histograms(
            slots=aligned_empty((n_members - 1 + n_slots, *shape), np.int64),
            helped=np.zeros((n_members, _LINE_WORDS), np.int64),
            totals=np.zeros((n_nodes, n_planes), np.int64),
        ),
        search=_new_search(layout, n_planes, n_members),
        output=_new_output(n_nodes, width, layout.groups["categorical"].any(), plan["max_rounds"]),
        words=aligned_zeros((n_planes, n_rows), np.int64),
        sampled=aligned_zeros((n_rows,), np.uint8),
        shard_totals=np.zeros((n_members, n_planes), np.int64),
        leaf_sums=np.zeros((n_members, n_nodes, width, 2), np.int64),
        features=np.arange(len(layout.lane_of)),
        free=np.arange(n_members - 1, n_members - 1 + n_slots),
        random=stream(seed, plan["round"]),
    )


def _n_slots(plan: Record, n_rows: int, slot_bytes: int) -> int:
    """Count the histograms to keep. A symmetric tree searches those of a whole level together."""
    if plan["symmetric"]:
        return plan["max_leaves"]
    # No more leaves wait to be split than splits remain.
    useful = n_rows.bit_length() if plan["depth_first"] else plan["max_leaves"] // 2
    return min(useful + 2, max(CACHE_BYTES // slot_bytes, 2))


def _new_rows(n_rows: int, n_members: int, n_nodes: int) -> Rows:
    shards = np.round(np.linspace(0, n_rows / CHUNK, n_members + 1)).astype(np.int64) * CHUNK
    shards[-1] = n_rows
    order, spare = np.zeros((2, n_rows + CHUNK), np.uint32)
    return Rows(
        np.minimum(shards, n_rows), order, spare, np.zeros((n_members, n_nodes, 2, 2), np.int64)
    )


def _new_search(layout: Layout, n_planes: int, n_members: int) -> Search:
    return Search(
        gains=aligned_zeros((n_members, 2, MAX_LINES, GROUP), np.float32),
        ranked=aligned_zeros((n_members, n_planes, MAX_LINES * GROUP), np.int64),
        keys=np.zeros((n_members, MAX_LINES), np.float32),
        ranks=np.zeros((n_members, MAX_LINES), np.int32),
        best_gains=aligned_zeros((2, len(layout.lanes)), np.float32),
        best_cuts=aligned_zeros((2, len(layout.lanes)), np.int32),
    )


def _new_output(n_nodes: int, width: int, has_categories: np.bool_, max_rounds: int) -> Output:
    room = _STORED_NODES + n_nodes
    return Output(
        nodes=np.zeros(room, NODE),
        values=np.empty((room, width)),
        tables=np.empty((room if has_categories else 1, 256), np.uint8),
        losses=np.empty((max_rounds + 1, 2)),
    )
