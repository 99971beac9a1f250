"""The convex problem that logistic regression and the linear SVM hand to a solver."""

from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.losses import LOG


@dataclass(frozen=True)
class LinearProblem:
    """Minimise `sum(weights * loss(X @ coef + intercept, y)) + l2 / 2 * |coef|^2 + l1 * |coef|_1`.

    With more than two classes, the `LOG` loss is multinomial and the others are one-vs-rest. There,
    `positive_weights[k]` scales the weights of class k's rows in the binary problem of class k.

    As in LIBLINEAR, the intercept is the coefficient of a constant column of `intercept_scaling`,
    and is penalised as one: 0 means no intercept, and infinity a free (unpenalised) one.
    """

    X: Matrix
    y: np.ndarray
    n_classes: int
    weights: np.ndarray | None
    loss: int
    l2: float
    l1: float
    intercept_scaling: float
    positive_weights: np.ndarray

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def softmax(self) -> bool:
        return self.loss == LOG and self.n_classes > 2

    @property
    def is_ridge(self) -> bool:
        return self.l2 > 0 and not self.l1

    @property
    def free_intercept(self) -> bool:
        return self.intercept_scaling == np.inf

    def binary_subproblem(self, score: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask of the positive rows and the row weights of one one-vs-rest score."""
        positive = self.y == (1 if self.n_scores == 1 else score)
        weights = np.where(positive, self.positive_weights[score], 1)
        return positive, weights if self.weights is None else weights * self.weights


@dataclass(frozen=True)
class SolverResult:
    """A solver's answer; `converged` is false if it ran out of iterations."""

    predictor: LinearPredictor
    n_iter: int
    converged: bool
