"""The multi-layer perceptron as a scikit-learn estimator."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import (
    check_target,
    draw_seed,
    encode_labels,
    sample_weight_or_ones,
)
from classwise.classifiers.mlp.hyperparameters import RULES, MLPHyperparameters
from classwise.classifiers.mlp.predictor import MLPPredictor
from classwise.classifiers.mlp.propagation import MLPTargets
from classwise.classifiers.mlp.solver import (
    OptimiserState,
    TrainingProblem,
    TrainingResult,
    train_lbfgs,
)
from classwise.classifiers.mlp.training_loop import History, Monitor, train_minibatch
from classwise.classifiers.mlp.weights import Weights
from classwise.classifiers.parameters import hyperparameters
from classwise.runtime.records import require

_DIVERGENCE_RATIO = 1e3  # A final loss this many times the first counts as divergence.


def _encode_target(y: Any, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the target as int32, (n_samples, n_outputs), and its classes or labels."""
    y = check_target(y.toarray() if issparse(y) else y, n_samples, multi_output=True)
    if y.ndim == 1 or y.shape[1] == 1:
        labels = encode_labels(y, n_samples)
        return labels.codes, labels.classes[0]
    if not np.isin(y, (0, 1)).all():
        raise ValueError("Multioutput target data is not supported: a 2-D y must be 0 or 1.")
    return np.array(y, np.int32, order="C"), np.arange(y.shape[1])


def _require_dense(X: Matrix) -> None:
    if issparse(X):
        raise TypeError("n_frequencies needs dense data. Use X.toarray().")


