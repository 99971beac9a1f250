"""Linear classifiers trained by stochastic gradient descent."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from classwise.classifiers import losses
from classwise.classifiers.arrays import Matrix
from classwise.classifiers.holdout import hold_out
from classwise.classifiers.inputs import Labels, draw_seed, require_two_classes
from classwise.classifiers.linear.base import LinearClassifier, one_vs_rest_weights
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.sgd_epochs import EpochSchedule, SGDBatch, SGDState, run_epochs
from classwise.classifiers.linear.sgd_kernels import StepRule
from classwise.classifiers.parameters import (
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
from classwise.classifiers.scoring import row_argmax
from classwise.runtime.pool import thread_budget

_LOSSES = {
    "hinge": losses.HINGE,
    "log_loss": losses.LOG,
    "modified_huber": losses.MODIFIED_HUBER,
    "squared_hinge": losses.SQUARED_HINGE,
    "perceptron": losses.PERCEPTRON,
    "squared_error": losses.SQUARED_ERROR,
    "huber": losses.HUBER,
    "epsilon_insensitive": losses.INSENSITIVE,
    "squared_epsilon_insensitive": losses.SQUARED_INSENSITIVE,
}
# The intercept takes part in every step and a sparse feature in few, so it has to move slower.
_SPARSE_INTERCEPT_RATE = 0.01
_SIGMOID_TAIL = -40.0


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


def _normalise_one_vs_rest(scores: np.ndarray, logistic: bool) -> np.ndarray:
    """Turn one-vs-rest scores into probabilities, in place."""
    best = np.arange(len(scores)), row_argmax(scores)
    maxima = scores[best]
    if logistic:
        # Far below zero a sigmoid is an exponential, so a shift keeps the ratios from underflow.
        low = np.flatnonzero(maxima < _SIGMOID_TAIL)
        scores[low] += _SIGMOID_TAIL - maxima[low, None]
        losses.sigmoids(scores.ravel())
    else:
        scores[maxima <= -1] = 0  # Every class has probability 0, so make them uniform.
        np.clip(scores, -1, 1, out=scores)
        scores += 1
    # Large scores saturate into ties, which go to the highest by a rounding-sized amount.
    scores[best] *= 1 + 1e-14
    scores *= 1 / np.einsum("ik->i", scores)[:, None]
    return scores


@hyperparameters()
class SGDClassifier(LinearClassifier):
    """A linear classifier trained by stochastic gradient descent, one-vs-rest.

    It can learn from a stream with `partial_fit`. Scale the features first.

    Rows of weight zero are not steps. The stopping rule counts the whole penalty on sparse data
    too, and an average includes the L1 penalty's moves. Probabilities that saturate into a tie
    differ by a rounding-sized amount, so that `predict` is the likeliest class.

    Parameters
    ----------
    loss : str, default="hinge"
        Also "log_loss" and "modified_huber", which give probabilities, and "squared_hinge",
        "perceptron", "squared_error", "huber", "epsilon_insensitive" and
        "squared_epsilon_insensitive".
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        The kind of regularisation.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The fraction of L1 in "elasticnet".
    fit_intercept : bool, default=True
        Whether to add a constant term to each score.
    max_iter : int, default=1000
        The most epochs in `fit`.
    tol : float or None, default=0.001
        A class stops after `n_iter_no_change` epochs that do not improve by this much. With
        `shuffle`, no L1 and no row that far outweighs the rest, its coefficients are then their
        mean over those epochs.
    shuffle : bool, default=True
        Whether each epoch visits the samples in a new random order.
    verbose : int, default=0
        Accepted for compatibility with scikit-learn. Nothing is printed.
    epsilon : float, default=0.1
        The width of "huber" and of the insensitive losses.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.
    random_state : int or RandomState, default=None
        Seeds the shuffling and the validation split.
    learning_rate : str, default="optimal"
        The rate at step t. "optimal" is `1 / (alpha * (t + t0))`, "constant" is `eta0`, and
        "invscaling" is `eta0 / t ** power_t`. "adaptive" is `eta0`, divided by 5 whenever a class
        would stop. "pa1" and "pa2" take passive-aggressive steps, limited by `eta0`.
    eta0 : float, default=0.01
        The initial learning rate, for all but "optimal".
    power_t : float, default=0.5
        The exponent of "invscaling".
    early_stopping : bool, default=False
        Whether to measure improvement by accuracy on a validation set, not by training loss.
    validation_fraction : float, default=0.1
        The stratified fraction of the samples that `early_stopping` holds out.
    n_iter_no_change : int, default=5
        The number of consecutive epochs without improvement after which a class stops.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's coefficients.
    average : bool or int, default=False
        Use the mean of the coefficients over all steps, or over those from this one on.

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
        The most epochs that any class took.
    t_ : float
        One more than the number of steps taken.

    Examples
    --------
    >>> from classwise import SGDClassifier
    >>> model = SGDClassifier(random_state=0)
    >>> for _ in range(5):
    ...     model = model.partial_fit([[-1.0], [1.0]], ["low", "high"], classes=["low", "high"])
    >>> model.predict([[2.0]]).tolist()
    ['high']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "loss": one_of(*_LOSSES),
        "penalty": one_of("l2", "l1", "elasticnet", None),
        "alpha": NON_NEGATIVE,
        "l1_ratio": number(at_least=0, at_most=1) | NONE,
        "max_iter": integer(at_least=1),
        "tol": number(at_least=0) | NONE,
        "shuffle": BOOLEAN,
        "epsilon": number(at_least=0),
        "learning_rate": one_of("optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"),
        "eta0": POSITIVE,
        "power_t": NON_NEGATIVE,
        "early_stopping": BOOLEAN,
        "validation_fraction": number(above=0, below=1),
        "n_iter_no_change": integer(at_least=1),
        "average": integer(at_least=0) | BOOLEAN,
    }

    loss: str = "hinge"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 0.0001
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    epsilon: float = 0.1
    n_jobs: int | None = None
    random_state: Any = None
    learning_rate: str = "optimal"
    eta0: float = 0.01
    power_t: float = 0.5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    class_weight: Any = None
    warm_start: bool = False
    average: bool | int = False

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit the coefficients, in up to `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            Their labels.
        coef_init : array-like of the shape of `coef_`, default=None
            The coefficients to start from.
        intercept_init : array-like of the shape of `intercept_`, default=None
            The intercepts to start from.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._check_fit_input(X)
        labels = self._fit_labels(y, X.shape[0])
        start = self._initial_coef(labels.n_classes, self.warm_start)
        coef = start.coef if coef_init is None else np.atleast_2d(coef_init).T
        intercept = start.intercept if intercept_init is None else np.ravel(intercept_init)
        state = SGDState(LinearPredictor(coef, intercept))
        self._train(X, labels, sample_weight, state, self.max_iter, self.tol)
        if self.tol is not None and self.n_iter_ == self.max_iter:
            self._warn_unconverged()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Update the coefficients with one epoch over a batch.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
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
        X = self._check_fit_input(X, reset=not self.__sklearn_is_fitted__())
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only a part "
                "of the data. Pass a dict of weights."
            )
        labels = self._partial_fit_labels(y, X.shape[0], classes)
        state = getattr(self, "_averaged", None) or SGDState(
            self._initial_coef(labels.n_classes, True), t=getattr(self, "t_", 1.0)
        )
        self._train(X, labels, sample_weight, state, 1, None)
        return self

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the one-vs-rest probability of each class, normalised to sum to 1.

        Only the losses "log_loss" and "modified_huber" have this method.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        scores = self.decision_function(X)
        if scores.ndim == 2:
            return _normalise_one_vs_rest(scores, self.loss == "log_loss")
        if self.loss == "log_loss":
            return losses.probabilities(scores)
        second = (np.clip(scores, -1, 1) + 1) / 2
        return np.column_stack([1 - second, second])

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _initial_coef(self, n_classes: int, warm: bool) -> LinearPredictor:
        if warm and self.__sklearn_is_fitted__():
            return self.predictor_
        n_scores = 1 if n_classes == 2 else n_classes
        return LinearPredictor(np.zeros((self.n_features_in_, n_scores)), np.zeros(n_scores))

    def _train(
        self,
        X: Matrix,
        labels: Labels,
        sample_weight: Any,
        state: SGDState,
        max_epochs: int,
        tol: float | None,
    ) -> None:
        require_two_classes(labels)
        self._check_initial_coef(state.current, labels.n_classes)
        seed, adaptive = draw_seed(self.random_state), self.learning_rate == "adaptive"
        schedule = EpochSchedule(
            max_epochs, tol, self.n_iter_no_change, adaptive, seed if self.shuffle else None
        )
        batch = self._batch(X, labels, sample_weight, seed)
        with thread_budget(self.n_jobs), np.errstate(over="ignore", invalid="ignore"):
            state, self.n_iter_ = run_epochs(batch, self._step_rule(X), schedule, state)
        self.predictor_, self.t_ = state.average or state.current, state.t
        self._averaged = state if state.average else None

    def _batch(self, X: Matrix, labels: Labels, sample_weight: Any, seed: int) -> SGDBatch:
        y = labels.y
        given, positive_weights = one_vs_rest_weights(labels, sample_weight, self.class_weight)
        weights = np.ones(len(y), X.dtype) if given is None else given.astype(X.dtype)
        held_out = np.zeros(len(y), bool)
        if self.early_stopping:
            held_out = hold_out(y, weights, self.validation_fraction, seed)
        training, validation = np.flatnonzero((weights > 0) & ~held_out), np.flatnonzero(held_out)
        return SGDBatch(X, y, weights, positive_weights, training, validation)

    def _step_rule(self, X: Matrix) -> StepRule:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        l1_ratio = 1.0 if self.penalty == "l1" else 0.0
        if self.penalty == "elasticnet":
            l1_ratio = float(self.l1_ratio or 0)
        alpha = 0.0 if self.penalty is None else float(self.alpha)
        passive_aggressive = {"pa1": 1, "pa2": 2}.get(self.learning_rate, 0)
        if passive_aggressive and self.loss != "hinge":
            raise ValueError(f"learning_rate={self.learning_rate!r} needs loss='hinge'.")
        intercept_rate = 1.0 if isinstance(X, np.ndarray) else _SPARSE_INTERCEPT_RATE
        rate, delay, power = self._rate_parameters()
        return StepRule(
            loss=_LOSSES[self.loss],
            epsilon=float(self.epsilon),
            l2=alpha * (1 - l1_ratio),
            l1=alpha * l1_ratio,
            passive_aggressive=passive_aggressive,
            rate=rate,
            delay=delay,
            power=power,
            intercept_rate=intercept_rate if self.fit_intercept else 0.0,
            average_from=float(self.average or np.inf),
        )

    def _rate_parameters(self) -> tuple[float, float, float]:
        """Return the rate, delay and power of `StepRule`."""
        if self.learning_rate != "optimal":
            power = float(self.power_t) if self.learning_rate == "invscaling" else 0.0
            return float(self.eta0), 0.0, power
        if self.alpha == 0:
            raise ValueError(
                "alpha must be > 0 when learning_rate is 'optimal', which divides by it."
            )
        # The first rate is the size that a coefficient typically reaches, alpha ** -0.25.
        return 1 / float(self.alpha), float(self.alpha) ** -0.75 - 1, 1.0
