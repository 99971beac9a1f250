"""Candidates of k-nearest neighbours."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from classwise.classifiers.neighbors.estimators import KNeighborsClassifier
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate


class NeighborsSweep(ParameterSweep):
    """Values of K, all from one neighbour search."""

    parameter, keyword = "K", "n_neighbors"
    calibrated = True
    chart = "The choice of K", "Of the values tried, K = {best:g} was taken."

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        fitted = estimator.set_params(n_neighbors=1).fit(train.X, train.y)
        return replace(fitted.predictor_, smoothing=0.5, row_weights=train.weight)

    def supports_weights(self, estimator: Any) -> bool:
        return True

    def n_fitted(self, state: Any) -> int:
        return len(self.values)

    def predictor(self, state: Any, index: int) -> Any:
        return replace(state, n_neighbors=min(self.values[index], len(state.y)))

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        return list(state.predict_proba_by_k(X, [min(k, len(state.y)) for k in self.values]))


def _table(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("robust", "onehot", max_onehot=8)
    row_seconds = size.scored_rows * (3e-10 + 2e-11 * size.width(encoding))
    for share in (QUICK_SHARE, 0.1):
        view, seconds = size.affordable(encoding, share, row_seconds)
        max_k = max(1, (view.max_rows or size.rows) // 3)
        ks = tuple(k for k in (1, 3, 5, 9, 15, 25, 40, 64) if k <= max_k)
        estimator = KNeighborsClassifier(weights="distance")
        seconds += size.scored_rows * ks[-1] * 1e-7
        yield Candidate("", estimator, view, seconds, NeighborsSweep(ks), joint=True)


KNN = SearchSpace(_table)
