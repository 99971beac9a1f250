"""Whether a model does worse than training estimated, and how well it does without labels.

Both figures are uncertain, so a fall must exceed their two margins, added in quadrature (MOVER; Zou
and Donner, 2008). Without labels, each row counts towards each class by its probability, which
gives an expected confusion matrix: confidence-based performance estimation (CBPE).
"""

from collections.abc import Iterator, Mapping
from math import hypot, isnan

import numpy as np
from scipy.special import entr, ndtri

from classwise.metrics.catalog import CountMetric, Metric, find_metric, standard_metrics
from classwise.metrics.confidence import Interval, wilson
from classwise.metrics.evaluation import format_cell
from classwise.metrics.outcome import Outcome
from classwise.metrics.statistics import ClassCounts
from classwise.model.reference import Reference

ASSUMPTION = (
    "The estimate without labels assumes that the probabilities are still calibrated: the columns "
    "may have moved, but not what they mean for the label. Only labels can show such a change."
)
_SIGNIFICANCE = 0.05 / 4  # One-sided, and Bonferroni-corrected for the watched metrics.
# A refit differs from its fold models by about this much, which no number of new rows averages out.
_MIN_FALL, _MIN_RISE_OF_LOSS = 0.025, 0.1


def watched_metrics(outcome: Outcome, chosen_by: str) -> list[str]:
    """Return the metrics that decide the verdict, the main one first."""
    return list(dict.fromkeys([standard_metrics(outcome)[0], chosen_by, "log_loss", "roc_auc"]))


def falls(
    reference: Reference, metrics: Mapping[str, Interval], n_rows: int, n_comparisons: int
) -> Iterator[str]:
    """Yield a sentence for each of these metrics that is clearly worse than in training."""
    training = reference.estimate
    for name, now in metrics.items():
        metric, then = find_metric(name), training.get(name)
        # New rows' groups are not known, and are taken to be like those of training.
        least_ratio = (reference.grouped_rows / n_rows) ** 0.5
        if then is not None and _is_worse(metric, then, now, n_comparisons, least_ratio):
            verb = "fallen" if metric.greater_is_better else "risen"
            yield f"{metric.label} has {verb} to {now}, from {then} in training."


def is_foreseen(reference: Reference, outcome: Outcome, log_loss: Interval) -> bool:
    """Tell whether the log loss is no worse than the probabilities imply: their entropy."""
    entropies = entr(np.asarray(outcome.proba)).sum(axis=1) / len(outcome.n_classes)
    entropy = float(np.average(entropies, weights=outcome.row_weights + 1e-300))
    then = reference.estimate.get("log_loss", log_loss)
    implied = Interval(entropy, entropy, entropy + then.high - then.value)
    return not _is_worse(find_metric("log_loss"), implied, log_loss, 1)


def _is_worse(
    metric: Metric, then: Interval, now: Interval, n_comparisons: int, least_ratio: float = 0.0
) -> bool:
    """Tell whether a fall is large and beyond chance. `least_ratio` is of the two margins."""
    if metric.greater_is_better:
        fall, least = then.value - now.value, _MIN_FALL
        margin_then, margin_now = then.value - then.low, now.high - now.value
    else:
        fall, least = now.value - then.value, _MIN_RISE_OF_LOSS * abs(then.value)
        margin_then, margin_now = then.high - then.value, now.value - now.low
    margin_now = max(margin_now, least_ratio * margin_then)
    return fall > least and fall > _margin(margin_then, margin_now, n_comparisons)


def shortfalls(
    outcome: Outcome, name: str, found: Interval, n_training_rows: int, n_comparisons: int
) -> Iterator[str]:
    """Yield a sentence if a rate is clearly under what the probabilities of its rows imply.

    That needs no estimate from training, and holds however the rows were chosen by their columns.
    """
    expected = estimate_without_labels(outcome).get(name, np.nan)
    if isnan(expected + found.value):
        return
    of_calibration = expected - wilson(min(expected, 1.0), 1 / n_training_rows)[0]
    margin = _margin(of_calibration, found.high - found.value, n_comparisons)
    if expected - found.value > max(_MIN_FALL, margin):
        yield (
            f"{find_metric(name).label} is {found}, where the model's own probabilities imply "
            f"{format_cell(expected)}."
        )


def _margin(first: float, second: float, n_comparisons: int) -> float:
    """Return the fall that chance can explain, given the margins of two 95% intervals."""
    return float(ndtri(_SIGNIFICANCE / n_comparisons) / ndtri(0.025)) * hypot(first, second)


def estimate_without_labels(outcome: Outcome) -> dict[str, float]:
    """Return the metrics of decisions that the probabilities imply. `outcome.y` is not used.

    Several outputs are taken to be independent, so how often all are right is left out.
    """
    proba, weights = np.asarray(outcome.proba), outcome.row_weights
    if not (total := float(weights.sum())):
        return {}
    decided = np.asarray(outcome.predicted) + outcome.offsets
    right = np.take_along_axis(proba, decided, axis=1) * weights[:, None]
    per_class = [
        weights @ proba,
        np.bincount(decided.ravel(), np.repeat(weights, decided.shape[1]), proba.shape[1]),
        np.bincount(decided.ravel(), right.ravel(), proba.shape[1]),
    ]
    actual, predicted, correct = (sums[outcome.scored, None] for sums in per_class)
    counts = ClassCounts(actual, predicted, correct, np.array([total]))
    share_right = float(right.sum()) / total / decided.shape[1]
    of_rows = {"accuracy": share_right, "hamming_loss": 1 - share_right}
    if outcome.costs is not None:
        of_rows["cost"] = float(weights @ (proba * outcome.costs.T[decided[:, 0]]).sum(1)) / total
    estimates = {}
    for name in standard_metrics(outcome):
        if isinstance(metric := find_metric(name), CountMetric):
            estimates[name] = float(metric.from_counts(counts, outcome)[0])
        elif name in of_rows:
            estimates[name] = of_rows[name]
    return estimates
