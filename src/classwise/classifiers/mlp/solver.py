"""Training a network: by batches with Adam or SGD, or on all the rows at once with L-BFGS.

The objective of a batch is its weighted log loss plus `alpha / 2` times the squared weights, over
the batch's total weight. Biases have no penalty and no decay.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.lbfgs import LBFGS
from classwise.classifiers.mlp.activations import ACTIVATIONS
from classwise.classifiers.mlp.epochs import Epochs, Schedule
from classwise.classifiers.mlp.layout import Layout
from classwise.classifiers.mlp.propagation import Targets
from classwise.classifiers.mlp.settings import Settings
from classwise.classifiers.mlp.updates import (
    ADAM,
    MOMENTUM,
    NESTEROV,
    SUM_GRADIENTS,
    Optimiser,
    steps,
)
from classwise.runtime.pool import serial_blas
from classwise.runtime.random import shuffle, stream
from classwise.runtime.tile import aligned_zeros

Layers = tuple[list[np.ndarray], list[np.ndarray]]  # Weights, and biases.

_WARM_UP = 0.1  # The share of a cosine schedule in which the rate rises.
_ROWS_A_SUM = 384  # L-BFGS adds up its gradient in batches of this size.


@dataclass
class Memory:
    """What an optimiser carries from one epoch, or one `partial_fit`, to the next."""

    first: np.ndarray
    second: np.ndarray
    scales: np.ndarray
    rate: float
    seed: int
    n_steps: int = 0
    first_loss: float = np.inf
    best_merit: float = -np.inf
    n_stalls: int = 0

    def fits(self, training: "Training") -> bool:
        """Return whether the moments lie like these weights, which a user may have replaced."""
        length = len(training.weights) + training.X.shape[1]
        return (len(self.first), self.first.dtype) == (length, training.weights.dtype)


@dataclass(frozen=True)
class Outcome:
    """The weights to keep, and how the training ended."""

    layers: Layers
    loss: float
    n_iter: int
    converged: bool


def initial_layers(
    sizes: list[int], activation: str, dtype: np.dtype, random: np.random.RandomState
) -> Layers:
    """Draw weights and biases uniformly, within Glorot's bound."""
    coefs, intercepts = [], []
    for shape in pairwise(sizes):
        bound = np.sqrt((2 if activation == "logistic" else 6) / sum(shape))
        coefs.append(random.uniform(-bound, bound, shape).astype(dtype))
        intercepts.append(random.uniform(-bound, bound, shape[1]).astype(dtype))
    return coefs, intercepts


class Training:
    """A working copy of a network's weights, and the data that it learns from."""

    def __init__(self, X: Matrix, targets: Targets, layers: Layers, settings: Settings) -> None:
        coefs, intercepts = layers
        self.X, self.targets, self.settings = X, targets, settings
        self.layout = Layout.of([X.shape[1], *map(len, intercepts)], isinstance(X, np.ndarray))
        self.weights = aligned_zeros(self.layout.n_weights, coefs[0].dtype)
        for matrix, coef, bias in zip(self.layout.matrices(self.weights), *layers, strict=True):
            matrix[:-1], matrix[-1] = coef, bias

    def layers(self) -> Layers:
        """Return a copy of the weights and biases as they are now."""
        matrices = self.layout.matrices(self.weights)
        return [m[:-1].copy() for m in matrices], [m[-1].copy() for m in matrices]

    def new_memory(self, seed: int) -> Memory:
        """Return the state of an optimiser that has taken no step."""
        dtype, n_features = self.weights.dtype, self.X.shape[1]
        first, second = (aligned_zeros(len(self.weights) + n_features, dtype) for _ in range(2))
        return Memory(first, second, np.ones(n_features), self.settings.learning_rate_init, seed)

    def epochs(self, batch_size: int) -> Epochs:
        """Return the machinery for passes over the data, in batches of this size."""
        s = self.settings
        network = self.layout, self.weights, ACTIVATIONS.index(s.activation), float(s.dropout)
        return Epochs(self.X, self.targets, *network, batch_size, s.n_jobs)


