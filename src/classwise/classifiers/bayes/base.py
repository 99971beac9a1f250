"""What the naive Bayes estimators share: fitting adds a batch to their sufficient statistics."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.inputs import Labels, sample_weight_or_ones
from classwise.classifiers.scoring import ScoringPredictor


class NaiveBayes(ProbabilisticClassifier):
    """Subclasses define `_update` and `_predictor`."""

    _fitted_attribute = "class_count_"
    _scores_propagate_nan: ClassVar[bool] = False  # Then `predict` can skip a pass over X.

    class_count_: np.ndarray

    @property
    def predictor_(self) -> ScoringPredictor:
        """The model as plain data. It follows the fitted attributes, which users may edit."""
        with np.errstate(divide="ignore", invalid="ignore"):  # A probability may be zero.
            predictor = self._predictor()
        predictor.check()
        return predictor

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, discarding any earlier batches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. `GaussianNB` and `CategoricalNB` need them dense.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._check_fit_input(X, finite=False)
        self.__dict__.pop("class_count_", None)
        return self._add_batch(X, self._fit_labels(y, X.shape[0]), sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with a batch of samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. `GaussianNB` and `CategoricalNB` need them dense.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            Every label that can occur. Required in the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._check_fit_input(X, reset=not self.__sklearn_is_fitted__(), finite=False)
        return self._add_batch(X, self._partial_fit_labels(y, X.shape[0], classes), sample_weight)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Compute the joint log probability, log P(x, class), of each sample and class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. `GaussianNB` and `CategoricalNB` need them dense.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        X = self._check_predict_input(X)
        return self.predictor_.scores(X, self.n_jobs)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of `predict_proba`, even where that underflows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. `GaussianNB` and `CategoricalNB` need them dense.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        return log_softmax(self.predict_joint_log_proba(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. `GaussianNB` and `CategoricalNB` need them dense.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        X = self._check_predict_input(X, finite=not self._scores_propagate_nan)
        check_finite = self._check_finite if self._scores_propagate_nan else None
        return self.classes_.take(self.predictor_.predict_indices(X, self.n_jobs, check_finite))

    def _add_batch(self, X: Matrix, labels: Labels, sample_weight: Any) -> Self:
        weights = sample_weight_or_ones(sample_weight, X.shape[0])
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # Counts may be zero.
            self._update(X, labels.y, weights, first_batch=not self.__sklearn_is_fitted__())
        return self

    def _update(self, X: Matrix, y: np.ndarray, weights: np.ndarray, first_batch: bool) -> None:
        """Refuse values that are not finite, add the batch, and set the fitted attributes."""
        raise NotImplementedError

    def _predictor(self) -> Any:
        raise NotImplementedError

    def _check_priors(self, priors: Any) -> np.ndarray:
        priors = np.array(priors, np.float64)
        if priors.shape != self.classes_.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
            raise ValueError("Priors must be non-negative, and not all zero.")
        return priors
