"""The epochs of stochastic gradient descent, and when each one-vs-rest class stops.

Each class minimises mean(weights * loss) + l2 / 2 * |w|^2 + l1 * |w|_1, and stops after `patience`
epochs without improvement. By then its coefficients only fluctuate about the optimum, with the rows
that came last. All classes see the same rows, so their noise is correlated. Each therefore ends at
its mean over those last epochs (tail averaging; Polyak and Juditsky, 1992).
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.linear.class_groups import ClassGroup, for_groups, interruptible_slices
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.sgd_kernels import (
    BEST_ERROR,
    INTERCEPT,
    INTERCEPT_SUM,
    LOSS,
    N_STALLED,
    N_STATES,
    PENALTY,
    POSITIVE_WEIGHT,
    RATE_FACTOR,
    STALLED_INTERCEPT,
    StepRule,
    record_epoch,
    take_steps,
)
from classwise.classifiers.rows import as_rows, squared_norms
from classwise.runtime.random import shuffle, stream

_MIN_RATE = 1e-6
_HEAVY = 100  # A heavy row has over this times the mean weight, and over 1/_HEAVY of the total.


@dataclass(frozen=True)
class SGDBatch:
    """The training data. See `LinearProblem` for `positive_weights`."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    positive_weights: np.ndarray
    training: np.ndarray
    validation: np.ndarray

    @cached_property
    def has_heavy_row(self) -> bool:
        """Whether one row can throw an epoch so far off that it would dominate a mean of them."""
        weights = self.weights * (
            self.positive_weights[self.y] if len(self.positive_weights) > 1 else 1.0
        )
        return bool(weights.max() > max(_HEAVY * weights.mean(), weights.sum() / _HEAVY))


@dataclass(frozen=True)
class EpochSchedule:
    """When to stop. Without a `seed` rows keep their order; without `tol` no class stops."""

    max_epochs: int
    tol: float | None
    patience: int
    adaptive: bool
    seed: int | None


@dataclass(frozen=True)
class SGDState:
    """All that training carries from one batch to the next; `t` is the number of the next step."""

    current: LinearPredictor
    average: LinearPredictor | None = None
    n_averaged: np.ndarray | None = None
    t: float = 1.0


def run_epochs(
    batch: SGDBatch, rule: StepRule, schedule: EpochSchedule, start: SGDState
) -> tuple[SGDState, int]:
    """Return the state after training from `start`, and the most epochs that a class took."""
    n_scores, d = len(batch.positive_weights), batch.X.shape[1]
    norms = squared_norms(batch.X) if rule.passive_aggressive else np.empty(0, batch.X.dtype)
    current = LinearPredictor(np.empty((d, n_scores)), np.empty(n_scores))
    averaging = rule.average_from < np.inf
    sums, counts = np.zeros((d + 1 if averaging else 0, n_scores)), np.zeros(n_scores)
    if averaging and start.average is not None and start.n_averaged is not None:
        counts += start.n_averaged
        sums += np.vstack([start.average.coef, start.average.intercept]) * counts

    def train(group: ClassGroup) -> int:
        part = slice(group.start, group.stop)
        trainer = _GroupTrainer(batch, rule, group, start, norms)
        n_epochs = trainer.run(schedule, sums[:, part], counts[part])
        current.coef[:, part], current.intercept[part] = trainer.coef, trainer.intercept
        return n_epochs

    n_epochs = max(for_groups(train, batch.X, n_scores))
    t = start.t + n_epochs * len(batch.training)
    if not counts.any():
        return SGDState(current, t=t), n_epochs
    # A class that stopped before the averaging began has only its last coefficients.
    last = np.vstack([current.coef, current.intercept])
    means = np.divide(sums, counts, out=last, where=counts > 0)
    return SGDState(current, LinearPredictor(means[:d], means[d]), counts, t), n_epochs


