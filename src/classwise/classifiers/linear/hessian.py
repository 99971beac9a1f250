"""An approximate Hessian of a smooth linear objective, to precondition L-BFGS.

It is taken in standardised columns, and neglects the coupling between classes. What it holds
depends on what that costs beside a pass over the data: a matrix for each class, one matrix for all
classes, or only a diagonal. A matrix is summed over a sample of the rows, drawn in proportion to
curvature times squared length, so that rare columns and rows near the boundary are all kept. With
few rows the sample is all of them, and a step for two classes is Newton's (IRLS).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from classwise.classifiers.linear.objective import Objective
from classwise.classifiers.rows import Rows, as_rows, cell, span
from classwise.runtime.jit import kernel
from classwise.runtime.pool import parallel_map
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint

_ROWS_A_COLUMN = 3
_MAX_CELLS = 1 << 25
_FEW_CELLS = 1 << 21
_MAX_WIDTH = 1600
_CALL_COST = 3e6  # Of a few calls from Python, in multiply-adds of a large matrix product.
_FIRST_BUDGET = 10  # In passes over the data.


class Hessian:
    """`blocks` has a matrix for each score, one for all, or none; then `diagonal` stands for it."""

    def __init__(self, objective: Objective) -> None:
        self._objective, X = objective, objective.X
        n, (width, n_scores) = X.shape[0], objective.shape
        one_pass = (2 * X.size + 64 * n) * max(n_scores, 8) + 2 * _CALL_COST
        row_cost = (width + 64) ** 2 / 2
        cheap_rows = min(one_pass / n_scores / row_cost, 200 * width)
        self._n_rows = int(min(n, max(_ROWS_A_COLUMN * width + 200, cheap_rows)))
        self._block_cost = self._n_rows * row_cost + width**3 / 3 + _CALL_COST
        block = self._block_cost / one_pass if width <= _MAX_WIDTH else np.inf
        fits = n_scores * max(n, width**2) <= _MAX_CELLS
        # What a refresh costs, in passes over the data, for each number of matrices.
        self._costs = {0: 0.5, 1: 0.5 + block} | (
            {n_scores: 0.5 + n_scores * block} if fits else {}
        )
        # So many scores' curvatures at a time take no more memory than the data.
        self._batch = max(X.size, _FEW_CELLS) // n or 1
        self.blocks = np.empty((0, width, width), objective.columns.dtype)
        self._potrf, self._potrs = get_lapack_funcs(("potrf", "potrs"), dtype=self.blocks.dtype)

    def affordable(self, n_iter: int) -> tuple[int, float]:
        """Return the most matrices that a solver this far on should pay for, and their cost."""
        return max(pair for pair in self._costs.items() if pair[1] <= _FIRST_BUDGET + 2 * n_iter)

    def refresh(self, x: np.ndarray, n_blocks: int, damping: float, stiffness: float) -> None:
        """Measure the curvature at `x`, with `stiffness` times the L2 penalty, plus `damping`."""
        objective, width = self._objective, self.blocks.shape[1]
        self.diagonal = stiffness * objective.l2 + damping
        self.blocks = np.empty((n_blocks, width, width), x.dtype)
        self._roots: list[np.ndarray] = []
        if n_blocks == 0:
            self.diagonal += objective.curvature(x).sum()
        elif n_blocks == 1:
            self._fill(self.blocks[0], objective.curvature(x)[0])
        else:
            for first in range(0, n_blocks, self._batch):
                scores = slice(first, min(first + self._batch, n_blocks))
                self._for_blocks(self._fill, self.blocks[scores], objective.curvature(x, scores))

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Return the inverse Hessian times `vector`."""
        z = vector.reshape(self._objective.shape)
        if not len(self.blocks):
            return (z / self.diagonal).ravel()
        self._roots = self._roots or self._for_blocks(self._cholesky, self.blocks)
        if len(self._roots) == 1:
            return self._potrs(self._roots[0], z, 1)[0].ravel()
        z = np.array([self._potrs(*pair, 1)[0] for pair in zip(self._roots, z.T, strict=True)])
        if self._objective.problem.softmax:
            z -= z.mean(axis=0)  # Adding the same to every class changes no loss.
        return z.T.ravel()

    def _for_blocks(self, function: Callable[..., Any], *arguments: np.ndarray) -> list[Any]:
        calls = zip(*arguments, strict=True)
        if self._block_cost < 4 * _CALL_COST:  # Threads would only queue for the interpreter.
            return [function(*call) for call in calls]
        return parallel_map(lambda call: function(*call), calls)

    @cached_property
    def _norms(self) -> np.ndarray:
        sampled = self._n_rows < self._objective.X.shape[0]
        return self._objective.columns.row_norms() if sampled else np.empty(0)

    def _fill(self, block: np.ndarray, curvature: np.ndarray) -> None:
        objective, rows = self._objective, np.empty((self._n_rows + 1, len(block)), block.dtype)
        standard = objective.mean, objective.factor.ravel()
        count = _sample(as_rows(objective.X), curvature, self._norms, *standard, rows)
        np.matmul(rows[:count].T, rows[:count], out=block)
        block.ravel()[:: len(block) + 1] += self.diagonal.ravel()

    def _cholesky(self, block: np.ndarray) -> np.ndarray:
        """Factor `block`, raising its diagonal as far as rounding and collinear columns need."""
        jitter, failed = 16 * float(np.finfo(block.dtype).eps), True
        while failed and jitter < 1e3:
            checkpoint()
            raised = block.copy()
            raised.ravel()[:: len(block) + 1] *= 1 + jitter
            root, failed = self._potrf(raised.T, lower=True, overwrite_a=True, clean=False)
            jitter *= 16
        return root


@kernel
def _sample(
    X: Rows,
    curvature: np.ndarray,
    norms: np.ndarray,
    mean: np.ndarray,
    factor: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write standardised, weighted rows whose products estimate the Hessian; return how many.

    The sampling is systematic, so it needs no seed. Without `norms`, every curved row is taken.
    """
    mass = 1e-300
    for i in range(len(norms)):
        mass += curvature[i] * norms[i]
    rate, due, count = (len(out) - 1) / mass, 0.5, 0
    for i in range(len(curvature)):
        chance = (
            min(1.0, curvature[i] * norms[i] * rate) if len(norms) else 1.0 * (curvature[i] > 0)
        )
        due += chance
        if due >= 1 and count < len(out):
            weight = out.dtype.type(np.sqrt(curvature[i] / chance))
            row = out[count]
            row[-1] = weight
            for j in range(len(mean)):
                row[j] = -mean[j] * factor[j] * weight
            start, stop = span(X, i)
            for position in range(start, stop):
                j, value = cell(X, i, position)
                write(row, j, (value - read(mean, j)) * read(factor, j) * weight)
            due, count = due - 1, count + 1
    return count
