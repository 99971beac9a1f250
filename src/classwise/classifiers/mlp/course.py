"""The course of training by batches: its curves, when to slow down or stop, and what to keep."""

import logging
from dataclasses import dataclass, field

import numpy as np

from classwise.classifiers.holdout import hold_out
from classwise.classifiers.mlp.predictor import MLPPredictor
from classwise.classifiers.mlp.settings import Settings
from classwise.classifiers.mlp.solver import BatchDescent, Memory, Outcome, Training

_LEAST_ADAPTIVE_RATE = 1e-6


@dataclass
class History:
    """Each epoch's training loss and held-out accuracy, over all the calls that built a model."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    rows_seen: int = 0


class _Validation:
    """Held-out rows, and the weights that have done best on them."""

    def __init__(self, training: Training, rows: np.ndarray) -> None:
        self._training, self._X = training, training.X[rows]
        self._codes, self._weights = training.targets.codes[rows], training.targets.weights[rows]
        self._best_score, self.best = -np.inf, training.layers()

    def score(self) -> float:
        settings, layers = self._training.settings, self._training.layers()
        predictor = MLPPredictor(tuple(layers[0]), tuple(layers[1]), settings.activation)
        scores = predictor.scores(self._X, settings.n_jobs)
        chosen = scores > 0 if scores.shape == self._codes.shape else scores.argmax(1)[:, None]
        right = (chosen == self._codes).all(axis=1)
        score = float(self._weights[right].sum(dtype=float) / self._weights.sum(dtype=float))
        if score > self._best_score:
            self._best_score, self.best = score, layers
        return score


def _split(training: Training, seed: int) -> tuple[np.ndarray, _Validation | None]:
    """Return the rows to train on, and those held out. Several labels are split by the first."""
    targets, settings = training.targets, training.settings
    if not settings.early_stopping:
        return np.arange(len(targets.codes)), None
    held_out = hold_out(targets.codes[:, 0], targets.weights, settings.validation_fraction, seed)
    return np.flatnonzero(~held_out), _Validation(training, np.flatnonzero(held_out))


def descend(training: Training, memory: Memory, history: History, n_epochs: int) -> Outcome:
    """Run up to `n_epochs`, adding them to `history`. A loss that is not finite ends them."""
    s = training.settings
    rows, validation = _split(training, memory.seed)
    size = min(200 if s.batch_size == "auto" else int(s.batch_size), len(rows))
    descent = BatchDescent(training, rows, size, memory)
    fixed_length = s.learning_rate == "cosine" and validation is None
    n_iter, going = 0, True
    while going and n_iter < n_epochs:
        n_iter, loss = n_iter + 1, descent.epoch()
        if s.verbose:
            logging.getLogger("classwise").info("Epoch %d, loss %.8f", n_iter, loss)
        if not (np.isfinite(loss) and np.isfinite(training.weights).all()):
            return Outcome(training.layers(), np.inf, n_iter, False)
        history.losses.append(loss)
        history.rows_seen += len(rows)
        if validation:
            history.scores.append(validation.score())
        merit = history.scores[-1] if validation else -loss
        going = fixed_length or _goes_on(s, memory, merit, history.rows_seen)
    layers = validation.best if validation else training.layers()
    return Outcome(layers, loss, n_iter, not going or s.learning_rate == "cosine")


def _goes_on(s: Settings, memory: Memory, merit: float, rows_seen: int) -> bool:
    """Note an epoch's merit, set the next epoch's rate, and return whether to run one."""
    memory.n_stalls = memory.n_stalls + 1 if merit < memory.best_merit + s.tol else 0
    memory.best_merit = max(memory.best_merit, merit)
    schedule = s.learning_rate if s.solver == "sgd" else "constant"
    if schedule == "invscaling":
        memory.rate = s.learning_rate_init / (rows_seen + 1) ** s.power_t
    if memory.n_stalls <= s.n_iter_no_change:
        return True
    if schedule != "adaptive" or memory.rate <= _LEAST_ADAPTIVE_RATE:
        return False
    memory.rate, memory.n_stalls = memory.rate / 5, 0
    return True
