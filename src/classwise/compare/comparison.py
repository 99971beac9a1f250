"""The whole comparison: from a dataset to a ranked leaderboard and a chosen model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.compare.decisions.decide import DecisionPlan
from classwise.compare.decisions.thresholds import transfer_cutoff, transfer_threshold
from classwise.compare.leaderboard.bounds import SIZE_TOLERANCE, Bounds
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
from classwise.compare.validation.ensemble_selection import EnsembleSelector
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
    size_cost: float = 0.0  # The share of log loss given up for a choice within the default bound.

    @property
    def problem(self) -> Problem:
        return self.search.problem

    def outcome(self, proba: np.ndarray) -> Outcome:
        """Return out-of-fold probabilities with their labels and cross-fitted decisions."""
        return scored_outcome(proba, self.problem, self.plan)

    @property
    def was_chosen_as_readable(self) -> bool:
        """Whether `--prefer simple` found a readable model, which no other would displace."""
        return self.options.prefer == "simple" and self.chosen.is_readable

    def better_with_rows(self, metric: Metric) -> tuple[float, float] | None:
        """Return the best score without and with stored rows, if the gain is more than noise."""
        storing = self.search.ranked_only_results
        if not storing or self.was_chosen_as_readable:
            return None
        best = choose(self.ranked, "accuracy")
        # One greedy pass beside the best model is far cheaper than selecting a whole ensemble.
        probas = [best.predictions.proba, *(one.predictions.proba for one in storing)]
        if not EnsembleSelector(self.problem.truth, probas).select()[0][1:].any():
            return None
        ensemble = select_ensemble(self.bounds.admitted(self.search.all_results), self.bounds)
        if not any(one.member.family in self.options.ranked_only for one in ensemble.cv_results):
            return None
        (ensemble,) = rank([ensemble], metric, self.plan)
        if best.score is None or ensemble.score is None or is_tied(best, ensemble):
            return None
        return best.score, ensemble.score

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
    if is_splitter(options.folds):
        groups = dataset.groups if dataset.validation.kind == "groups" else None
        return from_splitter(options.folds, dataset.y, groups, options.seed)
    validation = _own_folds(dataset, table, n_classes, options)
    n_scored = options.budget.scored_rows(n_classes)
    return folds.with_scored_sample(validation, dataset.y, n_scored, options.seed)


def _own_folds(
    dataset: Dataset, table: Table, n_classes: tuple[int, ...], options: CompareOptions
) -> folds.Validation:
    y, groups, seed, kind = dataset.y, dataset.groups, options.seed, dataset.validation.kind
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
    """Rank what the search has finished, and choose.

    An ensemble is pruned to the default bound. A single model cannot be, so one that is too large
    gives way to the choice among the smaller candidates, if that is nearly as good.
    """
    comparison = _rank_within(search, metric, plan, options, bounds)
    chosen = comparison.chosen
    is_too_large = chosen.family != ENSEMBLE and bounds.sizes(chosen.cv_results)[0] > bounds.room
    if bounds.skips_large or not is_too_large or bounds.sizes(search.results).min() > bounds.room:
        return comparison
    smaller = _rank_within(search, metric, plan, options, replace(bounds, skips_large=True))
    if comparison.was_chosen_as_readable and not smaller.chosen.is_readable:
        return comparison
    cost = smaller.chosen.predictions.loss / max(chosen.predictions.loss, 1e-9) - 1
    return replace(smaller, size_cost=cost) if cost <= SIZE_TOLERANCE else comparison


def _rank_within(
    search: Search, metric: Metric, plan: DecisionPlan, options: CompareOptions, bounds: Bounds
) -> Comparison:
    ranked = rank(gather_models(search, options, bounds), metric, plan)
    bound = "--max-size" if bounds.is_strict else "the default --max-size"
    too_large = "skipped", f"it is larger than {bound}"
    failures = search.failures | {one.member.family: too_large for one in search.results}
    if options.has_ensemble:
        failures[ENSEMBLE] = ("skipped", "no blend does better than the best model alone")
    ranked_families = {one.family for one in ranked}
    unranked = {family: why for family, why in failures.items() if family not in ranked_families}
    chosen = choose(ranked, options.prefer)
    return Comparison(options, search, plan, ranked, unranked, chosen, bounds)
