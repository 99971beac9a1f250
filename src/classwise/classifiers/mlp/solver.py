"""The MLP's solvers: minibatch Adam or SGD, and full-batch L-BFGS (Liu and Nocedal, 1989).

The objective of a batch with sample weights s is

    (sum_i s_i log_loss_i + alpha / 2 |W|^2) / sum_i s_i

Biases have no penalty and no decay. The "cosine" schedule is cosine annealing (Loshchilov and
Hutter, 2017) with a linear warm-up. The moving average of the weights is polynomial-decay averaging
(Shamir and Zhang, 2013), whose span grows with the number of steps.
"""

from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.lbfgs import LBFGS
from classwise.classifiers.mlp.epochs import EpochPlan, EpochRunner
from classwise.classifiers.mlp.hyperparameters import MLPHyperparameters
from classwise.classifiers.mlp.optimisers import (
    ADAM,
    MOMENTUM,
    NESTEROV,
    SUM_GRADIENTS,
    Optimiser,
    step_table,
)
from classwise.classifiers.mlp.propagation import MLPTargets
from classwise.classifiers.mlp.weights import Weights
from classwise.runtime.pool import serial_blas
from classwise.runtime.random import shuffle, stream
from classwise.runtime.tile import aligned_zeros

_WARM_UP = 0.1  # The fraction of a cosine schedule in which the rate rises.
_LBFGS_BATCH_SIZE = 384  # L-BFGS adds up its gradient in batches of this size.


@dataclass
class OptimiserState:
    """What an optimiser carries from one epoch, or one `partial_fit`, to the next."""

    first_moment: np.ndarray
    second_moment: np.ndarray
    scales: np.ndarray
    rate: float
    seed: int
    n_steps: int = 0
    first_loss: float = np.inf
    best_score: float = -np.inf
    n_epochs_no_change: int = 0

    def matches(self, training: "TrainingProblem") -> bool:
        """Return whether the moments fit the weights, which a user may have replaced."""
        length = len(training.weights) + training.n_inputs
        return (len(self.first_moment), self.first_moment.dtype) == (length, training.weights.dtype)


@dataclass(frozen=True)
class TrainingResult:
    """The weights to keep, and how the training ended."""

    weights: Weights
    loss: float
    n_iter: int
    converged: bool


class TrainingProblem:
    """A working copy of a network's weights, and the data that it learns from."""

    def __init__(
        self, X: Matrix, targets: MLPTargets, start: Weights, params: MLPHyperparameters
    ) -> None:
        self.X, self.targets, self.params = X, targets, params
        self.layout = start.layout(dense=isinstance(X, np.ndarray))
        self.weights, self.n_inputs = start.flatten(self.layout), len(start.coefs[0])
        self._start = start

    def snapshot(self, values: np.ndarray | None = None) -> Weights:
        """Return a copy of the weights as they are now, or of other `values` in their layout."""
        return self._start.with_values(self.weights if values is None else values, self.layout)

    def new_optimiser_state(self, seed: int) -> OptimiserState:
        """Return the state of an optimiser that has taken no step."""
        length, dtype = len(self.weights) + self.n_inputs, self.weights.dtype
        first, second = (aligned_zeros(length, dtype) for _ in range(2))
        scales = np.ones(self.n_inputs)
        return OptimiserState(first, second, scales, self.params.learning_rate_init, seed)

    def epoch_runner(self, batch_size: int) -> EpochRunner:
        """Return a runner of epochs over the data, in batches of this size."""
        embedding = self._start.embedding
        network = self.layout, self.weights, embedding.columns if embedding else np.arange(0)
        return EpochRunner(self.X, self.targets, *network, self.params, batch_size)


