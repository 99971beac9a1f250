"""The objective of a linear model with a smooth loss, and its gradient and curvature.

The parameters `x` are a flat view of a matrix of shape (n_features, n_scores), with a last row of
intercepts if there are any. They belong to the standardised columns, which are never formed.
Sample weights are scaled to a mean of 1, and the penalty with them.

Dense rows are taken a block at a time, so that scores, losses and gradient cost one pass through
memory. A sparse gradient comes from the transposed matrix instead, which spares each thread its
own copy of a large gradient. Gradients are summed in the columns' dtype, and losses in float64.
"""

import numpy as np

from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.linear.problem import LinearProblem
from classwise.classifiers.linear.scaling import ColumnScaling
from classwise.classifiers.losses import margin_losses, softmax_loss, softmax_rows
from classwise.classifiers.products import multiply, multiply_transposed
from classwise.classifiers.rows import as_rows, row_length
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks

_BLOCK_BYTES = 3 << 20
_MAX_L2 = 1e30  # The penalty on a column of tiny values, kept within float32.


class SmoothObjective:
    """The objective of `problem` in standardised columns. `l2` and `l1` have a row per feature."""

    def __init__(self, problem: LinearProblem, columns: ColumnScaling) -> None:
        self.problem, self.columns, self.X = problem, columns, columns.X
        n, d = self.X.shape
        dtype = columns.dtype
        mean_weight = 1.0 if problem.weights is None else float(problem.weights.mean())
        weights = np.ones(n, dtype) if problem.weights is None else problem.weights / mean_weight
        self.weights = weights.astype(dtype, copy=False)
        self.n_features = d
        self.shape = (d + 1 if problem.intercept_scaling else d, problem.n_scores)
        inverse_scale = np.ones((self.shape[0], 1))
        inverse_scale[:d, 0] = 1 / columns.scale
        self.mean, self.inverse_scale = columns.mean.astype(dtype), inverse_scale.astype(dtype)
        inverse_scale[d:] /= problem.intercept_scaling or 1
        self.l2 = np.minimum(problem.l2 / mean_weight * inverse_scale**2, _MAX_L2).astype(dtype)
        self.l1 = (problem.l1 / mean_weight * inverse_scale).astype(dtype)
        self._transposed = None if isinstance(self.X, np.ndarray) else as_matrix(self.X.T)
        self._zeros = np.zeros(problem.n_scores, dtype)
        row_bytes = (row_length(self.X) + 8 * problem.n_scores) * dtype.itemsize
        self._block_rows = max(_BLOCK_BYTES // row_bytes, 96)
        # Where they are small beside the data, the last call's scores save `curvature` a pass.
        small = 8 * problem.n_scores <= row_length(self.X)
        self._cached_scores = np.empty((n if small else 0, problem.n_scores), dtype)
        self._cached_x: np.ndarray | None = None

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the objective, and the gradient of all of it but the L1 penalty."""
        losses = (
            self._dense_loss_gradient if self._transposed is None else self._sparse_loss_gradient
        )
        value, gradient = losses(self.coefficients(x))
        self._cached_x = x if len(self._cached_scores) else None
        x = x.reshape(self.shape)
        shift = gradient[-1].copy() if self.problem.free_intercept else self._zeros
        value += _standardise(gradient, x, shift, self.mean, self.inverse_scale, self.l2, self.l1)
        return value, gradient.ravel()

    def l2_penalty(self, x: np.ndarray) -> float:
        """Return the L2 penalty."""
        x = x.reshape(self.shape)
        return float(np.einsum("jk,jk->j", x, x) @ self.l2[:, 0]) / 2

    def coefficients(self, x: np.ndarray) -> np.ndarray:
        """Return the matrix of coefficients and intercepts for the unstandardised columns."""
        params = x.reshape(self.shape) * self.inverse_scale
        if self.problem.free_intercept:
            params[-1] -= self.mean @ params[:-1]
        return params

    def curvature(self, x: np.ndarray, scores: slice | None = None) -> np.ndarray:
        """Return each row's second derivative in each of `scores`, or its mean over all."""
        params, problem = self.coefficients(x), self.problem
        result = np.empty((scores.stop - scores.start if scores else 1, len(self.weights)), x.dtype)

        def measure(start: int, stop: int) -> None:
            is_cached = x is self._cached_x
            values = (
                self._cached_scores[start:stop].copy()
                if is_cached
                else self._scores(params, start, stop)
            )
            weights = self.weights[start:stop]
            y = problem.y[start:stop]
            if problem.softmax:
                softmax_rows(values)
                values *= (1 - values) * weights[:, None]
            else:
                margin_losses(problem.loss, values, y, weights, True, self.problem.positive_weights)
            result[:, start:stop] = values[:, scores].T if scores else values.mean(axis=1)

        for_chunks(measure, len(self.weights), self._block_rows)
        return result

    def _scores(
        self, params: np.ndarray, start: int, stop: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        scores = np.empty((stop - start, self.shape[1]), params.dtype) if out is None else out
        bias = params[-1] if len(params) > self.n_features else self._zeros
        multiply(as_rows(self.X, start, stop), params[: self.n_features], bias, scores)
        return scores

    def _loss_and_residuals(self, scores: np.ndarray, start: int, stop: int) -> float:
        """Overwrite the scores with the loss's gradient in them, and return the loss."""
        y, weights = self.problem.y[start:stop], self.weights[start:stop]
        if len(self._cached_scores):
            self._cached_scores[start:stop] = scores
        if self.problem.softmax:
            return softmax_loss(scores, y, weights)
        return margin_losses(
            self.problem.loss, scores, y, weights, False, self.problem.positive_weights
        )

    def _dense_loss_gradient(self, params: np.ndarray) -> tuple[float, np.ndarray]:
        def block(start: int, stop: int) -> tuple[float, np.ndarray]:
            scores, part = self._scores(params, start, stop), np.empty_like(params)
            value = self._loss_and_residuals(scores, start, stop)
            multiply_transposed(self.X[start:stop], scores, part[: self.n_features])
            part[self.n_features :] = np.einsum("ik->k", scores)
            return value, part

        size = max(self._block_rows, 16 * self.shape[1])  # The parts stay small beside the data.
        values, parts = zip(*for_chunks(block, len(self.weights), size), strict=True)
        return sum(values), sum(parts[1:], parts[0])

    def _sparse_loss_gradient(self, params: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.empty((len(self.weights), self.shape[1]), params.dtype)

        def forward(start: int, stop: int) -> tuple[float, np.ndarray]:
            block = self._scores(params, start, stop, scores[start:stop])
            return self._loss_and_residuals(block, start, stop), np.einsum("ik->k", block)

        def backward(start: int, stop: int) -> None:
            multiply(
                as_rows(self._transposed, start, stop), scores, self._zeros, params[start:stop]
            )

        values, parts = zip(*for_chunks(forward, len(scores), self._block_rows), strict=True)
        # The gradient overwrites the coefficients, whose memory is already in the cache.
        for_chunks(backward, self.n_features, self.n_features // (2 * len(parts) - 1) + 1)
        params[self.n_features :] = sum(parts)
        return sum(values), params


@kernel
def _standardise(
    gradient: np.ndarray,
    x: np.ndarray,
    shift: np.ndarray,
    mean: np.ndarray,
    inverse_scale: np.ndarray,
    l2: np.ndarray,
    l1: np.ndarray,
) -> float:
    """Bring the losses' gradient to standardised columns, add L2's, and return both penalties."""
    penalty = 0.0
    for j in range(len(x)):
        centre = mean[j] if j < len(mean) else mean.dtype.type(0)
        scale, ridge, lasso = inverse_scale[j, 0], l2[j, 0], l1[j, 0]
        squares = magnitudes = x.dtype.type(0)
        for k in range(x.shape[1]):
            value = x[j, k]
            gradient[j, k] = (gradient[j, k] - centre * shift[k]) * scale + ridge * value
            squares += value * value
            magnitudes += abs(value)
        penalty += 0.5 * ridge * squares + np.float64(lasso) * magnitudes
    return penalty
