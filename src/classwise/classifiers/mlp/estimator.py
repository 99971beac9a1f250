"""The multi-layer perceptron as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import check_sample_weight, check_target, draw_seed, encode_labels
from classwise.classifiers.mlp.course import History, descend
from classwise.classifiers.mlp.predictor import MLPPredictor
from classwise.classifiers.mlp.propagation import Targets
from classwise.classifiers.mlp.settings import RULES, Settings
from classwise.classifiers.mlp.solver import (
    Layers,
    Memory,
    Outcome,
    Training,
    initial_layers,
    minimise_fully,
)

_BLOWN_UP = 1e3  # A last loss this many times the first is divergence, though it is finite.


def _encode(y: Any, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the target as int32, (n_samples, n_outputs), and its classes or labels."""
    y = check_target(y.toarray() if issparse(y) else y, n_samples, multi_output=True)
    if y.ndim == 1 or y.shape[1] == 1:
        labels = encode_labels(y, n_samples)
        return labels.codes, labels.classes[0]
    if not np.isin(y, (0, 1)).all():
        raise ValueError("Multioutput target data is not supported: a 2-D y must be 0 or 1.")
    return np.array(y, np.int32, order="C"), np.arange(y.shape[1])


class MLPClassifier(ProbabilisticClassifier):
    """A feed-forward neural network, trained on the log loss. Scale its inputs.

    It computes in the dtype of `X`, and float32 is about twice as fast as float64. A 2-D `y` of
    zeros and ones is multi-label. Training that diverges raises `ValueError`.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : {"relu", "silu", "tanh", "logistic", "identity"}, default="relu"
        The hidden units' function. "silu" is x * sigmoid(x), a smooth "relu".
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two step after each batch; "lbfgs" uses all rows at once, and suits small data.
    alpha : float, default=0.0001
        The strength of the L2 penalty, against the summed loss of a batch.
    batch_size : int or "auto", default="auto"
        Rows in a batch; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="constant"
        For SGD alone, "invscaling" divides the rate by (rows seen) ** `power_t`, and "adaptive"
        divides it by 5 when progress stalls. "cosine", for Adam too, warms up and then lowers the
        rate to zero over `max_iter` epochs, whatever the training loss does; a short last batch
        then counts in proportion to its rows.
    learning_rate_init : float, default=0.001
        The rate that a schedule starts from, or peaks at.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or iterations of L-BFGS.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or None, default=None
        Seeds the first weights, the order of rows, dropout and the validation split.
    tol : float, default=1e-4
        The least change that counts as progress; for L-BFGS, the gradient at which to stop.
    verbose : bool, default=False
        Whether to log each epoch's loss to the "classwise" logger, at level INFO.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's weights.
    momentum : float, default=0.9
        SGD's momentum.
    nesterovs_momentum : bool, default=True
        Whether SGD looks ahead along its momentum.
    early_stopping : bool, default=False
        Whether to judge progress by accuracy on held-out rows, and keep the best epoch.
    validation_fraction : float, default=0.1
        The share of rows held out for that.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        Adam's decay of its two moments, and the floor of its denominator.
    n_iter_no_change : int, default=10
        Training stops after more epochs than this without progress.
    max_fun : int, default=15000
        L-BFGS starts no iteration after this many evaluations.
    dropout : float, default=0
        The chance that a hidden unit is left out for a training row.
    weight_decay : float, default=0
        Each step shrinks the weights by this times the rate, apart from the gradient, as in AdamW.
    label_smoothing : float, default=0
        The share of each target that is spread evenly over the classes.
    scale_inputs : bool, default=False
        Whether to learn a scale for each input, which lets useless ones fade. It ends up in
        `coefs_[0]`.
    n_jobs : int or None, default=None
        Threads to use, where a step is large enough to share. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray
        The labels, or for multi-label data the numbers of the columns.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, (inputs, units), and biases.
    loss_, best_loss_, loss_curve_ : float, float, list of float
        The training objective: at the end, at its lowest, and in each epoch.
    validation_scores_, best_validation_score_ : list of float, float
        The held-out accuracy, with `early_stopping`.
    n_iter_, t_ : int
        The epochs of the last call, and the rows seen in all.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).predict([[1, 0], [1, 1]]).tolist()
    ['differ', 'same']
    """

    _takes_sparse = True
    _rules = RULES

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        weight_decay: float = 0.0,
        label_smoothing: float = 0.0,
        scale_inputs: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.label_smoothing = label_smoothing
        self.scale_inputs = scale_inputs
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self)

    @property
    def predictor_(self) -> MLPPredictor:
        """The network as plain data. It follows `coefs_` and `intercepts_`, which users may set."""
        layers = tuple(self.coefs_), tuple(self.intercepts_)
        predictor = MLPPredictor(*layers, self.activation, self._multilabel)
        predictor.check()
        if self.out_activation_ not in ("softmax", "logistic"):
            raise ValueError(
                f"out_activation_ must be 'softmax' or 'logistic', not {self.out_activation_!r}."
            )
        return predictor

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on `X` and `y`, from new weights unless `warm_start` is set."""
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        X = self._check_fit_input(X, reset=fresh)
        codes, classes = _encode(y, X.shape[0])
        if not (fresh or np.array_equal(classes, self.classes_)):
            raise ValueError(f"warm_start needs the same classes, {self.classes_}, not {classes}.")
        self.classes_ = classes
        return self._train(X, codes, sample_weight, fresh, incremental=False)

    @available_if(lambda self: self.solver != "lbfgs")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on these rows. The first call must give all the `classes`."""
        if self.early_stopping or self.learning_rate == "cosine":
            raise ValueError("partial_fit supports neither early_stopping nor a cosine rate.")
        fresh = not self.__sklearn_is_fitted__()
        X = self._check_fit_input(X, reset=fresh)
        codes, found = _encode(y, X.shape[0])
        if codes.shape[1] == 1:
            codes = self._partial_fit_labels(found[codes[:, 0]], len(codes), classes).codes
        elif fresh:
            self.classes_ = found
        return self._train(X, codes, sample_weight, fresh, incremental=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`; for multi-label data, of each label."""
        X = self._check_predict_input(X, finite=False)
        try:
            proba = self.predictor_.predict_proba(X, self.n_jobs)
        except ValueError:  # NaN or infinity in X shows as an overflow, which saves a pass.
            self._check_finite(X)
            raise
        if self._multilabel:
            return proba[:, 1::2].copy()
        return proba if len(self.classes_) > 1 else np.ones((len(proba), 1))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest label for each row; for multi-label data, a 0/1 matrix."""
        proba = self.predict_proba(X)
        return (proba > 0.5).astype(int) if self._multilabel else self._labels_from_scores(proba)

    def _train(
        self, X: Matrix, codes: np.ndarray, sample_weight: Any, fresh: bool, incremental: bool
    ) -> Self:
        layers = self._start(X, codes) if fresh else self._resume(codes)
        weights = check_sample_weight(sample_weight, len(codes))
        weights = (np.ones(len(codes)) if weights is None else weights).astype(layers[0][0].dtype)
        targets = Targets(codes, weights, float(self.label_smoothing))
        training = Training(X, targets, layers, Settings.of(self))
        memory = self.__dict__.pop("_memory", None)  # A call that fails must not pass it on.
        if fresh or not (incremental and memory and memory.fits(training)):
            memory = training.new_memory(draw_seed(self.random_state))
        if self.solver == "lbfgs":
            outcome = minimise_fully(training)
        else:
            n_epochs = 1 if incremental else self.max_iter
            outcome = descend(training, memory, self._history, n_epochs)
        self._keep(outcome, memory)
        if not (outcome.converged or incremental):
            message = f"The MLP has not converged after {self.n_iter_} iterations; raise max_iter."
            warn(message, ConvergenceWarning)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        Settings.of(self)  # Refuses a clash before the last fit is forgotten.

    def _output_layer(self, codes: np.ndarray) -> tuple[int, str]:
        softmax = codes.shape[1] == 1 and len(self.classes_) > 2
        return (len(self.classes_), "softmax") if softmax else (codes.shape[1], "logistic")

    def _start(self, X: Matrix, codes: np.ndarray) -> Layers:
        """Forget the last fit, and return new weights."""
        self.__dict__.pop("coefs_", None)
        self.n_outputs_, self.out_activation_ = self._output_layer(codes)
        sizes = [X.shape[1], *map(int, np.ravel(self.hidden_layer_sizes)), self.n_outputs_]
        self.n_layers_, self._history = len(sizes), History()
        return initial_layers(
            sizes, self.activation, X.dtype, check_random_state(self.random_state)
        )

    def _resume(self, codes: np.ndarray) -> Layers:
        if self._output_layer(codes) != (len(self.intercepts_[-1]), self.out_activation_):
            raise ValueError("y must have the same columns as when the training began.")
        return list(self.predictor_.coefs), list(self.predictor_.intercepts)

    def _keep(self, outcome: Outcome, memory: Memory) -> None:
        if not outcome.loss < _BLOWN_UP * max(memory.first_loss, 1):
            raise ValueError(
                f"Training diverged: the loss reached {outcome.loss:.3g}. To avoid divergence, "
                "lower learning_rate_init or scale the features."
            )
        self.coefs_, self.intercepts_ = outcome.layers
        self._memory = memory
        self.loss_, self.n_iter_, self.t_ = outcome.loss, outcome.n_iter, self._history.rows_seen
        self.loss_curve_, scores = self._history.losses, self._history.scores
        self.best_loss_ = None if scores else min(self.loss_curve_, default=self.loss_)
        self.validation_scores_ = scores or None
        self.best_validation_score_ = max(scores, default=None)
