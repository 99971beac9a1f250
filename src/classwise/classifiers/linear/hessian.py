"""An approximate Hessian of a smooth linear objective, to precondition L-BFGS.

It is taken in standardised columns, and neglects the coupling between classes. What it holds
depends on what that costs beside a pass over the data: a matrix for each class, one matrix for all
classes, or only a diagonal. A matrix is summed over a sample of the rows, drawn in proportion to
curvature times squared length, so that rare columns and rows near the boundary are all kept. With
few rows the sample is all of them, and a step for two classes is Newton's (IRLS).
"""

from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from classwise.classifiers.linear.columns import Columns
from classwise.classifiers.linear.objective import SmoothObjective
from classwise.classifiers.linear.rows import Rows, as_rows, cell, span
from classwise.runtime.jit import kernel
from classwise.runtime.pool import parallel_map
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint

_ROWS_A_COLUMN = 8
_MAX_CELLS = 1 << 25
_MAX_WIDTH = 1600
# Costs are in multiply-adds of a large matrix product.
_CALL_COST = 3e6
_PASSES_FOR_EACH_CLASS = 8
_PASSES_FOR_ALL_CLASSES = 40


class Hessian:
    """The preconditioner. `cost` is that of one `refresh`, in passes over the data."""

    def __init__(self, objective: SmoothObjective, columns: Columns) -> None:
        self._objective, self._X = objective, columns.X
        (n, d), (width, n_scores), dtype = self._X.shape, objective.shape, self._X.dtype
        self._mean = columns.mean.astype(dtype)
        self._factor = np.ones((width, 1), dtype)
        self._factor[:d, 0] = 1 / columns.scale
        self._l2 = objective.l2 * self._factor * self._factor
        self._n_rows = min(n, max(_ROWS_A_COLUMN * width + 200, n // max(width, 16)))

        one_pass = (2 * self._X.size + 64 * n) * max(n_scores, 8) + 2 * _CALL_COST
        block = (self._n_rows * (width + 64) * width / 2 + width**3 / 3 + _CALL_COST) / one_pass
        fits = n_scores * max(n, width**2) <= _MAX_CELLS
        self._pooled = not (fits and n_scores * block <= _PASSES_FOR_EACH_CLASS)
        self._full = block <= _PASSES_FOR_ALL_CLASSES and width <= _MAX_WIDTH
        self.cost = 0.5 + self._full * block * (1 if self._pooled else n_scores)
        self._norms = columns.row_norms() if self._full and self._n_rows < n else np.empty(0)
        self._potrf, self._potrs = get_lapack_funcs(("potrf", "potrs"), dtype=dtype)

    def refresh(self, x: np.ndarray, damping: float) -> None:
        """Measure the curvature at `x`, and add `damping` to its diagonal."""
        curvature = self._objective.curvature(x, self._pooled or not self._full)
        self._diagonal = self._l2 + damping
        if not self._full:
            self._diagonal += curvature.sum()
        elif self._n_rows * len(self._l2) ** 2 > 4 * _CALL_COST:
            self._blocks = parallel_map(self._block, curvature)
        else:
            self._blocks = [self._block(row) for row in curvature]
        self._roots: dict[int, tuple[bytes, np.ndarray]] = {}

    def solve(self, vectors: np.ndarray, free: np.ndarray | None) -> np.ndarray:
        """Multiply each vector by the inverse of the part of the Hessian that is `free`."""
        shape, d = self._objective.shape, len(self._mean)
        centred = self._objective.problem.free_intercept
        z = vectors.reshape(-1, *shape).copy()
        if centred:
            z[:, :d] -= self._mean[:, None] * z[:, d:]
        z *= self._factor
        if free is not None:
            z *= free.reshape(shape)
        if self._full:
            self._solve_blocks(z, None if free is None else free.reshape(shape))
        else:
            z /= self._diagonal
        z *= self._factor
        if centred:
            z[:, d] -= self._mean @ z[:, :d]
        if self._objective.problem.softmax:
            # Adding the same to every class changes no loss, so only an L1 penalty could want it.
            level = z if free is None else z[:, d:]
            level -= level.mean(axis=2, keepdims=True)
        return z.reshape(vectors.shape)

    def _block(self, curvature: np.ndarray) -> np.ndarray:
        rows = np.empty((self._n_rows + 1, len(self._l2)), curvature.dtype)
        factor = self._factor.ravel()
        count = _sample(as_rows(self._X), curvature, self._norms, self._mean, factor, rows)
        block = rows[:count].T @ rows[:count]
        block.ravel()[:: len(block) + 1] += self._diagonal.ravel()
        return block

    def _solve_blocks(self, z: np.ndarray, free: np.ndarray | None) -> None:
        if free is None and len(self._blocks) == 1:
            sides = z.transpose(1, 0, 2)
            solved = self._potrs(self._root(0, None), sides.reshape(len(sides), -1), lower=True)[0]
            sides[:] = solved.reshape(sides.shape)
            return
        for k in range(z.shape[2]):
            rows: Any = slice(None) if free is None else np.flatnonzero(free[:, k])
            if (sides := z[:, rows, k].T).size:
                root = self._root(k, None if free is None else rows)
                z[:, rows, k] = self._potrs(root, sides, lower=True)[0].T

    def _root(self, k: int, rows: np.ndarray | None) -> np.ndarray:
        """Return the Cholesky factor of some `rows` and columns of the matrix for class `k`."""
        key = b"" if rows is None else rows.tobytes()
        if k not in self._roots or self._roots[k][0] != key:
            block = self._blocks[k % len(self._blocks)]
            self._roots[k] = key, self._cholesky(block if rows is None else block[rows][:, rows])
        return self._roots[k][1]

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
