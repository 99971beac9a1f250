"""The kernel support vector classifier."""

import logging
import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.base import Classifier
from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import class_factors, require_two_classes, sample_weight_or_ones
from classwise.classifiers.parameters import (
    BOOLEAN,
    CALLABLE,
    Rule,
    hyperparameters,
    integer,
    number,
    one_of,
)
from classwise.classifiers.stored import dense_if_full
from classwise.classifiers.svm.gram import KERNELS
from classwise.classifiers.svm.kernel_setup import set_up_kernel
from classwise.classifiers.svm.one_vs_one import MulticlassProblem, fit_pairs, slope_factor
from classwise.classifiers.svm.platt import estimate_span
from classwise.classifiers.svm.predictor import MAX_DEGREE
from classwise.classifiers.svm.solver import BinarySolution, SolverOptions
from classwise.runtime.pool import thread_budget


def _has_probabilities(model: "SVC") -> bool:
    if not model._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@hyperparameters(kw_only=True)
class SVC(Classifier):
    """Separate each pair of classes by the widest margin in a kernel's space, and let pairs vote.

    Fitting takes time that grows with the square of the rows, or faster. Scale the columns first.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row inside the margin. A larger one fits the training rows more closely.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A function takes two sets of rows, and returns the matrix of their kernel values.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "auto" is `1 / n_features`, and "scale" divides that by `X.var()`. For the RBF kernel, the
        differences between the columns' means are left out of that variance if theirs is over 30
        times the rest.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether to use the shrinking heuristic, which sets aside rows that stay at a bound.
    probability : bool, default=False
        Whether to calibrate `predict_proba` on held-out rows. It agrees with `predict`. Each
        pair of classes gets a sigmoid with no offset, and the held-out rows scale them all.
    tol : float, default=1e-3
        The largest violation of the KKT conditions at which the solver stops.
    cache_size : float, default=200
        Megabytes for rows of the kernel matrix, over all threads. It never changes a result.
    class_weight : dict or "balanced", default=None
        Each class's factor of `C`. "balanced" is inversely proportional to its frequency.
    verbose : bool, default=False
        Whether to log the size of the solution.
    max_iter : int, default=-1
        The limit on SMO steps for a pair. -1 stops only a problem too badly scaled to be solved:
        with a warning, after ten million steps, or a thousand a row if that is more.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair.
    break_ties : bool, default=True
        Whether the margins settle a tied vote. Otherwise the first class wins.
    random_state : int, default=None
        Has no effect, as nothing is drawn at random.
    n_jobs : int, default=None
        The number of threads; None uses all cores. It never changes a result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    class_weight_ : ndarray of shape (n_classes,)
        Each class's factor of `C`.
    support_ : ndarray of shape (n_vectors,)
        The support vectors' indices in the training data, class by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_vectors, n_features)
        The support vectors; empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors of each class.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_classes - 1, n_vectors)
        Each support vector's signed coefficient against each of the other classes.
    intercept_ : ndarray of shape (n_pairs,)
        The constant of each pair's decision function.
    n_iter_ : ndarray of shape (n_pairs,)
        The SMO steps that each pair took.
    coef_ : {ndarray, sparse matrix} of shape (n_pairs, n_features)
        Each pair's feature weights, for the linear kernel only.
    fit_status_ : int
        0 if every pair converged, and else 1.
    shape_fit_ : tuple of int
        The shape of the training matrix.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.
    predictor_ : KernelPredictor
        The fitted model as plain data.

    Examples
    --------
    >>> model = SVC(probability=True).fit([[0], [10]], ["near", "far"])
    >>> model.predict([[1], [8]]).tolist()
    ['near', 'far']
    >>> model.predict_proba([[1], [8]]).argmax(axis=1)
    array([1, 0])
    """

    _takes_sparse = True
    _rules: ClassVar[dict[str, Rule]] = {
        "C": number(above=0),
        "kernel": one_of(*KERNELS, "precomputed") | CALLABLE,
        "degree": integer(at_least=0, at_most=MAX_DEGREE),
        "gamma": one_of("scale", "auto") | number(at_least=0, below=math.inf),
        "coef0": number(above=-math.inf, below=math.inf),
        "shrinking": BOOLEAN,
        "probability": BOOLEAN | one_of("deprecated"),
        "tol": number(above=0),
        "cache_size": number(above=0),
        "max_iter": integer(at_least=-1),
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
    }

    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    random_state: Any = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a binary SVM for each pair of classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples, or with `kernel="precomputed"` their square kernel matrix.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's factor of `C`. None weighs them equally.

        Returns
        -------
        SVC
            This estimator, fitted.
        """
        X = self._training_matrix(X)
        labels = self._fit_labels(y, X.shape[0])
        require_two_classes(labels)
        self.class_weight_ = class_factors(self.class_weight, self.classes_, labels.y)
        weight = self.class_weight_[labels.y] * sample_weight_or_ones(sample_weight, X.shape[0])
        if np.count_nonzero(np.bincount(labels.y, weight)) < 2:
            raise ValueError("Training needs rows of positive weight in at least 2 classes.")
        with thread_budget(self.n_jobs):
            problem = self._problem(as_matrix(dense_if_full(X)), labels.y, weight)
            predictor, solutions = fit_pairs(problem)
            factor = slope_factor(problem, weight) if self._calibrates else 1
        self.predictor_ = replace(
            predictor, slopes=factor * predictor.slopes, break_ties=bool(self.break_ties)
        )
        self._set_fitted_attributes(X, solutions)
        return self

    def _training_matrix(self, X: Any) -> Matrix:
        if callable(self.kernel):  # Its rows may be anything, such as strings.
            self._check_parameters()
            self._rows = deepcopy(X)
            X = self._call_kernel(X)
        else:
            X = self._check_fit_input(X)
        if callable(self.kernel) or self.kernel == "precomputed":
            if issparse(X):
                raise TypeError("Sparse precomputed kernels are not supported.")
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"Precomputed matrix must be a square matrix, not {X.shape}.")
        return X

    def _call_kernel(self, X: Any) -> np.ndarray:
        values = self.kernel(X, self._rows)
        values = values.toarray() if issparse(values) else values
        return as_matrix(check_array(values, dtype=np.float64, input_name="The kernel"))

    def _problem(self, X: Matrix, y: np.ndarray, weight: np.ndarray) -> MulticlassProblem:
        bounds = np.multiply(self.C, weight, out=np.zeros(len(y)), where=weight > 0)
        kernel = "precomputed" if callable(self.kernel) else self.kernel
        accuracy = 0.2 * self.tol / max(1, bounds.mean())
        setup = set_up_kernel(X, kernel, self.gamma, float(self.coef0), int(self.degree), accuracy)
        max_iter = None if self.max_iter == -1 else int(self.max_iter)
        cache_bytes, span = self.cache_size * 2**20, estimate_span(setup.points)
        options = SolverOptions(float(self.tol), max_iter, bool(self.shrinking), cache_bytes, span)
        return MulticlassProblem(setup, y, len(self.classes_), bounds, options)

    def _set_fitted_attributes(self, X: Matrix, solutions: list[BinarySolution]) -> None:
        """Set the fitted attributes. With two classes, a positive margin favours the second."""
        predictor = self.predictor_
        self.shape_fit_ = X.shape
        self.support_, self.n_support_ = predictor.support, predictor.n_support
        self.support_vectors_ = np.empty((0, 0)) if predictor.vectors is None else predictor.vectors
        self.dual_coef_ = self._sign * predictor.dual_coef
        if issparse(X):
            self.support_vectors_ = csr_array(self.support_vectors_)
            self.dual_coef_ = csr_array(self.dual_coef_)
        centred = predictor.kernel == "linear" and isinstance(predictor.vectors, np.ndarray)
        self.intercept_ = self._sign * (
            predictor.hyperplanes()[1] if centred else predictor.intercept
        )
        self.n_iter_ = np.array([solution.n_iter for solution in solutions])
        self.fit_status_ = int(not all(solution.converged for solution in solutions))
        if self.verbose:
            logging.getLogger(__name__).info(
                "SVC took %d steps, and has %d vectors.", self.n_iter_.sum(), len(self.support_)
            )
        if self.fit_status_:
            warn(
                f"SVC stopped before it converged, after {self.n_iter_.max()} steps. Scale the "
                "columns, for example with StandardScaler, or lower C, or raise max_iter or tol.",
                ConvergenceWarning,
            )

    @property
    def _calibrates(self) -> bool:
        """Whether `probability` is on. scikit-learn's default, "deprecated", means off."""
        return bool(self.probability) and str(self.probability) != "deprecated"

    @property
    def _sign(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    @property
    def coef_(self) -> Matrix:
        """The weights of the columns for each pair of classes, for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights = self._sign * self.predictor_.hyperplanes()[0]
        return csr_array(weights) if issparse(self.support_vectors_) else weights

    def _queries(self, X: Any) -> Matrix:
        if not callable(self.kernel):
            return self._check_predict_input(X)
        check_is_fitted(self)
        return self._call_kernel(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the decision values of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, or with `kernel="precomputed"` their kernel values with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, a margin that is positive for the second. Otherwise, for "ovr" each
            class's votes plus less than a third for its margins, and for "ovo" each pair's margin.
        """
        X = self._queries(X)
        if len(self.classes_) == 2:
            return -self.predictor_.margins(X, self.n_jobs)[:, 0]
        if self.decision_function_shape == "ovo":
            return self.predictor_.margins(X, self.n_jobs)
        return self.predictor_.scores(X, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins the most pairs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, or with `kernel="precomputed"` their kernel values with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        X = self._queries(X)
        return self._labels_from_scores(self.predictor_.predict_proba(X, self.n_jobs))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class. This needs `probability=True`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, or with `kernel="precomputed"` their kernel values with the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`. The most probable class is that of `predict`.
        """
        X = self._queries(X)
        return self.predictor_.predict_proba(X, self.n_jobs)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the natural logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, or with `kernel="precomputed"` their kernel values with the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithm of `predict_proba`.
        """
        return np.log(self.predict_proba(X))
