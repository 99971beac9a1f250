"""Setting up a boosting fit of rows in memory, and calling its kernel until it is done.

Validation rows pass through each tree beside the training rows, so their loss is known every round
at no cost in prediction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.binning import BinnedMatrix
from classwise.classifiers.trees.boosting.booster import run_boosting
from classwise.classifiers.trees.boosting.codes import gather_codes
from classwise.classifiers.trees.boosting.config import BoostingConfig
from classwise.classifiers.trees.boosting.gradients import CHUNK, new_quantization, new_scored_rows
from classwise.classifiers.trees.boosting.layout import lay_out_histogram, list_cells
from classwise.classifiers.trees.boosting.plan import (
    WORK_PER_ROW,
    BoostingPlan,
    prior_scores,
    splittable,
)
from classwise.classifiers.trees.boosting.result import BoostingResult, TreeCollector
from classwise.classifiers.trees.boosting.shard import new_shards
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.stopping import checkpoint
from classwise.runtime.workers import run_workers

_WORK_PER_CALL = 2e8
_WORK_PER_THREAD = 1e5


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


def boost(problem: BoostingProblem, seed: int) -> BoostingResult:
    """Fit boosted trees, after any of the warm start."""
    config, bins = problem.config, problem.binned.bins
    n_train = int(np.count_nonzero(problem.weights[0]))
    mean_weight = problem.weights[0].sum() / n_train
    weights = problem.weights / mean_weight
    base = prior_scores(np.bincount(problem.y, weights[0], problem.n_classes) / weights[0].sum())
    plan = BoostingPlan(
        config=config,
        bins=bins,
        features=splittable(bins, config.min_samples_leaf),
        monotone=problem.monotone,
        base=np.zeros_like(base) if config.starts_at_zero else base,
        n_train=n_train,
        mean_weight=mean_weight,
        total_weights=weights.sum(axis=1),
        seed=seed,
        warm_start=problem.warm_start,
    )
    workspace = _new_workspace(problem, plan, weights)
    trees = TreeCollector(plan, workspace)
    _run_kernel(workspace, trees.collect)
    return trees.finish()


def _initial_scores(problem: BoostingProblem, base: np.ndarray, n_jobs: int | None) -> np.ndarray:
    if not problem.warm_start:
        return base[:, None]
    parts = [X for X in (problem.binned.X, problem.X_val) if X is not None]
    return np.concatenate([problem.warm_start.scores(X, n_jobs) for X in parts]).T


def _new_workspace(
    problem: BoostingProblem, plan: BoostingPlan, weights: np.ndarray
) -> BoostingWorkspace:
    config, features, n_binned = problem.config, plan.features, problem.binned.shape[0]
    codes = gather_codes(problem.binned, features, problem.X_val)
    bins, monotone = plan.bins.select(features), plan.monotone[features]
    layout, blocks = lay_out_histogram(codes, n_binned, bins, monotone)
    cells = list_cells(codes, n_binned, layout, blocks, config.n_jobs)
    scores = _initial_scores(problem, plan.base, config.n_jobs)
    rows = new_scored_rows(problem.y, weights, scores, config.exponential_loss)
    del scores
    request = plan.new_request(new_quantization(plan.n_train, config.least_squares), len(problem.y))
    row_work = cells.blocks["width"].sum() * request.header["n_output_groups"] + WORK_PER_ROW
    useful_threads = int(plan.n_train * row_work / _WORK_PER_THREAD)
    n_shards = min(n_threads(config.n_jobs), usable_cores(), plan.n_train // CHUNK)
    n_shards = max(min(n_shards, useful_threads), 1)
    return plan.new_workspace(layout, new_shards(codes, cells, rows, request, n_shards), request)


def _run_kernel(workspace: BoostingWorkspace, collect_trees: Callable[[], None]) -> None:
    """Run the kernel to its end, in calls short enough for Ctrl-C and the time limit."""
    params, shards = workspace.tree.params, workspace.shards
    histograms_per_step = params["max_leaves"] if params["symmetric"] else 4
    step_work = (
        len(shards.cells.offsets) * len(shards.packed)
        + shards.rows.scores.size * WORK_PER_ROW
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
