"""Summarising a run for `monitor`: see `model.reference`."""

from dataclasses import replace

import numpy as np
import polars as pl

from classwise.compare.comparison import Comparison
from classwise.compare.findings.periods import allow_for_change, score_periods
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.trials.problem import Problem
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.model.background import bin_rows
from classwise.model.drift import design_effect
from classwise.model.reference import Reference, ScoreDistribution, at_training_dates, row_scores
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import first_columns
from classwise.runtime.sampling import sample_rows

_PREDICTED_ROWS, _COUNTED_ROWS, _GROUP_PARTS = 1_000, 20_000, 20


def with_reference(
    trained: TrainedModel,
    comparison: Comparison,
    ranked: RankedModel,
    frame: pl.DataFrame,
    estimate: Evaluation | None = None,
) -> TrainedModel:
    """Return the model that `ranked` was built into, with what new rows will be compared with.

    `frame` has the typed training rows. Without an `estimate`, the out-of-fold scores are taken.
    """
    problem, rule = comparison.problem, trained.decision
    estimate = estimate or _out_of_fold(comparison, ranked, trained)
    rows = sample_rows(len(problem.y), _PREDICTED_ROWS)
    table = at_training_dates(problem.table.take(rows), trained.schema, trained.background)
    held_out = ScoreDistribution.of(_held_out_proba(problem, ranked, trained), rule)
    effects, part_rows = _design_effects(problem, ranked, trained, frame, held_out)
    classes = (problem.y + first_columns(rule.n_classes)).ravel()
    reference = Reference(
        metrics=tuple(estimate.metrics),
        intervals=np.array([[m.value, m.low, m.high] for m in estimate.metrics.values()], float),
        decision=rule,
        grouped_rows=estimate.rows if problem.validation.kind == "groups" else 0,
        held_out=held_out,
        fitted=ScoreDistribution.of(trained.ensemble.predict_proba(table), rule),
        class_counts=np.bincount(classes, minlength=sum(rule.n_classes)).astype(np.int64),
        design_effects=effects,
        part_rows=part_rows,
    )
    return replace(trained, reference=reference)


def _out_of_fold(comparison: Comparison, ranked: RankedModel, trained: TrainedModel) -> Evaluation:
    problem, outcome = comparison.problem, comparison.outcome(ranked.predictions.proba)
    names, validation = trained.target.class_names, problem.validation
    found = evaluate_outcome(
        outcome, names, extra_metrics=[trained.metric], groups=problem.scored_groups
    )
    if validation.kind != "time" or validation.periods is None:
        return found
    periods = score_periods([*found.metrics], outcome, validation.periods[validation.rows])
    return allow_for_change(found, outcome, periods, problem.seed)


def _held_out_proba(problem: Problem, ranked: RankedModel, trained: TrainedModel) -> np.ndarray:
    """Return out-of-fold probabilities, with the rows' dates moved as those of new rows will be."""
    has_dates = any(column.kind == "date" for column in trained.schema.columns)
    if not (has_dates and ranked.cv_results):
        return ranked.predictions.proba
    validation, parts = problem.validation, []
    positions = sample_rows(len(validation.rows), 2 * _PREDICTED_ROWS)
    rows, folds = validation.rows[positions], validation.fold_of[positions]
    table = at_training_dates(problem.table.take(rows), trained.schema, trained.background)
    members = [result.member for result in ranked.cv_results]
    for fold in np.unique(folds).tolist():
        model = ranked.combine([replace(one, pipelines=(one.pipelines[fold],)) for one in members])
        parts.append(model.predict_proba(table.take(folds == fold)))
    return np.concatenate(parts)


def _design_effects(
    problem: Problem,
    ranked: RankedModel,
    trained: TrainedModel,
    frame: pl.DataFrame,
    held_out: ScoreDistribution,
) -> tuple[np.ndarray, int]:
    """Return `Reference.design_effects` and `part_rows`."""
    schema, validation, n_rows = trained.schema, problem.validation, len(problem.y)
    if validation.periods is not None:
        parts = validation.periods
    elif validation.kind == "groups" and problem.groups is not None:
        groups = np.unique(problem.groups, return_inverse=True)[1]
        parts = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _GROUP_PARTS
    else:
        return np.ones(len(schema.columns) + sum(problem.n_classes) + 1), n_rows
    rows = sample_rows(n_rows, _COUNTED_ROWS)
    bins = []
    for column, choices in zip(schema.columns, trained.background.choices, strict=True):
        cells = frame[column.name].gather(rows)
        if column.kind == "category":  # The model has no codes for rare values.
            cells = cells.cast(pl.String).cast(column.dtype, strict=False)
        bins.append(bin_rows(column, choices, cells))
    bins += [problem.y[rows, i] == k for i, n in enumerate(problem.n_classes) for k in range(n)]
    effects = [design_effect(parts[rows], one) for one in bins]
    is_counted = np.isin(validation.rows, rows)
    scores = row_scores(ranked.predictions.proba[is_counted], trained.decision)
    scored_parts = parts[validation.rows[is_counted]]
    effects.append(design_effect(scored_parts, held_out.edges.searchsorted(scores)))
    # More new rows bring more groups, but may all be of one period.
    n_parts = 1 if validation.periods is None else len(np.unique(parts))
    return np.array(effects), max(1, len(rows) // n_parts)
