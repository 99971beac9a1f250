"""A subsampled Hessian (Byrd and others, 2011) of a smooth objective, to precondition L-BFGS.

For each score it is X' D X plus the L2 penalty, in standardised columns, where D holds the rows'
second derivatives. The coupling between classes is neglected. Its form depends on its cost beside a
pass over the data: a block for each class, one block for all classes, or only a diagonal.

Rows are drawn by importance sampling, in proportion to curvature times squared norm, so that rare
columns and rows near the boundary are all kept. A row of outlying norm is kept even where its
curvature is small: it may be all the curvature that a rare category has, without which steps
overshoot. With few rows the sample is all of them, and a binary step is Newton's (iteratively
reweighted least squares).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from classwise.classifiers.linear.objective import SmoothObjective
from classwise.classifiers.rows import Rows, as_rows, cell, span
from classwise.runtime.jit import kernel
from classwise.runtime.pool import parallel_map
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint

_ROWS_PER_FEATURE = 3
_MAX_ELEMENTS = 1 << 25
_BATCH_ELEMENTS = 1 << 21
_MAX_WIDTH = 1600
_CALL_COST = 3e6  # Of a few calls from Python, in multiply-adds of a large matrix product.
_OUTLYING_NORM = 4  # Times the rows' mean squared norm.
_FIRST_BUDGET = 10  # In passes over the data.


class ApproximateHessian:
    """`blocks` has a matrix for each score, one for all, or none; then `diagonal` stands for it."""

    def __init__(self, objective: SmoothObjective) -> None:
        self._objective, X = objective, objective.X
        n = X.shape[0]
        width, n_scores = objective.shape
        one_pass = (2 * X.size + 64 * n) * max(n_scores, 8) + 2 * _CALL_COST
        row_cost = (width + 64) ** 2 / 2
        cheap_rows = min(one_pass / n_scores / row_cost, 200 * width)
        self._n_rows = int(min(n, max(_ROWS_PER_FEATURE * width + 200, cheap_rows)))
        self._block_cost = self._n_rows * row_cost + width**3 / 3 + _CALL_COST
        block = self._block_cost / one_pass if width <= _MAX_WIDTH else np.inf
        fits = n_scores * max(n, width**2) <= _MAX_ELEMENTS
        # What a refresh costs, in passes over the data, for each number of blocks.
        self._costs = {0: 0.5, 1: 0.5 + block}
        if fits:
            self._costs[n_scores] = 0.5 + n_scores * block
        # So many scores' curvatures at a time take no more memory than the data.
        self._batch = max(X.size, _BATCH_ELEMENTS) // n or 1
        self.blocks = np.empty((0, width, width), objective.columns.dtype)
        self._potrf, self._potrs = get_lapack_funcs(("potrf", "potrs"), dtype=self.blocks.dtype)

    def affordable(self, n_iter: int) -> tuple[int, float]:
        """Return the most blocks that are affordable after `n_iter` steps, and their cost."""
        return max(pair for pair in self._costs.items() if pair[1] <= _FIRST_BUDGET + 2 * n_iter)

    def refresh(self, x: np.ndarray, n_blocks: int, damping: float, l2_factor: float) -> None:
        """Measure the curvature at `x`, with `l2_factor` times the L2 penalty, plus `damping`."""
        objective, width = self._objective, self.blocks.shape[1]
        self.diagonal = l2_factor * objective.l2 + damping
        self.blocks = np.empty((n_blocks, width, width), x.dtype)
        self._factors: list[np.ndarray] = []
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
        self._factors = self._factors or self._for_blocks(self._cholesky, self.blocks)
        if len(self._factors) == 1:
            return self._potrs(self._factors[0], z, 1)[0].ravel()
        z = np.array([self._potrs(*pair, 1)[0] for pair in zip(self._factors, z.T, strict=True)])
        if self._objective.problem.softmax:
            z -= z.mean(axis=0)  # Adding the same to every class changes no loss.
        return z.T.ravel()

    def _for_blocks(self, function: Callable[..., Any], *arguments: np.ndarray) -> list[Any]:
        calls = zip(*arguments, strict=True)
        if self._block_cost < 4 * _CALL_COST:  # Threads would only wait for the GIL.
            return [function(*call) for call in calls]
        return parallel_map(lambda call: function(*call), calls)

    @cached_property
    def _excess_norms(self) -> np.ndarray:
        norms = self._objective.columns.row_norms
        return np.maximum(norms - _OUTLYING_NORM * norms.mean(), 0)

    def _sampling_rates(self, curvature: np.ndarray) -> np.ndarray:
        """Return each row's probability of being drawn, before it is capped at 1."""
        if self._n_rows == len(curvature):
            return (curvature > 0).astype(np.float64)
        importance = curvature * self._objective.columns.row_norms
        importance += (curvature > 0) * float(curvature.mean()) * self._excess_norms
        importance *= self._n_rows / (importance.sum() + 1e-300)
        return importance

    def _fill(self, block: np.ndarray, curvature: np.ndarray) -> None:
        objective, rows = self._objective, np.empty((self._n_rows + 1, len(block)), block.dtype)
        X, inverse_scale = as_rows(objective.X), objective.inverse_scale.ravel()
        rates = self._sampling_rates(curvature)
        count = _sample_rows(X, curvature, rates, objective.mean, inverse_scale, rows)
        np.matmul(rows[:count].T, rows[:count], out=block)
        block.ravel()[:: len(block) + 1] += self.diagonal.ravel()

    def _cholesky(self, block: np.ndarray) -> np.ndarray:
        """Factor `block`, raising its diagonal as far as rounding and collinear columns need."""
        jitter, failed = 16 * float(np.finfo(block.dtype).eps), True
        while failed and jitter < 1e3:
            checkpoint()
            raised = block.copy()
            raised.ravel()[:: len(block) + 1] *= 1 + jitter
            lower, failed = self._potrf(raised.T, lower=True, overwrite_a=True, clean=False)
            jitter *= 16
        return lower


@kernel
def _sample_rows(
    X: Rows,
    curvature: np.ndarray,
    rates: np.ndarray,
    mean: np.ndarray,
    inverse_scale: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write standardised, weighted rows whose products estimate the Hessian; return how many.

    The sampling is systematic, so it needs no seed.
    """
    cumulative, count = 0.5, 0
    for i in range(len(curvature)):
        probability = min(1.0, rates[i])
        cumulative += probability
        if cumulative >= 1 and count < len(out):
            weight = out.dtype.type(np.sqrt(curvature[i] / probability))
            row = out[count]
            row[-1] = weight
            for j in range(len(mean)):
                row[j] = -mean[j] * inverse_scale[j] * weight
            start, stop = span(X, i)
            for position in range(start, stop):
                j, value = cell(X, i, position)
                write(row, j, (value - read(mean, j)) * read(inverse_scale, j) * weight)
            cumulative, count = cumulative - 1, count + 1
    return count
