"""Which of many thousands of recipes explain a model's residuals.

A recipe's score is a squared z statistic: how far the residuals sum from zero inside the best
interval of its values, and outside it. An interval sees a threshold, and also a spike, such as two
columns being equal. Its ends are the recipe's values in the first rows, so nothing is sorted, and
one vector comparison tests a row against them all.

As in OpenFE (Zhang and others, 2023), successive halving scores every recipe on a few rows and the
best on more. Those rows come by priority sampling (Duffield, Lund and Thorup, 2007), so the first
hold most of the model's errors. The finalists are then chosen by forward stagewise selection.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from classwise.features.encoders.arithmetic import DIFFERENCE, PRODUCT, RATIO, calculate
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.stopping import checkpoint
from classwise.runtime.vector import largest, load, maximum, splat, store, where

FIRST_ROWS = 1024
_ENDS = 32
_FINALISTS = 768
_CELLS_PER_CHUNK = 1 << 23
_PRIOR_ROWS = 2.0  # Added to each variance, in mean squared residuals.
_STEP = 0.35  # The share of a chosen feature's fit that is taken from the residuals.
_STEP_PENALTY = 1.0
_LEAST_SCORE = 6.0


@kernel
def _score(
    operands: np.ndarray,
    recipes: np.ndarray,
    residuals: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each row of `residuals` has a mean of 0 and a mean square of 1."""
    n_rows, zero, prior = len(values), np.float32(0), np.float32(_PRIOR_ROWS)
    for k in range(len(recipes)):
        operation, left, right = recipes[k, 0], operands[recipes[k, 1]], operands[recipes[k, 2]]
        if operation == RATIO:
            for i in range(n_rows):
                values[i] = left[i] / right[i]
        elif operation == PRODUCT:
            for i in range(n_rows):
                values[i] = left[i] * right[i]
        else:
            sign = -1.0 if operation == DIFFERENCE else 1.0
            for i in range(n_rows):
                values[i] = left[i] + sign * right[i]
        for i in range(_ENDS):
            scratch[0, i] = values[min(i, n_rows - 1)]
        scratch[0, 0], scratch[0, 1] = np.nan, np.inf  # Below every value, and above.
        ends, best = load(scratch, (0, 0), _ENDS), splat(zero, _ENDS)
        for residual in residuals:
            sums = squares = splat(zero, _ENDS)
            for i in range(n_rows):
                is_below, value = ends >= values[i], residual[i]
                sums = where(is_below, sums + value, sums)
                squares = where(is_below, squares + value * value, squares)
            store(scratch, (1, 0), sums)
            store(scratch, (2, 0), squares)
            for i in range(_ENDS):
                total, inside = sums - scratch[1, i], abs(squares - scratch[2, i]) + prior
                outside = (np.float32(n_rows) + prior + prior) - inside
                best = maximum(total * total * (inside + outside) / (inside * outside), best)
        scores[k] = largest(best)


def score_recipes(operands: np.ndarray, recipes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return each recipe's best squared z for any row of `residuals`, on its first columns."""
    centred = residuals - residuals.mean(axis=1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) / centred.shape[1])[:, None] + 1e-30
    scaled, scores = np.ascontiguousarray(centred, np.float32), np.empty(len(recipes))

    def score(start: int, stop: int) -> None:
        checkpoint()
        values, scratch = np.empty(scaled.shape[1], np.float32), np.empty((3, _ENDS), np.float32)
        _score(operands, recipes[start:stop], scaled, values, scratch, scores[start:stop])

    for_chunks(score, len(recipes), 1 + _CELLS_PER_CHUNK // scaled.size)
    return scores


@dataclass(eq=False)
class PairSearch:
    """Rows in falling order of `priority`, a column for each.

    A recipe is (operation, left, right), and refers to rows of `operands`. The last of those is all
    zeros, so that an operand alone is a recipe too. `residuals` and `hessians` have a row for each
    target.
    """

    operands: np.ndarray
    residuals: np.ndarray
    hessians: np.ndarray
    priority: np.ndarray

    @classmethod
    def of(
        cls,
        operands: np.ndarray,
        residuals: np.ndarray,
        hessians: np.ndarray,
        rng: np.random.Generator,
    ) -> "PairSearch":
        """Return the search over arrays that have a row for each row of the table."""
        priority = np.linalg.norm(residuals, axis=1) / (1 - rng.random(len(residuals)))
        order = np.argsort(-priority, kind="stable")
        padded = np.zeros((operands.shape[1] + 1, len(order)))
        padded[:-1] = operands[order].T
        return cls(padded, residuals[order].T.copy(), hessians[order].T.copy(), priority[order])

    def alone(self, operands: np.ndarray) -> np.ndarray:
        """Return the recipes that give these operands unchanged."""
        return np.column_stack(np.broadcast_arrays(DIFFERENCE, operands, len(self.operands) - 1))

    def finalists(self, recipes: np.ndarray) -> np.ndarray:
        """Return the recipes that survive: each round keeps a quarter, and doubles the rows."""
        n_rows, sizes = FIRST_ROWS, np.linalg.norm(self.residuals, axis=0) + 1e-300
        while len(recipes) > _FINALISTS:
            sample = self.residuals[:, :n_rows]
            if is_sample := n_rows < len(sizes):
                sample = sample * np.maximum(1, self.priority[n_rows] / sizes[:n_rows])
            scores = score_recipes(self.operands, recipes, sample)
            count = max(_FINALISTS, len(recipes) // 4 if is_sample else 0)
            recipes, n_rows = recipes[np.argsort(-scores, kind="stable")[:count]], 2 * n_rows
        return recipes

    def select(self, recipes: np.ndarray, count: int, n_tried: int) -> np.ndarray:
        """Return up to `count` recipes, and take what they explain from the residuals.

        The bar rises with `n_tried`, but some recipes pass it by chance: a learner loses less by
        those than by missing a weak one. Scores seldom rise as the residuals shrink, so they are
        renewed lazily (Minoux, 1978).
        """
        least = _LEAST_SCORE + np.log(max(1, n_tried) * len(self.residuals)) / 2
        scores = score_recipes(self.operands, recipes, self.residuals)
        heap = [(-score, k, 0) for k, score in enumerate(scores.tolist()) if score > least]
        heapq.heapify(heap)
        chosen: list[int] = []
        while heap and len(chosen) < count:
            _, k, n_chosen_then = heapq.heappop(heap)
            if n_chosen_then == len(chosen):
                chosen.append(k)
                self._take_step(recipes[k])
                continue
            stale = [k, *(heapq.heappop(heap)[1] for _ in range(min(len(heap), 7)))]
            scores = score_recipes(self.operands, recipes[stale], self.residuals)
            for score, k in zip(scores.tolist(), stale, strict=True):
                if score > least:
                    heapq.heappush(heap, (-score, k, len(chosen)))
        return recipes[chosen]

    def _take_step(self, recipe: np.ndarray) -> None:
        """Take a Newton step in each bin of the recipe's values."""
        left, right = self.operands[recipe[1:], :, None]
        values = calculate(recipe[:1], left, right)[:, 0]
        bins = np.searchsorted(np.unique(np.append(values[2:_ENDS], np.inf)), values)
        for residual, hessian in zip(self.residuals, self.hessians, strict=True):
            step = np.bincount(bins, residual) / (np.bincount(bins, hessian) + _STEP_PENALTY)
            residual -= _STEP * hessian * step[bins]
