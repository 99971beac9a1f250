"""The proximal quasi-Newton step under an L1 penalty (Lee, Sun and Saunders, 2014).

The step d minimises g . d + d' B d / 2 + l1 * |x + d|_1. B is the approximate Hessian, corrected by
a BFGS update for each stored pair; each update adds one outer product and subtracts another.

Coordinate descent solves this subproblem. It gives exact zeros, and is not troubled by collinear
columns. It visits only the working set, the parameters that are or may become non-zero, so a sparse
model of wide data is cheap.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.lbfgs import LBFGS
from classwise.classifiers.linear.hessian import ApproximateHessian
from classwise.classifiers.linear.lasso_kernels import soft_threshold
from classwise.classifiers.linear.objective import SmoothObjective
from classwise.runtime.jit import kernel

_MAX_SWEEPS = 300
_MAX_PRODUCTS = 4e8


class _Subproblem(NamedTuple):
    """The quadratic model about `x`. Up to `vectors`, each array has a row per parameter."""

    x: np.ndarray
    gradient: np.ndarray
    l1: np.ndarray
    rows: np.ndarray  # With `scores`, each parameter's position in the matrix of parameters.
    scores: np.ndarray
    initial_diagonal: np.ndarray  # Of B, before and after the BFGS updates.
    diagonal: np.ndarray
    vectors: np.ndarray  # The outer products of the first half are added, the others subtracted.
    blocks: np.ndarray
    block_scale: float


def proximal_step(
    optimizer: LBFGS, objective: SmoothObjective, hessian: ApproximateHessian
) -> tuple[np.ndarray, float]:
    """Return the step to the model's minimum, and the objective's directional derivative."""
    working = _working_set(optimizer, objective)
    model = _subproblem(optimizer, objective, hessian, working)
    width = hessian.blocks.shape[1] if len(hessian.blocks) else 0
    n_sweeps = int(min(_MAX_PRODUCTS / (len(working) * (width + 128) + 1) + 1, _MAX_SWEEPS))
    new, block_products = model.x.copy(), np.zeros((objective.shape[1], width))
    _coordinate_descent(model, new, block_products, np.zeros(model.vectors.shape[1]), n_sweeps)
    step = np.zeros_like(optimizer.x)
    step[working] = new - model.x
    slope = float(model.gradient @ (new - model.x) + model.l1 @ (np.abs(new) - np.abs(model.x)))
    if objective.problem.softmax and not objective.problem.l2:
        x = optimizer.x.reshape(objective.shape)
        slope -= _centre_medians(x, step.reshape(x.shape), objective.l1)
    return step, slope


def _working_set(optimizer: LBFGS, objective: SmoothObjective) -> np.ndarray:
    """Return the parameters that are non-zero, have moved lately, or violate the KKT conditions."""
    working = (np.abs(optimizer.gradient.reshape(objective.shape)) > objective.l1).ravel()
    working |= optimizer.x != 0
    for slot in optimizer.history():
        working |= optimizer.steps[slot] != 0
    return np.flatnonzero(working)


def _subproblem(
    optimizer: LBFGS, objective: SmoothObjective, hessian: ApproximateHessian, working: np.ndarray
) -> _Subproblem:
    history, blocks = optimizer.history(), hessian.blocks
    rows, scores = np.divmod(working, objective.shape[1])
    steps = optimizer.steps[np.ix_(history, working)].astype(np.float64)
    changes = optimizer.changes[np.ix_(history, working)].astype(np.float64)
    if len(blocks):
        diagonal = blocks[scores % len(blocks), rows, rows]
        by_score = optimizer.steps[history].reshape(-1, *objective.shape).transpose(2, 0, 1)
        products = (by_score @ blocks)[scores, :, rows].T
    else:
        diagonal = hessian.diagonal[rows, 0]
        products = steps * diagonal
    scale, added, removed = _bfgs_updates(steps, changes, products)
    initial = scale * diagonal.astype(np.float64)
    diagonal = np.maximum(initial + np.sum(added**2 - removed**2, axis=0), 1e-6 * initial)
    vectors = np.ascontiguousarray(np.concatenate([added, removed]).T)
    x = optimizer.x[working].astype(np.float64)
    gradient = optimizer.gradient[working].astype(np.float64)
    l1 = objective.l1[rows, 0].astype(np.float64)
    return _Subproblem(x, gradient, l1, rows, scores, initial, diagonal, vectors, blocks, scale)


def _centre_medians(x: np.ndarray, step: np.ndarray, l1: np.ndarray) -> float:
    """Extend `step` so that each feature's median coefficient is zero; return the penalty saved.

    A softmax is invariant to the same shift in every class. The block-diagonal model does not know
    that, and would move only slowly in that direction.
    """
    n_classes = x.shape[1]
    rows = np.flatnonzero((2 * np.count_nonzero(x + step, axis=1) > n_classes) & (l1[:, 0] > 0))
    old = x[rows] + step[rows]
    medians = np.sort(old)[:, [(n_classes - 1) // 2, n_classes // 2]]
    new = old - np.clip(0, medians[:, :1], medians[:, 1:])
    step[rows] = new - x[rows]
    return float(np.sum(l1[rows] * (np.abs(old) - np.abs(new))))


def _bfgs_updates(
    steps: np.ndarray, changes: np.ndarray, products: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the initial Hessian's scale, and the vectors whose outer products update it.

    `products` are the steps times that Hessian.
    """
    added, removed = np.zeros_like(steps), np.zeros_like(steps)
    curvatures = np.einsum("ij,ij->i", steps, changes)
    expected = steps[-1] @ products[-1] if len(steps) else 0
    scale = float(curvatures[-1] / expected) if expected > 0 and curvatures[-1] > 0 else 1.0
    for i, step in enumerate(steps):
        product = scale * products[i] + (added[:i] @ step) @ added[:i]
        product -= (removed[:i] @ step) @ removed[:i]
        if min(model_curvature := product @ step, curvatures[i]) > 0:
            added[i] = changes[i] / np.sqrt(curvatures[i])
            removed[i] = product / np.sqrt(model_curvature)
    return scale, added, removed


@kernel
def _coordinate_descent(
    model: _Subproblem,
    new: np.ndarray,
    block_products: np.ndarray,
    projections: np.ndarray,
    n_sweeps: int,
) -> None:
    """Move `new` from `model.x` to the model's minimum.

    `block_products` tracks the blocks times the step, and `projections` the step's signed product
    with each of the vectors.
    """
    x, gradient, l1, rows, scores, initial_diagonal, diagonal, vectors, blocks, scale = model
    total_decrease, n_added = 0.0, len(projections) // 2
    for _ in range(n_sweeps):
        decrease = 0.0
        for p in range(len(x)):
            j, k = rows[p], scores[p]
            slope = block_products[k, j] if len(blocks) else initial_diagonal[p] * (new[p] - x[p])
            slope += gradient[p]
            for r in range(len(projections)):
                slope += vectors[p, r] * projections[r]
            value = soft_threshold(new[p] - slope / diagonal[p], l1[p] / diagonal[p])
            change = value - new[p]
            if change:
                new[p] = value
                decrease += diagonal[p] * change * change
                for r in range(len(projections)):
                    projections[r] += (change if r < n_added else -change) * vectors[p, r]
                block = k if len(blocks) > 1 else 0
                for c in range(block_products.shape[1]):
                    block_products[k, c] += scale * change * blocks[block, j, c]
        total_decrease += decrease
        if decrease <= 1e-5 * total_decrease:
            break
