"""Ranking the models, choosing one, and predictions that are free of selection bias.

Two models are tied if the 95% interval of their difference contains zero. The interval comes from a
paired jackknife: every model is scored without each row, or each group, in turn.
"""

from dataclasses import replace

import numpy as np

from classwise.compare.decisions.decide import DecisionPlan
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.trials.problem import Problem
from classwise.compare.validation.folds import are_large
from classwise.errors import InputError
from classwise.families import ENSEMBLE, FAMILIES
from classwise.metrics.catalog import Metric
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import jackknife, score
from classwise.runtime.pool import parallel_map

_MAX_ROWS_SCORED_BY_FOLD = 2_000
_SIMPLER_LOSS_RATIO = 1.01  # A simpler model may have at most this multiple of the log loss.


def rank(models: list[RankedModel], metric: Metric, plan: DecisionPlan) -> list[RankedModel]:
    """Return the models with their scores, best first. Log loss breaks ties."""
    scored = parallel_map(lambda model: _with_scores(model, metric, plan), models)
    if all(np.isnan(model.loss) for model in scored):
        raise InputError(
            f"{metric.label} is undefined on the scored rows. Use another --metric, or more rows."
        )
    scored.sort(key=lambda model: (np.nan_to_num(model.loss, nan=np.inf), model.predictions.loss))
    return [replace(model, tied_with_best=is_tied(model, scored[0])) for model in scored]


def is_tied(model: RankedModel, better: RankedModel) -> bool:
    """Whether the 95% interval of their difference, paired on the same rows, reaches zero."""
    difference = model.jackknife.minus(better.jackknife)
    return bool(difference.low <= 0 <= difference.high or model.loss <= better.loss)


def scored_outcome(
    proba: np.ndarray, problem: Problem, plan: DecisionPlan, decide: bool = True
) -> Outcome:
    """Return out-of-fold probabilities with the true classes, and cross-fitted decisions."""
    truth = problem.truth
    weight = None if problem.weight is None else truth.weight
    outcome = plan.outcome(truth.y, proba, weight)
    predicted = plan.cross_fit(outcome, truth.parts) if decide else None
    return replace(outcome, predicted=predicted, folds=_scoring_folds(problem))


def _scoring_folds(problem: Problem) -> np.ndarray | None:
    """Return each scored row's fold if ranking metrics should be computed by fold, not pooled.

    On few rows each fold's model has an offset of its own, which biases a pooled AUC downward. But
    a fold of a few large groups has only pairs within groups to offer.
    """
    validation = problem.validation
    if len(validation.rows) > _MAX_ROWS_SCORED_BY_FOLD:
        return None
    # Periods are no such groups: each fold has several, and a level of its own.
    if validation.periods is None and are_large(problem.scored_groups):
        return None
    return validation.fold_of


def _with_scores(model: RankedModel, metric: Metric, plan: DecisionPlan) -> RankedModel:
    problem, name = model.problem, metric.name
    sign = -1 if metric.greater_is_better else 1
    outcome = scored_outcome(model.predictions.proba, problem, plan, metric.needs_decision)
    scores = jackknife([name], outcome, problem.seed, problem.scored_groups)[name]
    interval = scores.interval()
    outside_part = np.arange(problem.truth.n_parts)[:, None] != problem.truth.parts
    defined = interval.to_dict()  # With None for NaN.
    return replace(
        model,
        score=defined["value"],
        low=defined["low"],
        high=defined["high"],
        loss=sign * interval.value,
        jackknife=scores,
        loss_without_part=sign * np.asarray(score([name], outcome, outside_part)[name]),
    )


