"""A decision rule in words, and what it achieves on rows that it was not tuned on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.compare.decisions.decide import DecisionPlan, split_by_fold
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import format_cell
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, mean_interval, score
from classwise.model.decision import DecisionRule

_SAVING = "a row costs {cost}, against {plain_cost} by the likeliest class: a saving of {saving}"
_SETS = (
    "prediction sets hold the true class for {coverage:.1%} of rows, "
    "and {referred:.1%} are referred to a person"
)


@dataclass(frozen=True)
class DecisionReport:
    """The rule in words, what it achieved on rows it was not tuned on, and any warnings."""

    summary: str
    figures: dict[str, Interval]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data for JSON."""
        figures = {name: figure.to_dict() for name, figure in self.figures.items()}
        return {"summary": self.summary, **figures}


def report_decision(
    plan: DecisionPlan,
    outcome: Outcome,
    folds: np.ndarray,
    seed: int = 0,
    groups: np.ndarray | None = None,
    saved: DecisionRule | None = None,
    test: Outcome | None = None,
    refitted: np.ndarray | None = None,
) -> DecisionReport:
    """Say what the rule is, as `saved` or else fitted, and what it achieves.

    That is measured on `test` if there is one, and else cross-fitted. `refitted` is the saved
    model's probabilities of the rows, if it refers another share of them than its fold models do.
    """
    rule = plan.fit(outcome)
    saved = saved or rule
    outcome = replace(outcome, predicted=plan.cross_fit(outcome, folds))
    scored, groups = (outcome, groups) if test is None else (test, None)
    sentences = [saved.describe(plan.target.class_names)]
    if plan.tuned_for is not None and not rule.is_plain:
        sentences.append(f"The rule is tuned for {plan.tuned_for.label}.")
    figures: dict[str, Interval] = {}
    results = []
    if plan.costs is not None:
        figures |= _cost_figures(scored, seed, groups)
        results.append(_SAVING.format(**figures))
    if plan.options.min_precision is not None:
        figures |= intervals(["precision", "recall"], scored, seed, groups)
        results.append("precision is {precision} and recall {recall}".format(**figures))
    if plan.options.coverage is not None:
        if test is None:
            sets, referred = _cross_fitted_sets(plan, outcome, folds)
            referred = referred if refitted is None else saved.refer(refitted)
        else:
            proba = np.asarray(test.proba)
            sets, referred = saved.prediction_sets(proba), saved.refer(proba)
        covered = np.take_along_axis(sets, scored.y, axis=1)[:, 0]
        figures["coverage"] = mean_interval(covered, scored.weight, seed, groups)
        figures["referred"] = mean_interval(referred, scored.weight, seed, groups)
        results.append(_SETS.format(**figures))
    if results:
        rows = "held-out training rows" if test is None else "the test rows"
        sentences.append(f"On {rows}, {'; '.join(results)}.")
    return DecisionReport(" ".join(sentences), figures, tuple(_warnings(plan, rule, outcome)))


def _cost_figures(outcome: Outcome, seed: int, groups: np.ndarray | None) -> dict[str, Interval]:
    costs = np.asarray(outcome.costs)
    plain = DecisionRule(outcome.n_classes).decide(np.asarray(outcome.proba))
    savings = (costs[outcome.y, plain] - costs[outcome.y, outcome.predicted])[:, 0]
    return {
        "cost": intervals(["cost"], outcome, seed, groups)["cost"],
        "plain_cost": intervals(["cost"], replace(outcome, predicted=plain), seed, groups)["cost"],
        "saving": mean_interval(savings, outcome.weight, seed, groups),
    }


def _cross_fitted_sets(
    plan: DecisionPlan, outcome: Outcome, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's prediction set, and whether it is referred."""
    proba = np.asarray(outcome.proba)
    sets, referred = np.empty(proba.shape, bool), np.empty(len(proba), bool)
    for held, others in split_by_fold(outcome, folds):
        rule = plan.fit(others)
        sets[held], referred[held] = rule.prediction_sets(proba[held]), rule.refer(proba[held])
    return sets, referred


def _warnings(plan: DecisionPlan, rule: DecisionRule, outcome: Outcome) -> Iterator[str]:
    if (target := plan.options.min_precision) is not None:
        fitted = replace(outcome, predicted=rule.decide(np.asarray(outcome.proba)))
        if not (reached := score(["precision"], fitted)["precision"]) >= target - 1e-9:
            yield (
                f"A precision of {target:g} cannot be reached. The model uses its best rule, "
                f"whose precision on the rows it was chosen on is {format_cell(reached)}."
            )
        elif not (held_out := score(["precision"], outcome)["precision"]) >= target - 0.02:
            yield (
                f"A precision of {target:g} is not reached reliably: on rows that did not help "
                f"to choose the threshold it was {format_cell(held_out)}."
            )
    if rule.set_cutoff == 0:
        yield (
            f"These rows cannot support a coverage of {rule.coverage:g}, so every row is "
            "referred. Lower --coverage, or train on more rows."
        )
