"""Gaussian naive Bayes."""

from typing import Any, ClassVar

import numpy as np

from classwise.classifiers.bayes.base import NaiveBayes
from classwise.classifiers.bayes.moments import Moments, class_moments
from classwise.classifiers.bayes.predictor import GaussianPredictor
from classwise.classifiers.parameters import ARRAY, NON_NEGATIVE, NONE, Rule

# A column with less than this share of the largest variance is taken to be in other units.
_COMPARABLE = 1e-6
_LEAST_SMOOTHING = 1e-30  # Even with none asked for, a class that never varies needs a width.


class _Kept:
    """The last predictor, after the bytes that it was built from. A pickle or copy starts empty."""

    entry: tuple[list[bytes], Any] = [], None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Kept, ()


class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution for each class and column.

    Parameters
    ----------
    priors : array of shape (n_classes,) or None, default=None
        The classes' probabilities; by default their shares of the training weight.
    var_smoothing : float, default=1e-9
        The share of the largest column's variance that is added to every variance. A column with
        under a millionth of that variance gets this share of its own, so that it is not drowned.
    n_jobs : int or None, default=None
        Threads to use. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The labels, their training weights and their probabilities.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the smoothed variances.
    epsilon_ : float
        `var_smoothing` times the largest variance of a column.

    Examples
    --------
    >>> model = GaussianNB().fit([[150], [160], [180], [190]], ["short", "short", "tall", "tall"])
    >>> model.predict([[175]]).tolist()
    ['tall']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "priors": ARRAY | NONE,
        "var_smoothing": NON_NEGATIVE,
    }

    def __init__(
        self, *, priors: Any = None, var_smoothing: float = 1e-9, n_jobs: int | None = None
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_jobs = n_jobs

    @property
    def predictor_(self) -> Any:
        """The model as plain data, built again only if an attribute has changed since."""
        parts = self.theta_, self.var_, self.class_prior_
        source = [np.asarray(part, np.float64).tobytes() for part in parts]
        entry = self._kept.entry
        if entry[0] != source:
            entry = self._kept.entry = source, super().predictor_
        return entry[1]

    def _learn(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, fresh: bool) -> None:
        moments = class_moments(X, y, weights, len(self.classes_), self.n_jobs)
        moments = moments if fresh else self._moments().merged(moments)
        overall = moments.overall_variances()
        if not np.isfinite(overall).all():
            self._check_finite(X)
            raise ValueError("X holds values whose squares overflow. Scale the features.")
        self.class_prior_ = self._priors(moments.weights[:, 0])
        self.class_count_, self.theta_ = moments.weights[:, 0], moments.means
        largest, self._varies = overall.max(), overall > 0
        self.epsilon_ = self.var_smoothing * largest
        units = np.where(self._varies & (overall < _COMPARABLE * largest), overall, largest or 1)
        floors = max(self.var_smoothing, _LEAST_SMOOTHING) * units
        self._floors = np.maximum(floors, np.finfo(np.float64).tiny)
        self.var_, self._kept = moments.variances + self._floors, _Kept()

    def _moments(self) -> Moments:
        """Return the moments of the rows seen so far."""
        return Moments(self.class_count_[:, None], self.theta_, self.var_ - self._floors)

    def _predictor(self) -> GaussianPredictor:
        means, variances = (np.array(part, np.float64) for part in (self.theta_, self.var_))
        intercept = np.log(self.class_prior_) - np.log(2 * np.pi * variances).sum(axis=1) / 2
        # A constant column would add the same to every score, and could round the rest away.
        return GaussianPredictor(means, self._varies / np.sqrt(2 * variances), intercept)

    def _priors(self, counts: np.ndarray) -> np.ndarray:
        if self.priors is None:
            return counts / counts.sum()
        priors = self._given_priors(self.priors)
        if not np.isclose(priors.sum(), 1):
            raise ValueError("The sum of the priors should be 1.")
        return priors
