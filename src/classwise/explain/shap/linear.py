"""Exact contributions of encoded features, for the predictors that have them."""

from typing import Any

import numpy as np

from classwise.classifiers.bayes.predictor import DiscretePredictor, GaussianPredictor
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.explain.shap.link import log_softmax, through_softmax
from classwise.explain.shap.tree import TreeShap

_SECONDS_A_STEP = 1e-9


def dense(X: Any) -> np.ndarray:
    """Return a dense or sparse matrix as an array."""
    return X if isinstance(X, np.ndarray) else X.toarray()


class Scorer:
    """Splits the change of a predictor's probabilities, from those of the scores `expected`.

    `seconds` is about the work for one row.
    """

    expected: np.ndarray
    seconds: float

    def __init__(self, predictor: Any) -> None:
        self.predictor = predictor

    def start(self) -> np.ndarray:
        """Return the probabilities that the effects start from."""
        return np.exp(_log_probabilities(self.expected[None]))[0]

    def effects(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        """Return (n_rows, n_features) that add up to `slopes` times the probabilities' change."""
        logs = map(_log_probabilities, (self.expected[None], self.predictor.scores(X)))
        return self._split(dense(X), through_softmax(slopes, *logs)[:, -len(self.expected) :])

    def _split(self, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def _log_probabilities(scores: np.ndarray) -> np.ndarray:
    """A lone score is the second class's, against 0 for the first."""
    return log_softmax(np.pad(scores, ((0, 0), (int(scores.shape[1] == 1), 0))))


class _Linear(Scorer):
    def __init__(self, predictor: Any, background: Any) -> None:
        super().__init__(predictor)
        self._centre = dense(background).mean(axis=0, dtype=np.float64)
        self.expected = self._centre @ predictor.coef + predictor.intercept
        self.seconds = _SECONDS_A_STEP * (predictor.coef.size / 10 + 10 * len(self._centre))

    def _split(self, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return (X - self._centre) * (slopes @ self.predictor.coef.T)


class _Gaussian(Scorer):
    def __init__(self, predictor: GaussianPredictor, background: Any) -> None:
        super().__init__(predictor)
        classes = range(predictor.n_classes)
        self._usual = np.array([self._terms(background, k).mean(axis=0) for k in classes])
        self.expected = predictor.intercept + self._usual.sum(axis=1)
        self.seconds = 10 * _SECONDS_A_STEP * self._usual.size

    def _terms(self, X: np.ndarray, k: int) -> np.ndarray:
        return -(((X - self.predictor.means[k]) * self.predictor.scales[k]) ** 2)

    def _split(self, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        effects = np.zeros(X.shape)
        for k, usual in enumerate(self._usual):
            effects += slopes[:, [k]] * (self._terms(X, k) - usual)
        return effects


class _Boosted(Scorer):
    def __init__(self, predictor: TreePredictor) -> None:
        super().__init__(predictor)
        self._shap = TreeShap(predictor)
        self.expected = self._shap.expected
        leaves = len(predictor.feature) * predictor.values.shape[1] / 10
        self.seconds = _SECONDS_A_STEP * (self._shap.steps + leaves)

    def _split(self, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self._shap.effects(X, slopes)


class _Averaged(_Boosted):
    """A tree or a forest, whose scores over the number of trees are probabilities already."""

    def start(self) -> np.ndarray:
        return self.expected / self.predictor.n_rounds

    def effects(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        return self._split(dense(X), slopes / self.predictor.n_rounds)


def scorer_of(predictor: Any, background: Any) -> Scorer | None:
    """Return a predictor's scorer, given the encoded background, or None if it has none."""
    match predictor:
        case TreePredictor():
            return _Averaged(predictor) if predictor.link == "mean" else _Boosted(predictor)
        case LinearPredictor() | DiscretePredictor(threshold=None, n_categories=None):
            return _Linear(predictor, background)
        case GaussianPredictor():
            return _Gaussian(predictor, background)
    return None
