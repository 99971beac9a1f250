"""The step under an L1 penalty: coordinate descent on a quadratic model of the smooth part.

The model's Hessian is the approximate one, corrected by a BFGS update for each remembered step;
each update adds one outer product and subtracts another. Coordinate descent gives exact zeros, and
is not troubled by collinear columns. It works only on the parameters that are or may become
non-zero, so a sparse model of wide data is cheap.
"""

import numpy as np

from classwise.classifiers.lbfgs import LBFGS
from classwise.classifiers.linear.hessian import Hessian
from classwise.classifiers.linear.lasso_model import shrink
from classwise.classifiers.linear.objective import Objective
from classwise.runtime.jit import kernel

_MAX_SWEEPS = 300
_MAX_PRODUCTS = 4e8


def proximal_step(
    search: LBFGS, objective: Objective, hessian: Hessian
) -> tuple[np.ndarray, float]:
    """Return the step to the minimum of the model, and the objective's rate of change along it."""
    history = search.history()
    working = (np.abs(search.gradient.reshape(objective.shape)) > objective.l1).ravel()
    for vector in (search.x, *(search.steps[slot] for slot in history)):
        working |= vector != 0
    at = np.flatnonzero(working)
    rows, scores = np.divmod(at, objective.shape[1])
    x, gradient, l1 = (
        v.astype(np.float64) for v in (search.x[at], search.gradient[at], objective.l1[rows, 0])
    )
    steps, changes = (
        part[np.ix_(history, at)].astype(np.float64) for part in (search.steps, search.changes)
    )
    if len(hessian.blocks):
        diagonal = hessian.blocks[scores % len(hessian.blocks), rows, rows]
        spread = search.steps[history].reshape(-1, *objective.shape).transpose(2, 0, 1)
        products = (spread @ hessian.blocks)[scores, :, rows].T
    else:
        diagonal = hessian.diagonal[rows, 0]
        products = steps * diagonal
    size, added, removed = _updates(steps, changes, products)
    first = size * diagonal.astype(np.float64)
    diagonal = np.maximum(first + np.sum(added**2 - removed**2, axis=0), 1e-6 * first)
    vectors = np.ascontiguousarray(np.concatenate([added, removed]).T)
    width = hessian.blocks.shape[1] * bool(len(hessian.blocks))
    n_sweeps = int(min(_MAX_PRODUCTS / (len(at) * (width + 128) + 1) + 1, _MAX_SWEEPS))
    new, pulls = x.copy(), np.zeros((objective.shape[1], width))
    model = hessian.blocks, size, first, diagonal, vectors
    _sweep(new, x, gradient, l1, rows, scores, *model, pulls, np.zeros(vectors.shape[1]), n_sweeps)
    step = np.zeros_like(search.x)
    step[at] = new - x
    rate = float(gradient @ (new - x) + l1 @ (np.abs(new) - np.abs(x)))
    if objective.problem.softmax and not objective.problem.l2:
        rate -= _level(
            search.x.reshape(objective.shape), step.reshape(objective.shape), objective.l1
        )
    return step, rate


def _level(x: np.ndarray, step: np.ndarray, l1: np.ndarray) -> float:
    """Extend `step` so that each feature's median coefficient is zero; return the penalty saved.

    A softmax does not notice the same change in every class, but the model, which takes the
    classes one by one, expects it to cost, and would only creep that way.
    """
    n_classes = x.shape[1]
    rows = np.flatnonzero((2 * np.count_nonzero(x + step, axis=1) > n_classes) & (l1[:, 0] > 0))
    old = x[rows] + step[rows]
    middle = np.sort(old)[:, [(n_classes - 1) // 2, n_classes // 2]]
    new = old - np.clip(0, middle[:, :1], middle[:, 1:])
    step[rows] = new - x[rows]
    return float(np.sum(l1[rows] * (np.abs(old) - np.abs(new))))


def _updates(
    steps: np.ndarray, changes: np.ndarray, products: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the factor for the first Hessian, and the vectors of the products to add and remove.

    `products` are the steps times that Hessian.
    """
    added, removed = np.zeros_like(steps), np.zeros_like(steps)
    curvatures = np.einsum("ij,ij->i", steps, changes)
    expected = steps[-1] @ products[-1] if len(steps) else 0
    size = float(curvatures[-1] / expected) if expected > 0 and curvatures[-1] > 0 else 1.0
    for i, step in enumerate(steps):
        image = (
            size * products[i] + (added[:i] @ step) @ added[:i] - (removed[:i] @ step) @ removed[:i]
        )
        if min(believed := image @ step, curvatures[i]) > 0:
            added[i], removed[i] = changes[i] / np.sqrt(curvatures[i]), image / np.sqrt(believed)
    return size, added, removed


@kernel
def _sweep(
    new: np.ndarray,
    x: np.ndarray,
    gradient: np.ndarray,
    l1: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    blocks: np.ndarray,
    size: float,
    first: np.ndarray,
    diagonal: np.ndarray,
    vectors: np.ndarray,
    pulls: np.ndarray,
    overlaps: np.ndarray,
    n_sweeps: int,
) -> None:
    """Move `new` from `x` to the model's minimum.

    `pulls` follows the blocks times the step, and `overlaps` its signed product with each vector.
    """
    gained, half = 0.0, len(overlaps) // 2
    for _ in range(n_sweeps):
        gain = 0.0
        for p in range(len(x)):
            j, k = rows[p], scores[p]
            slope = gradient[p] + (pulls[k, j] if len(blocks) else first[p] * (new[p] - x[p]))
            for r in range(len(overlaps)):
                slope += vectors[p, r] * overlaps[r]
            value = shrink(new[p] - slope / diagonal[p], l1[p] / diagonal[p])
            change = value - new[p]
            if change:
                new[p] = value
                gain += diagonal[p] * change * change
                for r in range(len(overlaps)):
                    overlaps[r] += (change if r < half else -change) * vectors[p, r]
                block = k if len(blocks) > 1 else 0
                for c in range(pulls.shape[1]):
                    pulls[k, c] += size * change * blocks[block, j, c]
        gained += gain
        if gain <= 1e-5 * gained:
            break
