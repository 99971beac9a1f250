"""Cross-validating one candidate: its trials, the choice along its sweep, and its calibration."""

from dataclasses import dataclass

import numpy as np

from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, Trial, TrialResult
from classwise.compare.validation.calibrate import Calibrated, calibrate
from classwise.compare.validation.truth import GroundTruth, best_on_other_parts
from classwise.model.ensemble import Member, Pipeline
from classwise.runtime.pool import parallel_map
from classwise.runtime.stopping import clock

_PILOT_FOLDS = 2
_TIMED_ROWS = 500


@dataclass(frozen=True, eq=False)
class CVResult:
    """A cross-validated candidate.

    Attributes
    ----------
    candidate
        Its sweep ends at the best value.
    member
        The fold models at that value.
    predictions
        Out-of-fold and cross-fitted, so not biased by the choice of value or by calibration.
    untuned
        The uncalibrated probabilities at the middle of the sweep, which rest on no choice at all.
    curve
        The validation curve: the log loss of each value of the sweep that was tried.
    fit_seconds, predict_seconds
        The time to fit one fold, and for one fold model to predict 1,000 rows.
    final
        The model to save, if it is fitted already, as boosting on all rows is.
    """

    candidate: Candidate
    member: Member
    predictions: Calibrated
    untuned: np.ndarray
    curve: dict[float, float]
    fit_seconds: float
    predict_seconds: float
    final: Pipeline | None = None


def cross_validate(problem: Problem, candidate: Candidate, execute: Executor) -> CVResult:
    """Run a candidate on every fold. The first two are pilots, which may stop its sweep early."""
    folds = range(len(problem.validation.folds))
    results: list[TrialResult] = []
    if candidate.sweep.early_stopping and len(problem.n_classes) == 1:
        results = execute(
            problem, [Trial(candidate, fold, pilot=True) for fold in folds[:_PILOT_FOLDS]]
        )
        candidate = candidate.up_to(min(len(result.probas) for result in results))
    results += execute(problem, [Trial(candidate, fold) for fold in folds[len(results) :]])

    sweep, truth = candidate.sweep, problem.truth
    probas = [np.concatenate([r.probas[i] for r in results]) for i in range(len(sweep.values))]
    if sweep.keeps_probabilities:
        options = [Calibrated(proba, truth.part_losses(proba), None) for proba in probas]
        (best, predictions), losses = best_of(options, truth), [one.loss for one in options]
    else:
        best, predictions, losses = _choose_value(probas, truth, sweep.calibrated)
    pipelines = tuple(result.pipeline(sweep, best, len(truth.shares)) for result in results)
    name = candidate.name_at(best)
    return CVResult(
        candidate=candidate.up_to(best + 1),
        member=Member(name, candidate.family, pipelines, predictions.calibration),
        predictions=predictions,
        untuned=probas[len(probas) // 2].astype(np.float32),
        curve=dict(zip(sweep.values, losses, strict=True)) if sweep.parameter else {},
        fit_seconds=float(np.mean([result.seconds for result in results])),
        predict_seconds=_time_prediction(pipelines[0], problem),
    )


def _choose_value(
    probas: list[np.ndarray], truth: GroundTruth, calibrated: bool
) -> tuple[int, Calibrated, list[float]]:
    """Return the best value's position, the cross-fitted predictions, and each value's loss."""
    shortlist = list(range(len(probas)))
    losses = np.zeros((len(probas), truth.n_parts))
    if calibrated:  # Only values that win somewhere are worth calibrating.
        losses[:] = [truth.part_losses(proba) for proba in probas]
        shortlist = sorted(
            {int(losses.sum(axis=1).argmin()), *best_on_other_parts(losses).tolist()}
        )
    options = parallel_map(lambda i: calibrate(probas[i], truth), shortlist)
    if not calibrated:
        losses[:] = [option.part_losses for option in options]
    best, predictions = best_of(options, truth)
    return shortlist[best], predictions, losses.sum(axis=1).tolist()


def best_of(options: list[Calibrated], truth: GroundTruth) -> tuple[int, Calibrated]:
    """Return the position of the best option, and predictions cross-fitted over that choice."""
    losses = np.array([option.part_losses for option in options])
    best = int(losses.sum(axis=1).argmin())
    choices = best_on_other_parts(losses)
    proba = truth.select_by_part([option.proba for option in options], choices)
    part_losses = losses[choices, np.arange(truth.n_parts)]
    return best, Calibrated(proba, part_losses, options[best].calibration)


def _time_prediction(pipeline: Pipeline, problem: Problem) -> float:
    table = problem.table.take(slice(_TIMED_ROWS))
    start = clock()
    pipeline.predict_encoded(pipeline.encoder.transform(table))
    return (clock() - start) * 1000 / table.n_rows
