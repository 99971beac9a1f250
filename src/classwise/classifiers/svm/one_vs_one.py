"""One-vs-one training (Knerr et al., 1990), and calibration of the pairs on held-out rows."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar

from classwise.classifiers.svm.kernel_setup import KernelSetup
from classwise.classifiers.svm.points import padded
from classwise.classifiers.svm.predictor import KernelPredictor
from classwise.classifiers.svm.solver import BinarySolution, SolverOptions, solve
from classwise.classifiers.svm.voting import aggregate
from classwise.runtime.pool import n_threads, parallel_map

_FOLDS = 5
_MIN_HELD_OUT = 500
_MAX_HELD_OUT = 5000
_FACTOR_RANGE = (0.01, 100.0)


@dataclass(frozen=True)
class MulticlassProblem:
    """The training set. A row's `bounds` is C times its weights."""

    setup: KernelSetup
    y: np.ndarray
    n_classes: int
    bounds: np.ndarray
    options: SolverOptions

    def class_rows(self) -> list[np.ndarray]:
        """Return the rows of each class that have any weight."""
        rows = np.flatnonzero(self.bounds)
        rows = rows[np.argsort(self.y[rows], kind="stable")]
        return np.split(rows, np.cumsum(np.bincount(self.y[rows], minlength=self.n_classes))[:-1])


def fit_pairs(problem: MulticlassProblem) -> tuple[KernelPredictor, list[BinarySolution]]:
    """Return the model, and each pair's solution."""
    class_rows, pairs = problem.class_rows(), list(combinations(range(problem.n_classes), 2))
    cache_bytes = problem.options.cache_bytes / min(len(pairs), n_threads())
    options = replace(problem.options, cache_bytes=cache_bytes)

    def fit(pair: tuple[int, int]) -> BinarySolution:
        rows = np.concatenate([class_rows[pair[0]], class_rows[pair[1]]])
        signs = np.ones(len(rows))
        signs[len(class_rows[pair[0]]) :] = -1
        return solve(problem.setup.points.take(rows), signs, problem.bounds[rows], options)

    # One thread per pair. Those left over can be solved on several threads each.
    n_parallel = len(pairs) - len(pairs) % n_threads()
    solutions = parallel_map(fit, pairs[:n_parallel]) + parallel_map(fit, pairs[n_parallel:])
    coef = [np.empty((problem.n_classes - 1, len(rows))) for rows in class_rows]
    for (a, b), solution in zip(pairs, solutions, strict=True):
        coef[a][b - 1] = solution.beta[: len(class_rows[a])]
        coef[b][a] = solution.beta[len(class_rows[a]) :]
    return _predictor(problem, np.concatenate(class_rows), np.hstack(coef), solutions), solutions


def _predictor(
    problem: MulticlassProblem, rows: np.ndarray, coef: np.ndarray, solutions: list[BinarySolution]
) -> KernelPredictor:
    setup, used = problem.setup, coef.any(axis=0)
    support = rows[used].astype(np.int32)
    return KernelPredictor(
        setup.kernel,
        *setup.function[1:],
        center=setup.center,
        single_precision=bool(setup.points.dtype == np.float32),
        support=support,
        vectors=None if setup.kernel == "precomputed" else setup.X[support],
        n_support=np.bincount(problem.y[support], minlength=problem.n_classes).astype(np.int32),
        dual_coef=np.ascontiguousarray(coef[:, used]),
        intercept=np.array([solution.intercept for solution in solutions]),
        slopes=np.array([solution.slope for solution in solutions]),
    )


def slope_factor(problem: MulticlassProblem, weight: np.ndarray) -> float:
    """Return the factor for all slopes that gives held-out rows the least log loss.

    One number needs few rows, so a large set fits one fold only. As in Platt's method the targets
    are smoothed, which keeps the factor finite when no held-out row is wrong.
    """
    class_rows = [rows for rows in problem.class_rows() if len(rows) > 1]
    if not class_rows:
        return 1.0
    rows = np.concatenate(class_rows)
    n_folds = max(min(_FOLDS, len(rows)), len(rows) // _MAX_HELD_OUT)
    n_used = min(n_folds, math.ceil(_MIN_HELD_OUT * n_folds / len(rows)))
    folds = [rows[fold::n_folds] for fold in range(n_used)]
    held = np.concatenate(folds)
    log_odds = np.zeros((problem.n_classes * (problem.n_classes - 1) // 2, padded(len(held))))
    log_odds[:, : len(held)] = np.concatenate([_held_out_log_odds(problem, f) for f in folds]).T
    smoothing = 2 / (len(held) + 2)
    targets = np.full((problem.n_classes, len(held)), smoothing / problem.n_classes)
    targets[problem.y[held], np.arange(len(held))] += 1 - smoothing
    targets *= weight[held]

    def loss(log_factor: float) -> float:
        slopes = np.full(len(log_odds), np.exp(log_factor))
        _, proba = aggregate(log_odds, problem.n_classes, slopes)
        return -np.sum(targets * np.log(proba[:, : len(held)]))

    best = minimize_scalar(loss, bounds=np.log(_FACTOR_RANGE), options={"xatol": 0.01})
    return float(np.exp(best.x))


def _held_out_log_odds(problem: MulticlassProblem, held: np.ndarray) -> np.ndarray:
    bounds = problem.bounds.copy()
    bounds[held] = 0
    predictor = fit_pairs(replace(problem, bounds=bounds))[0]
    return predictor.margins(problem.setup.X[held]) * predictor.slopes
