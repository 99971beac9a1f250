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
from classwise.classifiers.mlp.solver import FullBatchObjective, TrainingProblem
from classwise.classifiers.mlp.weights import Weights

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
    params = MLPHyperparameters.of(MLPClassifier(**options))
    start = Weights.initial(X, [*sizes[1:], n_units], params, random)
    return TrainingProblem(as_matrix(container(X)), targets, start, params)


def naive_inputs(training, weights):
    if not (embedding := training.snapshot().embedding):
        return training.X
    terms = training.layout.matrices(weights)[-1].reshape(embedding.terms.shape)
    turns = terms[:, 0] * training.X[:, None, embedding.columns] + terms[:, 1]
    values = np.einsum("ikj,kdj->dij", np.cos(2 * np.pi * turns), terms[:, 2:])
    return np.hstack([training.X, *values])


def naive_scores(training, weights):
    """A difference across the corner of "relu" is no slope, so each unit stays on its side."""
    values, start = (naive_inputs(training, w) for w in (weights, training.weights))
    activation, now = training.params.activation, training.snapshot()
    for matrix, coef, bias in zip(training.layout.matrices(weights)[:-1], *now[:2], strict=True):
        scores = values @ matrix[:-1] + matrix[-1]
        start = FUNCTIONS[activation](start @ coef + bias)
        values = scores * (start > 0) if activation == "relu" else FUNCTIONS[activation](scores)
    return scores


def naive_objective(training, weights):
    scores, matrices = naive_scores(training, weights), training.layout.matrices(weights)
    codes, row_weights, smoothing = training.targets
    if scores.shape == codes.shape:
        target = codes * (1 - smoothing) + smoothing / 2
        losses = -target * log_expit(scores) - (1 - target) * log_expit(-scores)
    else:
        target = np.eye(scores.shape[1])[codes[:, 0]] * (1 - smoothing)
        losses = -(target + smoothing / scores.shape[1]) * log_softmax(scores, axis=1)
    penalty = training.params.alpha / 2 * sum(np.sum(m[:-1] ** 2) for m in matrices[:-1])
    return (row_weights @ losses.sum(axis=1) + penalty) / row_weights.sum()


def assert_is_gradient(gradient, function, training):
    """Along a random direction in each matrix's last row, its biases, and in the others."""
    random, weights = np.random.default_rng(0), training.weights.copy()
    for layer in range(len(training.layout.table)):
        for part in slice(-1), slice(-1, None):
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


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    n_samples=st.sampled_from([20, 49, 400]),
    sizes=st.lists(st.sampled_from([1, 4, 16, 17, 35]), min_size=1, max_size=3),
    task=st.sampled_from(["binary", "softmax", "labels"]),
    n_frequencies=st.sampled_from([1, 11]),
)
def test_a_periodic_embedding_and_its_gradient(n_samples, sizes, task, n_frequencies):
    options = {"n_frequencies": n_frequencies, "frequency_scale": 1, "activation": "silu"}
    training = problem(n_samples, sizes, task, alpha=2, **options)
    assert training.n_inputs > sizes[0]
    value, gradient = FullBatchObjective(training)(training.weights.copy())
    assert value == pytest.approx(naive_objective(training, training.weights), rel=1e-11)
    assert_is_gradient(gradient, lambda weights: naive_objective(training, weights), training)
    scores = training.snapshot().predictor("silu").scores(training.X)
    assert_allclose(scores, naive_scores(training, training.weights), atol=1e-12)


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
    params = MLPHyperparameters.of(model)
    (coef,), (bias,), *_ = Weights.initial(X, [1], params, np.random.RandomState(1))
    scales = np.ones((4, 1))
    for time in (np.arange(20) + 0.5) / 20:
        rate = 0.2 * min(time / 0.1, 1) * np.cos(np.pi * time / 2) ** 2
        errors = (expit(X @ (scales * coef) + bias) - y[:, None]) / 30
        slope = scales * (X.T @ errors)
        scales = scales * np.exp(-6 * rate * coef * slope)
        coef, bias = (1 - 0.3 * rate) * coef - rate * slope, bias - rate * errors.sum()
    assert_allclose(model.coefs_[0], scales * coef)
    assert_allclose(model.intercepts_[0], bias)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_average_follows_its_formula_and_leaves_the_steps_alone():
    random = np.random.RandomState(0)
    X, y = random.normal(size=(30, 4)), random.randint(2, size=30)
    options = {"n_frequencies": 2, "learning_rate_init": 0.1, "random_state": 1}

    def fitted(**more):
        model = MLPClassifier((5,), **options, **more).fit(X, y)
        return np.concatenate([*model.coefs_, *model.intercepts_, model.embedding_.terms], None)

    average = 0
    for step in range(6):  # An epoch is one batch.
        average += (fitted(max_iter=step + 1) - average) / (1 + 0.3 * step)
    assert_allclose(fitted(max_iter=6, average=0.3), average)
