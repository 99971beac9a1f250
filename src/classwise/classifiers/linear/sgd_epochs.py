"""The epochs of stochastic gradient descent, and when each class stops.

By then its coefficients only wander about the optimum, pushed by whichever rows came last. All
classes see the same rows, so their luck would add up; each ends at its mean over the epochs in
which it stalled.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.linear.groups import Group, for_groups, short_runs
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.sgd_steps import (
    BEST,
    INTERCEPT,
    INTERCEPT_SUM,
    LOSS,
    N_STATES,
    OWN_WEIGHT,
    PACE,
    PENALTY,
    STALLED_INTERCEPT,
    WAITED,
    StepRule,
    take_steps,
    tally,
)
from classwise.classifiers.rows import as_rows, squared_norms
from classwise.runtime.random import shuffle, stream

_SLOWEST_RATE = 1e-6
_HEAVY = 100  # Such a row outweighs this many others, and is over one part in this many of all.


@dataclass(frozen=True)
class Batch:
    """Rows to learn from. `own_weights`, one a score, multiply the weights of its own class."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    own_weights: np.ndarray
    training: np.ndarray
    validation: np.ndarray

    @cached_property
    def has_heavy_row(self) -> bool:
        """Whether one row can throw an epoch so far off that it would dominate a mean of them."""
        weights = self.weights * (self.own_weights[self.y] if len(self.own_weights) > 1 else 1.0)
        return bool(weights.max() > max(_HEAVY * weights.mean(), weights.sum() / _HEAVY))


@dataclass(frozen=True)
class Plan:
    """How long to go on. Without a `seed` rows keep their order; without `tol` no class stops."""

    max_epochs: int
    tol: float | None
    patience: int
    adaptive: bool
    seed: int | None


@dataclass(frozen=True)
class Progress:
    """All that training carries from one batch to the next; `t` is the number of the next step."""

    current: LinearPredictor
    average: LinearPredictor | None = None
    n_averaged: np.ndarray | None = None
    t: float = 1.0


def run_epochs(batch: Batch, rule: StepRule, plan: Plan, start: Progress) -> tuple[Progress, int]:
    """Return where training gets to from `start`, and the most epochs that a class took."""
    n_scores, d = len(batch.own_weights), batch.X.shape[1]
    lengths = squared_norms(batch.X) if rule.passive else np.empty(0, batch.X.dtype)
    current = LinearPredictor(np.empty((d, n_scores)), np.empty(n_scores))
    averaging = rule.average_from < np.inf
    sums, counts = np.zeros((d + 1 if averaging else 0, n_scores)), np.zeros(n_scores)
    if averaging and start.average is not None and start.n_averaged is not None:
        counts += start.n_averaged
        sums += np.vstack([start.average.coef, start.average.intercept]) * counts

    def train(group: Group) -> int:
        part = slice(group.start, group.stop)
        learner = _Learner(batch, rule, group, start, lengths)
        n_epochs = learner.run(plan, sums[:, part], counts[part])
        current.coef[:, part], current.intercept[part] = learner.coef, learner.intercept
        return n_epochs

    n_epochs = max(for_groups(train, batch.X, n_scores))
    t = start.t + n_epochs * len(batch.training)
    if not counts.any():
        return Progress(current, t=t), n_epochs
    # A class that stopped before the averaging began has only its last coefficients.
    last = np.vstack([current.coef, current.intercept])
    means = np.divide(sums, counts, out=last, where=counts > 0)
    return Progress(current, LinearPredictor(means[:d], means[d]), counts, t), n_epochs


