"""The learning curve: one good model's held-out loss against its number of training rows."""

from dataclasses import dataclass, replace

import numpy as np

from classwise.compare.comparison import Comparison
from classwise.compare.findings.subsample import subsample_folds
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Trial, TrialError, ignore_convergence, run_on_threads
from classwise.compare.validation.calibrate import calibrate
from classwise.explain.cost import predict_seconds
from classwise.metrics.confidence import Interval
from classwise.metrics.resampling import mean_interval

_TRAIN_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)
_MIN_ROWS, _MIN_ROWS_PER_CLASS = 10, 3
_MIN_SHRUNK_SIZE = 16  # As a multiple of the fewest rows that a model is fitted to.
_MIN_SCORED_ROWS, _MAX_SCORED_CELLS = 200, 40_000
_TRIAL_OVERHEAD = 0.004  # Seconds of encoding and checking, however few the rows.


@dataclass(frozen=True)
class LearningCurve:
    """The held-out log loss of `model` at each number of training `rows`.

    `gain` is the fall in loss from half of the rows to all, paired on the same scored rows.
    """

    model: str
    rows: tuple[int, ...]
    losses: tuple[float, ...]
    gain: Interval


def learning_curve(
    comparison: Comparison, seconds: float = 0.3, max_seconds: float = np.inf
) -> LearningCurve | None:
    """Return the curve of the best model that `seconds` pay for, or None if rows are too few.

    If even the cheapest model would take over `max_seconds`, the curve ends at fewer rows.
    """
    whole = comparison.problem
    results = [one for one in comparison.search.results if not one.candidate.streamed_rows]
    if not results:
        return None
    cv_result = min(results, key=lambda one: (max(_cost(one), seconds), one.predictions.loss))
    problem = _subsample_folds(whole, cv_result, seconds)
    folds, candidate = problem.validation.folds, cv_result.candidate
    max_rows = min(len(folds[0].train), candidate.view.max_rows or len(whole.y))
    min_rows = max(_MIN_ROWS, _MIN_ROWS_PER_CLASS * max(whole.n_classes))
    shrunk = max_rows * max_seconds / (2 * _cost(cv_result))
    is_shrunk = max(shrunk, _MIN_SHRUNK_SIZE * min_rows) < max_rows / 2
    if is_shrunk:
        max_rows = int(max(shrunk, _MIN_SHRUNK_SIZE * min_rows))
    sizes = [int(max_rows * share) for share in _TRAIN_FRACTIONS if max_rows * share >= min_rows]
    if not sizes or not whole.truth.weight[np.isin(whole.validation.rows, folds[0].test)].any():
        return None
    best = replace(candidate, sweep=replace(candidate.sweep, values=candidate.sweep.values[-1:]))
    refitted = [*sizes, max_rows] if is_shrunk else sizes
    smaller = [replace(best, view=replace(best.view, max_rows=size)) for size in refitted]
    trials = [Trial(one, fold) for one in smaller for fold in range(len(folds))]
    try:
        with ignore_convergence():
            probas = [result.probas[0] for result in run_on_threads(problem, trials)]
    except TrialError:  # A user's classifier may need more rows than these.
        return None
    for one, fold in zip(() if is_shrunk else cv_result.member.pipelines, folds, strict=False):
        probas.append(one.predict_encoded(one.encoder.transform(problem.table.take(fold.test))))
    truth = problem.truth
    losses = [
        -np.log(truth.likelihoods(calibrate(proba, truth).proba)).mean(axis=1)
        for proba in np.split(np.concatenate(probas), len(sizes) + 1)
    ]
    return LearningCurve(
        cv_result.member.name,
        (*sizes, max_rows),
        tuple(float(np.average(loss, weights=truth.weight)) for loss in losses),
        mean_interval(losses[-2] - losses[-1], truth.weight, problem.seed, problem.scored_groups),
    )


def _cost(cv_result: CVResult) -> float:
    """Return the expected seconds of one fold at all of the smaller sizes."""
    fit = cv_result.candidate.seconds or cv_result.fit_seconds  # A user's own has no estimate.
    return sum(_TRAIN_FRACTIONS) * fit + len(_TRAIN_FRACTIONS) * _TRIAL_OVERHEAD


def _subsample_folds(problem: Problem, cv_result: CVResult, seconds: float) -> Problem:
    """Return the problem with the folds, and the scored rows of each, that `seconds` pay for."""
    validation = problem.validation
    max_folds = len(validation.folds) if validation.bagged else 1
    count = int(np.clip(seconds / _cost(cv_result), 1, max_folds))
    row_seconds = (len(_TRAIN_FRACTIONS) + 1) * predict_seconds(cv_result.member.pipelines[0])
    scored = min(_MAX_SCORED_CELLS / sum(problem.n_classes), seconds / row_seconds)
    return subsample_folds(problem, count, int(max(_MIN_SCORED_ROWS, scored / count)))[0]
