"""Logistic regression."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import Labels, require_two_classes, row_weights
from classwise.classifiers.linear.base import LinearClassifier
from classwise.classifiers.linear.bounded import solve_bounded
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.linear.solvers import solve
from classwise.classifiers.losses import LOG, probabilities
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    hyperparameters,
    integer,
    number,
    one_of,
)
from classwise.classifiers.trees.checks import monotone_signs
from classwise.runtime.pool import thread_budget

# The default of each parameter that scikit-learn is retiring, which its `get_params` passes on.
_UNSET = one_of("deprecated")


def _or_one(value: Any) -> float:
    return 1.0 if _UNSET.accepts(value) else value


def logistic_problem(
    model: Any, X: Matrix, labels: Labels, weights: np.ndarray | None, l2: float, l1: float
) -> LinearProblem:
    """Return the problem to solve, with the intercept that the model's parameters ask for."""
    penalised = model.solver == "liblinear" and labels.n_classes == 2
    scaling = _or_one(model.intercept_scaling) if penalised else np.inf
    scaling = scaling if model.fit_intercept else 0
    ones = np.ones(1 if labels.n_classes == 2 else labels.n_classes)
    return LinearProblem(X, labels.y, labels.n_classes, weights, LOG, l2, l1, scaling, ones)


@hyperparameters()
class LogisticRegression(LinearClassifier, ProbabilisticClassifier):
    """Logistic regression, multinomial for more than two classes, on dense or sparse data.

    It minimises `C * sum(sample_weight * log_loss) + penalty`, where the penalty is
    `l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2 / 2`. The solver needs no centring or scaling
    of the features, though the penalty still depends on their scale.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        The kind of regularisation. "auto" leaves the choice to `l1_ratio`.
    C : float, default=1.0
        The inverse strength of the penalty; infinity means none.
    alpha : float, default=1.0
        The strength itself, `1 / C`. Set only one of the two.
    l1_ratio : float, default=0.0
        The fraction of L1 in the penalty, if `penalty` is "auto" or "elasticnet".
    dual : bool, default=False
        Accepted for compatibility with scikit-learn. The solver is chosen from the data.
    tol : float, default=1e-4
        The largest entry of the mean gradient at which to stop, once the gain that is left is
        small too, which on offset or tiny columns takes longer. On wide data under L2, the
        coefficients must also be within `sqrt(10 * tol)` of the optimum, relative to their norm.
        Binary text problems stop at a relative duality gap of `tol / 10` up to `C=1`, rising to
        `tol` at `C=10`, for rows of unit length.
    fit_intercept : bool, default=True
        Whether to add a constant term to each score.
    intercept_scaling : float, default=1
        With "liblinear", the larger it is, the less the intercept is penalised.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    random_state : int or RandomState, default=None
        Accepted for compatibility with scikit-learn. The result depends on no seed.
    solver : str, default="lbfgs"
        "auto" or any of scikit-learn's names. It is a hint, as all solvers share one optimum,
        except that "liblinear" with two classes penalises the intercept, as that library does.
    max_iter : int, default=100
        The most iterations. Under L2, an iteration can take many passes over the data: a round of
        the dual solver, or 50 steps of L-BFGS from the 61st on. Reaching the limit warns, unless
        the gradient is within `tol` and a step would gain under `sqrt(tol)` of the objective.
    verbose : int, default=0
        Accepted for compatibility with scikit-learn. Nothing is printed.
    warm_start : bool, default=False
        Start from the last fit, which makes a path of `C` values cheap.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        The sign that each coefficient must have: 1, -1, or 0 for either. A dict gives them by
        column. It needs two classes, and no L1 penalty.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients; one row for two classes. Editing them edits the model.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of each score.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    predictor_ : LinearPredictor
        The fitted model as plain data, which is what a model file stores.
    n_iter_ : ndarray of shape (1,)
        The number of iterations that the solver took.

    Examples
    --------
    >>> from classwise import LogisticRegression
    >>> model = LogisticRegression().fit([[0.0], [1.0], [2.0], [3.0]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.5], [3.0]]).round(2)
    array([[0.5 , 0.5 ],
           [0.19, 0.81]])
    """

    _takes_fortran = True  # The solver copies it, and takes off any large offset as it does.
    _rules: ClassVar[dict[str, Rule]] = {
        "penalty": one_of("auto", "l2", "l1", "elasticnet", None) | _UNSET,
        "C": number(above=0) | _UNSET,
        "alpha": NON_NEGATIVE,
        "l1_ratio": number(at_least=0, at_most=1) | NONE,
        "dual": BOOLEAN | _UNSET,
        "tol": number(at_least=0),
        "intercept_scaling": POSITIVE | _UNSET,
        "solver": one_of("auto", "lbfgs", "liblinear", "sag", "saga")
        | one_of("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"),
        "max_iter": integer(at_least=0),
        "monotonic_cst": ARRAY | NONE,
    }

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = None
    solver: str = "lbfgs"
    max_iter: int = 100
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None
    monotonic_cst: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._check_fit_input(X)
        labels = self._fit_labels(y, X.shape[0])
        require_two_classes(labels)
        weights = row_weights(labels, sample_weight, self.class_weight)
        problem = logistic_problem(self, X, labels, weights, *self._penalties())
        start = None
        if self.warm_start and self.__sklearn_is_fitted__():
            start = self._check_initial_coef(self.predictor_, labels.n_classes)
        with thread_budget(self.n_jobs):
            fit = self._solve(problem, start)
        self.predictor_, self.n_iter_ = fit.predictor, np.array([fit.n_iter], np.int32)
        if not (problem.l2 or problem.l1) and self._separates_classes(problem):
            warn(
                "The classes are separable, so without a penalty the coefficients have no finite "
                "best value, and the probabilities are overconfident. Use a penalty, such as C=1.",
                ConvergenceWarning,
            )
        elif not fit.converged:
            self._warn_unconverged()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class: the sigmoid or softmax of the scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        return probabilities(self.decision_function(X))

    def _solve(self, problem: LinearProblem, start: LinearPredictor | None) -> SolverResult:
        if self.monotonic_cst is None or not (signs := monotone_signs(self)).any():
            return solve(problem, self.tol, self.max_iter, start)
        if problem.l1:
            raise ValueError("monotonic_cst cannot be combined with an L1 penalty.")
        return solve_bounded(problem, signs, self.tol, self.max_iter, start)

    def _penalties(self) -> tuple[float, float]:
        """Return the strengths of L2 and of L1."""
        if self.alpha != 1 and _or_one(self.C) != 1:
            raise ValueError("Set either alpha or C, which is 1 / alpha, but not both.")
        if self.penalty is None:
            return 0.0, 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        l1_ratio = {"l2": 0.0, "l1": 1.0}.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != l1_ratio:
            warn(f"penalty={self.penalty!r} overrules l1_ratio={self.l1_ratio}.")
        strength = self.alpha / _or_one(self.C)
        return (1 - l1_ratio) * strength, l1_ratio * strength

    def _separates_classes(self, problem: LinearProblem) -> bool:
        """Return whether the fitted model classifies every row of non-zero weight correctly."""
        kept = slice(None) if problem.weights is None else problem.weights > 0
        predicted = self.predictor_.predict_proba(problem.X, self.n_jobs).argmax(axis=1)
        return bool(np.array_equal(predicted[kept], problem.y[kept]))
