"""One thread's memory: a few numbers for each row, and room for nodes that grows as they come."""

from typing import Any

import numpy as np

from classwise.classifiers.trees.cart import layout, ordering, scan
from classwise.classifiers.trees.cart.grower import HEADROOM
from classwise.classifiers.trees.store import Store
from classwise.runtime.vector import LANES

_PADDING = 2 * LANES
_APART = 8
_FIRST_WAITING = 64
_FIRST_NODES = 1 << 12
_FIRST_VALUES = 1 << 8
_ENLARGED, _LIKE_THE_LAST = 1.25, 1.04


def new_workspace(
    matrix: layout.Matrix,
    cells: layout.Cells | None,
    sample: layout.Sample,
    n_items: int,
    rules: Any,
    x_log_x: np.ndarray,
) -> layout.Workspace:
    """Allocate what trees of up to `n_items` can use in turn."""
    n_rows, n_classes = len(sample.weights), int(rules["n_classes"])
    n_listed = (
        min(np.diff(cells.column_starts).max() * rules["n_outputs"], n_items) + n_classes
        if cells
        else 0
    )
    n_cells = (int(matrix.n_bins.max()) + 1) * n_classes
    n_touched, n_merged, n_keys = ordering.room_needed(max(n_items, n_listed), n_cells)
    n_entries, n_members = n_items + n_listed + n_merged + _PADDING, n_rows if cells else 0
    return layout.Workspace(
        progress=_apart(1, layout.PROGRESS),
        search=_apart(1, layout.SEARCH),
        node=_apart(1, layout.NODE),
        pending=np.empty(_FIRST_WAITING, layout.NODE),
        open=np.empty(_FIRST_WAITING, layout.NODE),
        sample=sample,
        entries=layout.Entries(*(np.empty(n_entries, t) for t in (np.int32, np.uint32, np.int64))),
        sorter=layout.Sorter(
            keys=np.empty(n_keys + _PADDING, np.int64),
            spare=np.empty(n_keys, np.int64),
            histogram=np.zeros(n_touched, np.int64),
            counts=np.empty(1 << ordering.RADIX_BITS, np.int32),
        ),
        running=layout.Running(
            *(np.zeros(scan.BLOCK, t) for t in (np.int64, np.int64, float, float))
        ),
        classes=_new_classes(n_classes, x_log_x),
        members=layout.Members(
            np.empty(n_members, np.int32),
            np.zeros(n_members, np.uint32),
            np.empty(n_classes, np.int64),
        ),
    )


def new_sample(targets: layout.Targets, n_features: int, draws: bool) -> layout.Sample:
    """Allocate room for any tree's sample. One that is not drawn only reads the given weights."""
    return layout.Sample(
        random=_apart(1, np.uint64),
        weights=np.empty(len(targets.weights)) if draws else targets.weights,
        items=np.empty(len(targets.items), np.int64),
        features=np.empty(n_features, np.int32),
    )


def _apart(size: int, dtype: Any) -> np.ndarray:
    """Give a small array of zeros that shares no cache line with another thread's."""
    return np.zeros(size + 2 * _APART, dtype)[_APART:-_APART]


def _new_classes(n_classes: int, x_log_x: np.ndarray) -> layout.Classes:
    return layout.Classes(
        labels=_apart(n_classes, np.int64),
        starts=_apart(n_classes + 1, np.int64),
        weights=_apart(n_classes, float),
        totals=_apart(n_classes, np.int64),
        left=_apart(n_classes, np.int64),
        terms=_apart(n_classes, float),
        x_log_x=x_log_x,
    )


def restart(work: layout.Workspace, n_trees: int) -> Store:
    """Clear a workspace, and give a store a little larger than its last trees needed."""
    progress, n_classes = work.progress[0], len(work.classes.labels)
    n_nodes = max(int(progress["n_nodes"] * _LIKE_THE_LAST), _FIRST_NODES)
    n_values = max(int(progress["n_values"] * _LIKE_THE_LAST), n_classes + _FIRST_VALUES)
    work.progress.fill(0)
    work.members.marks.fill(-1)
    progress["n_values"] = n_classes
    return Store(n_trees, n_nodes, n_values, n_classes)


def make_room(work: layout.Workspace, store: Store) -> None:
    """Enlarge, in place, whatever the grower has filled."""
    progress = work.progress[0]
    filled = progress["n_nodes"], progress["n_values"]
    pairs = zip(filled, store.room, strict=True)
    store.reserve(
        filled, [int((n + HEADROOM) * _ENLARGED) * (n + HEADROOM > room) for n, room in pairs]
    )
    for waiting, used in ((work.pending, progress["n_pending"]), (work.open, progress["n_open"])):
        if used + HEADROOM > len(waiting):
            waiting.resize(2 * len(waiting), refcheck=False)
