"""Each metric's formula, written once, over arrays whose last axis is the weightings.

An undefined value is NaN. An average over classes or outputs leaves the undefined ones out.
"""

import numpy as np

from classwise.errors import InputError
from classwise.metrics.statistics import ClassCounts, OutcomeStatistics, ratio

# A certain and wrong answer costs a log loss of 36, not infinity.
_SMALLEST_PROBABILITY = np.finfo(np.float64).eps


def mean_of_defined(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Average over the first axis, leaving out NaN."""
    weights = np.where(np.isnan(values), 0.0, weights)
    return ratio((np.nan_to_num(values) * weights).sum(axis=0), weights.sum(axis=0))


# These four give a numerator and a denominator for each class, against the rest.
Fraction = tuple[np.ndarray, np.ndarray]


def precision(counts: ClassCounts) -> Fraction:
    return counts.correct, counts.predicted


def recall(counts: ClassCounts) -> Fraction:
    return counts.correct, counts.actual


def specificity(counts: ClassCounts) -> Fraction:
    negatives = counts.total - counts.actual
    return np.maximum(negatives - (counts.predicted - counts.correct), 0), negatives


def fbeta(counts: ClassCounts, beta: float) -> Fraction:
    return counts.correct, (beta**2 * counts.actual + counts.predicted) / (1 + beta**2)


def balanced_accuracy(counts: ClassCounts) -> np.ndarray:
    return mean_of_defined(ratio(*recall(counts)))


def mcc(counts: ClassCounts) -> np.ndarray:
    actual, predicted, total = counts.actual, counts.predicted, counts.total
    covariance = counts.correct.sum(axis=0) * total - (actual * predicted).sum(axis=0)
    variances = [(part * (total - part)).sum(axis=0) for part in (actual, predicted)]
    return ratio(covariance, np.sqrt(np.maximum(variances[0] * variances[1], 0)))


def accuracy(stats: OutcomeStatistics) -> np.ndarray:
    return stats.mean((stats.predicted == stats.outcome.y).all(axis=1))


def hamming_loss(stats: OutcomeStatistics) -> np.ndarray:
    return stats.mean((stats.predicted != stats.outcome.y).mean(axis=1))


def cost(stats: OutcomeStatistics) -> np.ndarray:
    if stats.outcome.costs is None:
        raise InputError("The metric 'cost' needs the cost of each mistake. Give --costs FILE.")
    return stats.mean(stats.outcome.costs[stats.outcome.y[:, 0], stats.predicted[:, 0]])


def log_loss(stats: OutcomeStatistics) -> np.ndarray:
    truth = np.take_along_axis(stats.proba, stats.outcome.y + stats.outcome.offsets, axis=1)
    return stats.mean(-np.log(np.maximum(truth, _SMALLEST_PROBABILITY)).mean(axis=1))


def brier(stats: OutcomeStatistics) -> np.ndarray:
    outcome = stats.outcome
    errors = stats.proba - outcome.one_hot()
    # Two classes repeat one error, which by convention counts once.
    scale = np.repeat([0.5 if size == 2 else 1.0 for size in outcome.n_classes], outcome.n_classes)
    return stats.mean(np.einsum("ij,ij,j->i", errors, errors, scale) / len(outcome.n_classes))
