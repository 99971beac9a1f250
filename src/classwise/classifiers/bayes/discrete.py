"""The base class of multinomial, complement, Bernoulli and categorical naive Bayes.

Each estimates its probabilities from weighted counts, with additive (Lidstone) smoothing.
"""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.bayes.base import NaiveBayes
from classwise.classifiers.bayes.events import count_events
from classwise.classifiers.fitting import warn
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    Rule,
    hyperparameters,
    integer,
)

_MIN_ALPHA = 1e-10
_MIN_PROBABILITY = float(np.finfo(np.float64).tiny)


def clipped_log(probabilities: np.ndarray) -> np.ndarray:
    """Take logarithms in place, clipped so that a probability of zero stays finite."""
    return np.log(np.fmax(probabilities, _MIN_PROBABILITY, out=probabilities), out=probabilities)


def to_event_major(by_class: Any) -> np.ndarray:
    """Return a table with a row for each event, as the predictor holds it; a view if F-ordered."""
    return np.ascontiguousarray(np.transpose(by_class), np.float64)


@hyperparameters(kw_only=True)
class DiscreteNB(NaiveBayes):
    """Subclasses define `_estimate_log_prob` and `_predictor`, and may override `_count`."""

    _takes_sparse = True
    _takes_negative: ClassVar[bool] = False
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": NON_NEGATIVE | ARRAY,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": ARRAY | NONE,
        "norm": BOOLEAN,
        "binarize": NON_NEGATIVE | NONE,
        "min_categories": integer(at_least=1) | ARRAY | NONE,
    }

    alpha: Any = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Any = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = not self._takes_negative
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, discarding any earlier batches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. `CategoricalNB` needs them dense.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        super().fit(X, y, sample_weight)
        _ = self.feature_log_prob_  # Only `partial_fit` leaves it for later.
        return self

    @cached_property
    def feature_log_prob_(self) -> Any:
        """The smoothed log probabilities. Computed lazily: they cost more than a batch."""
        with np.errstate(invalid="ignore"):  # A class may have no rows yet.
            return self._estimate_log_prob()

    @property
    def _log_prior(self) -> np.ndarray:
        return np.asarray(self.class_log_prior_, np.float64)

    @property
    def _threshold(self) -> float | None:
        return None

    def _update(self, X: Matrix, y: np.ndarray, weights: np.ndarray, first_batch: bool) -> None:
        self._check_finite(X)
        values = X if isinstance(X, np.ndarray) else X.data
        if not self._takes_negative and values.min(initial=0) < 0:
            raise ValueError(f"Negative values in data passed to {type(self).__name__} (input X).")
        alpha = self._smoothing()
        counts = np.bincount(y, weights, len(self.classes_))
        if not first_batch:
            counts += self.class_count_
        log_prior = self._estimate_log_prior(counts)
        self._count(X, y, weights, first_batch)
        self.class_count_, self.class_log_prior_, self._alpha = counts, log_prior, alpha
        self.__dict__.pop("feature_log_prob_", None)

    def _count(self, X: Matrix, y: np.ndarray, weights: np.ndarray, first_batch: bool) -> None:
        counts = count_events(X, y, weights, len(self.classes_), self._threshold, None, self.n_jobs)
        if not first_batch:
            counts += self.feature_count_
        self.feature_count_: np.ndarray = counts

    def _estimate_log_prob(self) -> Any:
        """Return `feature_log_prob_`, from the counts and `_alpha`."""
        raise NotImplementedError

    def _smoothing(self) -> np.ndarray:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(f"alpha must be one number, or {self.n_features_in_}: one a feature.")
        if not (np.isfinite(alpha).all() and alpha.min() >= 0):
            raise ValueError("All values in alpha must be finite, and at least 0.")
        if self.force_alpha or alpha.min() >= _MIN_ALPHA:
            return alpha
        warn(f"alpha too small: using {_MIN_ALPHA}. Set force_alpha=True to keep it.")
        return np.maximum(alpha, _MIN_ALPHA)

    def _estimate_log_prior(self, counts: np.ndarray) -> np.ndarray:
        if self.class_prior is not None:
            return np.log(self._check_priors(self.class_prior))
        counts = counts if self.fit_prior else np.ones_like(counts)
        return np.log(counts / counts.sum())