class MinibatchSolver:
    """Adam or SGD on the given `rows`, an epoch at a time."""

    def __init__(
        self, training: TrainingProblem, rows: np.ndarray, batch_size: int, state: OptimiserState
    ) -> None:
        params = self._params = training.params
        self._epoch_runner = training.epoch_runner(batch_size)
        self._training, self._order, self._optimiser_state = training, rows.copy(), state
        self._first_step = state.n_steps
        self._weights = training.targets.weights
        self._starts = np.arange(0, len(rows), batch_size)
        sizes = np.diff(self._starts, append=len(rows))
        self._batch_fractions = sizes / len(rows)
        # A last batch of a few rows would take a full step on noise and an inflated penalty. The
        # other schedules keep that, to give scikit-learn's answers.
        self._batch_fill = sizes / batch_size if params.runs_all_epochs else 1.0
        self._stream = stream(state.seed, state.n_steps)
        kind, beta_1 = ADAM, params.beta_1
        if params.solver == "sgd":
            kind = NESTEROV if params.nesterovs_momentum else MOMENTUM
            beta_1 = params.momentum
        scales = state.scales if params.scale_inputs else np.ones(0)
        moments = state.first_moment, state.second_moment
        constants = float(beta_1), float(params.beta_2), float(params.epsilon)
        self._optimiser = Optimiser(kind, *moments, scales, *constants)

    def snapshot(self) -> Weights:
        """Return a copy of the weights to predict with: their moving average, if one is kept."""
        return self._training.snapshot(self._epoch_runner.average)

    def run_epoch(self) -> float:
        """Take a step for each batch, and return the mean of their objectives."""
        params, state = self._params, self._optimiser_state
        if params.shuffle:
            shuffle(self._stream, self._order, len(self._order))
        step_numbers = state.n_steps + np.arange(1.0, len(self._starts) + 1)
        rates = state.rate * self._schedule_factors(step_numbers)
        decay = 1 - params.weight_decay * rates
        if params.solver == "adam":  # Bias correction.
            rates *= np.sqrt(1 - params.beta_2**step_numbers) / (1 - params.beta_1**step_numbers)
        totals = np.add.reduceat(self._weights[self._order], self._starts, dtype=np.float64)
        normalisers = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        seed = state.seed + (state.n_steps << 24)
        alphas = params.alpha * self._batch_fill
        first_step = self._first_step + 1
        shares = 1 / (1 + params.average * (step_numbers - first_step)) if params.average else 0
        table = step_table(rates, normalisers * self._batch_fill, alphas, decay, shares)
        plan = EpochPlan(self._order, table, seed)
        with np.errstate(invalid="ignore", over="ignore"):  # The caller reports divergence.
            losses = self._epoch_runner.run(self._optimiser, plan) * normalisers
        if state.n_steps == 0:
            state.first_loss = losses[0]
        state.n_steps += len(step_numbers)
        return float((losses * self._batch_fractions).sum())

    def _schedule_factors(self, step_numbers: np.ndarray) -> np.ndarray:
        if self._params.learning_rate != "cosine":
            return np.ones(len(step_numbers))
        progress = (step_numbers - 0.5) / (self._params.max_iter * len(step_numbers))
        return np.minimum(progress / _WARM_UP, 1) * (1 + np.cos(np.pi * progress)) / 2


class FullBatchObjective:
    """The objective over all the rows and its gradient, as functions of the flat weights."""

    def __init__(self, training: TrainingProblem) -> None:
        self._training, self.n_calls = training, 0
        n_samples = training.X.shape[0]
        self._batch_size = min(_LBFGS_BATCH_SIZE, n_samples)
        self._normaliser = 1 / training.targets.weights.sum(dtype=np.float64)
        alphas = np.zeros(-(-n_samples // self._batch_size))
        alphas[0] = training.params.alpha  # The penalty counts once, not in every batch.
        normalisers = np.full(len(alphas), self._normaliser)
        self._plan = EpochPlan(np.arange(n_samples), step_table(0, normalisers, alphas, 1), 0)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        self.n_calls += 1
        self._training.weights[:] = weights
        gradient = np.zeros_like(weights)
        optimiser = Optimiser(SUM_GRADIENTS, gradient, gradient, np.ones(0), 0.0, 0.0, 0.0)
        losses = self._training.epoch_runner(self._batch_size).run(optimiser, self._plan)
        return float(losses.sum() * self._normaliser), gradient


def train_lbfgs(training: TrainingProblem) -> TrainingResult:
    """Minimise the full-batch objective with L-BFGS."""
    params, objective = training.params, FullBatchObjective(training)
    with serial_blas(), np.errstate(invalid="ignore", over="ignore"):
        lbfgs, improving = LBFGS(objective, training.weights.copy()), True
        while improving and lbfgs.n_iter < params.max_iter and objective.n_calls < params.max_fun:
            moved = lbfgs.advance(lbfgs.direction())
            improving = moved and np.abs(lbfgs.gradient).max() > params.tol
    training.weights[:] = lbfgs.x
    return TrainingResult(training.snapshot(), lbfgs.value, lbfgs.n_iter, not improving)