def choose(ranked: list[RankedModel], prefer: str) -> RankedModel:
    """Return one of the models that are tied with the best. Only eligible models count.

    For accuracy that is the ensemble, if it is among them: its score is already corrected for the
    selection of its members, while a single model that leads within noise is the luckiest of many.
    For simplicity, the best is the best readable model, if there is one.
    """
    models = [model for model in ranked if model.is_eligible]
    if prefer == "simple" and (readable := [model for model in models if model.is_readable]):
        # The allowance runs from the best of all if a readable model meets it, so two never add up.
        own, best = readable[0].predictions.loss, models[0].predictions.loss
        anchor = min(own, best) if own <= _SIMPLER_LOSS_RATIO * best else own
        max_loss = _SIMPLER_LOSS_RATIO * anchor
        models = [model for model in readable if model.predictions.loss <= max_loss]
    tied = [model for model in models if model is models[0] or is_tied(model, models[0])]
    if prefer == "speed":
        return min(tied, key=lambda model: model.fit_seconds + model.predict_seconds)
    if prefer == "simple":
        others = [model.family for model in tied if model.family != ENSEMBLE]
        simplest_first = [*FAMILIES, *others, ENSEMBLE]
        return min(tied, key=lambda model: simplest_first.index(model.family))
    return next((model for model in tied if model.family == ENSEMBLE), models[0])


def unbiased_predictions(ranked: list[RankedModel], chosen: RankedModel) -> np.ndarray:
    """Return each part's probabilities from the model that is best on the other parts.

    The ensemble keeps its own, since it is the default and not a selection. So does a model that
    was preferred to the best, unless its own would give the better score.
    """
    models = [model for model in ranked if model.is_eligible]
    truth = chosen.problem.truth
    metric_elsewhere = np.nan_to_num([model.loss_without_part for model in models], nan=np.inf)
    log_loss = np.array([model.predictions.part_losses for model in models])
    log_loss_elsewhere = log_loss.sum(axis=1, keepdims=True) - log_loss
    choices = np.lexsort((log_loss_elsewhere, metric_elsewhere), axis=0)[0]
    cross_fitted_loss = log_loss[choices, np.arange(truth.n_parts)].sum()
    is_conservative = chosen is not models[0] and chosen.predictions.loss >= cross_fitted_loss
    if is_conservative or chosen.family == ENSEMBLE:
        return chosen.predictions.proba
    return truth.select_by_part([model.predictions.proba for model in models], choices)


def justify(ranked: list[RankedModel], chosen: RankedModel, metric: Metric, prefer: str) -> str:
    """Say in one sentence why the model was chosen, and what the runner-up would cost."""
    others = [model for model in ranked if model is not chosen and model.is_eligible]
    scored = f"{metric.name.replace('_', ' ')}, {chosen.score or 0:.4f}"
    name = "The ensemble" if chosen.family == ENSEMBLE else f"The model {chosen.name!r}"
    if any(model.ranked_only and model.loss < chosen.loss for model in ranked):
        scored += ", among models that store no rows"
    if not others:
        return f"{name} is of the only family that could be chosen ({scored})."
    rival = others[0]
    gap = rival.loss - chosen.loss
    is_noise = is_tied(rival, chosen) and is_tied(chosen, rival)
    certainty = "within noise" if is_noise else "a real difference"
    if prefer == "simple" and chosen.is_readable and gap < 0:
        share = f"{abs(gap / rival.loss):.1%}, " if rival.loss else ""
        return (
            f"{name} can be read whole ({scored}); against the best, {rival.name!r}, "
            f"that costs {-gap:.4f} ({share}{certainty})."
        )
    speed = _relative_speed(rival.predict_seconds, chosen.predict_seconds)
    if gap < 0:
        merit = {"accuracy": "steadiest", "speed": "fastest", "simple": "simplest"}[prefer]
        return (
            f"{name} is the {merit} of those tied with the best ({scored}); "
            f"{rival.name!r} leads by {-gap:.4f} (within noise), and predicts {speed}."
        )
    return (
        f"{name} has the best {scored}; the runner-up, {rival.name!r}, "
        f"would cost {gap:.4f} ({certainty}), and predicts {speed}."
    )


def _relative_speed(seconds: float, reference: float) -> str:
    ratio = max(seconds, 1e-9) / max(reference, 1e-9)
    if 2 / 3 < ratio < 1.5:
        return "about as fast"
    times = float(f"{max(ratio, 1 / ratio):.2g}")
    return f"{times:,.0f} times {'slower' if ratio > 1 else 'faster'}"
