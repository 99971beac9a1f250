"""The generalisation estimate: how good the chosen model will be on new rows.

Cross-fitting leaves one source of bias. A fold's models were trained on the other folds, so a
chance pattern in the data shows in all of them, and a search among many candidates finds it. That
matters where there is little signal. So unless the result clearly beats the baseline, the estimate
comes from the mean of each family's first, untuned model, which nothing selected.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.comparison import Comparison
from classwise.compare.decisions.report import DecisionReport, report_decision
from classwise.compare.findings.fairness import GroupRates, group_rates
from classwise.compare.findings.periods import PeriodScores, allow_for_change, score_periods
from classwise.compare.leaderboard.ranking import unbiased_predictions
from classwise.compare.search.schedule import Search
from classwise.compare.trials.problem import Problem
from classwise.families import BASELINE
from classwise.messages import count_of
from classwise.metrics.catalog import Metric, find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import mean_interval
from classwise.model.trained import TrainedModel
from classwise.runtime.pool import parallel_map


@dataclass(frozen=True, eq=False)
class Estimate:
    """The scores of the chosen model and of the baseline, and the method that gave them.

    `outcome` is what `evaluation` scores: the rows of `--test`, or else cross-fitted predictions.
    `decision` is of the same rows, and `fairness` always of `cross_fitted`. `rows` and
    `held_out_rows` say in words which rows the two outcomes have.
    """

    method: str
    rows: str
    held_out_rows: str
    outcome: Outcome
    cross_fitted: Outcome
    evaluation: Evaluation
    baseline: Evaluation
    decision: DecisionReport
    fairness: tuple[GroupRates, ...]
    periods: PeriodScores | None = None  # If the estimate was made in time.

    def to_dict(self) -> dict[str, Any]:
        evaluation = self.evaluation.to_dict()
        return {
            "method": self.method,
            "scored_rows": {"estimate": self.rows, "leaderboard": self.held_out_rows}
            | {"decision": self.rows, "groups": self.held_out_rows},
            "positive": evaluation["positive"],
            "estimate": evaluation["metrics"],
            "baseline": {name: one.to_dict() for name, one in self.baseline.metrics.items()},
            "confusion": evaluation["confusion"],
            "per_class": evaluation["per_class"],
            "decision": self.decision.to_dict(),
            "groups": [rates.to_dict() for rates in self.fairness],
            "periods": self.periods.to_list() if self.periods else [],
        }


def estimate(
    comparison: Comparison,
    metric: Metric,
    trained: TrainedModel,
    protected: pl.DataFrame,
    test: Outcome | None,
) -> Estimate:
    """Score the chosen model on `test` if there is one, and else on cross-fitted predictions."""
    problem, plan = comparison.problem, comparison.plan
    names, rule = plan.target.class_names, trained.decision
    seed, groups = problem.seed, problem.scored_groups
    proba = unbiased_predictions(comparison.ranked, comparison.chosen)
    may_be_noise = len(problem.validation.folds) > 1 and not _has_signal(proba, problem)
    if may_be_noise:
        proba = _untuned_predictions(comparison.search)
    cross_fitted = comparison.outcome(proba)
    outcome, units = (cross_fitted, groups) if test is None else (test, None)
    shares = np.tile(problem.truth.shares, (len(outcome.y), 1))
    baseline_decisions = comparison.build(comparison.find(BASELINE))[1].decide(shares)
    evaluate = partial(evaluate_outcome, extra_metrics=[metric.name], seed=seed, groups=units)
    outcomes = [outcome, replace(outcome, proba=shares, predicted=baseline_decisions)]
    evaluation, baseline = parallel_map(lambda one: evaluate(one, names), outcomes)
    # What the saved rule was tuned on.
    tuned_on = plan.outcome(
        cross_fitted.y, comparison.chosen.predictions.proba, cross_fitted.weight
    )
    refit = comparison.refitted_proba(comparison.chosen, trained.ensemble)
    held_out = count_of(cross_fitted.n_rows, "held-out training row")
    rows = protected[problem.validation.rows] if protected.width else protected
    method = f"{problem.validation.method}, corrected for the choice of model"
    if may_be_noise and test is None:
        evaluation = _with_doubled_variance(evaluation, outcome)
        method = f"{problem.validation.method} of untuned models, as tuning may have fitted noise"
    periods, validation = None, problem.validation
    if test is None and validation.kind == "time" and validation.periods is not None:
        periods = score_periods([*evaluation.metrics], outcome, validation.periods[validation.rows])
        evaluation = allow_for_change(evaluation, outcome, periods, seed)
    return Estimate(
        method=method if test is None else f"{test.n_rows:,} test rows that were never trained on",
        rows=held_out if test is None else f"the {count_of(test.n_rows, 'test row')}",
        held_out_rows=held_out,
        outcome=outcome,
        cross_fitted=cross_fitted,
        evaluation=evaluation,
        baseline=baseline,
        decision=report_decision(
            plan, tuned_on, problem.truth.parts, seed, groups, rule, test, refit
        ),
        fairness=group_rates(rows, cross_fitted, names, seed, groups),
        periods=periods,
    )


def _has_signal(proba: np.ndarray, problem: Problem) -> bool:
    """Return whether the log loss is below the baseline's, by more than its 95% interval."""
    truth = problem.truth
    gains = np.log(truth.likelihoods(proba) / truth.shares[truth.true_columns]).mean(axis=1)
    return mean_interval(gains, truth.weight, problem.seed, problem.scored_groups).low > 0


def _untuned_predictions(search: Search) -> np.ndarray:
    """Return the families' untuned predictions, shrunk halfway to the class priors."""
    first = {result.member.family: result.untuned for result in reversed(search.results)}
    mean = np.mean(list(first.values()), axis=0, dtype=np.float64)
    return (mean + search.problem.truth.shares) / 2


def _with_doubled_variance(evaluation: Evaluation, outcome: Outcome) -> Evaluation:
    """Double each variance: on noise a pair of rows counts twice, as each predicts the other."""
    metrics = {}
    for name, interval in evaluation.metrics.items():
        margins = np.sqrt(2) * (np.array([interval.low, interval.high]) - interval.value)
        low, high = (interval.value + margins).clip(*find_metric(name).bounds(outcome)).tolist()
        metrics[name] = Interval(interval.value, low, high)
    return replace(evaluation, metrics=metrics)
