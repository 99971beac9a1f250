"""The smooth part of a linear model's objective, with its gradient and curvature.

Parameters are a flat view of a matrix with a column a score and a row a feature, then a row of
intercepts if there are any. Weights are scaled to a mean of 1, and the penalty with them.

Dense rows are taken a block at a time, so that scores, losses and gradient cost one pass through
memory. A sparse gradient comes from the transposed matrix instead, which spares each thread its
own copy of a large gradient. Blocks sum in the dtype of X, and their totals in float64.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.linear.problem import Problem
from classwise.classifiers.linear.products import add_product, add_transposed_product
from classwise.classifiers.linear.rows import as_rows, row_length
from classwise.classifiers.losses import margin_losses, softmax_loss, softmax_rows
from classwise.runtime.pool import for_chunks

_BLOCK_BYTES = 600_000
_BLOCKS_A_CHUNK = 4


class SmoothObjective:
    """The losses and L2 penalty of `problem`, with `X` in place of its own matrix."""

    def __init__(self, problem: Problem, X: Matrix) -> None:
        self.problem, self.X = problem, X
        n, self.n_features = X.shape
        unit = 1.0 if problem.weights is None else float(problem.weights.mean())
        weights = np.ones(n, X.dtype) if problem.weights is None else problem.weights / unit
        self.weights = weights.astype(X.dtype, copy=False)
        self.shape = (self.n_features + (problem.intercept_scaling > 0), problem.n_scores)
        shares = np.ones((self.shape[0], 1))
        shares[self.n_features :] /= problem.intercept_scaling or 1
        self.l2 = (problem.l2 / unit * shares**2).astype(X.dtype)
        self.l1 = (problem.l1 / unit * shares).astype(X.dtype)
        self._transposed = None if isinstance(X, np.ndarray) else as_matrix(X.T)
        self._block = max(_BLOCK_BYTES // X.dtype.itemsize // (row_length(X) + self.shape[1]), 96)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        params = x.reshape(self.shape)
        gradient = self.l2 * params
        penalty = _sum_of_products(x, gradient.ravel()) / 2
        add_losses = self._add_dense if self._transposed is None else self._add_sparse
        return penalty + add_losses(params, gradient), gradient.ravel()

    def curvature(self, x: np.ndarray, pooled: bool) -> np.ndarray:
        """Return each row's second derivative in each score, a row a score, or their one mean."""
        params, problem = x.reshape(self.shape), self.problem
        result = np.empty((1 if pooled else self.shape[1], len(self.weights)), x.dtype)

        def measure(start: int, stop: int) -> None:
            values, weights = self._scores(params, start, stop), self.weights[start:stop]
            y = problem.y[start:stop]
            if problem.softmax:
                softmax_rows(values)
                values *= (1 - values) * weights[:, None]
            else:
                margin_losses(problem.loss, values, y, weights, True, problem.own_factors)
            result[:, start:stop] = values.mean(axis=1) if len(result) < self.shape[1] else values.T

        for_chunks(measure, len(self.weights), self._block * _BLOCKS_A_CHUNK)
        return result

    def _scores(
        self, params: np.ndarray, start: int, stop: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        scores = np.empty((stop - start, self.shape[1]), params.dtype) if out is None else out
        scores[:] = params[-1] if len(params) > self.n_features else 0
        add_product(as_rows(self.X, start, stop), params[: self.n_features], scores)
        return scores

    def _losses(self, scores: np.ndarray, start: int, stop: int, gradient: np.ndarray) -> float:
        """Turn scores into their gradient, add to that of the intercepts, and return the loss."""
        y, weights = self.problem.y[start:stop], self.weights[start:stop]
        if self.problem.softmax:
            value = softmax_loss(scores, y, weights)
        else:
            value = margin_losses(
                self.problem.loss, scores, y, weights, False, self.problem.own_factors
            )
        gradient += np.einsum("ik->k", scores)
        return value

    def _add_dense(self, params: np.ndarray, gradient: np.ndarray) -> float:
        def chunk(first: int, last: int) -> tuple[float, np.ndarray]:
            value, part = 0.0, np.zeros(self.shape, params.dtype)
            for start in range(first, last, self._block):
                stop = min(start + self._block, last)
                scores = self._scores(params, start, stop)
                value += self._losses(scores, start, stop, part[self.n_features :])
                add_transposed_product(self.X[start:stop], scores, part[: self.n_features])
            return value, part

        size = max(self._block * _BLOCKS_A_CHUNK, 16 * self.shape[1])
        values, parts = zip(*for_chunks(chunk, len(self.weights), size), strict=True)
        gradient += sum(parts[1:], parts[0].astype(np.float64))
        return sum(values)

    def _add_sparse(self, params: np.ndarray, gradient: np.ndarray) -> float:
        scores = np.empty((len(self.weights), self.shape[1]), params.dtype)

        def forward(start: int, stop: int) -> tuple[float, np.ndarray]:
            part = np.zeros_like(params[self.n_features :])
            block = self._scores(params, start, stop, scores[start:stop])
            return self._losses(block, start, stop, part), part

        def backward(start: int, stop: int) -> None:
            add_product(as_rows(self._transposed, start, stop), scores, gradient[start:stop])

        values, parts = zip(*for_chunks(forward, len(scores), self._block), strict=True)
        gradient[self.n_features :] += sum(parts)
        for_chunks(backward, self.n_features, self.n_features // (2 * len(parts) - 1) + 1)
        return sum(values)


def _sum_of_products(a: np.ndarray, b: np.ndarray) -> float:
    """Return `a @ b`, in runs short enough that float32 keeps the digits a line search needs."""
    return sum(float(a[i : i + 16384] @ b[i : i + 16384]) for i in range(0, len(a), 16384))
