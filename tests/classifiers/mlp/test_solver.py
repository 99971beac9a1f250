"""The gradient against finite differences, and the optimiser's steps against a naive network."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax

from classwise import MLPClassifier
from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.mlp.epochs import EpochPlan
from classwise.classifiers.mlp.hyperparameters import MLPHyperparameters
from classwise.classifiers.mlp.optimisers import SUM_GRADIENTS, Optimiser, step_table
from classwise.classifiers.mlp.propagation import MLPTargets
from classwise.classifiers.mlp.solver import FullBatchObjective, TrainingProblem, initial_layers

FUNCTIONS = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "silu": lambda z: z * expit(z),
}


def problem(n_samples, sizes, task, container=np.asarray, smoothing=0.0, **options):
    random = np.random.RandomState(0)
    X = random.normal(size=(n_samples, sizes[0])) * (random.rand(n_samples, sizes[0]) < 0.7)
    n_units, n_outputs = {"binary": (1, 1), "softmax": (19, 1), "labels": (3, 3)}[task]
    codes = random.randint(19 if task == "softmax" else 2, size=(n_samples, n_outputs))
    targets = MLPTargets(codes.astype(np.int32), random.rand(n_samples) + 0.1, smoothing)
    model = MLPClassifier(**options)
    layers = initial_layers([*sizes, n_units], model.activation, np.dtype(float), random)
    params = MLPHyperparameters.of(model)
    return TrainingProblem(as_matrix(container(X)), targets, layers, params)


def naive_objective(training, weights):
    """A difference across the corner of "relu" is no slope, so each unit stays on its side."""
    values = start = training.X
    matrices, activation = training.layout.matrices(weights), training.params.activation
    for matrix, coef, bias in zip(matrices, *training.layers(), strict=True):
        scores = values @ matrix[:-1] + matrix[-1]
        start = FUNCTIONS[activation](start @ coef + bias)
        values = scores * (start > 0) if activation == "relu" else FUNCTIONS[activation](scores)
    codes, row_weights, smoothing = training.targets
    if scores.shape == codes.shape:
        target = codes * (1 - smoothing) + smoothing / 2
        losses = -target * log_expit(scores) - (1 - target) * log_expit(-scores)
    else:
        target = np.eye(scores.shape[1])[codes[:, 0]] * (1 - smoothing)
        losses = -(target + smoothing / scores.shape[1]) * log_softmax(scores, axis=1)
    penalty = training.params.alpha / 2 * sum(np.sum(m[:-1] ** 2) for m in matrices)
    return (row_weights @ losses.sum(axis=1) + penalty) / row_weights.sum()


def assert_is_gradient(gradient, function, training):
    """Along a random direction in each layer's weights, and in its biases."""
    random, weights = np.random.default_rng(0), training.weights.copy()
    for layer in range(len(training.layout.layers)):
        for part in slice(-1), -1:
            step = np.zeros_like(weights)
            view = training.layout.matrices(step)[layer][part]
            view[:] = 1e-5 * random.normal(size=view.shape)
            slope = (function(weights + step) - function(weights - step)) / 2
            assert gradient @ step == pytest.approx(slope, rel=1e-5, abs=1e-14)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n_samples=st.sampled_from([1, 5, 49, 400]),
    sizes=st.lists(st.sampled_from([1, 3, 15, 16, 47, 48, 65, 130]), min_size=1, max_size=4),
    task=st.sampled_from(["binary", "softmax", "labels"]),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
    smoothing=st.sampled_from([0.0, 0.2]),
    activation=st.sampled_from(list(FUNCTIONS)),
)
def test_the_objective_and_its_gradient(n_samples, sizes, task, container, smoothing, activation):
    training = problem(n_samples, sizes, task, container, smoothing, activation=activation, alpha=2)
    value, gradient = FullBatchObjective(training)(training.weights.copy())
    assert value == pytest.approx(naive_objective(training, training.weights), rel=1e-11)
    assert_is_gradient(gradient, lambda weights: naive_objective(training, weights), training)


def test_sparse_rows_reach_every_block_of_weights():
    training = problem(20, [700, 130], "binary", sparse.csr_array)
    assert np.sum(training.layout.tasks(20)[:, 0] == 0) > 2
    _, gradient = FullBatchObjective(training)(training.weights.copy())
    assert_is_gradient(gradient, lambda weights: naive_objective(training, weights), training)


def test_the_gradient_under_dropout_is_that_of_the_thinned_network():
    training = problem(60, [5, 40, 20], "softmax", activation="tanh", dropout=0.3)
    _, gradient = FullBatchObjective(training)(training.weights.copy())
    assert_is_gradient(gradient, lambda weights: FullBatchObjective(training)(weights)[0], training)


def test_dropout_keeps_the_mean_and_drops_units_independently():
    training = problem(2000, [1, 64], "binary", activation="identity", dropout=0.25)
    training.layout.matrices(training.weights)[0][:] = [[0], [1]]
    epoch_runner, sums, one = (
        training.epoch_runner(2000),
        np.zeros_like(training.weights),
        np.ones(1),
    )
    optimiser = Optimiser(SUM_GRADIENTS, sums, sums, np.ones(0), 0.0, 0.0, 0.0)
    epoch_runner.run(optimiser, EpochPlan(np.arange(2000), step_table(1, one, 1, 1), 7))
    units = epoch_runner._network.values[:, 16:80]
    assert_allclose(np.unique(units), [0, 4 / 3])
    assert units.mean() == pytest.approx(1, abs=0.01)
    assert np.abs(np.corrcoef(units.T) - np.eye(64)).max() < 0.1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scales_decay_and_the_cosine_rate_follow_their_formulas():
    random = np.random.RandomState(0)
    X, y = random.normal(size=(30, 4)), random.randint(2, size=30)
    options = {"momentum": 0, "alpha": 0, "learning_rate_init": 0.2, "random_state": 1}
    recipe = {"weight_decay": 0.3, "scale_inputs": True, "learning_rate": "cosine"}
    model = MLPClassifier((), solver="sgd", max_iter=20, **options, **recipe).fit(X, y)
    (coef,), (bias,) = initial_layers([4, 1], "relu", X.dtype, np.random.RandomState(1))
    scales = np.ones((4, 1))
    for time in (np.arange(20) + 0.5) / 20:
        rate = 0.2 * min(time / 0.1, 1) * np.cos(np.pi * time / 2) ** 2
        errors = (expit(X @ (scales * coef) + bias) - y[:, None]) / 30
        slope = scales * (X.T @ errors)
        scales = scales * np.exp(-6 * rate * coef * slope)
        coef, bias = (1 - 0.3 * rate) * coef - rate * slope, bias - rate * errors.sum()
    assert_allclose(model.coefs_[0], scales * coef)
    assert_allclose(model.intercepts_[0], bias)
