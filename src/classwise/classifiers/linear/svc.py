"""The linear support vector machine."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

from classwise.classifiers.inputs import draw_seed, require_two_classes
from classwise.classifiers.linear.base import LinearClassifier, one_vs_rest_weights
from classwise.classifiers.linear.problem import LinearProblem
from classwise.classifiers.linear.solvers import solve
from classwise.classifiers.losses import HINGE, SQUARED_HINGE
from classwise.classifiers.parameters import (
    BOOLEAN,
    POSITIVE,
    Rule,
    hyperparameters,
    integer,
    number,
    one_of,
)
from classwise.runtime.pool import thread_budget


@hyperparameters()
class LinearSVC(LinearClassifier):
    """A linear support vector machine, one-vs-rest, on dense or sparse data.

    Each binary problem minimises `C * sum(sample_weight * loss) + penalty`, where the penalty is
    `|coef|^2 / 2` or `|coef|_1`.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" gives sparse coefficients, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The hinge is `max(0, 1 - margin)`.
    dual : bool or "auto", default="auto"
        A hint: the solver is chosen from the loss and the shape of the data.
    tol : float, default=1e-4
        The objective ends within about this fraction of its minimum.
    C : float, default=1.0
        The inverse strength of the penalty.
    multi_class : {"ovr"}, default="ovr"
        Only one-vs-rest is supported.
    fit_intercept : bool, default=True
        Whether to add a constant term to each score.
    intercept_scaling : float, default=1
        The intercept is penalised like the coefficient of a constant feature of this value.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    verbose : int, default=0
        Accepted for compatibility with scikit-learn. Nothing is printed.
    random_state : int or RandomState, default=None
        Seeds the order in which the dual solver visits the samples.
    max_iter : int, default=1000
        The most iterations. One can take many passes over the data.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.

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
    n_iter_ : int
        The most iterations that any class took.

    Examples
    --------
    >>> from classwise import LinearSVC
    >>> model = LinearSVC().fit([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1])
    >>> model.decision_function([[-1.0], [3.0]]).round(2)
    array([-0.8,  2.4])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "penalty": one_of("l2", "l1"),
        "loss": one_of("squared_hinge", "hinge"),
        "dual": BOOLEAN | one_of("auto"),
        "tol": number(above=0),
        "C": POSITIVE,
        "multi_class": one_of("ovr"),
        "intercept_scaling": POSITIVE,
        "max_iter": integer(at_least=0),
    }

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    dual: bool | str = "auto"
    tol: float = 1e-4
    C: float = 1.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    verbose: int = 0
    random_state: Any = None
    max_iter: int = 1000
    n_jobs: int | None = None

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
        if (self.penalty, self.loss) == ("l1", "hinge"):
            raise ValueError(
                "penalty='l1' is not supported with loss='hinge'; use 'squared_hinge'."
            )
        labels = self._fit_labels(y, X.shape[0])
        require_two_classes(labels)
        weights, positive = one_vs_rest_weights(labels, sample_weight, self.class_weight)
        loss = HINGE if self.loss == "hinge" else SQUARED_HINGE
        l2, l1 = (1 / self.C, 0.0) if self.penalty == "l2" else (0.0, 1 / self.C)
        scaling = self.intercept_scaling if self.fit_intercept else 0
        problem = LinearProblem(
            X, labels.y, labels.n_classes, weights, loss, l2, l1, scaling, positive
        )
        with thread_budget(self.n_jobs):
            fit = solve(problem, self.tol, self.max_iter, seed=draw_seed(self.random_state))
        self.predictor_, self.n_iter_ = fit.predictor, fit.n_iter
        if not fit.converged:
            self._warn_unconverged()
        return self
