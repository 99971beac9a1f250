"""Gradient boosting of the log loss, with Newton steps at the leaves (Friedman, 2001).

The solver sets the kernel's arrays up, calls it until it is done, and turns the nodes that it
leaves into a predictor. Validation rows ride through each tree beside the training rows, so their
loss is known every round at no cost in prediction.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.binning import BinnedMatrix
from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.codes import gather_codes
from classwise.classifiers.trees.boosting.layout import lay_out
from classwise.classifiers.trees.boosting.result import Boosted, Chain, to_predictor
from classwise.classifiers.trees.boosting.settings import Settings, new_plan
from classwise.classifiers.trees.boosting.state import CHUNK, DONE, Workspace
from classwise.classifiers.trees.boosting.steps import run_steps
from classwise.classifiers.trees.boosting.workspace import new_targets, new_workspace
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.stopping import checkpoint
from classwise.runtime.workers import run_workers

# Work is counted in additions to a histogram, each about a third of a nanosecond.
_WORK_A_CALL = 2e8
_WORK_A_MEMBER = 1e5
_WORK_A_ROW = 8
_SHARED_CELLS = 6000


@dataclass(frozen=True)
class Problem:
    """The rows to learn from. Those of `X_val` follow the binned ones in `y` and `weights`."""

    binned: BinnedMatrix
    X_val: Matrix | None
    y: np.ndarray
    weights: np.ndarray  # (2, rows): in training, in validation
    n_classes: int
    monotone: np.ndarray
    stops_early: bool
    earlier: TreePredictor | None  # the trees to carry on from

    @property
    def first_round(self) -> int:
        return self.earlier.n_rounds if self.earlier else 0


def boost(problem: Problem, settings: Settings, seed: int) -> Boosted:
    """Fit boosted trees; give only the new ones."""
    mean_weight = problem.weights[0].sum() / np.count_nonzero(problem.weights[0])
    weights = problem.weights / mean_weight
    base = _prior_scores(problem.y, weights[0], problem.n_classes)
    features = _splittable(problem.binned.bins, settings.min_samples_leaf)
    space = _prepare(problem, features, settings, weights, mean_weight, base, seed)
    chain, gains = Chain(), np.zeros(problem.binned.shape[1])

    def keep(nodes: np.ndarray, values: np.ndarray, sets: np.ndarray) -> None:
        nodes["feature"] = features[nodes["feature"]]
        splits = nodes[nodes["child"] > 0]
        np.add.at(gains, splits["feature"], splits["gain"].astype(np.float64))
        chain.add(to_predictor(problem.binned.bins, base, nodes, values, sets))

    _grow(space, keep)
    plan, totals = space.plans[0], weights.sum(axis=1)
    losses = space.output.losses[problem.first_round : plan["round"] + 1].T
    return Boosted(
        predictor=chain.finish(),
        train_loss=losses[0] / totals[0],
        validation_loss=losses[1] / totals[1] if totals[1] else np.empty(0),
        gains=gains,
    )


def _splittable(bins: Bins, min_rows: int) -> np.ndarray:
    """Give the features that could fill two leaves, as few words of a text can; never none."""
    features = np.flatnonzero(bins.n_parted >= min_rows)
    return features if len(features) else np.zeros(1, np.intp)


def _prior_scores(y: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    scores = np.log(np.maximum(np.bincount(y, weights, n_classes) / weights.sum(), 1e-15))
    return scores[1:] - scores[0] if n_classes == 2 else scores - scores.mean()


def _prepare(
    problem: Problem,
    features: np.ndarray,
    settings: Settings,
    weights: np.ndarray,
    mean_weight: float,
    base: np.ndarray,
    seed: int,
) -> Workspace:
    codes = gather_codes(problem.binned, features, problem.X_val)
    bins, n_rows = problem.binned.bins.select(features), problem.binned.shape[0]
    layout, cells = lay_out(codes, n_rows, bins, problem.monotone[features], settings.n_jobs)
    n_fitted = int(np.count_nonzero(weights[0]))
    width = len(base) if settings.multi_strategy == "multi_output_tree" else 1
    n_planes, n_cells = min(width, settings.sketch_size), cells.blocks["stop"][-1]
    row_work = cells.blocks["width"].sum() * n_planes + _WORK_A_ROW
    n_members = min(n_threads(settings.n_jobs), usable_cores(), n_fitted // CHUNK)
    n_members = max(min(n_members, int(n_fitted * row_work / _WORK_A_MEMBER)), 1)

    plans = new_plan(settings, (n_fitted, len(features)), mean_weight)
    plans["round"] = plans["best_round"] = problem.first_round
    plans["trees_per_round"] = len(base) // width
    plans["constrained"] = problem.monotone.any()
    plans["has_passengers"] = n_fitted < len(problem.y) or settings.subsample < 1
    plans["rows_to_share"] = 4 * n_cells * n_planes // row_work
    plans["share_search"] = n_cells * n_planes >= _SHARED_CELLS
    plans["watched"] = watched = int(weights[1].any())
    if problem.stops_early:
        plans["patience"] = settings.n_iter_no_change
        plans["tol"] = settings.tol * weights[watched].sum()
    targets = new_targets(problem.y, weights, base, width)
    if problem.earlier:
        parts = [X for X in (problem.binned.X, problem.X_val) if X is not None]
        scores = [problem.earlier.scores(X, settings.n_jobs) for X in parts]
        targets.scores[:, : len(problem.y)] = np.concatenate(scores).T
    return new_workspace(plans, codes, layout, cells, targets, n_planes, n_members, seed)


def _grow(space: Workspace, keep: Callable[[np.ndarray, np.ndarray, np.ndarray], None]) -> None:
    """Run the kernel to its end; pass on each batch of nodes, leaves' values and category sets."""
    plan, output = space.plans[0], space.output
    step_work = (
        len(space.cells.entries) * len(space.words)
        + space.targets.scores.size * _WORK_A_ROW
        + space.histograms.slots[0].size * (plan["max_leaves"] if plan["symmetric"] else 4)
    )
    n_steps = int(_WORK_A_CALL / step_work) + 1

    def lead() -> None:
        while plan["step"] != DONE:
            checkpoint()
            if run_steps(0, n_steps, space):
                sets = np.packbits(output.tables[: plan["n_sets"]], axis=1, bitorder="little")
                nodes, values = output.nodes[: plan["n_stored"]], output.values[: plan["n_values"]]
                keep(nodes.copy(), values, sets)
                plan["n_stored"] = plan["n_values"] = plan["n_sets"] = 0

    run_workers(lead, lambda member: run_steps(member, 4 * n_steps, space), len(space.task_slots))
