"""One class against the rest as its threshold falls: ROC and precision-recall curves, and lift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.metrics.labels import read_outcome
from classwise.metrics.statistics import ratio


@dataclass(frozen=True, eq=False)
class ThresholdCounts:
    """Each distinct score, falling, and the weight of positives and negatives at or above it."""

    thresholds: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.tp, self.tp[-1])

    @property
    def false_positive_rate(self) -> np.ndarray:
        return ratio(self.fp, self.fp[-1])


def threshold_counts(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> ThresholdCounts:
    """Count the true and false positives at each threshold."""
    rising, steps = np.unique(scores, return_inverse=True)
    tp, fp = (np.bincount(steps, weights * side)[::-1] for side in (is_positive, ~is_positive))
    return ThresholdCounts(rising[::-1], tp.cumsum(), fp.cumsum())


def roc_curve(
    y_true: Any, scores: Any, *, positive: Any = None, labels: Any = None, sample_weight: Any = None
) -> pl.DataFrame:
    """Return the ROC curve of the positive class against the rest.

    The first row is the point (0, 0), with an infinite threshold. A row is predicted positive when
    its score is at least the threshold.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    positive : label, default=None
        The class to score against the rest, required if there are more than two. None means the one
        that reads as 1, true or yes, or else the rarer one; but a single column of scores is taken
        to be the last class's.
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Returns
    -------
    curve : polars.DataFrame
        The columns `threshold`, `false_positive_rate` and `recall`, by falling threshold.

    Examples
    --------
    >>> roc_curve([0, 1, 1], [0.2, 0.2, 0.9]).select("false_positive_rate", "recall").rows()
    [(0.0, 0.0), (0.0, 0.5), (1.0, 1.0)]
    """
    counts = _read_counts(y_true, scores, positive, labels, sample_weight)
    counts = ThresholdCounts(
        np.r_[np.inf, counts.thresholds], np.r_[0, counts.tp], np.r_[0, counts.fp]
    )
    rates = {"false_positive_rate": counts.false_positive_rate, "recall": counts.recall}
    return pl.DataFrame({"threshold": counts.thresholds, **rates})


def precision_recall_curve(
    y_true: Any, scores: Any, *, positive: Any = None, labels: Any = None, sample_weight: Any = None
) -> pl.DataFrame:
    """Return the positive class's precision and recall at each threshold, from the highest.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    positive : label, default=None
        The class to score against the rest, required if there are more than two. None means the one
        that reads as 1, true or yes, or else the rarer one; but a single column of scores is taken
        to be the last class's.
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Returns
    -------
    curve : polars.DataFrame
        The columns `threshold`, `precision` and `recall`, with a row for each distinct score.

    Examples
    --------
    >>> precision_recall_curve([0, 1, 0, 1], [0.2, 0.2, 0.2, 0.9]).rows()
    [(0.9, 1.0, 0.5), (0.2, 0.5, 1.0)]
    """
    counts = _read_counts(y_true, scores, positive, labels, sample_weight)
    rates = {"precision": counts.precision, "recall": counts.recall}
    return pl.DataFrame({"threshold": counts.thresholds, **rates})


def decile_table(
    y_true: Any, scores: Any, *, positive: Any = None, labels: Any = None, sample_weight: Any = None
) -> pl.DataFrame:
    """Return the rows in ten bands from the highest score, with each band's rate and lift.

    Rows with equal scores stay in one band, so there can be fewer than ten.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    positive : label, default=None
        The class to score against the rest, required if there are more than two. None means the one
        that reads as 1, true or yes, or else the rarer one; but a single column of scores is taken
        to be the last class's.
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Returns
    -------
    table : polars.DataFrame
        The columns `decile`, `min_score`, `rows`, `positives`, `rate` (of positives), `lift` (that
        rate over the overall one), `captured` (the fraction of all positives down to this band) and
        `ks` (`captured` less the same fraction of negatives).

    Examples
    --------
    >>> table = decile_table([0] * 16 + [1] * 4, range(20))
    >>> table.select("decile", "rows", "rate", "lift", "captured").row(0)
    (1, 2.0, 1.0, 5.0, 0.5)
    """
    counts = _read_counts(y_true, scores, positive, labels, sample_weight)
    n_above = counts.tp + counts.fp
    # The margin keeps rounding from pushing an exact tenth into the next band.
    tenths = n_above[-1] * np.arange(1, 11) / 10 * (1 - 1e-12)
    ends, first_decile = np.unique(np.searchsorted(n_above, tenths), return_index=True)
    rows, positives = np.diff(n_above[ends], prepend=0), np.diff(counts.tp[ends], prepend=0)
    return pl.DataFrame(
        {
            "decile": first_decile + 1,
            "min_score": counts.thresholds[ends],
            "rows": rows,
            "positives": positives,
            "rate": ratio(positives, rows),
            "lift": ratio(positives * n_above[-1], rows * counts.tp[-1]),
            "captured": counts.recall[ends],
            "ks": (counts.recall - counts.false_positive_rate)[ends],
        }
    )


def _read_counts(
    y_true: Any, scores: Any, positive: Any, labels: Any, weight: Any
) -> ThresholdCounts:
    outcome, names = read_outcome(y_true, labels=labels)
    is_one_vs_rest = outcome.n_classes != (2,)
    if is_one_vs_rest and positive not in names:
        raise InputError(f"A curve is of one class. Set positive to one of {names[:12]}.")
    if is_one_vs_rest:
        column = outcome.scored[names.index(positive)]
        is_positive = (outcome.y + outcome.offsets == column).any(axis=1)
        if np.ndim(scores) > 1:
            scores = np.asarray(read_outcome(y_true, None, scores, labels=labels)[0].proba)
            scores = scores[:, column]
        y_true, positive, labels = is_positive, None, None
    outcome, _ = read_outcome(
        y_true, None, scores, labels=labels, positive=positive, sample_weight=weight
    )
    if not (has_weight := outcome.row_weights > 0).all():  # The others would set thresholds.
        outcome = outcome.take(has_weight)
    own_scores = np.asarray(outcome.proba)[:, outcome.positive]
    return threshold_counts(outcome.y[:, 0] == outcome.positive, own_scores, outcome.row_weights)
