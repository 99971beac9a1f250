"""The epoch loop of SGD and Adam: loss curves, learning-rate schedules and early stopping."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from classwise.classifiers.holdout import hold_out
from classwise.classifiers.mlp.hyperparameters import MLPHyperparameters
from classwise.classifiers.mlp.solver import (
    MinibatchSolver,
    OptimiserState,
    TrainingProblem,
    TrainingResult,
)
from classwise.classifiers.mlp.weights import Weights

# Takes the number of epochs so far and what gives the weights, and returns whether to stop.
Monitor = Callable[[int, Callable[[], Weights]], bool]

_MIN_ADAPTIVE_RATE = 1e-6


@dataclass
class History:
    """Each epoch's training loss and validation accuracy, across warm starts."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    rows_seen: int = 0


class _ValidationSet:
    """The validation samples, and the weights that have scored best on them."""

    def __init__(self, training: TrainingProblem, rows: np.ndarray) -> None:
        self._training, self._X = training, training.X[rows]
        self._codes, self._weights = training.targets.codes[rows], training.targets.weights[rows]
        self._best_score, self.best_weights = -np.inf, training.snapshot()

    def score(self, snapshot: Weights) -> float:
        """Return the weighted accuracy of these weights, and save them if it is the best."""
        params = self._training.params
        scores = snapshot.predictor(params.activation).scores(self._X, params.n_jobs)
        is_logistic = scores.shape == self._codes.shape
        predicted = scores > 0 if is_logistic else scores.argmax(1)[:, None]
        correct = (predicted == self._codes).all(axis=1)
        score = float(self._weights[correct].sum(dtype=float) / self._weights.sum(dtype=float))
        if score > self._best_score:
            self._best_score, self.best_weights = score, snapshot
        return score


def _validation_split(
    training: TrainingProblem, seed: int
) -> tuple[np.ndarray, _ValidationSet | None]:
    """Return the training rows and validation set, stratified by the first output."""
    targets, params = training.targets, training.params
    if not params.early_stopping:
        return np.arange(len(targets.codes)), None
    held_out = hold_out(targets.codes[:, 0], targets.weights, params.validation_fraction, seed)
    return np.flatnonzero(~held_out), _ValidationSet(training, np.flatnonzero(held_out))


def train_minibatch(
    training: TrainingProblem,
    state: OptimiserState,
    history: History,
    n_epochs: int,
    monitor: Monitor | None,
) -> TrainingResult:
    """Run up to `n_epochs` and add them to `history`. Stop at once if the loss is not finite."""
    params = training.params
    rows, validation = _validation_split(training, state.seed)
    batch_size = 200 if params.batch_size == "auto" else int(params.batch_size)
    solver = MinibatchSolver(training, rows, min(batch_size, len(rows)), state)
    runs_all_epochs = params.runs_all_epochs and validation is None
    n_iter, stopped = 0, False
    while not stopped and n_iter < n_epochs:
        loss = solver.run_epoch()
        n_iter += 1
        if params.verbose:
            logging.getLogger("classwise").info("Epoch %d, loss %.8f", n_iter, loss)
        if not (np.isfinite(loss) and np.isfinite(training.weights).all()):
            return TrainingResult(training.snapshot(), np.inf, n_iter, converged=False)
        history.losses.append(loss)
        history.rows_seen += len(rows)
        if validation:
            history.scores.append(validation.score(solver.snapshot()))
        score = history.scores[-1] if validation else -loss
        stopped = not (runs_all_epochs or _should_continue(params, state, score, history.rows_seen))
        stopped |= monitor is not None and monitor(n_iter, solver.snapshot)
    weights = validation.best_weights if validation else solver.snapshot()
    return TrainingResult(weights, loss, n_iter, converged=stopped or params.runs_all_epochs)


def _should_continue(
    params: MLPHyperparameters, state: OptimiserState, score: float, rows_seen: int
) -> bool:
    """Record an epoch's score, set the next learning rate, and return whether to continue."""
    no_change = score < state.best_score + params.tol
    state.n_epochs_no_change = state.n_epochs_no_change + 1 if no_change else 0
    state.best_score = max(state.best_score, score)
    schedule = params.learning_rate if params.solver == "sgd" else "constant"
    if schedule == "invscaling":
        state.rate = params.learning_rate_init / (rows_seen + 1) ** params.power_t
    if state.n_epochs_no_change <= params.n_iter_no_change:
        return True
    if schedule != "adaptive" or state.rate <= _MIN_ADAPTIVE_RATE:
        return False
    state.rate /= 5
    state.n_epochs_no_change = 0
    return True
