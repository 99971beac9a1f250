"""The convex problem that logistic regression and the linear SVM hand to a solver."""

from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.losses import LOG


@dataclass(frozen=True)
class Problem:
    """Minimise the weighted sum of losses, plus `l2 / 2 * |coef|^2 + l1 * |coef|_1`.

    Several classes share a softmax under the `LOG` loss, and otherwise each stands against the
    rest. The intercept is the coefficient of a constant column of `intercept_scaling`, and is
    penalised as one: 0 means no intercept, and infinity a free one. See `weigh_against_rest` for
    `own_weights`.
    """

    X: Matrix
    y: np.ndarray
    n_classes: int
    weights: np.ndarray | None
    loss: int
    l2: float
    l1: float
    intercept_scaling: float
    own_weights: np.ndarray | None = None

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def own_factors(self) -> np.ndarray:
        return np.ones(self.n_scores) if self.own_weights is None else self.own_weights

    @property
    def softmax(self) -> bool:
        return self.loss == LOG and self.n_classes > 2

    @property
    def is_ridge(self) -> bool:
        return self.l2 > 0 and not self.l1

    @property
    def free_intercept(self) -> bool:
        return self.intercept_scaling == np.inf


@dataclass(frozen=True)
class Fit:
    """A solver's answer; `converged` is false if it ran out of iterations."""

    predictor: LinearPredictor
    n_iter: int
    converged: bool


def settled_gradient(l2: float, squares: float, tol: float) -> float:
    """Return the squared gradient that proves coefficients, whose `squares` sum so, near enough.

    They lie within the gradient's length over `l2` of the best, however badly the problem is
    conditioned. This holds that to `sqrt(10 * tol)` of their own length. A share of the objective
    would not do: heavy rows, or rows that no model gets right, hide all the others in it.
    """
    return 10 * tol * l2**2 * squares
