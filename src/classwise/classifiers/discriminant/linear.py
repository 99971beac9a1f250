"""Linear discriminant analysis (Fisher, 1936; Hastie, Tibshirani and Friedman, 2009, 4.3)."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from classwise.classifiers.discriminant.base import DISCRIMINANT_RULES, DiscriminantAnalysis
from classwise.classifiers.discriminant.covariance import deviations, rows_by_class, scatter
from classwise.classifiers.linear.base import LinearClassifier
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.parameters import NONE, Rule, hyperparameters, integer, one_of
from classwise.runtime.pool import serial_blas


@hyperparameters()
class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearClassifier, DiscriminantAnalysis
):
    """Normal classes that share one covariance matrix, which makes the boundaries flat.

    It also reduces dimensions: `transform` projects onto the directions that best part the classes.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        "svd" drops the directions in which no class varies, and suits more features than samples.
        The other two allow `shrinkage` and `covariance_estimator`; "lsqr" has no `transform`.
    shrinkage : "auto" or float, default=None
        How far, from 0 to 1, to move each class's covariance towards a multiple of the identity.
        "auto" follows Ledoit and Wolf's rule, on standardised features.
    priors : array-like of shape (n_classes,), default=None
        The classes' prior probabilities. None uses their frequencies.
    n_components : int, default=None
        The width of `transform`. None gives the most: `min(n_classes - 1, n_features)`.
    store_covariance : bool, default=False
        Whether "svd" keeps `covariance_`, as the other solvers always do.
    tol : float, default=1e-4
        For "svd": a direction is dropped if the standardised features deviate by less along it.
    covariance_estimator : estimator, default=None
        One of `sklearn.covariance`, or the like, to fit to each class in place of `shrinkage`.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients; one row for two classes. Editing them edits the model.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of each score.
    covariance_ : ndarray of shape (n_features, n_features)
        The mean of the classes' covariances, weighted by `priors_`.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's share of the variance between the classes. Not with "lsqr".
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean.
    priors_ : ndarray of shape (n_classes,)
        Each class's prior probability.
    scalings_ : ndarray of shape (n_features, n_directions)
        The directions onto which `transform` projects, best first. Not with "lsqr".
    xbar_ : ndarray of shape (n_features,)
        The mean that `transform` subtracts. Only with "svd".
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    predictor_ : LinearPredictor
        The fitted model as plain data, which is what a model file stores.

    Examples
    --------
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[3], [3.5]]).round(2)
    array([[0.5 , 0.5 ],
           [0.12, 0.88]])
    """

    _takes_sparse = False
    _optional_attributes = "covariance_", "explained_variance_ratio_", "scalings_", "xbar_"
    _rules: ClassVar[dict[str, Rule]] = DISCRIMINANT_RULES | {
        "solver": one_of("svd", "lsqr", "eigen"),
        "n_components": integer(at_least=1) | NONE,
    }

    solver: str = "svd"
    shrinkage: Any = None
    priors: Any = None
    n_components: int | None = None
    store_covariance: bool = False
    tol: float = 1e-4
    covariance_estimator: Any = None
    _: KW_ONLY
    n_jobs: int | None = None

    def transform(self, X: Any) -> np.ndarray:
        """Project onto the directions that best part the classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Their coordinates, in standard deviations within a class.
        """
        X = self._check_predict_input(X)
        if not hasattr(self, "scalings_"):
            raise NotImplementedError("solver='lsqr' has no transform. Use 'svd' or 'eigen'.")
        with serial_blas():
            return (X - getattr(self, "xbar_", 0.0)) @ self.scalings_[:, : self._n_features_out]

    def _solve(self, X: np.ndarray, y: np.ndarray, log_priors: np.ndarray) -> None:
        most = min(len(self.classes_) - 1, X.shape[1])
        if (self.n_components or 0) > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1), here {most}."
            )
        if len(X) == len(self.classes_):
            raise ValueError("The number of samples must be more than the number of classes.")
        width = self.n_components or most
        if self.solver != "svd" or self.store_covariance:
            classes = zip(self.priors_, self.means_, rows_by_class(y, len(log_priors)), strict=True)
            self.covariance_ = sum(p * self._covariance(X[rows], mean) for p, mean, rows in classes)
        centre = np.zeros(X.shape[1])
        if self.solver == "lsqr":
            coef = linalg.lstsq(self.covariance_, self.means_.T)[0]
        else:
            if self.solver == "svd":
                centre = self.xbar_ = self.priors_ @ self.means_
                self.scalings_, variances = self._directions_by_whitening(X, y)
            else:
                self.scalings_, variances = self._directions_by_eigenproblem(X)
            self.explained_variance_ratio_ = variances[:width] / (variances.sum() or 1)
            width = min(width, self.scalings_.shape[1])
            coef = self.scalings_ @ ((self.means_ - centre) @ self.scalings_).T
        self._n_features_out = width
        intercept = log_priors - np.einsum("kj,jk->k", self.means_ + centre, coef) / 2
        if len(intercept) == 2:
            coef, intercept = np.diff(coef), np.diff(intercept)
        self.predictor_ = LinearPredictor(coef, intercept)

    def _directions_by_whitening(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the whitened means' principal axes, and the variance along each."""
        whitening = _whitening(X, self.means_, y, self.tol)
        spread = np.sqrt(self.priors_)[:, None] * (self.means_ - self.xbar_) @ whitening
        _, lengths, axes = np.linalg.svd(spread, full_matrices=False)
        return whitening @ axes[lengths > self.tol * lengths.max(initial=0)].T, lengths**2

    def _directions_by_eigenproblem(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the directions by falling ratio of variance between classes to that within."""
        between = self._covariance(X, X.mean(axis=0, dtype=np.float64)) - self.covariance_
        try:
            ratios, directions = linalg.eigh(between, self.covariance_)
        except linalg.LinAlgError:
            raise linalg.LinAlgError(
                "The covariance matrix is not full rank. Use shrinkage, or solver='svd'."
            ) from None
        return directions[:, ::-1], ratios[::-1]


def _whitening(X: np.ndarray, means: np.ndarray, y: np.ndarray, tol: float) -> np.ndarray:
    """Return the map under which the covariance within the classes is the identity.

    It comes from the eigenvectors of the smaller Gram matrix of the standardised residuals, which
    costs far less than their SVD. In float64 that resolves deviations down to about 1e-7.
    """
    is_wide = X.shape[1] > len(X)
    if is_wide:
        residuals = (X - means[y]) / np.sqrt(len(X))
        scale = deviations(np.einsum("ij,ij->j", residuals, residuals))
        residuals /= scale
        gram = scatter(residuals.T, np.zeros(len(X))) * X.shape[1]
    else:
        gram = scatter(X, means, y)
        scale = deviations(gram.diagonal())
        gram /= np.outer(scale, scale)
    variances, axes = np.linalg.eigh(gram)
    kept = variances > max(tol**2, len(gram) * np.finfo(np.float64).eps * variances[-1])
    variances, axes = variances[kept], axes[:, kept]
    whitening = residuals.T @ (axes / variances) if is_wide else axes / np.sqrt(variances)
    return whitening / scale[:, None]
