"""The state of the bags, and the rounds of boosting that change it.

The bags are those of repeated stratified cross-validation: each leaves out one fold. So every row
is held out by some bag, and their pooled loss decides when all of them stop.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from classwise.classifiers.additive.kernels import BAGS, GREEDY, boost
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_empty

FOLDS = 8

_GREEDY_ROUNDS = 2  # After each cyclic round, so many in which the best term takes every step.
_CURVE_CUTS, _PAIR_CUTS = 8, 16  # The cuts that a step tries. Few of them keep the curves smooth.
_L2, _LEVEL_L2 = 1.5, 8.0  # Added to the Hessian of a side of a cut, and of an unordered bin.
# These two are in rounds times the learning rate. Smoothing rounds are cyclic, with random cuts.
_SMOOTHING, _PATIENCE = 5.0, 1.5
_SCORES_PER_CALL = 10_000_000
_TOLERANCE = 1e-5
# Early stopping counts only a fall by this share of the loss. On many rows, smaller ones go on for
# thousands of rounds.
_MIN_GAIN = 1e-3


class Grid(NamedTuple):
    """A term as it is boosted. `cells` has each row's place in the flattened `shape`."""

    cells: np.ndarray
    shape: tuple[int, ...]
    n_ordered: int
    sign: int = 0


@dataclass
class _State:
    """All that boosting changes. `update`, of the term `last`, is not yet in `scores`."""

    scores: np.ndarray
    tables: np.ndarray
    update: np.ndarray
    last: int = 0

    def copy(self) -> "_State":
        return _State(
            _aligned(self.scores), _aligned(self.tables), _aligned(self.update), self.last
        )


def _zeros(*shape: int) -> np.ndarray:
    array = aligned_empty(shape, np.float32)
    array[...] = 0
    return array


def _aligned(array: np.ndarray, length: int = 0) -> np.ndarray:
    """Return an aligned copy, whose second dimension is padded with zeros to `length`."""
    copy = _zeros(len(array), max(length, array.shape[1]), BAGS)
    copy[:, : array.shape[1]] = array
    return copy


class Booster:
    """Boosts terms in every bag, from the scores `intercept`. `weight` has a mean of 1."""

    def __init__(
        self, y: np.ndarray, weight: np.ndarray, intercept: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._y, self._weight, self._rng = y, weight.astype(np.float32), rng
        self._grids: list[Grid] = []
        n_rows, n_scores = len(y), len(intercept)
        self._held_out = np.empty((n_rows, BAGS // FOLDS), np.intp)
        for repeat, bags in enumerate(self._held_out.T):
            bags[np.lexsort((rng.random(n_rows), y))] = np.arange(n_rows) % FOLDS + repeat * FOLDS
        self._in_bag = np.ones((n_rows, BAGS), np.uint8)
        np.put_along_axis(self._in_bag, self._held_out, 0, axis=1)
        scores = _zeros(n_rows, n_scores, BAGS)
        scores += intercept[:, None]
        self._state = _State(scores, _zeros(n_scores, 1, BAGS), _zeros(n_scores, 1, BAGS))

    def scores(self) -> np.ndarray:
        """Return the rows' scores, averaged over the bags."""
        return self._state.scores.mean(axis=2, dtype=np.float64)

    def tables(self) -> list[np.ndarray]:
        """Return the effects of each term, as (*shape, n_scores, BAGS)."""
        tables = self._state.tables.transpose(1, 0, 2).astype(np.float64)
        parts = np.split(tables, np.cumsum([np.prod(grid.shape) for grid in self._grids]))
        return [
            part.reshape(*grid.shape, -1, BAGS)
            for part, grid in zip(parts, self._grids, strict=False)
        ]

    def fit(self, grids: list[Grid], learning_rate: float, max_rounds: int) -> int:
        """Add terms, boost all until the held-out loss stops falling, and return the best round."""
        is_first = not self._grids
        self._grids += grids
        n_terms, n_scores = len(self._grids), self._state.scores.shape[1]
        sizes = np.array([np.prod(grid.shape) for grid in self._grids])
        layouts = np.array(
            [
                (end - size, size, grid.n_ordered, grid.sign, sum(grid.shape[1:]))
                for grid, size, end in zip(self._grids, sizes, sizes.cumsum(), strict=True)
            ],
            np.int64,
        )
        state = self._state
        state.tables = _aligned(state.tables, sizes.sum())
        state.update = _aligned(state.update, sizes.max())
        rows = np.array([grid.cells for grid in self._grids]), self._y, self._weight, self._in_bag
        scratch = (
            np.zeros(n_terms, np.float32),
            _zeros(n_scores, BAGS),
            _zeros(n_scores, sizes.max(), 2 * BAGS),
            _zeros(4, max(max(grid.shape) for grid in self._grids), 2 * BAGS),
        )
        draws = self._rng.random((n_terms, BAGS), np.float32)
        rates = np.float32(learning_rate), np.float32(_L2), np.float32(_LEVEL_L2)
        per_call = max(1, _SCORES_PER_CALL // ((len(self._y) + 4 * sizes.max()) * n_scores))
        n_smoothing = round(_SMOOTHING / learning_rate) if is_first else 0
        patience = max(2 * (_GREEDY_ROUNDS + 1), _PATIENCE / learning_rate)
        self._state, best_loss, best_round = state.copy(), self._loss(state), 0
        renewed_loss, renewed_round = best_loss, 0
        for n_rounds in range(1, max_rounds + 1):
            schedule = self._rng.permutation(n_terms)
            n_cuts = 1 if n_rounds <= n_smoothing else _CURVE_CUTS if is_first else _PAIR_CUTS
            if n_rounds > n_smoothing and (n_rounds - n_smoothing - 1) % (_GREEDY_ROUNDS + 1):
                schedule[:] = GREEDY
            for start in range(0, len(schedule), per_call):
                checkpoint()
                steps = schedule[start : start + per_call]
                changed = state.scores, state.tables, state.update
                state.last = boost(
                    steps, draws, n_cuts, state.last, *rates, layouts, *rows, *changed, *scratch
                )
            loss = self._loss(state)
            if loss < best_loss - _TOLERANCE:
                self._state, best_loss, best_round = state.copy(), loss, n_rounds
            if loss < renewed_loss * (1 - _MIN_GAIN):
                renewed_loss, renewed_round = loss, n_rounds
            elif n_rounds > max(renewed_round, n_smoothing) * 1.1 + patience:
                break
        return best_round

    def _loss(self, state: _State) -> float:
        """Return the mean log loss of the rows, in the bags that hold them out."""
        rows = np.arange(len(self._y))
        scores = state.scores[rows[:, None], :, self._held_out]
        if scores.shape[2] == 1:
            margins = scores[:, :, 0] * (2 * self._y[:, None] - 1).astype(np.float32)
            losses = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)
        else:
            losses = logsumexp(scores, axis=2) - scores[rows, :, self._y]
        return float((losses * self._weight[:, None]).mean(dtype=np.float64))
