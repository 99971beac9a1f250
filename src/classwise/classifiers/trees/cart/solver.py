"""Setting up the grower, and sharing trees among threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import as_matrix, read_only
from classwise.classifiers.trees.binning import CELLS_PER_STORED, BinnedMatrix
from classwise.classifiers.trees.cart import layout
from classwise.classifiers.trees.cart.gain import x_log_x_table
from classwise.classifiers.trees.cart.grower import grow
from classwise.classifiers.trees.cart.sampling import chances_of
from classwise.classifiers.trees.cart.workspace import make_room, new_sample, new_workspace, restart
from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.pruning import prune
from classwise.classifiers.trees.store import Joiner, Nodes, Store
from classwise.runtime.outputs import first_columns
from classwise.runtime.pool import for_chunks, n_threads
from classwise.runtime.stopping import checkpoint

_ITEMS_PER_TASK = 1 << 15
_FEWEST_TASKS = 6


@dataclass(frozen=True)
class Growth:
    """How to grow each tree. Sizes count rows."""

    entropy: bool
    random_cuts: bool
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    directions: np.ndarray
    n_draws: int = 0
    """The size of the bootstrap; 0 takes every row once."""
    balance: bool = False
    """Whether to give each bootstrap's classes equal weight."""


def make_targets(y: np.ndarray, n_classes: Sequence[int], weights: np.ndarray) -> layout.Targets:
    """Arrange class indices of shape (n_samples, n_outputs), and weights, for the grower."""
    labels = np.ascontiguousarray(y + first_columns(n_classes), np.int32)
    items = (labels.astype(np.int64) << 32 | np.arange(len(y))[:, None]).ravel()
    items.sort()
    return layout.Targets(labels, items, weights, chances_of(weights))


class Grower:
    """The kernel with all that it only reads, which threads may share."""

    def __init__(
        self,
        binned: BinnedMatrix,
        targets: layout.Targets,
        growth: Growth,
        n_jobs: int | None,
        fork_size: int = 0,
    ) -> None:
        self._matrix, self._cells = _arrange(binned, growth.directions, n_jobs)
        self._rules, self._x_log_x = _rules(targets, growth, fork_size)
        self._targets, self._n_features = targets, binned.shape[1]

    def workspace(self, sample: layout.Sample | None = None, n_items: int = 0) -> layout.Workspace:
        """Give a workspace for whole trees, or for a branch with `n_items` of a given sample."""
        sample = sample or new_sample(self._targets, self._n_features, self._rules[0]["n_draws"])
        size = n_items or len(sample.items)
        return new_workspace(self._matrix, self._cells, sample, size, self._rules[0], self._x_log_x)

    def run(self, seeds: np.ndarray, work: layout.Workspace, store: Store) -> GrownTrees:
        """Grow until there is a tree for each seed."""
        inputs = self._matrix, self._cells, self._targets, self._rules, seeds
        while not grow(*inputs, work, Nodes(**store.arrays)):
            checkpoint()
            make_room(work, store)
        return store.finish(self._n_features, work.progress[0]["n_values"])


def grow_trees(
    binned: BinnedMatrix,
    targets: layout.Targets,
    growth: Growth,
    seeds: np.ndarray,
    n_jobs: int | None = None,
) -> GrownTrees:
    """Grow one tree for each seed, each on one thread."""
    grower = Grower(binned, targets, growth, n_jobs)
    # With many threads, most parts end out of turn, and moving them all would hold the others up.
    most_waiting = 2 * max(n_threads(n_jobs) - 2, 0)
    joiner = Joiner(len(seeds), binned.shape[1], int(targets.labels.max()) + 1, most_waiting)
    per_task = max(1, min(_ITEMS_PER_TASK // len(targets.items), -(-len(seeds) // _FEWEST_TASKS)))
    idle: list[layout.Workspace] = []

    def grow_some(first: int, stop: int) -> None:
        try:
            work = idle.pop()
        except IndexError:
            work = grower.workspace()
        grown = grower.run(seeds[first:stop], work, restart(work, stop - first))
        idle.append(work)
        joiner.add(first, prune(grown, growth.ccp_alpha))

    for_chunks(grow_some, len(seeds), per_task, n_jobs)
    return joiner.finish()


def _arrange(
    binned: BinnedMatrix, directions: np.ndarray, n_jobs: int | None
) -> tuple[layout.Matrix, layout.Cells | None]:
    bins, codes, cells = binned.bins, binned.codes, None
    if sparse.issparse(codes) and (
        codes.nnz * CELLS_PER_STORED < np.prod(binned.shape) or bins.is_fine().any()
    ):
        by_row = codes.tocsr()
        if binned.X.format == "csr" and np.array_equal(by_row.indices, binned.X.indices):
            by_row.indices = binned.X.indices
        cells = layout.Cells(bins.zero_bin, *_compressed(codes), *_compressed(by_row))
    by_column = read_only(np.empty((0, 0), np.uint8) if cells else binned.by_column())
    dense = by_column, as_matrix(by_column.T, n_jobs)
    values = _flat_values(binned.X if len(binned.fine) else np.empty((0, 0)))
    ranges = bins.counts, bins.starts, bins.lower, bins.upper
    parts = (*ranges, directions, binned.places, *dense, binned.fine, *values)
    return layout.Matrix._make(parts), cells


def _compressed(codes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indices = read_only(np.ascontiguousarray(codes.indices, np.int32).view(np.uint32))
    return codes.indptr.astype(np.int64), indices, codes.data


def _flat_values(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Give one form for both precisions and both orders, so that the grower is compiled once."""
    singles, doubles = (
        read_only(X.ravel("K") if X.dtype == precision else np.empty(0, precision))
        for precision in (np.float32, np.float64)
    )
    row_step, column_step = (X.shape[1], 1) if X.flags.c_contiguous else (1, X.shape[0])
    return singles, doubles, row_step, column_step


def _rules(
    targets: layout.Targets, growth: Growth, fork_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give the settings as the kernels take them, and the table that entropy may use."""
    (n_rows, n_outputs), weights = targets.labels.shape, targets.weights
    total = (growth.n_draws or weights.sum()) * n_outputs
    whole = not growth.balance and bool(growth.n_draws or (weights == np.rint(weights)).all())
    whole = whole and total <= max(4 * len(targets.items), 1 << 16)
    settings = {
        "n_outputs": n_outputs,
        "n_classes": targets.labels.max() + 1,
        "max_depth": min(growth.max_depth or n_rows, n_rows),
        "min_split": max(growth.min_samples_split, 2 * growth.min_samples_leaf) * n_outputs,
        "min_leaf": growth.min_samples_leaf * n_outputs,
        "max_features": growth.max_features,
        "max_leaves": min(growth.max_leaf_nodes or 0, n_rows),
        "n_draws": growth.n_draws,
        "fork_size": fork_size,
        "min_weight_fraction": growth.min_weight_fraction_leaf,
        "min_decrease": growth.min_impurity_decrease,
        "entropy": growth.entropy,
        "random_cuts": growth.random_cuts,
        "balance": growth.balance,
        "whole_weights": whole,
    }
    rules = np.array([tuple(settings[name] for name in layout.RULES.names or ())], layout.RULES)
    return rules, x_log_x_table(int(total)) if whole and growth.entropy else np.empty(0)
