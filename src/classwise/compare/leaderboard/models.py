"""The models on the leaderboard: each family's best, the ensemble, and the baseline.

A model passes through three types. A `Candidate` is unfitted, a `CVResult` is a candidate after
cross-validation, and a `RankedModel` is a row of the leaderboard: a weighted mean of `CVResult`s.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from classwise.compare.leaderboard.bounds import Bounds
from classwise.compare.leaderboard.params import describe_params
from classwise.compare.options import CompareOptions
from classwise.compare.search.schedule import Search
from classwise.compare.trials.cross_validation import CVResult, best_of
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate
from classwise.compare.validation.calibrate import Calibrated
from classwise.families import BASELINE, ENSEMBLE, FAMILIES
from classwise.metrics.confidence import Jackknife
from classwise.model.ensemble import Ensemble, Member

# The columns of `Run.leaderboard`, and the keys of a leaderboard row in results.json.
_SCORE_COLUMNS = ("score", "low", "high", "tied_with_best", "fit_seconds", "predict_seconds")
_COLUMNS = ("model", "family", "status", *_SCORE_COLUMNS, "rows", "reason", "params")
_MAX_GROWTH = 2.0
_RANKED_ONLY_REASON = "it stores training rows, so it is chosen only with --store-rows"


@dataclass(frozen=True, eq=False)
class RankedModel:
    """A row of the leaderboard. `ranking.rank` fills in the fields from `score` on.

    Attributes
    ----------
    cv_results, weights
        Its members: one for a single model, several for the ensemble, none for the baseline.
    predictions
        Its cross-fitted out-of-fold probabilities.
    n_fits
        How many pipelines each member may keep. See `refit.py`.
    pruning_cost
        The share by which pruning is estimated to have raised the log loss.
    ranked_only
        Whether it stores training rows without permission, and so cannot be chosen.
    score, low, high
        The metric and its 95% interval, or None where they are undefined.
    loss, loss_without_part
        The metric, signed so that lower is better: on all scored rows, and on all but each
        cross-fitting part.
    jackknife
        The metric without each row or group, from which ties are decided.
    """

    problem: Problem
    name: str
    family: str
    cv_results: tuple[CVResult, ...]
    weights: np.ndarray
    predictions: Calibrated
    n_fits: tuple[int, ...] = ()
    pruning_cost: float = 0.0
    ranked_only: bool = False
    score: float | None = None
    low: float | None = None
    high: float | None = None
    tied_with_best: bool = False
    loss: float = np.nan
    jackknife: Jackknife = field(default_factory=partial(Jackknife, np.nan, np.empty(0)))
    loss_without_part: np.ndarray = field(default_factory=partial(np.empty, 0))

    @property
    def is_eligible(self) -> bool:
        """Whether it may be chosen."""
        return self.family != BASELINE and not self.ranked_only

    @property
    def is_readable(self) -> bool:
        """Whether it is of a readable family, and uses no components of texts or images."""
        if self.family not in FAMILIES or not FAMILIES[self.family].readable:
            return False
        blocks = self.problem.table.layout.blocks
        is_reduced = self.cv_results[0].candidate.view.encoding.reduce is not None
        return not any(is_reduced or block.maker.kind != "text" for block in blocks)

    @property
    def members(self) -> list[dict[str, Any]]:
        """Each member's name, family, weight and `params`, as plain data."""
        if self.family == BASELINE:
            return []
        return [
            {"model": one.candidate.name_at(-1), "family": one.member.family, "weight": weight}
            | {"params": describe_params(one, self.problem)}
            for one, weight in zip(self.saved_results, self.weights.tolist(), strict=True)
        ]

    @property
    def params(self) -> dict[str, Any]:
        """Its encoding and hyperparameters, or else its members."""
        members = self.members
        return members[0]["params"] if len(members) == 1 else {"members": members}

    @property
    def n_saved_fits(self) -> tuple[int, ...]:
        """Each member's pipelines in the saved model. A single model has one, to be readable."""
        return self.n_fits if self.family == ENSEMBLE else (1,) * len(self.cv_results)

    @property
    def saved_results(self) -> list[CVResult]:
        """The `cv_results`, each with its candidate as that is fitted for the saved model."""
        return [
            replace(one, candidate=self.for_refit(one.candidate))
            if self.is_refitted(one, n)
            else one
            for one, n in zip(self.cv_results, self.n_saved_fits, strict=True)
        ]

    def is_refitted(self, result: CVResult, n_fits: int) -> bool:
        """Whether one of a member's saved pipelines is a new fit, to all rows."""
        if result.final:
            return False
        if self.family != ENSEMBLE or not self.problem.validation.bagged:
            return True
        candidate = result.candidate
        sees_more_rows = candidate.view.max_rows is None or candidate.refit is not None
        return sees_more_rows and n_fits < len(result.member.pipelines)

    @property
    def has_discrete_probabilities(self) -> bool:
        """Whether it gives only a few distinct probabilities, which a refit changes."""
        return self.family in FAMILIES and FAMILIES[self.family].discrete_probabilities

    @property
    def fit_seconds(self) -> float:
        """The time on one core to fit the model as it would be saved."""
        return float(np.dot(self.n_saved_fits, [one.fit_seconds for one in self.cv_results]))

    @property
    def predict_seconds(self) -> float:
        """The time on one core for the saved model to predict 1,000 rows."""
        return float(np.dot(self.n_saved_fits, [one.predict_seconds for one in self.cv_results]))

    @property
    def n_training_rows(self) -> int:
        """The most rows that any of its members learns from."""
        n_rows = len(self.problem.y)
        candidates = [one.candidate for one in self.saved_results]
        sizes = [(one.view.max_rows or n_rows) + one.streamed_rows for one in candidates]
        return max(sizes, default=n_rows)

    def for_refit(self, candidate: Candidate) -> Candidate:
        """Return a member as it is fitted to all rows.

        Folds in time train on two thirds of the rows on average, and so choose too few rounds. A
        model that stands alone keeps them, since nothing averages its overfitting away.
        """
        validation = self.problem.validation
        if self.family != ENSEMBLE or validation.kind != "time":
            return candidate.for_refit()
        sizes = [len(self.problem.y), *(len(fold.train) for fold in validation.folds)]
        n_rows, *fold_rows = np.minimum(sizes, candidate.view.max_rows or sizes[0])
        growth = min(float(n_rows / np.mean(fold_rows)), _MAX_GROWTH)
        return replace(candidate.for_refit(), sweep=candidate.sweep.for_more_rows(growth))

    def combine(self, members: list[Member]) -> Ensemble:
        """Return the weighted mean of `members`, one for each of `cv_results`."""
        calibration = self.predictions.calibration if self.family == ENSEMBLE else None
        return Ensemble(tuple(members), self.weights, calibration)


