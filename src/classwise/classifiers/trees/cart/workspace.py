"""Allocating one thread's memory: a few numbers for each row, and node arrays that can grow."""

from typing import Any

import numpy as np

from classwise.classifiers.trees.cart import sorted_scan, sorting, state
from classwise.classifiers.trees.cart.grower import HEADROOM
from classwise.classifiers.trees.store import NodeStore
from classwise.runtime.structs import Struct
from classwise.runtime.vector import LANES

_VECTOR_PADDING = 2 * LANES
_CACHE_PADDING = 8
_INITIAL_QUEUE, _INITIAL_NODES, _INITIAL_VALUES = 64, 1 << 12, 1 << 8
_GROWTH_FACTOR, _MARGIN = 1.25, 1.04


def new_workspace(
    matrix: state.FeatureCodes,
    sparse: state.SparseCodes | None,
    tree: state.TreeSample,
    n_samples: int,
    params: Struct,
    x_log_x: np.ndarray,
) -> state.CartWorkspace:
    """Allocate what trees of up to `n_samples` can use in turn."""
    n_classes = int(params["n_classes"])
    n_column_entries = n_marks = 0
    if sparse:
        longest_column = np.diff(sparse.column_starts).max() * params["n_outputs"]
        n_column_entries, n_marks = min(longest_column, n_samples) + n_classes, len(tree.weights)
    n_cells = (int(matrix.n_bins.max()) + 1) * n_classes
    n_cells, n_merged, n_keys = sorting.buffer_sizes(max(n_samples, n_column_entries), n_cells)
    n_entries = n_samples + n_column_entries + n_merged + _VECTOR_PADDING
    return state.CartWorkspace(
        progress=_padded_zeros(1, state.PROGRESS),
        search=_padded_zeros(1, state.SEARCH),
        node=_padded_zeros(1, state.NODE),
        pending=np.empty(_INITIAL_QUEUE, state.NODE),
        open=np.empty(_INITIAL_QUEUE, state.NODE),
        tree=tree,
        entries=state.Entries(*(np.empty(n_entries, t) for t in (np.int32, np.uint32, np.int64))),
        buffers=state.ScanBuffers(
            keys=np.empty(n_keys + _VECTOR_PADDING, np.int64),
            spare_keys=np.empty(n_keys, np.int64),
            histogram=np.zeros(n_cells, np.int64),
            digit_counts=np.empty(1 << sorting.RADIX_BITS, np.int32),
            left=np.zeros(sorted_scan.BLOCK, np.int64),
            first_left=np.zeros(sorted_scan.BLOCK, np.int64),
            left_squares=np.zeros(sorted_scan.BLOCK),
            right_squares=np.zeros(sorted_scan.BLOCK),
        ),
        classes=state.NodeClasses(
            labels=_padded_zeros(n_classes, np.int64),
            starts=_padded_zeros(n_classes + 1, np.int64),
            weights=_padded_zeros(n_classes, float),
            totals=_padded_zeros(n_classes, np.int64),
            left=_padded_zeros(n_classes, np.int64),
            terms=_padded_zeros(n_classes, float),
            x_log_x=x_log_x,
        ),
        members=state.RowMembership(
            np.empty(n_marks, np.int32), np.zeros(n_marks, np.uint32), np.empty(n_classes, np.int64)
        ),
    )


def new_tree_sample(rows: state.LabelledRows, n_features: int, bootstrap: bool) -> state.TreeSample:
    """Allocate any tree's sample. Without a bootstrap, the given weights are only read."""
    return state.TreeSample(
        random=_padded_zeros(1, np.uint64),
        weights=np.empty(len(rows.weights)) if bootstrap else rows.weights,
        samples=np.empty(len(rows.samples), np.int64),
        features=np.empty(n_features, np.int32),
    )


def _padded_zeros(size: int, dtype: Any) -> np.ndarray:
    """Return a small array of zeros that shares no cache line with another thread's."""
    return np.zeros(size + 2 * _CACHE_PADDING, dtype)[_CACHE_PADDING:-_CACHE_PADDING]


def restart(work: state.CartWorkspace, n_trees: int) -> NodeStore:
    """Clear a workspace, and return a store a little larger than its last trees needed."""
    progress, n_classes = work.progress[0], len(work.classes.labels)
    n_nodes = max(int(progress["n_nodes"] * _MARGIN), _INITIAL_NODES)
    n_values = max(int(progress["n_values"] * _MARGIN), n_classes + _INITIAL_VALUES)
    work.progress.fill(0)
    work.members.marks.fill(-1)
    progress["n_values"] = n_classes
    return NodeStore(n_trees, n_nodes, n_values, n_classes)


def enlarge(work: state.CartWorkspace, store: NodeStore) -> None:
    """Enlarge, in place, whatever the grower has filled."""
    progress = work.progress[0]
    used = np.array([progress["n_nodes"], progress["n_values"]])
    needed = used + HEADROOM
    store.reserve(used, np.where(needed > store.capacity, needed * _GROWTH_FACTOR, 0))
    for queue, size in ((work.pending, progress["n_pending"]), (work.open, progress["n_open"])):
        if size + HEADROOM > len(queue):
            queue.resize(2 * len(queue), refcheck=False)