class _Learner:
    """One group of classes, which see the same rows and stop one by one."""

    def __init__(
        self, batch: Batch, rule: StepRule, group: Group, start: Progress, lengths: np.ndarray
    ) -> None:
        self._batch, self._rule, self._group, self._t = batch, rule, group, start.t
        X, part = batch.X, slice(group.start, group.stop)
        block = self._block = group.block(X)
        self._sums = group.block(X) if rule.average_from < np.inf else block[:0]
        arrays = block, self._sums, group.block(X) if rule.l1 else block[:0]
        state = np.zeros((N_STATES, group.lanes))
        self._arguments = as_rows(X), batch.y, batch.weights, lengths, arrays, state
        self._all_lanes, self._state = state, state[:, : group.size]
        self.coef, self.intercept = group.unpadded(block, X), self._state[INTERCEPT]
        self.coef[:], self.intercept[:] = start.current.coef[:, part], start.current.intercept[part]
        self._state[PACE], self._state[OWN_WEIGHT] = 1, batch.own_weights[part]
        self._held_out = as_matrix(X[batch.validation]) if len(batch.validation) else None

    def run(self, plan: Plan, sums: np.ndarray, counts: np.ndarray) -> int:
        """Train, adding the averaged steps to `sums` and `counts`; return the number of epochs."""
        order = self._batch.training.copy()
        random = None if plan.seed is None else stream(plan.seed, int(self._t))
        self._state[BEST] = np.inf
        # The mean of several epochs would lose L1's zeros, and rows in order bring no luck.
        steadied = plan.tol is not None and random is not None and not self._rule.l1
        steadied = steadied and not self._batch.has_heavy_row
        self._stalled = self._group.block(self._batch.X) if steadied else self._block[:0]
        for epoch in range(1, plan.max_epochs + 1):
            if random is not None:
                shuffle(random, order, len(order))
            self._epoch(order, sums, counts)
            if not all(map(math.isfinite, self._state[: PENALTY + 1].ravel().tolist())):
                raise ValueError(
                    f"Training diverged: the coefficients overflowed in epoch {epoch}. "
                    "Scale the columns, for example with StandardScaler, or lower the rate."
                )
            if plan.tol is not None and not self._goes_on(plan, plan.tol):
                break
        return epoch

    def _goes_on(self, plan: Plan, tol: float) -> bool:
        """Slow or stop the classes that have stalled, and return whether any still moves."""
        shares = 1 / len(self._batch.training), float(not self._rule.passive)
        if self._held_out is not None:
            self._state[LOSS], shares = self._validation_error(), (1.0, 0.0)
        if tally(self._all_lanes, shares, float(tol), self._block, self._stalled) < plan.patience:
            return True
        pace, waited = self._state[PACE], self._state[WAITED]
        stuck = waited >= plan.patience
        slower = pace / 5 * (plan.adaptive & (pace * self._rule.rate > _SLOWEST_RATE))
        if len(self._stalled):
            sums = self._group.unpadded(self._stalled, self._batch.X)
            for k in np.flatnonzero(stuck & (slower == 0)):
                self.coef[:, k] = sums[:, k] / plan.patience
                self.intercept[k] = self._state[STALLED_INTERCEPT, k] / plan.patience
        pace[stuck], waited[stuck] = slower[stuck], 0
        return bool(pace.any())

    def _epoch(self, order: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
        self._state[LOSS] = 0
        for run in short_runs(self._batch.X, order):
            take_steps(*self._arguments, self._group.first_class, self._rule, run, self._t)
            self._t += len(run)
            if self._t > self._rule.average_from:
                counts += min(len(run), self._t - self._rule.average_from) * (self._state[PACE] > 0)
                sums[:-1] += self._group.unpadded(self._sums, self._batch.X)
                sums[-1] += self._state[INTERCEPT_SUM]
                self._sums[:] = self._state[INTERCEPT_SUM] = 0

    def _validation_error(self) -> np.ndarray:
        batch, rows = self._batch, self._batch.validation
        predictor = LinearPredictor(self.coef.astype(np.float64), self.intercept.copy())
        own = batch.y[rows, None] == self._group.first_class + np.arange(self._group.size)
        wrong = (predictor.scores(self._held_out) > 0) != own
        return np.average(wrong, axis=0, weights=batch.weights[rows])
