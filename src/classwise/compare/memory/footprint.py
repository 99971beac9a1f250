"""Upper bounds on the memory that a candidate takes, in bytes.

The constants come from tracing each family's allocations on long, wide, categorical, textual,
many-class and multi-label data. `tests/compare/memory` traces them again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from classwise.compare.families.size import ProblemSize
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding
from classwise.features.encoders.summary import SAMPLE_ROWS

_MB = 1_000_000
_ANY_TRIAL = 10 * _MB
_DERIVED_SEARCH = 80 * _MB
_MAX_HESSIAN_WIDTH, _MAX_HESSIAN_CELLS = 1_600, 1 << 25  # As in `classifiers/linear/hessian.py`.


class Footprint(NamedTuple):
    """What one trial takes at its `peak`, and leaves as its `model` and its cached `matrix`."""

    peak: float
    model: float
    matrix: float


@dataclass(frozen=True)
class _Fit:
    """One fit's dimensions. A row stores `width` of the `features`: all, unless it is sparse."""

    estimator: Any
    sweep: Any
    rows: int
    scored_rows: int
    features: float
    width: float
    n_classes: tuple[int, ...]

    @property
    def scores(self) -> int:
        return sum(k if k > 2 else 1 for k in self.n_classes)

    @property
    def values(self) -> int:
        return len(self.sweep.values)

    @property
    def cells(self) -> float:
        return self.rows * self.width


def footprint(candidate: Candidate, size: ProblemSize, n_threads: int) -> Footprint:
    """Return the memory of one trial on a fold of this `size`, whose outputs share `n_threads`."""
    encoding, n_numbers = candidate.view.encoding, max(size.numbers, size.wide_numbers)
    size = replace(size, numbers=min(n_numbers, encoding.screen or n_numbers))
    rows = min(size.rows, candidate.view.max_rows or size.rows)
    all_rows, width = rows + size.scored_rows, size.width(encoding)
    is_sparse = encoding.categories == "sparse" or (size.texts and encoding.reduce is None)
    features = _sparse_features(encoding, size, rows) if is_sparse else width
    outputs = size.n_classes if candidate.joint else (max(size.n_classes),)
    n_fits = size.outputs // len(outputs)
    fit = _Fit(
        candidate.estimator, candidate.sweep, rows, size.scored_rows, features, width, outputs
    )
    work, model = _FAMILIES.get(candidate.family, _unknown)(fit)

    matrix = all_rows * width * (8 if is_sparse else 5)
    table_row: float = 8 * n_numbers + 12 * len(size.levels) + 12 * sum(size.dense_blocks)
    table_row += size.terms * (8 if encoding.reduce is None else 32) + 16 * size.outputs + 100
    encoding_work = all_rows * table_row + matrix + 20 * min(rows, SAMPLE_ROWS) * size.numbers
    if encoding.arithmetic or encoding.rotation:
        encoding_work += _DERIVED_SEARCH
    encoder = _encoder_bytes(encoding, size, rows) + 50 * n_numbers
    probabilities = 24 * fit.values * size.scored_rows * sum(size.n_classes)
    fitting = min(n_fits, n_threads) * work + n_fits * model + probabilities
    peak = _ANY_TRIAL + matrix + encoder + max(encoding_work, fitting)
    return Footprint(peak, n_fits * model + encoder, matrix)


def _sparse_features(encoding: Encoding, size: ProblemSize, rows: int) -> float:
    levels = (
        sum(size.levels) + encoding.crosses * rows / 4 if encoding.categories == "sparse" else 0
    )
    return size.width(encoding) + size.texts * encoding.max_terms + levels


def _encoder_bytes(encoding: Encoding, size: ProblemSize, rows: int) -> float:
    crosses = encoding.crosses + (size.numbers if encoding.repeated_numbers else 0)
    levels = sum(min(k, rows) for k in size.levels) + crosses * rows
    per_number = {"quantile": 1_100, "piecewise": 600}.get(encoding.numbers, 100)
    components = (encoding.reduce or 0) * (30_000 * size.texts + 8 * sum(size.dense_blocks))
    return levels * (20 + 4 * min(size.scores, 8)) + per_number * size.numbers + components


# Each of these returns what a fit works in, and what its model keeps.


def _linear(fit: _Fit, features: float | None = None) -> tuple[float, float]:
    features = features or fit.features
    weights = 8 * features * fit.scores
    history = min(50 * weights, 45 * _MB)
    blocks = fit.scores if fit.scores * features**2 <= _MAX_HESSIAN_CELLS else 1
    hessian = (16 + 8 * blocks) * features**2 if features <= _MAX_HESSIAN_WIDTH else 0
    rows = fit.rows * (24 * fit.scores + 60) + 4 * min(fit.cells, 5 * _MB)
    return 12 * weights + history + hessian + rows, fit.values * weights


