"""The models on the leaderboard: each family's best, the ensemble, and the baseline.

A model passes through three types. A `Candidate` is unfitted, a `CVResult` is a candidate after
cross-validation, and a `RankedModel` is a row of the leaderboard: a weighted mean of `CVResult`s.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from classwise.compare.leaderboard.params import describe_params
from classwise.compare.search.schedule import Search
from classwise.compare.trials.cross_validation import CVResult, best_of
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, Trial
from classwise.compare.validation.calibrate import Calibrated
from classwise.compare.validation.ensemble_selection import EnsembleSelector
from classwise.families import BASELINE, ENSEMBLE, FAMILIES
from classwise.features.encode import Encoder
from classwise.metrics.confidence import Jackknife
from classwise.model.ensemble import Ensemble, Head, Member, Pipeline, PriorPredictor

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
            {"model": one.member.name, "family": one.member.family, "weight": weight}
            | {"params": describe_params(one, self.problem)}
            for one, weight in zip(self.cv_results, self.weights.tolist(), strict=True)
        ]

    @property
    def params(self) -> dict[str, Any]:
        """Its encoding and hyperparameters, or else its members."""
        members = self.members
        return members[0]["params"] if len(members) == 1 else {"members": members}

    @property
    def keeps_folds(self) -> bool:
        """Whether it is saved as its fold models. A single model is refitted, to be readable."""
        return self.family == ENSEMBLE and self.problem.validation.bagged

    @property
    def has_discrete_probabilities(self) -> bool:
        """Whether it gives only a few distinct probabilities, which a refit changes."""
        return self.family in FAMILIES and FAMILIES[self.family].discrete_probabilities

    @property
    def fit_seconds(self) -> float:
        """The time on one core to fit the model as it would be saved."""
        return sum(self._n_copies(one) * one.fit_seconds for one in self.cv_results)

    @property
    def predict_seconds(self) -> float:
        """The time on one core for the saved model to predict 1,000 rows."""
        return sum(self._n_copies(one) * one.predict_seconds for one in self.cv_results)

    def _n_copies(self, result: CVResult) -> int:
        return len(self.problem.validation.folds) if self.keeps_folds and not result.final else 1

    @property
    def n_training_rows(self) -> int:
        """The most rows that any of its members learns from."""
        n_rows = len(self.problem.y)
        candidates = [result.candidate for result in self.cv_results]
        if not self.keeps_folds:
            candidates = [candidate.for_refit() for candidate in candidates]
        sizes = [(one.view.max_rows or n_rows) + one.streamed_rows for one in candidates]
        return max(sizes, default=n_rows)

    def build(self, execute: Executor, refit: bool) -> Ensemble:
        """Return the model to save. Without `refit`, any model keeps its fold models."""
        problem = self.problem
        if self.family == BASELINE:
            return Ensemble((_baseline_member(problem),), self.weights)
        members = [
            replace(one.member, pipelines=(one.final,)) if one.final else one.member
            for one in self.cv_results
        ]
        if refit and not self.keeps_folds:
            unfitted = {i: one.candidate for i, one in enumerate(self.cv_results) if not one.final}
            trials = [Trial(self._for_refit(candidate), None) for candidate in unfitted.values()]
            for i, trial, result in zip(unfitted, trials, execute(problem, trials), strict=True):
                candidate = trial.candidate
                last = len(candidate.sweep.values) - 1
                pipeline = result.pipeline(candidate.sweep, last, sum(problem.n_classes))
                members[i] = replace(
                    members[i], name=candidate.name_at(last), pipelines=(pipeline,)
                )
            problem.cache.clear()
        return self.combine(members)

    def _for_refit(self, candidate: Candidate) -> Candidate:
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


def gather_models(search: Search, with_ensemble: bool) -> list[RankedModel]:
    """Return the models to rank. There is no ensemble if one candidate takes all of its weight."""
    problem, results = search.problem, search.all_results
    truth = problem.truth
    models = []
    by_row: dict[tuple[str, bool], list[CVResult]] = {}
    for result in results:  # Boosting on all rows stands beside the sample's.
        by_row.setdefault((result.member.family, bool(result.final)), []).append(result)
    for (family, _), own in by_row.items():
        index, predictions = best_of([result.predictions for result in own], truth)
        name = own[index].member.name
        model = RankedModel(problem, name, family, (own[index],), np.ones(1), predictions)
        models.append(replace(model, ranked_only=own[index] in search.ranked_only_results))
    if with_ensemble:
        ensemble = select_ensemble(problem, search.results)
        if len(ensemble.cv_results) > 1:
            models.append(ensemble)
    priors = np.tile(truth.shares, (len(truth.y), 1))
    predictions = Calibrated(priors, truth.part_losses(priors), None)
    return [*models, RankedModel(problem, BASELINE, BASELINE, (), np.ones(1), predictions)]


def select_ensemble(problem: Problem, results: list[CVResult]) -> RankedModel:
    """Return the best weighted mean of these results, with its heaviest member first."""
    probas = [result.predictions.proba for result in results]
    weights, predictions = EnsembleSelector(problem.truth, probas).fit(probas)
    used = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    members = tuple(results[i] for i in used)
    return RankedModel(problem, ENSEMBLE, ENSEMBLE, members, weights[used], predictions)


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


def _baseline_member(problem: Problem) -> Member:
    shares = problem.truth.shares
    head = Head(PriorPredictor(shares), np.arange(len(shares)))
    pipeline = Pipeline(Encoder(problem.table.layout.shape, ()), (head,), len(shares))
    return Member(BASELINE, BASELINE, (pipeline,))
