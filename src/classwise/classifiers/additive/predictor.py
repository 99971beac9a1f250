"""A fitted additive model: scores = intercept + one table look-up for each term.

A term is a curve, over the bins of one feature, or a pair, over the bins of two.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.scoring import ScoringPredictor
from classwise.runtime.jit import kernel
from classwise.runtime.records import record, require, require_array
from classwise.runtime.scalar import read

BAND = 2.145
"""The standard errors in half a 95% band: Student's t, for the bags' 14 degrees of freedom."""

_CELLS_PER_CHUNK = 1 << 16


@record("additive.axis")
class Axis:
    """The bins of a feature: its intervals, then its `levels`, and last the bin of NaN.

    `levels` are categories or special codes, and match exactly. Any other number is in interval
    `i` if `thresholds[i - 1] < x <= thresholds[i]`. A categorical feature has no thresholds, so its
    one interval takes the unknown categories.

    >>> axis = Axis(0, np.array([1.5]), np.array([-9.0]))
    >>> BinFinder([axis]).find(np.array([[1.5], [2], [-9], [np.nan]])).tolist()
    [[0, 1, 2, 3]]
    """

    feature: int
    thresholds: np.ndarray
    levels: np.ndarray

    @property
    def n_intervals(self) -> int:
        return len(self.thresholds) + 1

    @property
    def n_bins(self) -> int:
        return self.n_intervals + len(self.levels) + 1

    def check(self) -> None:
        for name, points in ("thresholds", self.thresholds), ("levels", self.levels):
            require_array(points, name, np.float64, (None,))
            require((points[1:] > points[:-1]).all(), f"ascending {name}")


@record("additive.term")
class Term:
    """What each bin, or each two bins, add to the scores.

    Attributes
    ----------
    axes : tuple of Axis
        One for a curve, and two for a pair.
    effects : ndarray of shape (n_bins, n_scores) or (n_bins, n_bins, n_scores)
        Their mean over the training rows is 0, as is the effect of a bin that none of them is in.
    errors : ndarray of the same shape
        The standard error of each effect. A curve's includes an estimate of its bias.
    shares : ndarray of shape (n_bins,) or (n_bins, n_bins)
        Each cell's share of the training weight.
    """

    axes: tuple[Axis, ...]
    effects: np.ndarray
    errors: np.ndarray
    shares: np.ndarray

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(axis.feature for axis in self.axes)

    @property
    def importance(self) -> float:
        """The mean absolute effect on the training rows."""
        return float((self.shares * np.abs(self.effects).mean(axis=-1)).sum())

    def check(self) -> None:
        require(len(self.axes) in (1, 2), "one or two axes")
        require(all(isinstance(axis, Axis) for axis in self.axes), "axes")
        shape = tuple(axis.n_bins for axis in self.axes)
        require_array(self.effects, "effects", np.float64, (*shape, None))
        require_array(self.errors, "errors", np.float64, self.effects.shape)
        require_array(self.shares, "shares", np.float64, shape)


class BinFinder:
    """Finds the bins of rows on several axes, in one pass."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        parts = [points for axis in axes for points in (axis.thresholds, axis.levels)]
        self._features = np.array([axis.feature for axis in axes], np.int64)
        self._starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        self._points = np.concatenate([*parts, [np.nan]])  # A search may read one past its end.

    def find(self, X: np.ndarray) -> np.ndarray:
        """Return (n_axes, n_rows)."""
        bins = np.empty((len(self._features), len(X)), np.int32)
        _find_bins(as_matrix(X), self._features, self._starts, self._points, bins)
        return bins


@record("additive")
class AdditivePredictor(ScoringPredictor):
    """A single score is the log-odds of the second class. `n_inputs` is the width of X."""

    terms: tuple[Term, ...]
    intercept: np.ndarray
    n_inputs: int

    @property
    def n_features(self) -> int:
        return self.n_inputs

    @property
    def n_classes(self) -> int:
        return max(self.n_scores, 2)

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    def check(self) -> None:
        """Raise `ValueError` unless the terms fit each other and the width of X."""
        require_array(self.intercept, "intercept", np.float64, (None,))
        require(self.n_scores and self.terms, "a score and a term")
        for term in self.terms:
            require(isinstance(term, Term), "terms")
            term.check()
            require(term.effects.shape[-1] == self.n_scores, "an effect for each score")
            for feature in term.features:
                require(isinstance(feature, int) and 0 <= feature < self.n_inputs, "a feature")

    def cells(self, X: np.ndarray) -> np.ndarray:
        """Return (n_terms, n_rows): where each row is in each term's flattened table."""
        finder, first, last, strides = self._lookup
        bins = finder.find(X)
        return bins[first] * strides + bins[last]

    @cached_property
    def _lookup(self) -> tuple[BinFinder, np.ndarray, np.ndarray, np.ndarray]:
        n_axes = np.array([len(term.axes) for term in self.terms])
        ends = n_axes.cumsum()
        strides = np.array([term.axes[-1].n_bins for term in self.terms]) * (n_axes - 1)
        finder = BinFinder([axis for term in self.terms for axis in term.axes])
        return finder, ends - n_axes, ends - 1, strides[:, None]

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Every term's effects end to end, and where each begins."""
        tables = [term.effects.reshape(-1, self.n_scores) for term in self.terms]
        return np.concatenate(tables), np.cumsum([0, *map(len, tables[:-1])])[:, None]

    def _rows_per_chunk(self, X: Matrix) -> int:
        return max(16, _CELLS_PER_CHUNK // (len(self.terms) * self.n_scores))

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        effects, starts = self._tables
        effects.take(self.cells(X[start:stop]) + starts, axis=0).sum(axis=0, out=out)
        out += self.intercept


@kernel
def _find_bins(
    X: np.ndarray, features: np.ndarray, starts: np.ndarray, points: np.ndarray, bins: np.ndarray
) -> None:
    for axis in range(len(features)):
        start, middle, stop = starts[2 * axis], starts[2 * axis + 1], starts[2 * axis + 2]
        for row in range(len(X)):
            value, found = read(X, (row, features[axis])), 0
            for is_level in range(1 + (stop > middle)):
                position, size = (middle, stop - middle) if is_level else (start, middle - start)
                while size > 0:  # A binary search for the first point that is not below the value.
                    position += (read(points, position + size // 2) < value) * ((size + 1) // 2)
                    size //= 2
                if not is_level or (position < stop and read(points, position) == value):
                    found = position - start + is_level
            bins[axis, row] = found if value == value else stop - start + 1
