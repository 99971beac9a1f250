"""Gaussian naive Bayes: given class k, feature j is N(`theta_[k, j]`, `var_[k, j]`)."""

from typing import Any, ClassVar

import numpy as np

from classwise.classifiers.bayes.base import NaiveBayes
from classwise.classifiers.bayes.moments import Moments, class_moments
from classwise.classifiers.bayes.predictor import GaussianPredictor
from classwise.classifiers.parameters import ARRAY, NON_NEGATIVE, NONE, Rule, hyperparameters

# A column with less than this fraction of the largest variance is taken to be in other units.
_COMPARABLE = 1e-6
_MIN_SMOOTHING = 1e-30  # Even with none asked for, a variance must not be zero.


class _PredictorCache:
    """The bytes of the last predictor's source, and that predictor. A copy starts empty."""

    entry: tuple[list[bytes], Any] = [], None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _PredictorCache, ()


@hyperparameters(kw_only=True)
class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution for each class and feature.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        The classes' prior probabilities. None uses their weighted frequencies.
    var_smoothing : float, default=1e-9
        The fraction of the largest feature variance that is added to every variance. A feature with
        under a millionth of that variance gets this fraction of its own, so that it still counts.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_prior_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    theta_ : ndarray of shape (n_classes, n_features)
        Each feature's mean in each class.
    var_ : ndarray of shape (n_classes, n_features)
        Each feature's smoothed variance in each class.
    epsilon_ : float
        `var_smoothing` times the largest variance of a feature.
    predictor_ : GaussianPredictor
        The fitted model as plain data, which is what a model file stores.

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

    priors: Any = None
    var_smoothing: float = 1e-9
    n_jobs: int | None = None

    @property
    def predictor_(self) -> Any:
        """The model as plain data, built again only if an attribute has changed since."""
        parts = self.theta_, self.var_, self.class_prior_
        source = [np.asarray(part, np.float64).tobytes() for part in parts]
        entry = self._cache.entry
        if entry[0] != source:
            entry = self._cache.entry = source, super().predictor_
        return entry[1]

    def _update(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, first_batch: bool) -> None:
        moments = class_moments(X, y, weights, len(self.classes_), self.n_jobs)
        moments = moments if first_batch else self._moments().merged(moments)
        overall = moments.overall_variances()
        if not np.isfinite(overall).all():
            self._check_finite(X)
            raise ValueError("X holds values whose squares overflow. Scale the features.")
        self.class_prior_ = self._priors(moments.weights[:, 0])
        self.class_count_, self.theta_ = moments.weights[:, 0], moments.means
        largest, self._varies = overall.max(), overall > 0
        self.epsilon_ = self.var_smoothing * largest
        units = np.where(self._varies & (overall < _COMPARABLE * largest), overall, largest or 1)
        floors = max(self.var_smoothing, _MIN_SMOOTHING) * units
        self._floors = np.maximum(floors, np.finfo(np.float64).tiny)
        self.var_, self._cache = moments.variances + self._floors, _PredictorCache()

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
        priors = self._check_priors(self.priors)
        if not np.isclose(priors.sum(), 1):
            raise ValueError("The sum of the priors should be 1.")
        return priors
