"""The whole comparison: from a dataset to a ranked leaderboard and a chosen model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.compare.decisions.decide import DecisionPlan
from classwise.compare.decisions.thresholds import transfer_cutoff, transfer_threshold
from classwise.compare.leaderboard.bounds import Bounds
from classwise.compare.leaderboard.models import (
    RankedModel,
    gather_models,
    leaderboard_records,
    select_ensemble,
)
from classwise.compare.leaderboard.ranking import choose, is_tied, rank, scored_outcome
from classwise.compare.leaderboard.refit import build_ensemble
from classwise.compare.options import CompareOptions, is_splitter
from classwise.compare.search.portfolio import default_folds
from classwise.compare.search.schedule import Search
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import ignore_convergence
from classwise.compare.validation import folds
from classwise.compare.validation.ordered import forward_in_time, in_blocks
from classwise.compare.validation.splitter import from_splitter
from classwise.dataset.dataset import Dataset
from classwise.errors import InputError
from classwise.families import ENSEMBLE
from classwise.features.table import Table
from classwise.messages import suggest
from classwise.metrics.catalog import Metric
from classwise.metrics.outcome import Outcome
from classwise.model.decision import DecisionRule
from classwise.model.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Comparison:
    """What a comparison found. `ranked` is best first, and `unranked` did not finish."""

    options: CompareOptions
    search: Search
    plan: DecisionPlan
    ranked: list[RankedModel]
    unranked: dict[str, tuple[str, str]]  # Each family's status and reason.
    chosen: RankedModel
    bounds: Bounds

    @property
    def problem(self) -> Problem:
        return self.search.problem

    def outcome(self, proba: np.ndarray) -> Outcome:
        """Return out-of-fold probabilities with their labels and cross-fitted decisions."""
        return scored_outcome(proba, self.problem, self.plan)

    def better_with_rows(self, metric: Metric) -> tuple[float, float] | None:
        """Return the best score without and with stored rows, if the gain is more than noise."""
        if not self.search.ranked_only_results:
            return None
        best = choose(self.ranked, "accuracy")
        ensemble = select_ensemble(self.bounds.admitted(self.search.all_results), self.bounds)
        (storing,) = rank([ensemble], metric, self.plan)
        holds_rows = any(one in self.search.ranked_only_results for one in storing.cv_results)
        if not holds_rows or best.score is None or storing.score is None or is_tied(best, storing):
            return None
        return best.score, storing.score

    def records(self) -> list[dict[str, Any]]:
        """Return the leaderboard as plain data."""
        return leaderboard_records(self.ranked, self.unranked)

    def find(self, name: str) -> RankedModel:
        """Return the model with this name or family."""
        named = {one.family: one for one in reversed(self.ranked)}
        named |= {one.name: one for one in self.ranked}
        if name not in named:
            failure = self.unranked.get(name)
            hint = "it is {}: {}.".format(*failure) if failure else suggest(name, named)
            raise InputError(f"There is no model {name!r}. {hint}")
        return named[name]

    def build(self, model: RankedModel, refit: bool = True) -> tuple[Ensemble, DecisionRule]:
        """Return a model as it is saved, and its decision rule."""
        problem, proba = self.problem, model.predictions.proba
        rule = self.plan.fit(scored_outcome(proba, problem, self.plan, decide=False))
        with ignore_convergence():
            ensemble = build_ensemble(model, self.search.execute, refit)
        if (refitted := self.refitted_proba(model, ensemble)) is None:
            return ensemble, rule
        if self.plan.is_tuned and rule.thresholds is not None and len(rule.thresholds) == 1:
            rule = transfer_threshold(rule, proba, refitted)
        if rule.coverage is not None:
            outcome = scored_outcome(refitted, problem, self.plan, decide=False)
            rule = transfer_cutoff(rule, proba, outcome)
        return ensemble, rule

    def refitted_proba(self, model: RankedModel, ensemble: Ensemble) -> np.ndarray | None:
        """Return the built model's probabilities of the scored rows, if its rule needs them.

        That is when it gives only a few distinct ones, which are not those of its fold models.
        """
        is_needed = self.plan.is_tuned or self.plan.options.coverage is not None
        if not (model.has_discrete_probabilities and is_needed):
            return None
        return ensemble.predict_proba(self.problem.table.take(self.problem.validation.rows))


def choose_folds(
    dataset: Dataset, table: Table, n_classes: tuple[int, ...], options: CompareOptions
) -> folds.Validation:
    """Return the folds for the dataset's kind of validation."""
    y, groups, seed, kind = dataset.y, dataset.groups, options.seed, dataset.validation.kind
    if is_splitter(options.folds):
        return from_splitter(options.folds, y, groups if kind == "groups" else None, seed)
    if dataset.order is not None:
        return forward_in_time(dataset.order, groups, options.folds or 4, options.holdout, seed)
    n_folds = options.folds or default_folds(table, n_classes, options.budget)
    if kind == "blocks":
        return in_blocks(y, groups, n_folds, options.holdout, seed)
    if options.holdout is not None:
        return replace(folds.holdout(y, groups, options.holdout, seed), kind=kind)
    return replace(folds.cross_validation(y, groups, n_folds, seed), kind=kind)


def rank_and_choose(
    search: Search, metric: Metric, plan: DecisionPlan, options: CompareOptions, bounds: Bounds
) -> Comparison:
    """Rank what the search has finished, and choose."""
    ranked = rank(gather_models(search, options, bounds), metric, plan)
    too_large = "skipped", "it is larger than --max-size"
    failures = search.failures | {one.member.family: too_large for one in search.results}
    if options.has_ensemble:
        failures[ENSEMBLE] = ("skipped", "no mix does better than the best model alone")
    ranked_families = {one.family for one in ranked}
    unranked = {family: why for family, why in failures.items() if family not in ranked_families}
    chosen = choose(ranked, options.prefer)
    return Comparison(options, search, plan, ranked, unranked, chosen, bounds)
