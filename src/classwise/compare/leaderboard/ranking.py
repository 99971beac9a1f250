"""The leaderboard, the choice from it, and predictions that are free of that choice."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.compare.decisions.decide import DecisionPlan
from classwise.compare.leaderboard.contenders import Contender
from classwise.compare.trials.problem import Problem
from classwise.errors import InputError
from classwise.families import BASELINE, ENSEMBLE, FAMILIES
from classwise.metrics.catalog import Metric
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import Interval, intervals_around, resample_scores, score
from classwise.runtime.pool import parallel_map

_FEW_ROWS = 2_000


@dataclass(frozen=True)
class Standing:
    """A row of the leaderboard.

    `fit_seconds` is the time to fit the model as it would be saved, and `predict_seconds` its time
    for 1,000 rows, both on one core. `rows` is how many it learns from. A row whose `status` is
    not "ok" has only a `reason`.
    """

    model: str
    family: str
    status: str = "ok"
    score: float | None = None
    low: float | None = None
    high: float | None = None
    tied_with_best: bool = False
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    rows: int | None = None
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Ranked:
    """A contender with its scores. The losses are the metric, signed so that less is better."""

    contender: Contender
    standing: Standing
    loss: float
    resampled: np.ndarray
    without_part: np.ndarray


def rank(
    contenders: list[Contender], problem: Problem, metric: Metric, plan: DecisionPlan
) -> list[Ranked]:
    """Return the contenders, best first. Log loss settles equal scores."""
    scored = parallel_map(lambda one: _score(one, problem, metric, plan), contenders)
    if all(np.isnan(one.loss) for one in scored):
        raise InputError(
            f"{metric.label} is undefined on the scored rows. Use another --metric, or more rows."
        )
    scored.sort(
        key=lambda one: (np.nan_to_num(one.loss, nan=np.inf), one.contender.predictions.loss)
    )
    return [
        replace(one, standing=replace(one.standing, tied_with_best=is_tied(one, scored[0])))
        for one in scored
    ]


def is_tied(one: Ranked, better: Ranked) -> bool:
    """Whether the 95% interval of their difference, paired on the same rows, reaches zero."""
    differences = one.resampled - better.resampled
    differences = differences[~np.isnan(differences)]
    return bool(len(differences) and one.loss - better.loss <= 1.96 * differences.std())


def scored_groups(problem: Problem) -> np.ndarray | None:
    """Return the groups of the scored rows."""
    return None if problem.groups is None else problem.groups[problem.validation.rows]


def scored_outcome(
    proba: np.ndarray, problem: Problem, plan: DecisionPlan, decide: bool = True
) -> Outcome:
    """Return out-of-fold probabilities beside the truth, with cross-fitted decisions."""
    truth = problem.truth
    weight = None if problem.weight is None else truth.weight
    predicted = plan.cross_fit(truth.y, proba, weight, truth.parts) if decide else None
    return replace(plan.outcome(truth.y, proba, predicted, weight), folds=_kept_apart(problem))


def _kept_apart(problem: Problem) -> np.ndarray | None:
    """Return the scored rows' folds, if their scores should not be ranked against each other.

    On few rows each fold's models have a level of their own, and one ranking of all reads low. But
    a fold of a few large groups has only pairs within groups to offer.
    """
    validation, groups = problem.validation, scored_groups(problem)
    n_rows = len(validation.rows)
    has_large_groups = groups is not None and len(np.unique(groups)) < n_rows / 2
    return None if n_rows > _FEW_ROWS or has_large_groups else validation.fold_of


def _score(contender: Contender, problem: Problem, metric: Metric, plan: DecisionPlan) -> Ranked:
    truth, name, sign = problem.truth, metric.name, -1 if metric.greater_is_better else 1
    outcome = scored_outcome(contender.predictions.proba, problem, plan, metric.needs_decision)
    estimates, n_units = resample_scores([name], outcome, problem.seed, scored_groups(problem))
    interval: Interval = intervals_around(estimates, outcome, n_units)[name]
    others = np.arange(truth.n_parts)[:, None] != truth.parts
    without_part: Any = score([name], outcome, others)[name]
    found = interval.to_dict()
    standing = Standing(
        contender.name, contender.family, "ok", found["value"], found["low"], found["high"]
    )
    fit_seconds, predict_seconds = contender.seconds(problem)
    rows = contender.rows(problem)
    standing = replace(
        standing, fit_seconds=fit_seconds, predict_seconds=predict_seconds, rows=rows
    )
    return Ranked(
        contender, standing, sign * interval.value, sign * estimates[name][1], sign * without_part
    )


def choose(ranked: list[Ranked], prefer: str) -> Ranked:
    """Return one of the models that are tied with the best. It is never the baseline.

    For accuracy that is the ensemble, if it is among them: its score has already paid for the
    choice of its members, while a single model that leads within noise is the luckiest of many.
    """
    models = [one for one in ranked if one.contender.family != BASELINE]
    tied = [one for one in models if one is models[0] or is_tied(one, models[0])]
    if prefer == "speed":
        return min(tied, key=_seconds)
    if prefer == "simple":
        readable = [*FAMILIES, *(one.contender.family for one in tied)]
        return min(
            tied,
            key=lambda one: (one.standing.family == ENSEMBLE, readable.index(one.standing.family)),
        )
    return next((one for one in tied if one.standing.family == ENSEMBLE), models[0])


def _seconds(one: Ranked) -> float:
    return (one.standing.fit_seconds or 0.0) + (one.standing.predict_seconds or 0.0)


def unbiased_predictions(ranked: list[Ranked], chosen: Ranked, problem: Problem) -> np.ndarray:
    """Return each part's probabilities from the model that is best on the other parts.

    The ensemble speaks for itself, being the default. So does a model that was preferred to the
    best, unless that would flatter it.
    """
    models = [one for one in ranked if one.contender.family != BASELINE]
    truth = problem.truth
    metric = np.nan_to_num([one.without_part for one in models], nan=np.inf)
    log_loss = np.array([one.contender.predictions.part_losses for one in models])
    choices = np.lexsort((log_loss.sum(axis=1, keepdims=True) - log_loss, metric), axis=0)[0]
    crossed = log_loss[choices, np.arange(truth.n_parts)].sum()
    is_modest = chosen is not models[0] and chosen.contender.predictions.loss >= crossed
    if is_modest or chosen.standing.family == ENSEMBLE:
        return chosen.contender.predictions.proba
    return truth.stitch([one.contender.predictions.proba for one in models], choices)


def justify(ranked: list[Ranked], chosen: Ranked, metric: Metric, prefer: str) -> str:
    """Say in one sentence why the winner won, and what the runner-up would cost."""
    others = [one for one in ranked if one is not chosen and one.contender.family != BASELINE]
    won, scored = (
        chosen.standing,
        f"{metric.name.replace('_', ' ')}, {chosen.standing.score or 0:.4f}",
    )
    name = "The ensemble" if won.family == ENSEMBLE else f"The model {won.model!r}"
    if not others:
        return f"{name} was the only one compared ({scored})."
    other = others[0]
    gap, rival = other.loss - chosen.loss, other.standing
    speed = _relative(rival.predict_seconds or 0.0, won.predict_seconds or 0.0)
    if gap < 0:
        virtue = {"accuracy": "steadiest", "speed": "fastest", "simple": "most readable"}[prefer]
        return (
            f"{name} is the {virtue} of those tied with the best ({scored}); "
            f"{rival.model!r} leads by {-gap:.4f} (within noise), and predicts {speed}."
        )
    certainty = "within noise" if is_tied(other, chosen) else "a real difference"
    return (
        f"{name} has the best {scored}; the runner-up, {rival.model!r}, "
        f"would cost {gap:.4f} ({certainty}), and predicts {speed}."
    )


def _relative(seconds: float, reference: float) -> str:
    ratio = max(seconds, 1e-9) / max(reference, 1e-9)
    if 2 / 3 < ratio < 1.5:
        return "about as fast"
    times = float(f"{max(ratio, 1 / ratio):.2g}")
    return f"{times:,.0f} times {'slower' if ratio > 1 else 'faster'}"
