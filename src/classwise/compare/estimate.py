"""The headline: how good the chosen model will be on new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.comparison import Comparison
from classwise.compare.contenders import BASELINE
from classwise.compare.decide import DecisionReport
from classwise.compare.fairness import GroupRates, group_rates
from classwise.compare.ranking import scored_groups, scored_outcome, unbiased_predictions
from classwise.metrics.catalog import Metric
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.runtime.pool import parallel_map


@dataclass(frozen=True, eq=False)
class Estimate:
    """The scores of the chosen model and of the baseline, and how they were got.

    `outcome` is what `evaluation` scores: the rows of `--test`, or else cross-fitted predictions.
    `decision` and `fairness` always come from the latter.
    """

    method: str
    outcome: Outcome
    evaluation: Evaluation
    baseline: Evaluation
    decision: DecisionReport
    fairness: tuple[GroupRates, ...]

    def to_dict(self) -> dict[str, Any]:
        evaluation = self.evaluation.to_dict()
        return {
            "method": self.method,
            "positive": evaluation["positive"],
            "estimate": evaluation["metrics"],
            "baseline": self.baseline.to_dict()["metrics"],
            "confusion": evaluation["confusion"],
            "per_class": evaluation["per_class"],
            "decision": self.decision.to_dict(),
            "groups": [rates.to_dict() for rates in self.fairness],
        }


def estimate(
    comparison: Comparison, metric: Metric, protected: pl.DataFrame, test: Outcome | None
) -> Estimate:
    """Score the chosen model on `test` if there is one, and else on cross-fitted predictions."""
    problem, plan = comparison.problem, comparison.plan
    names, seed, groups = plan.target.class_names, problem.seed, scored_groups(problem)
    proba = unbiased_predictions(comparison.ranked, comparison.chosen, problem)
    crossed = scored_outcome(proba, problem, plan)
    outcome, units = (crossed, groups) if test is None else (test, None)
    shares = np.tile(problem.truth.shares, (len(outcome.y), 1))
    guesses = comparison.build(comparison.find(BASELINE))[1].decide(shares)
    evaluation, baseline = parallel_map(
        lambda one: evaluate_outcome(
            one, names, extra_metrics=[metric.name], seed=seed, groups=units
        ),
        [outcome, replace(outcome, proba=shares, predicted=guesses)],
    )
    rows = protected[problem.validation.rows] if protected.width else protected
    method = f"{problem.validation.method}, corrected for the choice of model"
    return Estimate(
        method=method if test is None else f"{len(test.y):,} test rows that were never trained on",
        outcome=outcome,
        evaluation=evaluation,
        baseline=baseline,
        decision=plan.report(crossed.y, proba, crossed.weight, problem.truth.parts, seed, groups),
        fairness=group_rates(rows, crossed, names, seed, groups),
    )