class BatchDescent:
    """Adam or SGD on the given `rows`, an epoch at a time."""

    def __init__(self, training: Training, rows: np.ndarray, size: int, memory: Memory) -> None:
        s = self._settings = training.settings
        self._epochs, self._order, self._memory = training.epochs(size), rows.copy(), memory
        self._row_weights = training.targets.weights
        self._starts = np.arange(0, len(rows), size)
        sizes = np.diff(self._starts, append=len(rows))
        self._shares_of_rows = sizes / len(rows)
        # A last batch of a few rows would take a full step on noise and an inflated penalty. The
        # other schedules keep that, to give scikit-learn's answers.
        self._fullness = sizes / size if s.learning_rate == "cosine" else 1.0
        self._stream = stream(memory.seed, memory.n_steps)
        sgd = NESTEROV if s.nesterovs_momentum else MOMENTUM, s.momentum
        kind, beta_1 = (ADAM, s.beta_1) if s.solver == "adam" else sgd
        state = memory.first, memory.second, memory.scales[: None if s.scale_inputs else 0]
        self._optimiser = Optimiser(kind, *state, *map(float, (beta_1, s.beta_2, s.epsilon)))

    def epoch(self) -> float:
        """Take a step for each batch, and return the mean of their objectives."""
        s, memory = self._settings, self._memory
        if s.shuffle:
            shuffle(self._stream, self._order, len(self._order))
        counts = memory.n_steps + np.arange(1.0, len(self._starts) + 1)
        rates = memory.rate * self._rate_factors(counts)
        kept = 1 - s.weight_decay * rates
        if s.solver == "adam":
            rates *= np.sqrt(1 - s.beta_2**counts) / (1 - s.beta_1**counts)
        totals = np.add.reduceat(self._row_weights[self._order], self._starts, dtype=np.float64)
        shares = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        seed = memory.seed + (memory.n_steps << 24)
        table = steps(rates, shares * self._fullness, s.alpha * self._fullness, kept)
        schedule = Schedule(self._order, table, seed)
        with np.errstate(invalid="ignore", over="ignore"):  # The caller reports divergence.
            losses = self._epochs.run(self._optimiser, schedule) * shares
        if memory.n_steps == 0:
            memory.first_loss = losses[0]
        memory.n_steps += len(counts)
        return float((losses * self._shares_of_rows).sum())

    def _rate_factors(self, counts: np.ndarray) -> np.ndarray:
        if self._settings.learning_rate != "cosine":
            return np.ones(len(counts))
        time = (counts - 0.5) / (self._settings.max_iter * len(counts))
        return np.minimum(time / _WARM_UP, 1) * (1 + np.cos(np.pi * time)) / 2


class FullObjective:
    """The objective over all the rows and its gradient, as functions of the flat weights."""

    def __init__(self, training: Training) -> None:
        self._training, self.n_calls = training, 0
        n_samples = training.X.shape[0]
        self._size = min(_ROWS_A_SUM, n_samples)
        self._share = 1 / training.targets.weights.sum(dtype=np.float64)
        alphas = np.zeros(-(-n_samples // self._size))
        alphas[0] = training.settings.alpha
        shares = np.full(len(alphas), self._share)
        self._schedule = Schedule(np.arange(n_samples), steps(0, shares, alphas, 1), 0)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        self.n_calls += 1
        self._training.weights[:] = weights
        gradient = np.zeros_like(weights)
        optimiser = Optimiser(SUM_GRADIENTS, gradient, gradient, np.ones(0), 0.0, 0.0, 0.0)
        losses = self._training.epochs(self._size).run(optimiser, self._schedule)
        return float(losses.sum() * self._share), gradient


def minimise_fully(training: Training) -> Outcome:
    """Run L-BFGS."""
    s, objective = training.settings, FullObjective(training)
    with serial_blas(), np.errstate(invalid="ignore", over="ignore"):
        search, moving = LBFGS(objective, training.weights.copy()), True
        while moving and search.n_iter < s.max_iter and objective.n_calls < s.max_fun:
            moving = search.advance(search.direction()) and np.abs(search.gradient).max() > s.tol
    training.weights[:] = search.x
    return Outcome(training.layers(), search.value, search.n_iter, not moving)
