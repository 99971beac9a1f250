"""What a score owes to columns that may be leaks, and the cause of a near-perfect one.

The data cannot tell a leak from a great predictor, so the estimate is given both ways. Suspects
that are used are left out of one quick model. Those that are left out are added to the chosen
model's out-of-fold probabilities as class offsets for each of their bins, with no second search.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.compare.comparison import Comparison
from classwise.compare.findings.estimate import Estimate
from classwise.compare.findings.importance import permutation_importance
from classwise.compare.validation.truth import GroundTruth
from classwise.dataset.dataset import Dataset
from classwise.messages import list_some
from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.resampling import intervals
from classwise.runtime.outputs import split_outputs

_SCALING_STEPS = 4
_PRIOR_ROWS = 0.5
# A score is near perfect within this distance of 1, if the baseline is ten times as far.
_NEAR_PERFECT = {"accuracy": 0.02, "subset_accuracy": 0.02, "f1_micro": 0.02, "roc_auc": 0.005}
_IMPORTANCE_SECONDS = 0.1
_MAX_CAUSES, _MIN_SHARE_OF_TOP = 4, 0.2


@dataclass(frozen=True)
class BothWays:
    """The scores on held-out rows with and without some columns, which are `used` or left out."""

    columns: tuple[str, ...]
    used: bool
    model: str
    included: dict[str, Interval]
    excluded: dict[str, Interval]

    def __str__(self) -> str:
        names, is_one = list_some([repr(name) for name in self.columns]), len(self.columns) == 1
        it, verb = ("it", "is") if is_one else ("them", "are")
        included, excluded = (
            " and ".join(f"{_in_words(name)} {score.value:.3f}" for name, score in scores.items())
            for scores in (self.included, self.excluded)
        )
        decision, option = ("used", "--ignore") if self.used else ("left out", "--keep")
        when = "not known" if self.used else "known"
        return (
            f"{names} may give the answer away, and {verb} {decision}. On held-out training rows "
            f"{self.model} has {included} with {it}, and {excluded} without. "
            f"Use {option} for a column that is {when} before the outcome."
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as plain data for JSON."""
        sides = {"with": self.included, "without": self.excluded}
        scores = {side: {k: v.to_dict() for k, v in one.items()} for side, one in sides.items()}
        return {"columns": list(self.columns), "used": self.used, **scores}


@dataclass(frozen=True)
class Leakage:
    """The estimate with and without the possible leaks, and why the score is near perfect."""

    both_ways: tuple[BothWays, ...]
    near_perfect: str | None

    @property
    def sentences(self) -> list[str]:
        """What belongs at the top of any account of the run."""
        return [*filter(None, [self.near_perfect]), *map(str, self.both_ways)]

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain data for JSON."""
        leaks = [one.to_dict() for one in self.both_ways]
        return {"possible_leaks": leaks, "near_perfect": self.near_perfect}


def examine_leakage(comparison: Comparison, dataset: Dataset, estimate: Estimate) -> Leakage:
    """Score the dataset's possible leaks both ways, and look for the cause of a high estimate."""
    problem = comparison.problem
    names = [next(iter(estimate.evaluation.metrics)), "log_loss"]

    def scores(proba: np.ndarray) -> dict[str, Interval]:
        return intervals(names, comparison.outcome(proba), problem.seed, problem.scored_groups)

    found = []
    if (ablation := comparison.search.ablation) is not None:
        included, excluded = (scores(result.predictions.proba) for result in ablation)
        model = f"a quick {ablation[0].member.family} model"
        found.append(BothWays(dataset.suspected_leaks, True, model, included, excluded))
    if dataset.leak_bins:
        proba = np.asarray(estimate.cross_fitted.proba)
        excluded = scores(proba)
        for bins in dataset.leak_bins.values():
            proba = _with_offsets(proba, bins[problem.validation.rows], problem.truth)
        found.append(BothWays((*dataset.leak_bins,), False, "the model", scores(proba), excluded))
    return Leakage(tuple(found), _explain_near_perfect(comparison, dataset, estimate))


def _with_offsets(proba: np.ndarray, bins: np.ndarray, truth: GroundTruth) -> np.ndarray:
    """Return probabilities times a factor for each bin and class, fitted on the other parts.

    The factors come from iterative scaling (Darroch and Ratcliff, 1972).
    """
    proba = 0.999 * proba + 0.001 * truth.shares
    size, prior = int(bins.max()) + 1, _PRIOR_ROWS * truth.shares
    is_true = np.zeros(proba.shape, bool)
    np.put_along_axis(is_true, truth.true_columns, True, axis=1)

    def scaled(factors: np.ndarray) -> np.ndarray:
        outputs = split_outputs(proba * factors[bins], truth.n_classes)
        return np.hstack([one / one.sum(axis=1, keepdims=True) for one in outputs])

    def totals(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(bins, weight * column, size) for column in values.T])

    result = np.empty_like(proba)
    for part in range(truth.n_parts):
        held = truth.parts == part
        weight = truth.weight * ~held
        factors, observed = np.ones((size, proba.shape[1])), totals(is_true, weight)
        for _ in range(_SCALING_STEPS):
            factors *= (observed + prior) / (totals(scaled(factors), weight) + prior)
        result[held] = scaled(factors)[held]
    return result


def _explain_near_perfect(
    comparison: Comparison, dataset: Dataset, estimate: Estimate
) -> str | None:
    """Name the columns that a near-perfect score rests on. None if the score is lower."""
    scores, baseline = estimate.evaluation.metrics, estimate.baseline.metrics
    if not any(
        1 - scores[name].value <= min(distance, (1 - np.nan_to_num(baseline[name].value)) / 10)
        for name, distance in _NEAR_PERFECT.items()
        if name in scores
    ):
        return None
    names = comparison.problem.table.layout.names
    if len(names) == 1:
        cause = f"It rests on {names[0]!r}, the only column"
    else:
        ranked = permutation_importance(comparison, _IMPORTANCE_SECONDS)
        top = [
            one.column
            for one in ranked
            if one.rise.value > _MIN_SHARE_OF_TOP * ranked[0].rise.value
        ]
        if causes := list(dict.fromkeys([*dataset.suspected_leaks, *top])):
            cause = f"It rests mostly on {list_some([repr(name) for name in causes], _MAX_CAUSES)}"
        else:
            cause = "No one column is needed for it, since many carry the same information"
    return (
        f"The score is near perfect. {cause}. It holds only if that is known before the outcome, "
        "and new rows resemble the training rows."
    )


def _in_words(metric: str) -> str:
    label = find_metric(metric).label
    return label if label.startswith("F1") else label.lower()