def _bayes(fit: _Fit) -> tuple[float, float]:
    weights = 8 * fit.features * sum(fit.n_classes)
    return 3 * weights + 16 * fit.rows + 8 * fit.cells, 2 * fit.values * weights


def _discriminant(fit: _Fit) -> tuple[float, float]:
    means = 8 * fit.features * sum(fit.n_classes)
    quadratic = means * fit.features if fit.values > 1 else 0
    return 26 * fit.features**2 + 8 * fit.cells + 6 * means + 4 * quadratic, 2 * means + quadratic


def _fourier(fit: _Fit) -> tuple[float, float]:
    features = 2 * fit.sweep.n_frequencies
    work, model = _linear(fit, features)
    frequencies = 2 * features * fit.features
    mapped = 4.5 * features * max(fit.rows, fit.scored_rows)
    return work + mapped + 8 * fit.cells + 2 * frequencies, model + frequencies


def _additive(fit: _Fit) -> tuple[float, float]:
    bins = fit.features * min(256, fit.rows + 2)
    pair_bins = 1_000 * min(fit.estimator.interactions, fit.features**2 / 2)
    work = 250 * (bins + pair_bins) * fit.scores + fit.rows * (260 * fit.scores + 400)
    return work + 8 * fit.cells, (bins + pair_bins) * (16 * fit.scores + 16)


def _scorecard(fit: _Fit) -> tuple[float, float]:
    return 26 * fit.cells + 2_000 * fit.features, _MB


def _trees(fit: _Fit) -> tuple[float, float]:
    """The leaves of one class each, which a fully grown tree has, share their probabilities."""
    estimator, classes = fit.estimator, sum(fit.n_classes)
    n_trees = getattr(estimator, "n_estimators", None)
    leaves = min(fit.rows / estimator.min_samples_leaf, estimator.max_leaf_nodes or fit.rows)
    is_pure = n_trees and estimator.min_samples_leaf == 1 and len(fit.n_classes) == 1
    model = (n_trees or fit.values + 1) * leaves * (50 + (0 if is_pure else 8 * classes))
    work = 8 * fit.cells + 100 * fit.rows + 4_000 * fit.features + leaves * 32 * classes
    return work + model / 2, model


def _boosting(fit: _Fit) -> tuple[float, float]:
    estimator = fit.estimator
    leaves, groups = estimator.max_leaf_nodes, min(fit.scores, estimator.sketch_size)
    histogram = 8 * groups * fit.features * (min(estimator.max_bins, fit.rows) + 1)
    pool = histogram * leaves
    if not estimator.symmetric:
        pool = min(pool, 70 * _MB)
    model = fit.sweep.values[-1] * leaves * (50 + 9 * fit.scores)
    rows = (fit.rows + fit.scored_rows) * (100 + 20 * fit.scores + 4 * fit.width)
    return pool + 12 * histogram + 8_000 * fit.features + rows + 2 * model, model


def _svm(fit: _Fit) -> tuple[float, float]:
    k = max(fit.n_classes)
    cache = min(4 * fit.rows**2, fit.estimator.cache_size * 2**20)
    model = fit.values * (4 * fit.cells + 8 * k * fit.rows + 20 * k**2)
    return 1.4 * cache + 12 * fit.cells + 700 * k**2 + 10 * _MB, model


def _knn(fit: _Fit) -> tuple[float, float]:
    neighbours = 45 * fit.scored_rows * fit.sweep.values[-1]
    return neighbours + 12 * fit.cells, 4 * fit.cells + 8 * fit.rows * len(fit.n_classes)


def _mlp(fit: _Fit) -> tuple[float, float]:
    params = fit.estimator.get_params()
    inputs = fit.features * (1 + 2 * params.get("n_frequencies", 0))
    layers = [inputs, *np.ravel(params["hidden_layer_sizes"]), fit.scores]
    weights = 4 * sum(a * b for a, b in pairwise(layers))
    activations = 4_000 * params.get("n_members", 1) * (sum(layers) - fit.features + fit.width)
    return 7 * weights + activations + 100 * fit.rows, fit.values * weights


def _unknown(fit: _Fit) -> tuple[float, float]:
    """A guess, for a user's own classifier: a few copies of its rows."""
    return 32 * fit.cells, 8 * fit.cells


_FAMILIES: dict[str, Callable[[_Fit], tuple[float, float]]] = {
    **dict.fromkeys(("logistic", "linear_svm", "sgd"), _linear),
    **dict.fromkeys(("tree", "forest", "extra_trees"), _trees),
    "bayes": _bayes,
    "discriminant": _discriminant,
    "fourier": _fourier,
    "additive": _additive,
    "scorecard": _scorecard,
    "boosting": _boosting,
    "svm": _svm,
    "knn": _knn,
    "mlp": _mlp,
}
