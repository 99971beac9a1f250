"""Logistic regression that chooses its penalty by cross-validation, along a regularisation path."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv

from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.inputs import check_sample_weight, require_two_classes, row_weights
from classwise.classifiers.linear.base import LinearClassifier
from classwise.classifiers.linear.logistic import LogisticRegression, logistic_problem
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.linear.solvers import solve, solve_path
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    CALLABLE,
    NONE,
    Rule,
    hyperparameters,
    integer,
    one_of,
)
from classwise.runtime.pool import parallel_map, thread_budget

# The default of each parameter that scikit-learn is changing, which its `get_params` passes on.
_UNSET = one_of("warn")
_SCORER_NAME = Rule(lambda v: isinstance(v, str) and v in get_scorer_names(), "a scorer's name")


@hyperparameters(kw_only=True)
class LogisticRegressionCV(LinearClassifier, ProbabilisticClassifier):
    """`LogisticRegression` with `C` and `l1_ratio` chosen by cross-validation.

    In each fold, each value of `C` starts from the fit for the one before, where that is faster.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The inverse strengths of the penalty to try, or how many, log-spaced from 1e-4 to 1e4.
    l1_ratios : array-like, default=None
        The fractions of L1 in the penalty to try. None is L2 alone.
    fit_intercept : bool, default=True
        Whether to add a constant term to each score.
    cv : int, splitter or iterable of splits, default=None
        The folds. A number gives stratified folds, and None gives 5.
    dual : bool, default=False
        Accepted for compatibility with scikit-learn. The solver is chosen from the data.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        The kind of regularisation. "l2" and "l1" overrule `l1_ratios`.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name, for the folds and for `score`. None is accuracy;
        "neg_log_loss" is less noisy.
    solver : str, default="lbfgs"
        A hint, as in `LogisticRegression`.
    tol : float, default=1e-4
        The tolerance of each fit, as in `LogisticRegression`.
    max_iter : int, default=100
        The most iterations of each fit.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.
    verbose : int, default=0
        Accepted for compatibility with scikit-learn. Nothing is printed.
    refit : bool, default=True
        Whether to fit all samples with the penalty of the best mean score. Otherwise the model is
        the mean of each fold's best.
    intercept_scaling : float, default=1.0
        With "liblinear", the larger it is, the less the intercept is penalised.
    random_state : int or RandomState, default=None
        Accepted for compatibility with scikit-learn. The result depends on no seed but `cv`'s.
    use_legacy_attributes : bool, default=True
        Whether the attributes below repeat their values for each class, as in scikit-learn 1.9.
        `scores_` and `coefs_paths_` are then dicts by class, and `n_iter_` has a first axis of 1.
        Their axes are folds, `Cs_` and, if given, `l1_ratios`.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients; one row for two classes. Editing them edits the model.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of each score.
    Cs_, l1_ratios_ : ndarray
        The values that were tried.
    C_, l1_ratio_ : float or ndarray
        The values that were chosen.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs) or dict
        Each fit's score on its held-out samples.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_scores, n_terms) or dict
        Each fit's coefficients, followed by any intercept.
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Each fit's number of iterations.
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
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(Cs=[0.001, 10], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    _rules: ClassVar[dict[str, Rule]] = LogisticRegression._rules | {
        "Cs": integer(at_least=1) | ARRAY,
        "l1_ratios": ARRAY | NONE | _UNSET,
        "penalty": one_of("auto", "l2", "l1", "elasticnet", "deprecated"),
        "scoring": _SCORER_NAME | CALLABLE | NONE | _UNSET,
        "refit": BOOLEAN,
        "use_legacy_attributes": BOOLEAN | _UNSET,
    }

    Cs: Any = 10
    l1_ratios: Any = None
    fit_intercept: bool = True
    cv: Any = None
    dual: bool = False
    penalty: str = "auto"
    scoring: Any = None
    solver: str = "lbfgs"
    tol: float = 1e-4
    max_iter: int = 100
    class_weight: Any = None
    n_jobs: int | None = None
    verbose: int = 0
    refit: bool = True
    intercept_scaling: float = 1.0
    random_state: Any = None
    use_legacy_attributes: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Score each penalty on each fold, and fit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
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
        given = check_sample_weight(sample_weight, X.shape[0])
        weights = row_weights(labels, given, self.class_weight)
        whole = logistic_problem(self, X, labels, weights, 0.0, 0.0)
        Cs, ratios = self._grid()
        targets = self.classes_[labels.y]
        folds = list(check_cv(self.cv, labels.y, classifier=True).split(X, targets))

        def run_path(task: Any) -> tuple[list[SolverResult], list[float]]:
            (train, test), ratio = task
            fits = solve_path(
                _of_rows(whole, train), _penalties(Cs, ratio), self.tol, self.max_iter
            )
            score = self._fold_scorer(whole, given, np.arange(len(targets))[test])
            return fits, [score(fit.predictor) for fit in fits]

        with thread_budget(self.n_jobs):
            paths = parallel_map(run_path, product(folds, ratios))
            fits = [fit for path, _ in paths for fit in path]
            scores = np.reshape([part for _, part in paths], (len(folds), len(ratios), len(Cs)))
            terms = np.array([np.c_[f.predictor.coef.T, f.predictor.intercept] for f in fits])
            terms = terms.reshape(*scores.shape, *terms.shape[1:])
            best_C, best_ratio = _best(scores, self.refit)
            mean = terms[np.arange(len(folds)), best_ratio, best_C].mean(axis=0)
            self.predictor_ = LinearPredictor(mean[:, :-1].T, mean[:, -1])
            C, ratio = float(Cs[best_C].mean()), float(ratios[best_ratio].mean())
            n_iter = np.reshape([fit.n_iter for fit in fits], scores.shape).astype(np.int32)
            if self.refit:
                [(l2, l1)] = _penalties(np.array([C]), ratio)
                final = replace(whole, l2=l2, l1=l1)
                fits.append(solve(final, self.tol, self.max_iter, self.predictor_))
                self.predictor_ = fits[-1].predictor
        self.Cs_, self.l1_ratios_ = Cs, ratios if self._has_ratios() else np.array([None])
        self._keep_paths(C, ratio, scores, terms if self.fit_intercept else terms[..., :-1], n_iter)
        if not all(fit.converged for fit in fits):
            self._warn_unconverged()
        return self

    predict_proba = LogisticRegression.predict_proba

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the model by `scoring`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        float
            The scorer's value, of which more is better.
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return get_scorer(self._scoring())(self, X, y, **weights)

    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    def _has_ratios(self) -> bool:
        return ARRAY.accepts(self.l1_ratios)

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of `C` and of `l1_ratio` to try."""
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
        if self.penalty == "elasticnet" and not self._has_ratios():
            raise ValueError("l1_ratios must be specified when penalty is 'elasticnet'.")
        ratios = self.l1_ratios if self._has_ratios() else [0.0]
        ratios = {"l2": [0.0], "l1": [1.0]}.get(self.penalty, ratios)
        Cs, ratios = np.array(Cs, np.float64), np.array(ratios, np.float64)
        if Cs.ndim != 1 or not Cs.size or not Cs.min() > 0:
            raise ValueError(f"Cs must hold numbers above 0, not {self.Cs!r}.")
        if ratios.ndim != 1 or not ratios.size or not 0 <= ratios.min() <= ratios.max() <= 1:
            raise ValueError(f"l1_ratios must hold numbers from 0 to 1, not {self.l1_ratios!r}.")
        return Cs, ratios

    def _fold_scorer(
        self, whole: LinearProblem, weights: np.ndarray | None, rows: np.ndarray
    ) -> Callable[[LinearPredictor], float]:
        """Return the function that scores a fit on these held-out rows."""
        scoring, classes = self._scoring(), self.classes_
        X, y = as_matrix(whole.X[rows]), whole.y[rows]
        weights = None if weights is None else weights[rows]
        if scoring == "accuracy":  # A scorer's checks take longer than a fit along the path.
            return lambda fit: np.average(fit.predict_proba(X).argmax(axis=1) == y, weights=weights)
        if isinstance(scoring, str):
            # A named scorer takes 1 for the positive class, and must see every class.
            classes = np.arange(whole.n_classes)
            if len(absent := np.setdiff1d(classes, y)):
                weights = np.pad(np.ones(len(y)) if weights is None else weights, (0, len(absent)))
                X, y = whole.X[np.pad(rows, (0, len(absent)))], np.append(y, absent)
        scorer, model = get_scorer(scoring), LogisticRegression()
        model.classes_, model.n_features_in_ = classes, self.n_features_in_
        options = {} if weights is None else {"sample_weight": weights}

        def score(fit: LinearPredictor) -> float:
            model.predictor_ = fit
            return scorer(model, X, classes[y], **options)

        return score

    def _keep_paths(
        self, C: float, ratio: float, scores: np.ndarray, terms: np.ndarray, n_iter: np.ndarray
    ) -> None:
        """Store the choice and the paths, in the form that `use_legacy_attributes` asks for."""
        found: tuple[Any, ...] = C, ratio, scores, terms, n_iter
        if self.use_legacy_attributes:
            scores, terms, n_iter = (
                part.swapaxes(1, 2) if self._has_ratios() else part[:, 0] for part in found[2:]
            )
            classes = self.classes_[-len(self.intercept_) :]
            found = (
                np.full(len(classes), C),
                np.full(len(classes), ratio if self._has_ratios() else None),
                dict.fromkeys(classes, scores),
                dict(zip(classes, np.moveaxis(terms, -2, 0), strict=True)),
                n_iter[None],
            )
        self.C_, self.l1_ratio_, self.scores_, self.coefs_paths_, self.n_iter_ = found


def _of_rows(problem: LinearProblem, rows: np.ndarray) -> LinearProblem:
    weights = None if problem.weights is None else problem.weights[rows]
    if weights is not None and not weights.any():
        raise ValueError("A fold's training samples all have a weight of zero.")
    return replace(problem, X=as_matrix(problem.X[rows]), y=problem.y[rows], weights=weights)


def _penalties(Cs: np.ndarray, l1_ratio: float) -> list[tuple[float, float]]:
    return [(float((1 - l1_ratio) / C), float(l1_ratio / C)) for C in Cs]


def _best(scores: np.ndarray, overall: bool) -> tuple[np.ndarray, ...]:
    """Return the positions of the best `C` and `l1_ratio`: of all folds together, or of each."""
    by_C = scores.swapaxes(1, 2)  # A tie goes to the earlier C.
    by_C = by_C.sum(axis=0, keepdims=True) if overall else by_C
    return np.unravel_index(by_C.reshape(len(by_C), -1).argmax(axis=1), by_C.shape[1:])
