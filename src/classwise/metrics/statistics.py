"""The sufficient statistics of all metrics, under many weightings of the rows at once.

The last axis of every array here runs over the weightings: jackknife replicates, or the one
plain weighting. Each statistic is computed on first use, and shared by the metrics.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classwise.errors import InputError
from classwise.metrics import kernels
from classwise.metrics.outcome import Outcome

# Rows times weightings in one kernel call, which keeps Ctrl-C prompt.
_CALL_SIZE = 1 << 26


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """For each scored class, the weight of the rows that have it, are predicted it, and both."""

    actual: np.ndarray
    predicted: np.ndarray
    correct: np.ndarray
    total: np.ndarray

    def pooled(self) -> "ClassCounts":
        """Return the sum over the classes, as one class: the counts of a micro average."""
        parts = self.actual, self.predicted, self.correct
        actual, predicted, correct = (part.sum(axis=0, keepdims=True) for part in parts)
        return ClassCounts(actual, predicted, correct, self.total * len(self.correct))

    def take(self, part: slice) -> "ClassCounts":
        """Return the counts of some of the classes."""
        return ClassCounts(self.actual[part], self.predicted[part], self.correct[part], self.total)

    def with_rest(self) -> "ClassCounts":
        """Return one class and all the other rows, as two classes."""
        true_negatives = self.total - self.actual - self.predicted + self.correct
        return ClassCounts(
            np.concatenate([self.total - self.actual, self.actual]),
            np.concatenate([self.total - self.predicted, self.predicted]),
            np.concatenate([np.maximum(true_negatives, 0), self.correct]),
            self.total,
        )


@dataclass(frozen=True, eq=False)
class RankingScores:
    """How well one class's scores rank its rows above the others."""

    roc_auc: np.ndarray
    average_precision: np.ndarray
    ks: np.ndarray


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, with NaN for an undefined value and no warning."""
    undefined = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), np.nan)
    return np.divide(numerator, denominator, out=undefined, where=denominator > 0)


class OutcomeStatistics:
    """An outcome under the weightings `counts`, of shape (n_weightings, n_units).

    Row i belongs to unit `units[i]`, and by default is a unit of its own. Without `counts` there
    is one weighting, which takes every row once.
    """

    def __init__(
        self, outcome: Outcome, counts: np.ndarray | None = None, units: np.ndarray | None = None
    ) -> None:
        n_rows = len(outcome.y)
        if counts is None:
            counts = np.ones((1, n_rows), np.uint8)
        self._units = np.arange(n_rows) if units is None else units
        if counts.ndim != 2 or counts.shape[1] != self._units.max(initial=-1) + 1:
            raise ValueError(f"counts of shape {counts.shape} do not fit {n_rows} rows")
        self._counts = np.require(counts.T, np.uint8, ["C", "W"])
        self._weights = outcome.row_weights
        self._rankings: dict[int, RankingScores] = {}
        self.outcome = outcome

    @property
    def proba(self) -> np.ndarray:
        if self.outcome.proba is None:
            raise InputError("This metric needs probabilities or scores. Pass them as proba.")
        return self.outcome.proba

    @property
    def predicted(self) -> np.ndarray:
        if self.outcome.predicted is None:
            raise InputError("This metric needs predicted labels. Pass them as y_pred.")
        return self.outcome.predicted

    @cached_property
    def total(self) -> np.ndarray:
        return self._sum(self._weights)

    @cached_property
    def actual(self) -> np.ndarray:
        return self._by_class(self.outcome.y, np.True_)

    @cached_property
    def class_counts(self) -> ClassCounts:
        predicted = self._by_class(self.predicted, np.True_)
        correct = self._by_class(self.predicted, self.predicted == self.outcome.y)
        return ClassCounts(self.actual, predicted, correct, self.total)

    @cached_property
    def pooled(self) -> "OutcomeStatistics":
        """Every pair of a row and a scored class, as one two-class problem."""
        scored = self.outcome.scored
        scores = self.proba[:, scored].ravel()
        pairs = Outcome(
            y=self.outcome.one_hot()[:, scored].reshape(-1, 1).astype(np.int32),
            proba=np.column_stack([1 - scores, scores]),
            predicted=None,
            n_classes=(2,),
            weight=np.repeat(self._weights, len(scored)),
            positive=1,
        )
        return OutcomeStatistics(pairs, self._counts.T, np.repeat(self._units, len(scored)))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of per-row values."""
        return ratio(self._sum(self._weights * values), self.total)

    def ranking(self, index: int) -> RankingScores:
        """Return the ranking of the scored class `index` against all other rows."""
        if index not in self._rankings:
            self._rankings[index] = self._rank(index)
        return self._rankings[index]

    def _rank(self, index: int) -> RankingScores:
        column, offsets = self.outcome.scored[index], self.outcome.offsets
        output = np.searchsorted(offsets, column, side="right") - 1
        scores = np.ascontiguousarray(self.proba[:, column])
        is_negative = self.outcome.y[:, output] != column - offsets[output]
        sizes = np.stack([self.actual[index], self.total - self.actual[index]])
        order = np.argsort(-scores)
        state = self._scan(order, scores, is_negative, sizes)
        pairs = sizes[0] * sizes[1]
        area = ratio(state[kernels.ROC_AREA], pairs)
        if (folds := self.outcome.folds) is not None:
            within = self._auc_within_folds(folds, order, scores, is_negative, sizes)
            area = np.where(np.isnan(within), area, within)
        average_precision = ratio(state[kernels.PRECISION_SUM], sizes[0])
        return RankingScores(area, average_precision, ratio(state[kernels.KS_GAP], pairs))

    def _auc_within_folds(
        self,
        folds: np.ndarray,
        order: np.ndarray,
        scores: np.ndarray,
        is_negative: np.ndarray,
        sizes: np.ndarray,
    ) -> np.ndarray:
        """Return the ROC area over the pairs of rows that share a fold.

        Each fold is ranked wholly above the next, and the pairs across folds are then subtracted.
        """
        ranks = np.empty(len(scores))
        ranks[order] = np.cumsum(np.diff(scores[order], prepend=np.inf) != 0)
        stacked = -(folds * len(scores) + ranks)
        area = self._scan(np.argsort(-stacked), stacked, is_negative, sizes)[kernels.ROC_AREA]
        sums = self._bincount(
            self._units, self._weights, 2 * folds + is_negative, 2 * folds.max() + 2
        )
        positives, negatives = sums[::2], sums[1::2]
        across = ((positives.cumsum(axis=0) - positives) * negatives).sum(axis=0)
        return ratio(area - across, (positives * negatives).sum(axis=0)).clip(0, 1)

    def _scan(
        self, order: np.ndarray, scores: np.ndarray, is_negative: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Return the state of `scan_thresholds` after all rows, which `order` sorts by score."""
        is_negative = is_negative[order]
        ends_step = _step_ends(scores[order], is_negative)
        rows = self._units[order], self._weights[order], is_negative.view(np.uint8), ends_step
        state = np.zeros((kernels.N_STATE_ROWS, self._counts.shape[1]))
        for units, weights, sides, ends in self._chunks(rows):
            kernels.scan_thresholds(units, weights, sides, ends, self._counts, sizes, state)
        return state

    def _by_class(self, classes: np.ndarray, wanted: np.ndarray | np.bool_) -> np.ndarray:
        """Sum the weights of the wanted cells of `classes`, for each scored class."""
        outcome = self.outcome
        cells = classes == 1 if outcome.multilabel else np.ones(classes.shape, bool)
        rows, outputs = np.divmod(np.flatnonzero(cells & wanted), classes.shape[1])
        bins = outputs if outcome.multilabel else classes[rows, outputs] + outcome.offsets[outputs]
        return self._bincount(self._units[rows], self._weights[rows], bins, len(outcome.scored))

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return self._bincount(self._units, values, np.zeros(len(values), np.intp), 1)[0]

    def _bincount(
        self, units: np.ndarray, values: np.ndarray, bins: np.ndarray, n_bins: int
    ) -> np.ndarray:
        if len(bins) and not 0 <= bins.min() <= bins.max() < n_bins:
            raise ValueError(f"class indices must lie within n_classes={self.outcome.n_classes}")
        sums = np.zeros((n_bins, self._counts.shape[1]))
        rows = units, np.require(values, np.float64, ["C", "W"]), bins
        for some_units, some_values, some_bins in self._chunks(rows):
            kernels.add_to_bins(some_units, some_values, some_bins, self._counts, sums)
        return sums

    def _chunks(self, arrays: tuple[np.ndarray, ...]) -> Iterator[list[np.ndarray]]:
        if any(len(array) != len(arrays[0]) for array in arrays):
            raise ValueError("the arrays of an outcome must have the same number of rows")
        step = max(1, _CALL_SIZE // max(1, self._counts.shape[1]))
        for start in range(0, len(arrays[0]), step):
            yield [array[start : start + step] for array in arrays]


def _step_ends(scores: np.ndarray, is_negative: np.ndarray) -> np.ndarray:
    """Mark the rows after which the scan must update its sums, given falling scores.

    Tied rows make one step. So does a run of negatives with scores of their own, since nothing
    measured can change direction within it; with many classes that is most rows.
    """
    ends = np.ones(len(scores), bool)
    ends[:-1] = scores[1:] != scores[:-1]
    lone_negative = is_negative & ends & np.roll(ends, 1)
    ends[:-1] &= ~(lone_negative[:-1] & lone_negative[1:])
    return ends
