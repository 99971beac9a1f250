"""Choosing the decision rule on out-of-fold probabilities.

The saved rule is tuned on all the rows. The scores come from cross-fitting: each fold is decided
by a rule that was tuned on the other folds, so no row helps to choose its own threshold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from classwise.compare.decisions import thresholds
from classwise.compare.decisions.costs import read_costs
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.messages import flag
from classwise.metrics.catalog import CountMetric, Metric, get_metric
from classwise.metrics.outcome import Outcome
from classwise.model.decision import DecisionRule


@dataclass(frozen=True)
class DecisionOptions:
    """What the user asks of the decisions. `costs` is a path, a frame or a dict of pairs."""

    threshold: float | None = None
    costs: Any = None
    min_precision: float | None = None
    coverage: float | None = None

    def __post_init__(self) -> None:
        for name in ("threshold", "min_precision", "coverage"):
            value = getattr(self, name)
            if value is None or (name == "min_precision" and value == 1):
                continue
            if not isinstance(value, Real) or not 0 < float(value) < 1:
                raise InputError(f"{flag(name)} is {value!r}. Give a number between 0 and 1.")
        if len(self.rules) > 1:
            raise InputError(f"{' and '.join(self.rules)} each set the decisions. Give one.")

    @property
    def rules(self) -> list[str]:
        """The options given that set the rule."""
        names = "threshold", "costs", "min_precision"
        return [flag(name) for name in names if getattr(self, name) is not None]


@dataclass(frozen=True, eq=False)
class DecisionPlan:
    """How to get a rule from probabilities. `tuned_for` is the metric that sets it, if one does."""

    target: Target
    options: DecisionOptions
    costs: np.ndarray | None = None
    tuned_for: CountMetric | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether the decisions depend on the labels that the rule is fitted to."""
        return self.tuned_for is not None or self.options.min_precision is not None

    def outcome(self, y: np.ndarray, proba: np.ndarray, weight: np.ndarray | None) -> Outcome:
        """Return these probabilities as an outcome of the plan's problem, not yet decided."""
        return self.target.outcome(y, proba, weight, self.costs)

    def fit(self, outcome: Outcome) -> DecisionRule:
        """Return the rule for these out-of-fold probabilities."""
        rule = self._tune(outcome)
        if (coverage := self.options.coverage) is None:
            return rule
        threshold = thresholds.conformal_threshold(coverage, outcome)
        return replace(rule, coverage=float(coverage), set_cutoff=threshold)

    def cross_fit(self, outcome: Outcome, folds: np.ndarray) -> np.ndarray:
        """Return each row's decision by a rule tuned on the other folds; `folds` is each row's."""
        proba = np.asarray(outcome.proba)
        if not self.is_tuned:
            return self._tune(outcome).decide(proba)
        predicted = np.empty(outcome.y.shape, np.int32)
        for held, others in split_by_fold(outcome, folds):
            predicted[held] = self._tune(others).decide(proba[held])
        return predicted

    def _tune(self, outcome: Outcome) -> DecisionRule:
        positive = 1 if outcome.positive is None else outcome.positive
        rule = DecisionRule(outcome.n_classes, positive, costs=self.costs)
        if self.options.threshold is not None:
            fixed = np.full(len(outcome.n_classes), float(self.options.threshold))
            return replace(rule, thresholds=fixed)
        if self.options.min_precision is not None:
            wanted = self.options.min_precision
            return replace(rule, thresholds=thresholds.threshold_for_precision(wanted, outcome))
        if self.tuned_for is None:
            return rule
        if outcome.multilabel or outcome.positive is not None:
            return replace(rule, thresholds=thresholds.tune_thresholds(self.tuned_for, outcome))
        return replace(rule, class_weights=thresholds.tune_class_weights(self.tuned_for, outcome))


def plan_decision(options: DecisionOptions, metric: Metric, target: Target) -> DecisionPlan:
    """Check the options against the target, before any model is fitted."""
    _check_target(options, target, remedy="Use --costs or --metric f1_macro")
    if metric.name == "cost" and options.costs is None:
        raise InputError("--metric cost needs the cost of each mistake. Add --costs FILE.")
    if options.rules:
        costs = None if options.costs is None else read_costs(options.costs, target.outputs[0])
        return DecisionPlan(target, options, costs)
    if target.multilabel and not metric.needs_decision:
        metric = get_metric("f1_micro")
    # The likeliest class is already the best rule for accuracy and Hamming loss.
    tuned_for = metric if isinstance(metric, CountMetric) else None
    return DecisionPlan(target, options, tuned_for=tuned_for)


def overrule(rule: DecisionRule, target: Target, threshold: Any, costs: Any) -> DecisionRule:
    """Return a trained model's rule with another threshold or other costs. Its sets are kept."""
    options = DecisionOptions(threshold, costs)
    _check_target(options, target, remedy="Use --costs")
    return replace(
        rule,
        thresholds=None if threshold is None else np.full(len(rule.n_classes), float(threshold)),
        class_weights=None,
        costs=None if costs is None else read_costs(costs, target.outputs[0]),
    )


def _check_target(options: DecisionOptions, target: Target, remedy: str) -> None:
    two_classes, one_column = target.positive is not None, len(target.n_classes) == 1
    for name, allowed, need in (
        ("threshold", two_classes or target.multilabel, "two classes, or multi-label data"),
        ("min_precision", two_classes, "a target with two classes"),
        ("costs", one_column and not target.multilabel, "one label a row"),
        ("coverage", one_column and not target.multilabel, "one label a row"),
    ):
        if getattr(options, name) is not None and not allowed:
            remedy = remedy if one_column else "Leave it out"
            raise InputError(f"{flag(name)} needs {need}. {remedy}.")


def split_by_fold(outcome: Outcome, folds: np.ndarray) -> Iterator[tuple[np.ndarray, Outcome]]:
    """Yield each fold's rows, and the outcome of the others. There are at least two folds."""
    for fold in np.unique(folds):
        yield folds == fold, outcome.take(folds != fold)
