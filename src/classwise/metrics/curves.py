"""What happens to one class as the cut-off on its score falls: curves and the decile table."""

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
    """Count the rows that each cut-off would call positive."""
    rising, steps = np.unique(scores, return_inverse=True)
    tp, fp = (np.bincount(steps, weights * side)[::-1] for side in (is_positive, ~is_positive))
    return ThresholdCounts(rising[::-1], tp.cumsum(), fp.cumsum())


def roc_curve(
    y_true: Any, scores: Any, *, positive: Any = None, labels: Any = None, sample_weight: Any = None
) -> pl.DataFrame:
    """Return the ROC curve of the positive class against the rest.

    The first row is the point (0, 0), with an infinite threshold. A row is called positive when
    its score is at least the threshold.

    Examples
    --------
    >>> roc_curve([0, 1, 1], [0.2, 0.2, 0.9]).select("false_positive_rate", "recall").rows()
    [(0.0, 0.0), (0.0, 0.5), (1.0, 1.0)]
    """
    found = _read_cutoffs(y_true, scores, positive, labels, sample_weight)
    found = ThresholdCounts(np.r_[np.inf, found.thresholds], np.r_[0, found.tp], np.r_[0, found.fp])
    rates = {"false_positive_rate": found.false_positive_rate, "recall": found.recall}
    return pl.DataFrame({"threshold": found.thresholds, **rates})


def precision_recall_curve(
    y_true: Any, scores: Any, *, positive: Any = None, labels: Any = None, sample_weight: Any = None
) -> pl.DataFrame:
    """Return the positive class's precision and recall at each threshold, from the highest.

    Examples
    --------
    >>> precision_recall_curve([0, 1, 0, 1], [0.2, 0.2, 0.2, 0.9]).rows()
    [(0.9, 1.0, 0.5), (0.2, 0.5, 1.0)]
    """
    found = _read_cutoffs(y_true, scores, positive, labels, sample_weight)
    rates = {"precision": found.precision, "recall": found.recall}
    return pl.DataFrame({"threshold": found.thresholds, **rates})


def decile_table(
    y_true: Any, scores: Any, *, positive: Any = None, labels: Any = None, sample_weight: Any = None
) -> pl.DataFrame:
    """Return the rows in ten bands from the highest score, with each band's rate and lift.

    `captured` is the share of all positives down to that band, and `ks` its lead over the share of
    all negatives. Rows with equal scores stay in one band, so there can be fewer than ten.

    Examples
    --------
    >>> table = decile_table([0] * 16 + [1] * 4, range(20))
    >>> table.select("decile", "rows", "rate", "lift", "captured").row(0)
    (1, 2.0, 1.0, 5.0, 0.5)
    """
    found = _read_cutoffs(y_true, scores, positive, labels, sample_weight)
    reached = found.tp + found.fp
    # The margin keeps rounding from pushing an exact tenth into the next band.
    tenths = reached[-1] * np.arange(1, 11) / 10 * (1 - 1e-12)
    ends, first_decile = np.unique(np.searchsorted(reached, tenths), return_index=True)
    rows, positives = np.diff(reached[ends], prepend=0), np.diff(found.tp[ends], prepend=0)
    return pl.DataFrame(
        {
            "decile": first_decile + 1,
            "min_score": found.thresholds[ends],
            "rows": rows,
            "positives": positives,
            "rate": ratio(positives, rows),
            "lift": ratio(positives * reached[-1], rows * found.tp[-1]),
            "captured": found.recall[ends],
            "ks": (found.recall - found.false_positive_rate)[ends],
        }
    )


def _read_cutoffs(
    y_true: Any, scores: Any, positive: Any, labels: Any, weight: Any
) -> ThresholdCounts:
    outcome, names = read_outcome(y_true, labels=labels)
    among_many = outcome.n_classes != (2,)
    if among_many and positive not in names:
        raise InputError(f"A curve is of one class. Set positive to one of {names[:12]}.")
    if among_many:
        column = outcome.scored[names.index(positive)]
        is_positive = (outcome.y + outcome.offsets == column).any(axis=1)
        if np.ndim(scores) > 1:
            scores = np.asarray(read_outcome(y_true, None, scores, labels=labels)[0].proba)
            scores = scores[:, column]
        y_true, positive, labels = is_positive, None, None
    outcome, _ = read_outcome(
        y_true, None, scores, labels=labels, positive=positive, sample_weight=weight
    )
    if not (weighed := outcome.row_weights > 0).all():  # The others would set thresholds.
        outcome = outcome.take(weighed)
    own_scores = np.asarray(outcome.proba)[:, outcome.positive]
    return threshold_counts(outcome.y[:, 0] == outcome.positive, own_scores, outcome.row_weights)