def gather_models(search: Search, options: CompareOptions, bounds: Bounds) -> list[RankedModel]:
    """Return the models to rank. There is no ensemble if one candidate takes all of its weight."""
    problem, truth, admitted = search.problem, search.problem.truth, bounds.admitted(search.results)
    by_row: dict[tuple[str, bool], list[CVResult]] = {}
    for result in admitted + search.ranked_only_results:
        is_on_all_rows = result.final is not None  # Such boosting stands beside the sample's.
        by_row.setdefault((result.member.family, is_on_all_rows), []).append(result)
    models = [_best_of_family(own, options, bounds) for own in by_row.values()]
    if options.has_ensemble and len(admitted) > 1:
        ensemble = select_ensemble(admitted, bounds)
        if len(ensemble.cv_results) > 1:
            models.append(ensemble)
    priors = np.tile(truth.shares, (len(truth.y), 1))
    predictions = Calibrated(priors, truth.part_losses(priors), None)
    return [*models, RankedModel(problem, BASELINE, BASELINE, (), np.ones(1), predictions)]


def _best_of_family(
    results: list[CVResult], options: CompareOptions, bounds: Bounds
) -> RankedModel:
    index, predictions = best_of([one.predictions for one in results], bounds.problem.truth)
    best = results[index]
    return RankedModel(
        bounds.problem,
        best.member.name,
        best.member.family,
        cv_results=(best,),
        weights=np.ones(1),
        predictions=predictions,
        n_fits=(bounds.n_folds_kept(best),),
        ranked_only=best.member.family in options.ranked_only,
    )


def select_ensemble(results: list[CVResult], bounds: Bounds) -> RankedModel:
    """Return the best weighted mean of these results, with its heaviest member first."""
    return RankedModel(bounds.problem, ENSEMBLE, ENSEMBLE, **bounds.select(results)._asdict())


def leaderboard_records(
    ranked: list[RankedModel], unranked: dict[str, tuple[str, str]]
) -> list[dict[str, Any]]:
    """Return the leaderboard as plain data. `unranked` maps a family to its status and reason."""
    records = [
        {"model": model.name, "family": model.family, "status": "ok", "rows": model.n_training_rows}
        | {column: getattr(model, column) for column in _SCORE_COLUMNS}
        | {"reason": _RANKED_ONLY_REASON if model.ranked_only else None, "params": model.params}
        for model in ranked
    ]
    for family, (status, reason) in unranked.items():
        records.append({"model": family, "family": family, "status": status, "reason": reason})
    blank = dict.fromkeys(_COLUMNS) | {"tied_with_best": False}
    return [blank | record for record in records]
