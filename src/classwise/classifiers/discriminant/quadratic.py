"""Quadratic discriminant analysis, with the regularisation of Friedman (1989)."""

from typing import Any, ClassVar

import numpy as np

from classwise.classifiers.discriminant.base import DISCRIMINANT_RULES, DiscriminantAnalysis
from classwise.classifiers.discriminant.covariance import rows_by_class
from classwise.classifiers.discriminant.predictor import QuadraticPredictor
from classwise.classifiers.parameters import Rule, hyperparameters, number, one_of
from classwise.runtime.pool import parallel_map

_MAX_CONDITION = 1e10  # Beyond this, a covariance's least eigenvalues have few right digits.


@hyperparameters(kw_only=True)
class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """Normal classes, each with its own covariance matrix, which makes the boundaries curved.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        "svd" is regularised by `reg_param`, and "eigen" by `shrinkage` or `covariance_estimator`.
    shrinkage : "auto" or float, default=None
        How far, from 0 to 1, to move each class's covariance towards a multiple of the identity.
        "auto" follows Ledoit and Wolf's rule, on standardised features.
    priors : array-like of shape (n_classes,), default=None
        The classes' prior probabilities. None uses their frequencies.
    reg_param : float, default=0.0
        For "svd": how far, from 0 to 1, to move each class's covariance towards the identity.
    store_covariance : bool, default=False
        Whether to keep `covariance_`.
    tol : float, default=1e-4
        `fit` raises a `LinAlgError` if a class has no more variance than this in some direction.
    covariance_estimator : estimator, default=None
        One of `sklearn.covariance`, or the like, to fit to each class in place of `shrinkage`.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.

    Attributes
    ----------
    covariance_ : list of ndarray of shape (n_features, n_features)
        Each class's regularised covariance, with `store_covariance`.
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean.
    priors_ : ndarray of shape (n_classes,)
        Each class's prior probability.
    rotations_ : list of ndarray of shape (n_features, n_features)
        Each class's principal axes, as columns.
    scalings_ : list of ndarray of shape (n_features,)
        Each class's variance along those axes, largest first.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    predictor_ : QuadraticPredictor
        The fitted model as plain data, which is what a model file stores.

    Examples
    --------
    >>> X, y = [[-1], [1], [-9], [9]], ["narrow", "narrow", "wide", "wide"]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['wide', 'narrow', 'wide']
    """

    _optional_attributes = ("covariance_",)
    _rules: ClassVar[dict[str, Rule]] = DISCRIMINANT_RULES | {
        "solver": one_of("svd", "eigen"),
        "reg_param": number(at_least=0, at_most=1),
    }

    solver: str = "svd"
    shrinkage: Any = None
    priors: Any = None
    reg_param: float = 0.0
    store_covariance: bool = False
    tol: float = 1e-4
    covariance_estimator: Any = None
    n_jobs: int | None = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the log of each class's prior times its density, up to a constant.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            A score for each class. With two classes, the log-odds of `classes_[1]`.
        """
        X = self._check_predict_input(X)
        scores = self.predictor_.scores(X, self.n_jobs)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _solve(self, X: np.ndarray, y: np.ndarray, log_priors: np.ndarray) -> None:
        rows = enumerate(rows_by_class(y, len(log_priors)))
        found = parallel_map(lambda one: self._principal_axes(one[0], X.take(one[1], 0)), rows)
        variances, axes = (np.array(part) for part in zip(*found, strict=True))
        self.scalings_, self.rotations_ = list(variances), list(axes)
        if self.store_covariance:
            self.covariance_ = list(axes * variances[:, None] @ axes.transpose(0, 2, 1))
        intercept = log_priors - np.log(variances).sum(axis=1) / 2
        whitening = axes / np.sqrt(variances)[:, None]
        self.predictor_ = QuadraticPredictor(self.means_.copy(), whitening, intercept)

    def _principal_axes(self, k: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return class `k`'s regularised variances, largest first, and their axes."""
        variances, axes = np.linalg.eigh(self._covariance(rows, self.means_[k]))
        variances, axes = variances[::-1], axes[:, ::-1]
        if self.solver == "svd":
            if variances[0] > _MAX_CONDITION * (variances[-1] + self.reg_param):
                _, lengths, transposed = np.linalg.svd(np.linalg.qr(rows - self.means_[k], "r"))
                variances = np.pad(lengths**2 / len(rows), (0, len(axes) - len(lengths)))
                axes = transposed.T
            variances = (1 - self.reg_param) * variances + self.reg_param
        if variances[-1] <= self.tol:
            remedy = "reg_param" if self.solver == "svd" else "shrinkage"
            raise np.linalg.LinAlgError(
                f"The covariance matrix of class {self.classes_[k]} is not full rank: in some "
                f"direction, its {len(rows)} samples have a variance under tol={self.tol}. Raise "
                f"{remedy}, or scale the features."
            )
        return variances, np.ascontiguousarray(axes)