class _GroupTrainer:
    """One group of classes, which see the same rows and stop one by one."""

    def __init__(
        self, batch: SGDBatch, rule: StepRule, group: ClassGroup, start: SGDState, norms: np.ndarray
    ) -> None:
        self._batch, self._rule, self._group, self._t = batch, rule, group, start.t
        X, part = batch.X, slice(group.start, group.stop)
        block = self._block = group.block(X)
        self._sums = group.block(X) if rule.average_from < np.inf else block[:0]
        arrays = block, self._sums, group.block(X) if rule.l1 else block[:0]
        state = np.zeros((N_STATES, group.lanes))
        # Every call takes the same data and buffers; only the rows and the time change.
        self._take_steps = partial(
            take_steps,
            as_rows(X),
            batch.y,
            batch.weights,
            norms,
            arrays,
            state,
            group.first_class,
            rule,
        )
        self._all_lanes, self._state = state, state[:, : group.size]
        self.coef, self.intercept = group.unpadded(block, X), self._state[INTERCEPT]
        self.coef[:], self.intercept[:] = start.current.coef[:, part], start.current.intercept[part]
        self._state[RATE_FACTOR], self._state[POSITIVE_WEIGHT] = 1, batch.positive_weights[part]
        self._held_out = as_matrix(X[batch.validation]) if len(batch.validation) else None

    def run(self, schedule: EpochSchedule, sums: np.ndarray, counts: np.ndarray) -> int:
        """Train, adding the averaged steps to `sums` and `counts`; return the number of epochs."""
        order = self._batch.training.copy()
        random = None if schedule.seed is None else stream(schedule.seed, int(self._t))
        self._state[BEST_ERROR] = np.inf
        # The mean of several epochs would lose L1's zeros, and unshuffled rows add no noise.
        tail_average = schedule.tol is not None and random is not None and not self._rule.l1
        tail_average = tail_average and not self._batch.has_heavy_row
        self._stalled = self._group.block(self._batch.X) if tail_average else self._block[:0]
        for epoch in range(1, schedule.max_epochs + 1):
            if random is not None:
                shuffle(random, order, len(order))
            self._epoch(order, sums, counts)
            if not all(map(math.isfinite, self._state[: PENALTY + 1].ravel().tolist())):
                raise ValueError(
                    f"Training diverged: the coefficients overflowed in epoch {epoch}. "
                    "Scale the columns, for example with StandardScaler, or lower the rate."
                )
            if schedule.tol is not None and not self._update_stopping(schedule, schedule.tol):
                break
        return epoch

    def _update_stopping(self, schedule: EpochSchedule, tol: float) -> bool:
        """Lower the rate of stalled classes or stop them; return whether any is still training."""
        penalty_weight = 0.0 if self._rule.passive_aggressive else 1.0
        error_weights = 1 / len(self._batch.training), penalty_weight
        if self._held_out is not None:
            self._state[LOSS], error_weights = self._validation_error(), (1.0, 0.0)
        most = record_epoch(self._all_lanes, error_weights, float(tol), self._block, self._stalled)
        if most < schedule.patience:
            return True
        rate_factor, n_stalled = self._state[RATE_FACTOR], self._state[N_STALLED]
        exhausted = n_stalled >= schedule.patience
        may_slow = schedule.adaptive & (rate_factor * self._rule.rate > _MIN_RATE)
        next_factor = np.where(may_slow, rate_factor / 5, 0)
        if len(self._stalled):
            sums = self._group.unpadded(self._stalled, self._batch.X)
            for k in np.flatnonzero(exhausted & (next_factor == 0)):
                self.coef[:, k] = sums[:, k] / schedule.patience
                self.intercept[k] = self._state[STALLED_INTERCEPT, k] / schedule.patience
        rate_factor[exhausted], n_stalled[exhausted] = next_factor[exhausted], 0
        return bool(rate_factor.any())

    def _epoch(self, order: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
        self._state[LOSS] = 0
        for rows in interruptible_slices(self._batch.X, order):
            self._take_steps(rows, self._t)
            self._t += len(rows)
            if self._t > self._rule.average_from:
                training = self._state[RATE_FACTOR] > 0
                counts[training] += min(len(rows), self._t - self._rule.average_from)
                sums[:-1] += self._group.unpadded(self._sums, self._batch.X)
                sums[-1] += self._state[INTERCEPT_SUM]
                self._sums[:] = self._state[INTERCEPT_SUM] = 0

    def _validation_error(self) -> np.ndarray:
        batch, rows = self._batch, self._batch.validation
        predictor = LinearPredictor(self.coef.astype(np.float64), self.intercept.copy())
        positive = batch.y[rows, None] == self._group.first_class + np.arange(self._group.size)
        wrong = (predictor.scores(self._held_out) > 0) != positive
        return np.average(wrong, axis=0, weights=batch.weights[rows])
