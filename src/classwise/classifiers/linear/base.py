"""What the linear estimators share: coefficients, decision function and convergence warning."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.base import Classifier
from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import Labels, check_sample_weight, class_factors, row_weights
from classwise.classifiers.linear.predictor import LinearPredictor


def one_vs_rest_weights(
    labels: Labels, sample_weight: Any, class_weight: Any
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the rows' weights, and each score's extra weight for its positive rows.

    With several classes, a class's weight counts only in its own one-vs-rest problem.
    """
    if labels.n_classes == 2:
        return row_weights(labels, sample_weight, class_weight), np.ones(1)
    given = check_sample_weight(sample_weight, len(labels.codes))
    return given, class_factors(class_weight, labels.classes[0], labels.y, given)


class LinearClassifier(Classifier):
    """A classifier defined by `coef_` and `intercept_`, so that editing them edits the model."""

    _fitted_attribute = "coef_"
    _takes_sparse = True

    coef_: Any
    intercept_: np.ndarray
    max_iter: int

    @property
    def predictor_(self) -> LinearPredictor:
        """The fitted model as plain data."""
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)
        intercept = np.asarray(self.intercept_, np.float64).ravel()
        if len(intercept) != len(coef):  # Set by hand, it may be one number for every score.
            intercept = np.full(len(coef), intercept)
        return LinearPredictor(np.ascontiguousarray(coef.T, np.float64), intercept)

    @predictor_.setter
    def predictor_(self, predictor: LinearPredictor) -> None:
        self.coef_, self.intercept_ = predictor.coef.T, predictor.intercept

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the scores `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            A score for each class. With two classes, one score, positive for `classes_[1]`.
        """
        X = self._check_predict_input(X, finite=False)
        scores = self.predictor_.scores(X, self.n_jobs)
        if not np.isfinite(scores[:, 0]).all():  # One NaN or infinity spoils all of a row's scores.
            self._check_finite(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the highest score for each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        return self._labels_from_scores(self.decision_function(X))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array, which saves memory after a strong L1 penalty.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as a dense array again.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_is_fitted(self)
        self.coef_ = self.predictor_.coef.T
        return self

    def _check_initial_coef(self, start: LinearPredictor, n_classes: int) -> LinearPredictor:
        """Return the coefficients to start from, if they have the shape that the data needs."""
        shape = (1 if n_classes == 2 else n_classes, self.n_features_in_)
        if start.coef.T.shape != shape or start.intercept.shape != shape[:1]:
            raise ValueError(
                f"The coefficients to start from have the shape {start.coef.T.shape} and the "
                f"intercepts {start.intercept.shape}, but this data needs {shape} and {shape[:1]}."
            )
        return start

    def _warn_unconverged(self) -> None:
        warn(
            f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations. "
            "Raise max_iter, or scale the columns.",
            ConvergenceWarning,
        )
