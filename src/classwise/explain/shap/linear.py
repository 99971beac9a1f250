"""Linear SHAP (Lundberg and Lee, 2017), for scores that are a sum of one term per feature.

    effect of feature j = term_j(x_j) - the background's mean of term_j

A linear model is the case `term_j(x) = coef_j * x`. Both classes implement `exact.ScoreShap`.
"""

from typing import Any

import numpy as np

from classwise.explain.cost import SECONDS_PER_OPERATION


class LinearShap:
    """For a predictor that `is_linear`: its scores are `X @ coef + intercept`."""

    def __init__(self, predictor: Any, background: np.ndarray) -> None:
        self._coef = predictor.coef
        self._means = background.mean(axis=0, dtype=np.float64)
        self.expected = self._means @ self._coef + predictor.intercept
        self.seconds = SECONDS_PER_OPERATION * (self._coef.size / 10 + 10 * len(self._means))

    def effects(self, X: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        return (X - self._means) * (multipliers @ self._coef.T)


class AdditiveShap:
    """For a predictor whose score `k` is `intercept[k] + score_terms(X, k).sum(axis=1)`."""

    def __init__(self, predictor: Any, background: np.ndarray) -> None:
        self._terms = predictor.score_terms
        scores = range(len(predictor.intercept))
        self._mean_terms = np.array([self._terms(background, k).mean(axis=0) for k in scores])
        self.expected = predictor.intercept + self._mean_terms.sum(axis=1)
        self.seconds = 10 * SECONDS_PER_OPERATION * self._mean_terms.size

    def effects(self, X: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        effects = np.zeros(X.shape)
        for k, means in enumerate(self._mean_terms):
            effects += multipliers[:, [k]] * (self._terms(X, k) - means)
        return effects
