"""Tuning a decision rule on out-of-fold probabilities.

The threshold for a metric is read off one histogram of the log odds: its cumulative sums are the
confusion counts at every threshold of a fixed grid, and the metric's own formula scores them all at
once. The rules have few free parameters on purpose, as each is fitted to a class's few rows.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from classwise.metrics.catalog import CountMetric
from classwise.metrics.curves import threshold_counts
from classwise.metrics.outcome import Outcome
from classwise.metrics.statistics import ClassCounts, OutcomeStatistics
from classwise.model.decision import DecisionRule

_STEP, _MIDDLE = 0.02, 700
_LOG_ODDS = _STEP * np.arange(-_MIDDLE, _MIDDLE + 1)
# A label with this many positive rows moves half-way from the shared threshold to its own.
_SHRINKAGE_ROWS = 30
# Class weights are the class shares to minus one of these powers: 0 is the plain rule, and 1 is
# the best for balanced accuracy if the probabilities are calibrated.
_POWERS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.8, 1.0, 1.2)
# A precision that is reached on fewer rows than this is luck.
_MIN_PREDICTED_POSITIVE = 10


def tune_thresholds(metric: CountMetric, outcome: Outcome) -> np.ndarray:
    """Return the threshold of each two-class output at which `metric` is best."""
    counts = _counts_on_grid(outcome)
    if not outcome.multilabel:
        both = counts.with_rest()
        if outcome.positive == 0:
            both = both.take(slice(None, None, -1))
        return expit(np.array([_best_log_odds(metric.from_counts(both, outcome))]))
    # For a micro average of calibrated labels one shared threshold is the optimum.
    log_odds = np.full(len(counts.correct), _best_log_odds(metric.from_counts(counts, outcome)))
    if not metric.name.endswith("_micro"):
        one_label = replace(outcome, n_classes=(2,))
        for label, n_positive in enumerate(outcome.y.sum(axis=0)):
            own = _best_log_odds(
                metric.from_counts(counts.take(slice(label, label + 1)), one_label)
            )
            log_odds[label] += (own - log_odds[label]) * n_positive / (n_positive + _SHRINKAGE_ROWS)
    return expit(log_odds)


def tune_class_weights(metric: CountMetric, outcome: Outcome) -> np.ndarray | None:
    """Return the class weights at which `metric` is best, or None if the plain rule is."""
    plain = OutcomeStatistics(outcome)
    sizes = plain.actual[:, 0]
    # A class without rows here has only noise for probabilities, which must not be amplified.
    rarity = sizes.max() / np.where(sizes > 0, sizes, sizes.max())
    values = []
    for power in _POWERS:
        predicted = DecisionRule(outcome.n_classes, class_weights=rarity**power).decide(plain.proba)
        values.append(metric.compute(OutcomeStatistics(replace(outcome, predicted=predicted)))[0])
    power = _POWERS[np.nan_to_num(values, nan=-np.inf).argmax()]
    return rarity**power if power else None


def threshold_for_precision(target: float, outcome: Outcome) -> np.ndarray | None:
    """Return the threshold with the most recall at this precision, or else the most precise one.

    If no threshold is more precise than predicting every row positive, there is none to return.
    """
    is_positive = outcome.y[:, 0] == outcome.positive
    scores = OutcomeStatistics(outcome).proba[:, outcome.positive]
    counts = threshold_counts(is_positive, scores, outcome.row_weights)
    min_predicted = int(np.clip(is_positive.sum() // 2, 1, _MIN_PREDICTED_POSITIVE))
    has_support = counts.thresholds <= np.partition(scores, -min_predicted)[-min_predicted]
    precision = np.where(has_support, np.nan_to_num(counts.precision), -1.0)
    if precision[-1] == precision.max() < target:
        return None
    enough = precision >= min(target, precision.max()) - 1e-12
    # Of the thresholds with the most recall, the first lets in the fewest negatives.
    best = np.where(enough, counts.tp, -1.0).argmax()
    return counts.thresholds[best : best + 2].mean(keepdims=True)


def transfer_threshold(
    rule: DecisionRule, tuned_on: np.ndarray, refitted: np.ndarray
) -> DecisionRule:
    """Return the rule that predicts as many positives from `refitted` as from `tuned_on`.

    A tree gives a few different probabilities, and a refitted tree a few others. A threshold that
    was tuned on the first can lie above all of the second, and would then predict no positives.
    """
    predicted = rule.decide(tuned_on) == rule.positive
    if not predicted.any():
        return rule
    values, counts = np.unique(refitted[:, rule.positive], return_counts=True)
    share_at_or_above = counts[::-1].cumsum()[::-1] / len(refitted)
    lowest = np.abs(share_at_or_above - predicted.mean()).argmin()
    below = values[lowest - 1] if lowest else 0.0
    return replace(rule, thresholds=np.array([(below + values[lowest]) / 2]))


def transfer_cutoff(rule: DecisionRule, tuned_on: np.ndarray, refitted: Outcome) -> DecisionRule:
    """Return the rule with a cutoff low enough for a refitted tree's few probabilities.

    Its sets are as large on average as those of `tuned_on`, or nearest to that, and no smaller
    than the coverage needs on the rows that it learned from.
    """
    proba = OutcomeStatistics(refitted).proba
    values, counts = np.unique(proba, return_counts=True)
    sizes = counts[::-1].cumsum()[::-1]
    nearest = values[np.abs(sizes - rule.prediction_sets(tuned_on).sum()).argmin()]
    cutoff = min(nearest, conformal_threshold(rule.coverage or 0.0, refitted))
    below = values[values < cutoff].max(initial=0.0)
    return replace(rule, set_cutoff=float(below + cutoff) / 2) if rule.set_cutoff else rule


def conformal_threshold(coverage: float, outcome: Outcome) -> float:
    """Return the probability that the true class reaches for this share of new rows.

    This is split conformal prediction (Vovk and others, 2005; Sadinle and others, 2019). The
    quantile allows for one new row among those seen; with too few rows for that the threshold is 0,
    and sets hold every class.
    """
    truth = np.take_along_axis(OutcomeStatistics(outcome).proba, outcome.y, axis=1)[:, 0]
    weights = outcome.row_weights
    counts = threshold_counts(np.ones(len(truth), bool), truth, weights)
    needed = coverage * (weights.sum() + weights.mean()) * (1 - 1e-12)
    return float(np.append(counts.thresholds, 0.0)[np.searchsorted(counts.tp, needed)])


def _counts_on_grid(outcome: Outcome) -> ClassCounts:
    """Return the positive class's counts for each output, with a column for each threshold."""
    positive = 1 if outcome.positive is None else outcome.positive
    proba = np.clip(OutcomeStatistics(outcome).proba[:, positive::2], 1e-12, 1 - 1e-12)
    n_outputs, n_bins = proba.shape[1], len(_LOG_ODDS) + 1
    bins = np.clip(np.log(proba / (1 - proba)) / _STEP + _MIDDLE + 1, 0, n_bins - 1).astype(np.intp)
    cells = (2 * np.arange(n_outputs) + (outcome.y == positive)) * n_bins + bins
    weights = np.repeat(outcome.row_weights, n_outputs)
    histogram = np.bincount(cells.ravel(), weights, minlength=2 * n_outputs * n_bins)
    above = histogram.reshape(n_outputs, 2, n_bins)[..., ::-1].cumsum(axis=2)[..., ::-1]
    predicted, correct = above.sum(axis=1), above[:, 1]
    actual = np.broadcast_to(correct[:, :1], correct[:, 1:].shape)
    return ClassCounts(
        actual, predicted[:, 1:], correct[:, 1:], np.full(n_bins - 1, predicted[0, 0])
    )


def _best_log_odds(values: np.ndarray) -> float:
    """Return the best threshold's log odds. Ties go to even odds, or else to their middle."""
    values = np.nan_to_num(values, nan=-np.inf)
    tied = np.flatnonzero(values >= values.max() - 1e-12)
    return _LOG_ODDS[_MIDDLE if _MIDDLE in tied else tied[len(tied) // 2]]
