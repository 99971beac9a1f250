"""Exact SHAP values of an additive model's curves and pairs. It implements `exact.ScoreShap`.

A curve's effect is its value less the background's mean. With `E` a mean over the background,
the first feature of a pair `f` gets the mean of what it adds when it is known first and second,

    (E f(a, B) - E f(A, B)) / 2  +  (f(a, b) - E f(A, b)) / 2

and the second feature gets the rest.
"""

import numpy as np

from classwise.classifiers.additive.predictor import AdditivePredictor
from classwise.explain.cost import SECONDS_PER_OPERATION


class LookupShap:
    """For an `AdditivePredictor`. Each term becomes a table of effects for each of its features."""

    def __init__(self, predictor: AdditivePredictor, background: np.ndarray) -> None:
        self._predictor = predictor
        self.tables: list[dict[int, np.ndarray]] = []
        self.expected = predictor.intercept.copy()
        for term, cells in zip(predictor.terms, predictor.cells(background), strict=True):
            bins = np.unravel_index(cells, term.shares.shape)
            mean = term.effects[bins].mean(axis=0)
            self.expected += mean
            parts = [centred := term.effects - mean]
            if len(bins) == 2:
                given_first = centred[:, bins[1]].mean(axis=1, keepdims=True)
                first = (given_first + centred - centred[bins[0]].mean(axis=0)) / 2
                parts = [first, centred - first]
            flat = (part.reshape(-1, len(mean)) for part in parts)
            self.tables.append(dict(zip(term.features, flat, strict=True)))
        self.seconds = 20 * SECONDS_PER_OPERATION * len(self.tables) * len(self.expected)

    def effects(self, X: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        effects = np.zeros(X.shape)
        for tables, cells in zip(self.tables, self._predictor.cells(X), strict=True):
            for feature, table in tables.items():
                effects[:, feature] += (table[cells] * multipliers).sum(axis=1)
        return effects
