"""The whole comparison: from a dataset to a ranked leaderboard and a chosen model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from classwise.compare.decisions.cutoffs import carry_over
from classwise.compare.decisions.decide import DecisionPlan
from classwise.compare.leaderboard.contenders import (
    BASELINE,
    ENSEMBLE,
    Contender,
    gather_contenders,
)
from classwise.compare.leaderboard.ranking import (
    Ranked,
    Standing,
    choose,
    is_tied,
    rank,
    scored_outcome,
)
from classwise.compare.options import CompareOptions
from classwise.compare.search.portfolio import Portfolio, default_folds
from classwise.compare.search.schedule import Search
from classwise.compare.trials.entry import Entry
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, run_on_threads
from classwise.compare.validation import folds
from classwise.errors import InputError, suggest
from classwise.features.dataset import Dataset
from classwise.features.table import Progress, Table
from classwise.metrics.catalog import Metric
from classwise.metrics.resampling import score
from classwise.model.decision import DecisionRule
from classwise.model.ensemble import Ensemble

# The work after the search, in seconds: a fixed part, and a part for each scored probability.
_FINISH_SECONDS, _FINISH_SECONDS_A_CELL = 0.25, 1e-6


@dataclass(frozen=True, eq=False)
class Comparison:
    """What a comparison found. `ranked` is best first, and `unranked` did not finish."""

    search: Search
    plan: DecisionPlan
    ranked: list[Ranked]
    unranked: list[Standing]
    chosen: Ranked
    notes: tuple[str, ...]

    @property
    def problem(self) -> Problem:
        return self.search.problem

    @property
    def standings(self) -> list[Standing]:
        return [*(one.standing for one in self.ranked), *self.unranked]

    def find(self, name: str) -> Contender:
        """Return the contender with this name or family."""
        named = {one.contender.family: one.contender for one in self.ranked}
        named |= {one.contender.name: one.contender for one in self.ranked}
        if name not in named:
            reasons = [f"it is {s.status}: {s.reason}." for s in self.unranked if s.family == name]
            raise InputError(
                f"There is no model {name!r}. {(reasons or [suggest(name, named)])[0]}"
            )
        return named[name]

    def build(self, contender: Contender, refit: bool = True) -> tuple[Ensemble, DecisionRule]:
        """Return a contender as it is saved, and its decision rule."""
        problem, proba = self.problem, contender.predictions.proba
        outcome = scored_outcome(proba, problem, self.plan, False)
        rule = self.plan.fit(outcome.y, proba, outcome.weight)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ensemble = contender.build(problem, self.search.execute, refit)
        has_one_cutoff = rule.thresholds is not None and len(rule.thresholds) == 1
        if contender.family == "tree" and self.plan.is_tuned and has_one_cutoff:
            refitted = ensemble.predict_proba(problem.table.take(problem.validation.rows))
            rule = carry_over(rule, proba, refitted)
        return ensemble, rule


def pose_problem(
    dataset: Dataset, table: Table, plan: DecisionPlan, options: CompareOptions
) -> Problem:
    """Choose the folds, and gather what trials need."""
    y, groups, seed = dataset.y, dataset.groups, options.seed
    k = options.folds or default_folds(table, plan.target.n_classes, options.time_limit)
    if dataset.order is not None:
        validation = folds.forward_in_time(
            dataset.order, groups, options.folds or 4, options.holdout, seed
        )
    elif options.holdout is not None:
        validation = folds.holdout(y, groups, options.holdout, seed)
    else:
        validation = folds.cross_validation(y, groups, k, seed)
    weight = None if dataset.weight is None else dataset.weight / dataset.weight.mean()
    if options.monotone and plan.target.positive is None:
        raise InputError("--increasing and --decreasing need a target with two classes.")
    sign = 1 if plan.target.positive else -1
    monotone = {name: sign * direction for name, direction in options.monotone.items()}
    return Problem(table, y, plan.target.n_classes, weight, groups, validation, seed, monotone)


def compare(
    problem: Problem,
    metric: Metric,
    plan: DecisionPlan,
    options: CompareOptions,
    *,
    strong: tuple[str, ...],
    deadline: float,
    progress: Progress,
    execute: Executor = run_on_threads,
    ahead: int = 0,
    streamed: Sequence[Candidate] = (),
) -> Comparison:
    """Search, rank and choose, leaving time to build the model before `deadline`.

    `ahead` candidates may run at once, and the `streamed` ones are tried before all others.
    """
    portfolio = Portfolio(problem, options)
    portfolio.quick[:0] = streamed
    search = Search(problem, execute, deadline, partial(_reserve, problem))
    search.setbacks |= {family: ("skipped", why) for family, why in portfolio.skipped.items()}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        search.run(portfolio, tuple(map(problem.table.layout.names.index, strong)), progress, ahead)
    if not search.entries:
        reasons = "; ".join(
            f"{name} {status}: {why}" for name, (status, why) in search.setbacks.items()
        )
        raise InputError(f"No model could be trained ({reasons}). Choose others with --models.")
    progress("Ranking the models", 0, 0)
    ranked = rank(gather_contenders(search, options.may_blend), problem, metric, plan)
    if options.may_blend:
        search.setbacks[ENSEMBLE] = ("skipped", "no mix does better than the best model alone")
    placed = {one.standing.family for one in ranked}
    unranked = [
        Standing(family, family, status, reason=why)
        for family, (status, why) in search.setbacks.items()
        if family not in placed
    ]
    chosen = choose(ranked, options.prefer)
    notes = (*_doubts(ranked, chosen), *_describe_ablation(search, plan, strong))
    return Comparison(search, plan, ranked, unranked, chosen, notes)


def _reserve(problem: Problem, entries: list[Entry], weights: np.ndarray) -> float:
    """Return the seconds needed to rank, and to refit whatever may be chosen."""
    growth = len(problem.y) / np.mean([len(fold.train) for fold in problem.validation.folds])
    refits = [
        entry.fit_seconds * (entry.candidate.refit.effort if entry.candidate.refit else growth)
        for entry in entries
    ]
    refit = refits[np.argmin([entry.predictions.loss for entry in entries])]
    if not problem.validation.bagged:
        refit = max(refit, float(np.dot(weights > 0, refits)))
    cells = len(problem.validation.rows) * sum(problem.n_classes)
    return _FINISH_SECONDS + _FINISH_SECONDS_A_CELL * cells + 0.7 * float(refit)


def _doubts(ranked: list[Ranked], chosen: Ranked) -> list[str]:
    baseline = next(one for one in ranked if one.standing.family == BASELINE)
    if np.isnan(baseline.loss):  # The metric is undefined for a constant answer, as MCC is.
        beaten = (chosen.standing.low or 0) > 0
    else:
        beaten = baseline.loss > chosen.loss and not is_tied(baseline, chosen)
    if beaten:
        return []
    return [
        "No model clearly beats the baseline, which ignores the columns and predicts the class "
        "shares. These columns may say little about the label, or there may be too few rows."
    ]


def _describe_ablation(search: Search, plan: DecisionPlan, strong: tuple[str, ...]) -> list[str]:
    if search.ablation is None:
        return []
    family = search.ablation[0].member.family
    with_them, without = (
        score(["accuracy", "log_loss"], scored_outcome(e.predictions.proba, search.problem, plan))
        for e in search.ablation
    )
    return [
        f"Without {', '.join(map(repr, strong))}, a quick {family} model's "
        f"accuracy goes from {with_them['accuracy']:.3f} to {without['accuracy']:.3f}, and its "
        f"log loss from {with_them['log_loss']:.3f} to {without['log_loss']:.3f}."
    ]