@hyperparameters()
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
        The strength of the L2 penalty, relative to the summed loss of a batch.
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
        The maximum number of epochs, or of iterations of L-BFGS.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the shuffling, dropout and the validation split.
    tol : float, default=1e-4
        The smallest change that counts as improvement; for L-BFGS, the gradient at which to stop.
    verbose : bool, default=False
        Whether to log each epoch's loss to the "classwise" logger, at level INFO.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's weights.
    momentum : float, default=0.9
        SGD's momentum.
    nesterovs_momentum : bool, default=True
        Whether SGD uses Nesterov's momentum.
    early_stopping : bool, default=False
        Whether to judge progress by accuracy on held-out rows, and keep the best epoch.
    validation_fraction : float, default=0.1
        The fraction of samples held out for `early_stopping`.
    beta_1 : float, default=0.9
        The decay rate of Adam's first moment.
    beta_2 : float, default=0.999
        The decay rate of Adam's second moment.
    epsilon : float, default=1e-8
        The constant added to Adam's denominator.
    n_iter_no_change : int, default=10
        Training stops after more epochs than this without progress.
    max_fun : int, default=15000
        L-BFGS starts no iteration after this many evaluations.
    dropout : float, default=0
        The probability that a hidden unit is dropped for a training sample.
    weight_decay : float, default=0
        Each step shrinks the weights by this times the rate, apart from the gradient, as in AdamW.
    label_smoothing : float, default=0
        The fraction of each target that is spread evenly over the classes.
    scale_inputs : bool, default=False
        Whether to learn a scale for each input, which lets useless ones fade. It ends up in
        `coefs_[0]`.
    n_frequencies : int, default=0
        The cosines in the learned periodic embedding of each feature that has more than two
        values; 0 embeds none. It helps where effects have steps or bumps, and needs dense `X`.
    frequency_scale : float, default=0.15
        The standard deviation of the cosines' first frequencies, in cycles per unit of a feature.
    average : float, default=0
        If above 0, the result is a moving average of the weights over about this last fraction of
        a call's steps, and all epochs run, whatever the training loss does.
    n_jobs : int or None, default=None
        Threads to use, where a step is large enough to share. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, or for multi-label data the column indices of `y`.
    coefs_ : list of ndarray of shape (n_inputs, n_units)
        Each layer's weights.
    intercepts_ : list of ndarray of shape (n_units,)
        Each layer's biases.
    embedding_ : PeriodicEmbedding or None
        With `n_frequencies`. Its `transform` gives the first layer's inputs.
    loss_ : float
        The training objective at the end of the fit.
    best_loss_ : float or None
        The lowest training objective; None with `early_stopping`.
    loss_curve_ : list of float
        The training objective in each epoch; empty for L-BFGS.
    validation_scores_ : list of float or None
        The validation accuracy after each epoch, with `early_stopping`.
    best_validation_score_ : float or None
        The highest of `validation_scores_`.
    n_iter_ : int
        The epochs, or iterations of L-BFGS, of the last call.
    t_ : int
        The samples that Adam or SGD has seen, over all epochs.
    n_layers_ : int
        The number of layers, with the input and output layers.
    n_outputs_ : int
        The number of output units.
    out_activation_ : {"softmax", "logistic"}
        The output layer's function.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.
    predictor_ : MLPPredictor
        The fitted network as plain data.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).predict([[1, 0], [1, 1]]).tolist()
    ['differ', 'same']
    """

    _fitted_attribute = "coefs_"
    _takes_sparse = True
    _rules = RULES

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15000
    dropout: float = 0.0
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    scale_inputs: bool = False
    n_frequencies: int = 0
    frequency_scale: float = 0.15
    average: float = 0.0
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def predictor_(self) -> MLPPredictor:
        """The network as plain data. It follows `coefs_` and `intercepts_`, which users may set."""
        predictor = self._weights.predictor(self.activation, self._multilabel)
        predictor.check()
        if self.out_activation_ not in ("softmax", "logistic"):
            raise ValueError(
                f"out_activation_ must be 'softmax' or 'logistic', not {self.out_activation_!r}."
            )
        return predictor

    @property
    def _weights(self) -> Weights:
        return Weights(self.coefs_, self.intercepts_, self.embedding_)

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network, from new weights unless `warm_start` is set.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a 0/1 matrix for multi-label data.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight in the loss. None weighs them equally.

        Returns
        -------
        MLPClassifier
            This estimator, fitted.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, monitor: Monitor | None = None) -> Self:
        first_fit = not (self.warm_start and self.__sklearn_is_fitted__())
        X = self._check_fit_input(X, reset=first_fit)
        codes, classes = _encode_target(y, X.shape[0])
        if not (first_fit or np.array_equal(classes, self.classes_)):
            raise ValueError(f"warm_start needs the same classes, {self.classes_}, not {classes}.")
        self.classes_ = classes
        return self._train(X, codes, sample_weight, first_fit, incremental=False, monitor=monitor)

    @available_if(lambda self: self.solver != "lbfgs")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on these samples, with Adam or SGD.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a 0/1 matrix for multi-label data.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight in the loss. None weighs them equally.
        classes : array-like of shape (n_classes,), default=None
            Every label that can occur. The first call needs it, unless `y` is multi-label.

        Returns
        -------
        MLPClassifier
            This estimator, updated.
        """
        if self.early_stopping or self.learning_rate == "cosine":
            raise ValueError("partial_fit supports neither early_stopping nor a cosine rate.")
        first_fit = not self.__sklearn_is_fitted__()
        X = self._check_fit_input(X, reset=first_fit)
        codes, batch_classes = _encode_target(y, X.shape[0])
        if codes.shape[1] == 1:
            codes = self._partial_fit_labels(batch_classes[codes[:, 0]], len(codes), classes).codes
        elif first_fit:
            self.classes_ = batch_classes
        return self._train(X, codes, sample_weight, first_fit, incremental=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class, or for multi-label data of each label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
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
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels from `classes_`, or a 0/1 matrix for multi-label data.
        """
        proba = self.predict_proba(X)
        return (proba > 0.5).astype(int) if self._multilabel else self._labels_from_scores(proba)

    def _train(
        self,
        X: Matrix,
        codes: np.ndarray,
        sample_weight: Any,
        first_fit: bool,
        incremental: bool,
        monitor: Monitor | None = None,
    ) -> Self:
        params = MLPHyperparameters.of(self)
        start = self._initialise(X, codes, params) if first_fit else self._resume(X, codes)
        weights = sample_weight_or_ones(sample_weight, len(codes)).astype(start.coefs[0].dtype)
        targets = MLPTargets(codes, weights, float(self.label_smoothing))
        training = TrainingProblem(X, targets, start, params)
        state = self.__dict__.pop("_optimiser_state", None)  # A failed call must not leave it.
        if first_fit or not (incremental and state and state.matches(training)):
            state = training.new_optimiser_state(draw_seed(self.random_state))
        if self.solver == "lbfgs":
            result = train_lbfgs(training)
        else:
            n_epochs = 1 if incremental else self.max_iter
            result = train_minibatch(training, state, self._history, n_epochs, monitor)
        self._store_result(result, state)
        if not (result.converged or incremental):
            message = f"The MLP has not converged after {self.n_iter_} iterations; raise max_iter."
            warn(message, ConvergenceWarning)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        MLPHyperparameters.of(self)  # Raises on a conflict before the last fit is discarded.

    def _output_layer(self, codes: np.ndarray) -> tuple[int, str]:
        softmax = codes.shape[1] == 1 and len(self.classes_) > 2
        return (len(self.classes_), "softmax") if softmax else (codes.shape[1], "logistic")

    def _initialise(self, X: Matrix, codes: np.ndarray, params: MLPHyperparameters) -> Weights:
        """Discard the last fit, and return new weights."""
        if self.n_frequencies:
            _require_dense(X)
        self.__dict__.pop("coefs_", None)
        self.n_outputs_, self.out_activation_ = self._output_layer(codes)
        units = [*map(int, np.ravel(self.hidden_layer_sizes)), self.n_outputs_]
        self.n_layers_, self._history = len(units) + 1, History()
        return Weights.initial(X, units, params, check_random_state(self.random_state))

    def _resume(self, X: Matrix, codes: np.ndarray) -> Weights:
        if self._output_layer(codes) != (self.predictor_.n_scores, self.out_activation_):
            raise ValueError("y must have the same columns as when the training began.")
        require(X.shape[1] == self.predictor_.n_features, "weights for each column of X")
        if self.embedding_:
            _require_dense(X)
        return self._weights

    def _store_result(self, result: TrainingResult, state: OptimiserState) -> None:
        if not result.loss < _DIVERGENCE_RATIO * max(state.first_loss, 1):
            raise ValueError(
                f"Training diverged: the loss reached {result.loss:.3g}. To avoid divergence, "
                "lower learning_rate_init or scale the features."
            )
        self.coefs_, self.intercepts_, self.embedding_ = result.weights
        self._optimiser_state = state
        self.loss_, self.n_iter_, self.t_ = result.loss, result.n_iter, self._history.rows_seen
        self.loss_curve_, scores = self._history.losses, self._history.scores
        self.best_loss_ = None if scores else min(self.loss_curve_, default=self.loss_)
        self.validation_scores_ = scores or None
        self.best_validation_score_ = max(scores, default=None)
