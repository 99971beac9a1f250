"""Setting up the grower, sharing trees among threads, and collecting what they grew."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.classifiers.trees.binning import MAX_BINS, BinnedMatrix
from classwise.classifiers.trees.cart import layout, ordering
from classwise.classifiers.trees.cart.grower import grow
from classwise.classifiers.trees.cart.sampling import chances_of
from classwise.classifiers.trees.cart.scan import x_log_x_table
from classwise.classifiers.trees.grown import GrownTrees, join
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.runtime.outputs import first_columns
from classwise.runtime.pool import parallel_map
from classwise.runtime.stopping import checkpoint
from classwise.runtime.vector import LANES

_ITEMS_PER_TASK = 1 << 15
_FEWEST_TASKS = 6
# A sparse matrix with a stored cell for at least this many is read faster as dense bytes.
_CELLS_PER_STORED = 12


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
    directions: np.ndarray
    n_draws: int = 0
    """The size of the bootstrap; 0 takes every row once."""
    balance: bool = False
    """Whether to give each bootstrap's classes equal weight."""


def make_targets(y: np.ndarray, n_classes: Sequence[int], weights: np.ndarray) -> layout.Targets:
    """Arrange class indices of shape (n_samples, n_outputs), and weights, for the grower."""
    labels = np.ascontiguousarray(y + first_columns(n_classes), np.int32)
    items = np.sort(labels.astype(np.int64) << 32 | np.arange(len(y))[:, None], axis=None)
    return layout.Targets(labels, items, weights, chances_of(weights))


def grow_trees(
    binned: BinnedMatrix,
    targets: layout.Targets,
    growth: Growth,
    seeds: np.ndarray,
    n_jobs: int | None = None,
) -> GrownTrees:
    """Grow one tree for each seed."""
    matrix, cells = _arrange(binned, growth.directions)
    rules, table = _rules(targets, growth)
    per_task = max(1, min(_ITEMS_PER_TASK // len(targets.items), -(-len(seeds) // _FEWEST_TASKS)))
    idle: list[layout.Workspace] = []

    def grow_some(first: int) -> GrownTrees:
        try:
            work = idle.pop()
        except IndexError:
            work = _workspace(binned.shape[1], targets, rules[0], table, per_task)
        work.progress.fill(0)
        work.members.node.fill(-1)
        while not grow(matrix, cells, targets, rules, seeds[first : first + per_task], work):
            checkpoint()
        grown = _collect(work, binned.shape[1], rules[0])
        idle.append(work)
        return grown

    return join(parallel_map(grow_some, range(0, len(seeds), per_task), n_jobs), n_jobs)


def _arrange(
    binned: BinnedMatrix, directions: np.ndarray
) -> tuple[layout.Matrix, layout.Cells | None]:
    is_fine, entries = binned.n_bins > MAX_BINS, binned.entries
    bins = (binned.n_bins, binned.bin_starts, binned.lower, binned.upper, directions)
    if entries is None or (
        entries.nnz * _CELLS_PER_STORED >= np.prod(binned.shape) and not is_fine.any()
    ):
        return layout.Matrix(*bins, binned.by_column, binned.by_row, binned.fine), None
    unused = np.empty((0, 0), np.uint8)
    cells = layout.Cells(binned.zero_bin, *_compressed(entries), *_compressed(entries.tocsr()))
    return layout.Matrix(*bins, unused, unused, binned.fine), cells


def _compressed(codes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return codes.indptr.astype(np.int64), codes.indices.astype(np.uint32), codes.data


def _rules(targets: layout.Targets, growth: Growth) -> tuple[np.ndarray, np.ndarray]:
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
        "min_weight_fraction": growth.min_weight_fraction_leaf,
        "min_decrease": growth.min_impurity_decrease,
        "entropy": growth.entropy,
        "random_cuts": growth.random_cuts,
        "balance": growth.balance,
        "whole_weights": whole,
    }
    rules = np.array([tuple(settings[name] for name in layout.RULES.names or ())], layout.RULES)
    return rules, x_log_x_table(int(total)) if whole and growth.entropy else np.empty(0)


def _workspace(
    n_features: int, targets: layout.Targets, rules: Any, table: np.ndarray, n_trees: int
) -> layout.Workspace:
    """Allocate for the worst case; pages that are never touched cost nothing."""
    n_rows, n_items, n_classes = len(targets.labels), len(targets.items), rules["n_classes"]
    run = n_items + n_classes + 2 * LANES
    return layout.Workspace(
        progress=np.zeros(1, layout.PROGRESS),
        search=np.zeros(1, layout.SEARCH),
        pending=np.empty(n_rows + 1, np.int64),
        open=np.empty(n_rows, np.int64),
        sample=layout.Sample(
            random=np.empty(1, np.uint64),
            weights=np.empty(n_rows),
            items=np.empty(n_items, np.int64),
            features=np.empty(n_features, np.int32),
        ),
        entries=layout.Entries(*(np.empty(3 * run, t) for t in (np.int32, np.uint32, np.int64))),
        sorter=layout.Sorter(
            keys=np.empty(run, np.int64),
            spare=np.empty(run, np.int64),
            histogram=np.zeros(ordering.histogram_size(run), np.int64),
            counts=np.empty(1 << ordering.RADIX_BITS, np.int32),
        ),
        running=layout.Running(*(np.zeros(run, t) for t in (np.int64, np.int64, float, float))),
        classes=layout.Classes(
            labels=np.empty(n_classes, np.int64),
            starts=np.empty(n_classes + 1, np.int64),
            weights=np.empty(n_classes),
            totals=np.empty(n_classes, np.int64),
            left=np.empty(n_classes, np.int64),
            terms=np.empty(n_classes),
            x_log_x=table,
        ),
        members=layout.Members(*(np.empty(n, np.int64) for n in (n_rows, n_rows, n_classes))),
        output=layout.Output(
            starts=np.empty(n_trees + 1, np.int64),
            nodes=np.empty(2 * n_rows * n_trees, layout.NODE),
            share_cells=np.empty(2 * n_items * n_trees, np.int64),
            shares=np.empty(2 * n_items * n_trees),
        ),
    )


def _collect(work: layout.Workspace, n_features: int, rules: Any) -> GrownTrees:
    progress, output, n_classes = work.progress[0], work.output, int(rules["n_classes"])
    nodes, shares = output.nodes[: progress["n_nodes"]], slice(progress["n_shares"])
    values = np.eye(n_classes + progress["n_values"], n_classes)
    values[n_classes:].ravel()[output.share_cells[shares]] = output.shares[shares]
    predictor = TreePredictor(
        n_features=n_features,
        n_classes=n_classes,
        link="mean",
        base=np.zeros(n_classes),
        starts=output.starts[: progress["n_trees"] + 1].copy(),
        feature=nodes["feature"].copy(),
        threshold=nodes["threshold"].copy(),
        child=nodes["child"].copy(),
        missing_left=nodes["missing_left"].astype(bool),
        cover=nodes["cover"].copy(),
        values=values,
    )
    n_samples = (nodes["stop"] - nodes["start"]) // int(rules["n_outputs"])
    return GrownTrees(predictor, nodes["impurity"].copy(), n_samples)
