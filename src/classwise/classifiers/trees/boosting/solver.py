"""Setting up a boosting fit, and calling its kernel until it is done.

Validation rows pass through each tree beside the training rows, so their loss is known every round
at no cost in prediction. Weights are scaled to a mean of 1, and the penalties with them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.binning import BinnedMatrix
from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.booster import run_boosting
from classwise.classifiers.trees.boosting.codes import gather_codes
from classwise.classifiers.trees.boosting.config import UNLIMITED, BoostingConfig
from classwise.classifiers.trees.boosting.gradients import CHUNK, new_quantization, new_scored_rows
from classwise.classifiers.trees.boosting.histograms import new_pool
from classwise.classifiers.trees.boosting.layout import lay_out_histogram
from classwise.classifiers.trees.boosting.nodes import new_tree
from classwise.classifiers.trees.boosting.protocol import new_request
from classwise.classifiers.trees.boosting.result import TreeConcatenator, to_predictor
from classwise.classifiers.trees.boosting.shard import new_shards
from classwise.classifiers.trees.boosting.splits import new_splitter
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.random import stream
from classwise.runtime.stopping import checkpoint
from classwise.runtime.structs import Struct, new_struct
from classwise.runtime.workers import new_task_slots, run_workers

POOL_BYTES = 64 << 20
"""The room for leaves' histograms. One that does not fit is built again from its rows if needed."""

# Work is counted in additions to a histogram, each about a third of a nanosecond.
_WORK_PER_CALL = 2e8
_WORK_PER_THREAD = 1e5
_WORK_PER_ROW = 8
_MIN_SHARED_CELLS = 6000


@dataclass(frozen=True)
class BoostingProblem:
    """The rows to learn from. Those of `X_val` follow the binned ones in `y` and `weights`."""

    config: BoostingConfig
    binned: BinnedMatrix
    X_val: Matrix | None
    y: np.ndarray
    n_classes: int
    weights: np.ndarray  # (2, rows): in training, in validation
    monotone: np.ndarray
    warm_start: TreePredictor | None

    @property
    def first_round(self) -> int:
        return self.warm_start.n_rounds if self.warm_start else 0

    @cached_property
    def n_train(self) -> int:
        return int(np.count_nonzero(self.weights[0]))

    @cached_property
    def mean_weight(self) -> float:
        return self.weights[0].sum() / self.n_train


def boost(problem: BoostingProblem, seed: int) -> tuple[TreePredictor, np.ndarray, np.ndarray]:
    """Fit boosted trees, and return them after any of the warm start.

    Also return the mean losses before the new rounds and after each, and the gain of each new
    node's split. The losses are (4, rounds + 1): those of the training, validation, in-bag and
    out-of-bag rows, with NaN where there are none.
    """
    bins, weights = problem.binned.bins, problem.weights / problem.mean_weight
    base = _prior_scores(problem.y, weights[0], problem.n_classes)
    if problem.config.starts_at_zero:
        base[:] = 0
    features = _splittable(bins, problem.config.min_samples_leaf)
    workspace = _new_workspace(problem, features, weights, base, seed)
    trees, gains = TreeConcatenator(), [np.empty(0, np.float32)]
    if problem.warm_start:
        trees.add(problem.warm_start)

    def collect_trees() -> None:
        size, nodes, values, category_sets = workspace.tree.finished
        nodes, values = nodes[: size["n_nodes"]], values[: size["n_leaves"]]
        bitsets = np.packbits(category_sets[: size["n_sets"]], axis=1, bitorder="little")
        nodes["feature"] = features[nodes["feature"]]
        gains.append(np.where(nodes["child"] > 0, nodes["gain"], 0))
        trees.add(to_predictor(bins, base, nodes, values, bitsets))
        size["n_nodes"] = size["n_leaves"] = size["n_sets"] = 0

    _run_kernel(workspace, collect_trees)
    sums = workspace.losses[problem.first_round : workspace.progress["round"] + 1]
    return trees.finish(), _mean_losses(sums, *weights.sum(axis=1)), np.concatenate(gains)


