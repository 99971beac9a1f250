"""Tuning a decision rule on out-of-fold probabilities.

A cut-off for a metric is read off one histogram of the log odds: its running sums are the class
counts at every cut-off of a fixed grid, and the metric's own formula scores them all at once. The
rules have few free numbers on purpose, because each one more is fitted to a class's few rows.
"""

from dataclasses import replace

import numpy as np

from classwise.metrics.catalog import CountMetric
from classwise.metrics.curves import threshold_counts
from classwise.metrics.outcome import Outcome
from classwise.metrics.statistics import ClassCounts, OutcomeStatistics
from classwise.model.decision import DecisionRule

_STEP, _EVEN = 0.02, 700
_LOG_ODDS = _STEP * np.arange(-_EVEN, _EVEN + 1)
# A label with this many positive rows goes half-way from the shared cut-off to its own best.
_HALF_TRUST = 30
# Class weights are the class shares to minus one of these powers: 0 is the plain rule, and 1 is
# the best for balanced accuracy if the probabilities are calibrated.
_POWERS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.8, 1.0, 1.2)
# A precision that is reached on fewer rows than this is luck.
_FEWEST_CALLED = 10


def tune_thresholds(metric: CountMetric, outcome: Outcome) -> np.ndarray:
    """Return the cut-off of each two-class output at which `metric` is best."""
    counts = _counts_on_grid(outcome)
    if not outcome.multilabel:
        both = counts.with_rest()
        both = both if outcome.positive else both.take(slice(None, None, -1))
        return _sigmoid(np.array([_best(metric.from_counts(both, outcome))]))
    # For a micro average of calibrated labels one shared cut-off is the optimum.
    log_odds = np.full(len(counts.correct), _best(metric.from_counts(counts, outcome)))
    if not metric.name.endswith("_micro"):
        one_label = replace(outcome, n_classes=(2,))
        for label, n_positive in enumerate(outcome.y.sum(axis=0)):
            own = _best(metric.from_counts(counts.take(slice(label, label + 1)), one_label))
            log_odds[label] += (own - log_odds[label]) * n_positive / (n_positive + _HALF_TRUST)
    return _sigmoid(log_odds)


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


def threshold_for_precision(wanted: float, outcome: Outcome) -> np.ndarray | None:
    """Return the cut-off with the most recall at this precision, or else the most precise one.

    If no cut-off is more precise than calling every row positive, there is none to return.
    """
    is_positive = outcome.y[:, 0] == outcome.positive
    scores = OutcomeStatistics(outcome).proba[:, outcome.positive]
    found = threshold_counts(is_positive, scores, outcome.row_weights)
    fewest = int(np.clip(is_positive.sum() // 2, 1, _FEWEST_CALLED))
    trusted = found.thresholds <= np.partition(scores, -fewest)[-fewest]
    precision = np.where(trusted, np.nan_to_num(found.precision), -1.0)
    if precision[-1] == precision.max() < wanted:
        return None
    enough = precision >= min(wanted, precision.max()) - 1e-12
    # Of the cut-offs with the most recall, the first lets in the fewest negatives.
    best = np.where(enough, found.tp, -1.0).argmax()
    return found.thresholds[best : best + 2].mean(keepdims=True)


def transfer_threshold(
    rule: DecisionRule, tuned_on: np.ndarray, refitted: np.ndarray
) -> DecisionRule:
    """Return the rule that calls as many rows positive by `refitted` as it does by `tuned_on`.

    A tree gives a few different probabilities, and a refitted tree a few others. A cut-off that
    was tuned on the first can lie above all of the second, and would then call nothing.
    """
    called = rule.decide(tuned_on) == rule.positive
    if not called.any():
        return rule
    levels, counts = np.unique(refitted[:, rule.positive], return_counts=True)
    lowest = np.abs(counts[::-1].cumsum()[::-1] / len(refitted) - called.mean()).argmin()
    below = levels[lowest - 1] if lowest else 0.0
    return replace(rule, thresholds=np.array([(below + levels[lowest]) / 2]))


def cutoff_for_coverage(coverage: float, outcome: Outcome) -> float:
    """Return the probability that the true class reaches for this share of new rows.

    This is split conformal prediction. A new row is one more among those seen, and might be the
    worst; with too few rows to allow for that the cut-off is 0, and sets hold every class.
    """
    truth = np.take_along_axis(OutcomeStatistics(outcome).proba, outcome.y, axis=1)[:, 0]
    weights = outcome.row_weights
    found = threshold_counts(np.ones(len(truth), bool), truth, weights)
    needed = coverage * (weights.sum() + weights.mean()) * (1 - 1e-12)
    return float(np.append(found.thresholds, 0.0)[np.searchsorted(found.tp, needed)])


def _counts_on_grid(outcome: Outcome) -> ClassCounts:
    """Return the positive class's counts for each output, with a column for each cut-off."""
    positive = 1 if outcome.positive is None else outcome.positive
    proba = np.clip(OutcomeStatistics(outcome).proba[:, positive::2], 1e-12, 1 - 1e-12)
    n_outputs, n_bins = proba.shape[1], len(_LOG_ODDS) + 1
    passed = np.clip(np.log(proba / (1 - proba)) / _STEP + _EVEN + 1, 0, n_bins - 1).astype(np.intp)
    cells = (2 * np.arange(n_outputs) + (outcome.y == positive)) * n_bins + passed
    weights = np.repeat(outcome.row_weights, n_outputs)
    histogram = np.bincount(cells.ravel(), weights, minlength=2 * n_outputs * n_bins)
    above = histogram.reshape(n_outputs, 2, n_bins)[..., ::-1].cumsum(axis=2)[..., ::-1]
    called, hit = above.sum(axis=1), above[:, 1]
    actual = np.broadcast_to(hit[:, :1], hit[:, 1:].shape)
    return ClassCounts(actual, called[:, 1:], hit[:, 1:], np.full(n_bins - 1, called[0, 0]))


def _best(values: np.ndarray) -> float:
    """Return the best cut-off's log odds. Ties go to even odds, or else to their middle."""
    values = np.nan_to_num(values, nan=-np.inf)
    tied = np.flatnonzero(values >= values.max() - 1e-12)
    return _LOG_ODDS[_EVEN if _EVEN in tied else tied[len(tied) // 2]]


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))
