"""What both kinds of discriminant analysis share: the classes' priors, means and covariances."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.bayes.moments import class_moments
from classwise.classifiers.discriminant.covariance import estimate_covariance
from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import require_two_classes
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    Rule,
    number,
    one_of,
)
from classwise.runtime.pool import serial_blas, thread_budget

DISCRIMINANT_RULES = {
    "shrinkage": one_of("auto", None) | number(at_least=0, at_most=1),
    "priors": ARRAY | NONE,
    "store_covariance": BOOLEAN,
    "tol": NON_NEGATIVE,
    "covariance_estimator": Rule(lambda value: hasattr(value, "fit"), "an estimator") | NONE,
}
_MIN_PRIOR = np.finfo(np.float64).tiny  # Keeps an intercept finite.


class DiscriminantAnalysis(ProbabilisticClassifier):
    """A classifier that applies Bayes' rule to a normal distribution for each class."""

    _optional_attributes: ClassVar[tuple[str, ...]]  # Only some settings give these.

    solver: str
    shrinkage: Any
    priors: Any
    covariance_estimator: Any

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the classes' priors, means and covariance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._check_fit_input(X, finite=False)
        self._check_regularisation()
        labels = self._fit_labels(y, len(X))
        require_two_classes(labels)
        for name in self._optional_attributes:
            self.__dict__.pop(name, None)
        with thread_budget(self.n_jobs), serial_blas():
            moments = class_moments(X, labels.y, np.ones(len(X)), labels.n_classes, self.n_jobs)
            if not np.isfinite(moments.overall_variances()).all():
                self._check_finite(X)
                raise ValueError("X holds values whose squares overflow. Scale the features.")
            self.means_, self.priors_ = moments.means, self._priors(moments.weights[:, 0])
            self._solve(X, labels.y, np.log(np.maximum(self.priors_, _MIN_PRIOR)))
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of each class's probability, which stays finite where that is 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        X = self._check_predict_input(X)
        scores = self.predictor_.scores(X, self.n_jobs)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        return log_softmax(scores, axis=1)

    def _solve(self, X: np.ndarray, y: np.ndarray, log_priors: np.ndarray) -> None:
        raise NotImplementedError

    def _check_regularisation(self) -> None:
        has_estimator = self.covariance_estimator is not None
        if self.solver == "svd" and (has_estimator or self.shrinkage is not None):
            error = ValueError if has_estimator else NotImplementedError
            raise error("solver='svd' takes no shrinkage or covariance_estimator. Use 'eigen'.")
        if has_estimator and self.shrinkage:
            raise ValueError("Set either shrinkage or covariance_estimator, but not both.")

    def _priors(self, counts: np.ndarray) -> np.ndarray:
        if self.priors is None:
            return counts / counts.sum()
        priors = np.array(self.priors, np.float64)
        if priors.shape != counts.shape or priors.min() < 0 or not 0 < priors.sum() < np.inf:
            raise ValueError(
                f"priors must be non-negative, not all zero, and one for each of the {len(counts)} "
                f"classes, not {self.priors!r}."
            )
        if not np.isclose(priors.sum(), 1):
            warn("The priors do not sum to 1, so they are scaled to do so.")
        return priors / priors.sum()

    def _covariance(self, X: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return estimate_covariance(X, mean, self.shrinkage, self.covariance_estimator)