def _mean_losses(sums: np.ndarray, train_weight: float, validation_weight: float) -> np.ndarray:
    train, validation, in_bag, bag_weight = sums.T
    weights = np.array(
        np.broadcast_arrays(train_weight, validation_weight, bag_weight, train_weight - bag_weight)
    )
    losses = np.array([train, validation, in_bag, train - in_bag])
    return losses / np.where(weights > 0, weights, np.nan)


def _splittable(bins: Bins, min_rows: int) -> np.ndarray:
    """Return the features that could fill two leaves, as few words of a text can; never none."""
    features = np.flatnonzero(bins.n_separable >= min_rows)
    return features if len(features) else np.zeros(1, np.intp)


def _prior_scores(y: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    scores = np.log(np.maximum(np.bincount(y, weights, n_classes) / weights.sum(), 1e-15))
    return scores[1:] - scores[0] if n_classes == 2 else scores - scores.mean()


def _initial_scores(problem: BoostingProblem, base: np.ndarray, n_jobs: int | None) -> np.ndarray:
    if not problem.warm_start:
        return base[:, None]
    parts = [X for X in (problem.binned.X, problem.X_val) if X is not None]
    return np.concatenate([problem.warm_start.scores(X, n_jobs) for X in parts]).T


def _tree_params(problem: BoostingProblem, n_features: int) -> Struct:
    config = problem.config
    max_leaves, max_depth = config.max_leaf_nodes or UNLIMITED, config.max_depth or UNLIMITED
    if config.symmetric:
        max_depth = min(max_depth, int(max_leaves).bit_length() - 1)
    min_rows = min(int(config.min_samples_leaf), problem.n_train)
    possible_leaves = min(problem.n_train // min_rows, 1 << min(int(max_depth), 30))
    features_per_tree = math.ceil(config.colsample_bytree * n_features)
    return new_struct(
        max_leaves=min(max_leaves, possible_leaves),
        max_depth=max_depth,
        min_rows=min_rows,
        min_split_rows=max(min(config.min_samples_split, UNLIMITED), 2 * min_rows),
        min_gain=float(config.min_gain * config.subsample * problem.n_train),
        min_hessian=float(config.min_child_weight) / problem.mean_weight,
        l2=float(config.l2_regularization) / problem.mean_weight,
        learning_rate=float(config.learning_rate),
        max_step=float(config.max_delta_step or math.inf),
        features_per_tree=features_per_tree,
        features_per_split=math.ceil(config.max_features * features_per_tree),
        random_strength=float(config.random_strength),
        random_thresholds=config.splitter == "random",
        symmetric=config.symmetric,
        depth_first=possible_leaves <= max_leaves and not config.symmetric,
        max_interacting=config.interactions.max_features if config.interactions else UNLIMITED,
        constrained=problem.monotone.any(),
    )


def _new_progress(problem: BoostingProblem, weights: np.ndarray, n_trees: int) -> Struct:
    config = problem.config
    monitored = 1 if weights[1].any() else 0
    return new_struct(
        round=problem.first_round,
        first_round=problem.first_round,
        max_rounds=config.max_iter,
        trees_per_round=n_trees,
        done=False,
        monitored=monitored,  # the column of `losses` that stops the fit
        best_round=problem.first_round,
        best_loss=math.inf,
        patience=config.n_iter_no_change or UNLIMITED,
        compares_with_worst=config.compares_with_worst,
        patience_fraction=float(config.patience_fraction),
        min_rounds=config.min_estimators,
        tol=float(config.tol) * weights[monitored].sum(),
    )


def _new_workspace(
    problem: BoostingProblem, features: np.ndarray, weights: np.ndarray, base: np.ndarray, seed: int
) -> BoostingWorkspace:
    config = problem.config
    codes = gather_codes(problem.binned, features, problem.X_val)
    bins, monotone = problem.binned.bins.select(features), problem.monotone[features]
    layout, cells = lay_out_histogram(codes, problem.binned.shape[0], bins, monotone, config.n_jobs)
    scores = _initial_scores(problem, base, config.n_jobs)
    rows = new_scored_rows(problem.y, weights, scores, config.exponential_loss)
    del scores
    params = _tree_params(problem, len(features))
    quantization = new_quantization(problem.n_train, config.least_squares)

    n_nodes = 2 * params["max_leaves"] + 1
    scores_per_tree = len(base) if config.multi_strategy == "multi_output_tree" else 1
    n_output_groups, n_cells = (
        min(scores_per_tree, int(config.sketch_size)),
        cells.blocks["stop"][-1],
    )
    n_slots = _count_slots(params, len(rows.y), slot_bytes=8 * n_output_groups * n_cells)
    row_work = cells.blocks["width"].sum() * n_output_groups + _WORK_PER_ROW
    useful_threads = int(problem.n_train * row_work / _WORK_PER_THREAD)
    n_shards = min(n_threads(config.n_jobs), usable_cores(), problem.n_train // CHUNK)
    n_shards = max(min(n_shards, useful_threads), 1)

    all_train, leaf_shape = problem.n_train == len(problem.y), (n_nodes, scores_per_tree)
    request = new_request(quantization, config.subsample, all_train, leaf_shape, n_output_groups)
    pool = new_pool((n_output_groups, n_cells), n_slots, n_nodes, n_shards)
    splitter = new_splitter(params, quantization, layout, pool)
    groups = config.interactions.groups[:, features] if config.interactions else np.empty((0, 0))
    interactions = np.ascontiguousarray(groups, bool)
    return BoostingWorkspace(
        progress=_new_progress(problem, weights, len(base) // scores_per_tree),
        losses=np.empty((int(config.max_iter) + 1, 4)),
        tree=new_tree(splitter, scores_per_tree, interactions, stream(seed, problem.first_round)),
        splitter=splitter,
        shards=new_shards(codes, cells, rows, request, n_shards),
        request=request,
        schedule=new_struct(
            # Smaller tasks take less time than handing them over and adding up their histograms.
            min_shared_rows=4 * n_cells * n_output_groups // row_work,
            share_search=n_cells * n_output_groups >= _MIN_SHARED_CELLS,
            is_search=False,  # what the posted tasks are
            slot=0,  # where thread 0 builds its histogram
        ),
        task_slots=new_task_slots(n_shards),
    )


def _count_slots(params: Struct, n_rows: int, slot_bytes: int) -> int:
    """Count the histograms to keep. A symmetric tree searches those of a whole level together."""
    if params["symmetric"]:
        return params["max_leaves"]
    # No more leaves wait to be split than splits remain.
    useful = n_rows.bit_length() if params["depth_first"] else params["max_leaves"] // 2
    return min(useful + 2, max(POOL_BYTES // slot_bytes, 2))


def _run_kernel(workspace: BoostingWorkspace, collect_trees: Callable[[], None]) -> None:
    """Run the kernel to its end, in calls short enough for Ctrl-C and the time limit."""
    params, shards = workspace.tree.params, workspace.shards
    histograms_per_step = params["max_leaves"] if params["symmetric"] else 4
    step_work = (
        len(shards.cells.offsets) * len(shards.packed)
        + shards.rows.scores.size * _WORK_PER_ROW
        + workspace.splitter.pool.slots[0].size * histograms_per_step
    )
    n_steps = int(_WORK_PER_CALL / step_work) + 1

    def run_main_thread() -> None:
        while not workspace.progress["done"]:
            checkpoint()
            if run_boosting(workspace, 0, n_steps):
                collect_trees()

    work = partial(run_boosting, workspace, n_steps=4 * n_steps)
    run_workers(run_main_thread, work, len(workspace.task_slots))
