"""Training one machine for each pair of classes, and calibrating them on held-out rows."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar

from classwise.classifiers.svm.points import padded
from classwise.classifiers.svm.predictor import KernelPredictor
from classwise.classifiers.svm.solver import Settings, Solution, solve
from classwise.classifiers.svm.space import Space
from classwise.classifiers.svm.voting import tally
from classwise.runtime.pool import n_threads, parallel_map

_FOLDS = 5
_ENOUGH_HELD_OUT = 500
_MOST_HELD_OUT = 5000
_FACTORS = (0.01, 100.0)


@dataclass(frozen=True)
class Problem:
    """The training set. A row's `bounds` is C times its weights."""

    space: Space
    y: np.ndarray
    n_classes: int
    bounds: np.ndarray
    settings: Settings

    def members(self) -> list[np.ndarray]:
        """Return the rows of each class that have any weight."""
        rows = np.flatnonzero(self.bounds)
        rows = rows[np.argsort(self.y[rows], kind="stable")]
        return np.split(rows, np.cumsum(np.bincount(self.y[rows], minlength=self.n_classes))[:-1])


def fit_pairs(problem: Problem) -> tuple[KernelPredictor, list[Solution]]:
    """Return the model, and each pair's solution."""
    members, pairs = problem.members(), list(combinations(range(problem.n_classes), 2))
    share = problem.settings.cache_bytes / min(len(pairs), n_threads())
    settings = replace(problem.settings, cache_bytes=share)

    def fit(pair: tuple[int, int]) -> Solution:
        rows = np.concatenate([members[pair[0]], members[pair[1]]])
        signs = np.ones(len(rows))
        signs[len(members[pair[0]]) :] = -1
        return solve(problem.space.points.take(rows), signs, problem.bounds[rows], settings)

    # The threads share any pairs that are left over, which they can only if this one leads.
    n_even = len(pairs) - len(pairs) % n_threads()
    solutions = parallel_map(fit, pairs[:n_even]) + parallel_map(fit, pairs[n_even:])
    coef = [np.empty((problem.n_classes - 1, len(rows))) for rows in members]
    for (a, b), solution in zip(pairs, solutions, strict=True):
        coef[a][b - 1], coef[b][a] = (
            solution.beta[: len(members[a])],
            solution.beta[len(members[a]) :],
        )
    return _predictor(problem, np.concatenate(members), np.hstack(coef), solutions), solutions


def _predictor(
    problem: Problem, rows: np.ndarray, coef: np.ndarray, solutions: list[Solution]
) -> KernelPredictor:
    space, used = problem.space, coef.any(axis=0)
    support = rows[used].astype(np.int32)
    return KernelPredictor(
        space.kernel,
        *space.function[1:],
        center=space.center,
        single_precision=bool(space.points.dtype == np.float32),
        support=support,
        vectors=None if space.kernel == "precomputed" else space.X[support],
        n_support=np.bincount(problem.y[support], minlength=problem.n_classes).astype(np.int32),
        dual_coef=np.ascontiguousarray(coef[:, used]),
        intercept=np.array([solution.intercept for solution in solutions]),
        slopes=np.array([solution.slope for solution in solutions]),
    )


def slope_factor(problem: Problem, weight: np.ndarray) -> float:
    """Return the factor for all slopes that gives held-out rows the least log loss.

    One number needs few rows, so a large set fits one fold only. As in Platt's method the targets
    are smoothed, which keeps the factor finite when no held-out row is wrong.
    """
    members = [rows for rows in problem.members() if len(rows) > 1]
    if not members:
        return 1.0
    rows = np.concatenate(members)
    n_folds = max(min(_FOLDS, len(rows)), len(rows) // _MOST_HELD_OUT)
    n_used = min(n_folds, -(-_ENOUGH_HELD_OUT * n_folds // len(rows)))
    folds = [rows[fold::n_folds] for fold in range(n_used)]
    held = np.concatenate(folds)
    log_odds = np.zeros((problem.n_classes * (problem.n_classes - 1) // 2, padded(len(held))))
    log_odds[:, : len(held)] = np.concatenate([_held_out_log_odds(problem, f) for f in folds]).T
    doubt = 2 / (len(held) + 2)
    targets = np.full((problem.n_classes, len(held)), doubt / problem.n_classes)
    targets[problem.y[held], np.arange(len(held))] += 1 - doubt
    targets *= weight[held]

    def loss(log_factor: float) -> float:
        proba = tally(log_odds, problem.n_classes, np.full(len(log_odds), np.exp(log_factor)))[1]
        return -np.sum(targets * np.log(proba[:, : len(held)]))

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_FACTORS), options={"xatol": 0.01}).x))


def _held_out_log_odds(problem: Problem, held: np.ndarray) -> np.ndarray:
    bounds = problem.bounds.copy()
    bounds[held] = 0
    predictor = fit_pairs(replace(problem, bounds=bounds))[0]
    return predictor.margins(problem.space.X[held]) * predictor.slopes
