"""Candidates of logistic regression on random Fourier features.

They approximate the RBF kernel, as the SVM's do, but hold no training rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone

from classwise.classifiers.fourier.predictor import (
    FourierPredictor,
    fourier_features,
    predict_together,
)
from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.compare.families import documents
from classwise.compare.families.search_space import SearchSpace, Template, fit_jointly
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding
from classwise.runtime.pool import parallel_map

_MAX_ITER = 25
_MAX_FREQUENCY_CELLS = 500_000  # Bounds the saved model on wide tables.
_MAX_TABLE_CELLS, _MAX_DOCUMENT_CELLS = 32_000_000, 128_000_000  # Of one fit's features.


class FourierFeatures(TransformerMixin, BaseEstimator):
    """Random Fourier features of an RBF kernel. `gamma` is in units of 1 / a row's variance."""

    def __init__(self, gamma: float, n_frequencies: int, random_state: int | None) -> None:
        self.gamma, self.n_frequencies, self.random_state = gamma, n_frequencies, random_state

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        variance = float(X.var(axis=0).sum()) or 1.0
        rng = np.random.default_rng(self.random_state)
        self.frequencies_ = rng.standard_normal((X.shape[1], self.n_frequencies), np.float32)
        self.frequencies_ *= (2 * self.gamma / variance) ** 0.5
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return fourier_features(X, self.frequencies_)


@dataclass(frozen=True)
class FourierPath(ParameterSweep):
    """Warm-started values of C, on `FourierFeatures`."""

    gamma: float = 1.0
    n_frequencies: int = 256

    parameter = keyword = "C"
    keeps_constraints = False

    def steps(self, estimator: Any) -> list[Any]:
        return [self._features(estimator), *super().steps(estimator.set_params(warm_start=False))]

    def _features(self, estimator: Any) -> FourierFeatures:
        return FourierFeatures(self.gamma, self.n_frequencies, estimator.random_state)

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        frequencies = self._features(estimator).fit(train.X).frequencies_
        mapped = replace(train, X=fourier_features(train.X, frequencies))

        def fit_path(y: np.ndarray) -> list[Any]:
            rows, model = replace(mapped, y=y), clone(estimator)
            return [rows.fit(model.set_params(C=C)).predictor_ for C in self.values]

        paths = parallel_map(fit_path, train.y.reshape(len(train.y), -1).T)
        return tuple(FourierPredictor(frequencies, outputs) for outputs in zip(*paths, strict=True))

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        return predict_together(list(state), X)


def _candidate(
    size: ProblemSize,
    encoding: Encoding,
    share: float,
    gamma: float,
    n_frequencies: int,
    Cs: tuple[float, ...],
) -> Candidate:
    width = size.width(encoding)
    n_frequencies = max(16, min(n_frequencies, int(_MAX_FREQUENCY_CELLS / width)))
    fitting = len(Cs) * (1.4e-8 * size.outputs + 3e-9 * size.scores)
    row_seconds = n_frequencies * (4e-9 + 6e-11 * width + fitting)
    max_cells = _MAX_DOCUMENT_CELLS if size.is_document else _MAX_TABLE_CELLS
    max_seconds = row_seconds * max_cells / (2 * n_frequencies)
    bounded = replace(size, core_seconds=min(size.core_seconds, max_seconds / share))
    view, seconds = bounded.affordable(encoding, share, row_seconds)
    name = f"{2 * n_frequencies} features, width={gamma**-0.5:.2g}"
    if encoding.numbers == "quantile":
        name += ", ranks"
    estimator = LogisticRegression(warm_start=True, tol=1e-4, max_iter=_MAX_ITER)
    return Candidate(name, estimator, view, seconds, FourierPath(Cs, gamma, n_frequencies))


def _table(size: ProblemSize) -> Iterator[Candidate]:
    yield _candidate(size, size.encoding("standard", "onehot"), QUICK_SHARE, 0.4, 128, (3, 30))


def _configured(size: ProblemSize, numbers: str, gamma: float) -> Candidate:
    """A wide kernel needs few frequencies and a weak penalty, and a narrow one the opposite."""
    Cs = (10, 100, 1000) if gamma < 0.3 else (4, 40)
    return _candidate(
        size, size.encoding(numbers, "onehot"), 0.08, gamma, 256 + 128 * (gamma > 0.3), Cs
    )


def _multilabel(size: ProblemSize) -> Iterator[Candidate]:
    standard, ranks = size.encoding("standard", "onehot"), size.encoding("quantile", "onehot")
    yield _candidate(size, standard, 3 * QUICK_SHARE, 0.5, 256, (3,))
    yield _candidate(size, standard, 0.15, 1.5, 1024, (6,))
    yield _candidate(size, ranks, 0.1, 0.7, 512, (3, 12))


def _dense(size: ProblemSize) -> Iterator[Candidate]:
    def quick(sample: ProblemSize) -> Iterator[Candidate]:
        yield _candidate(sample, documents.COMPONENTS, QUICK_SHARE, 0.3, 256, (100,))

    yield documents.first_on_shared_sample(quick, size)
    yield _candidate(size, documents.COMPONENTS, 0.3, 0.4, 1024, (30, 200))


FOURIER = SearchSpace(
    _table,
    dense=_dense,
    multilabel=_multilabel,
    multi_output=fit_jointly,
    templates={
        "rbf": Template(
            _configured, {"numbers": ["standard", "quantile"], "gamma": [0.05, 0.2, 0.7]}
        )
    },
)
