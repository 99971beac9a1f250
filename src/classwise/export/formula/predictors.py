"""Each predictor's probabilities.

All arithmetic is in doubles. A network, Fourier features and an SVM work in float32, and so differ
from their exports by their own rounding.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from classwise.classifiers.trees.predict.traversal import LEAF
from classwise.export.backend import Axis, Intervals, Levels, Lookup, Matrix, Trees, hstack
from classwise.export.formula.features import Features
from classwise.export.formula.svm import svm_probabilities

_SATURATED = 40.0  # Beyond this, a sigmoid is within 1e-17 of its limit.


def _probabilities(scores: Matrix) -> Matrix:
    """Return the softmax of scores. A single one is the second class's, against 0 for the first."""
    return scores.backend.softmax(scores * np.array([0.0, 1.0]) if len(scores) == 1 else scores)


def _cos(angles: Matrix) -> Matrix:
    return (angles + math.pi / 2).apply("sin")  # Older ONNX Runtimes have no cosine of doubles.


def _shares(predictor: Any, features: Features) -> Matrix:
    return features.backend.constant(predictor.shares)


def _linear(predictor: Any, features: Features) -> Matrix:
    return _probabilities(features.product(predictor.coef, predictor.intercept))


def _discrete_bayes(predictor: Any, features: Features) -> Matrix:
    backend = features.backend
    if predictor.is_linear:
        return backend.softmax(features.product(predictor.coef, predictor.intercept))
    if (sizes := predictor.n_categories) is None:
        events = backend.apply("less", predictor.threshold, features.values)
    else:
        codes = features.values.floor()[np.repeat(np.arange(len(sizes)), sizes)]
        events = codes.apply("equal", np.concatenate(list(map(np.arange, sizes))))
    events = events.where(1.0, 0.0)
    return backend.softmax(backend.product(events, predictor.coef, predictor.intercept))


def _gaussian_bayes(predictor: Any, features: Features) -> Matrix:
    backend, X = features.backend, features.values
    distances = [
        backend.total(((X - means) * scales).apply("square"))
        for means, scales in zip(predictor.means, predictor.scales, strict=True)
    ]
    return backend.softmax(predictor.intercept - hstack(distances))


def _quadratic(predictor: Any, features: Features) -> Matrix:
    backend, X = features.backend, features.values
    distances = [
        backend.total(backend.product(X - means, whitening, np.zeros(len(X))).apply("square"))
        for means, whitening in zip(predictor.means, predictor.whitening, strict=True)
    ]
    return backend.softmax(predictor.intercept - hstack(distances) / 2)


def _fourier(predictor: Any, features: Features) -> Matrix:
    backend, count = features.backend, predictor.frequencies.shape[1]
    angles = backend.product(features.values, predictor.frequencies, np.zeros(count))
    angles = angles.apply("narrow")
    waves, scale = hstack([_cos(angles), angles.apply("sin")]), float(np.float32(count**-0.5))
    scores = (backend.product(waves, one.coef * scale, one.intercept) for one in predictor.outputs)
    return hstack(list(map(_probabilities, scores)))


def _sigmoid(z: Matrix) -> Matrix:
    return 1.0 / ((z * -1.0).clip(-_SATURATED, _SATURATED).apply("exp") + 1)


ACTIVATIONS: dict[str, Callable[[Matrix], Matrix]] = {
    "identity": lambda z: z,
    "logistic": _sigmoid,
    "tanh": lambda z: _sigmoid(z * 2) * 2 - 1,
    "relu": lambda z: z.apply("maximum", 0.0),
    "silu": lambda z: z * _sigmoid(z),
}


def _embedded(embedding: Any, X: Matrix) -> Matrix:
    """Return the three periodic embeddings of some of the columns."""
    frequency, phase, *weights = np.moveaxis(embedding.terms.astype(float), 1, 0)
    repeated = X[np.tile(embedding.columns, len(frequency))]
    cosines = _cos(repeated * (math.tau * frequency.ravel()) + math.tau * phase.ravel())
    return hstack([X.backend.total(cosines * one.ravel(), one.shape[1]) for one in weights])


def _mlp(predictor: Any, features: Features) -> Matrix:
    backend, X = features.backend, features.values
    if predictor.embedding is not None:
        X = hstack([X, _embedded(predictor.embedding, X)])
    *hidden, last = zip(predictor.coefs, predictor.intercepts, strict=True)
    for layer in hidden:
        X = ACTIVATIONS[predictor.activation](backend.product(X, *layer))
    scores = backend.product(X, *last)
    if predictor.multilabel:
        return hstack([_probabilities(scores[j]) for j in range(len(scores))])
    return _probabilities(scores)


def _trees(predictor: Any, features: Features) -> Matrix:
    columns: list[Any] = [None] * predictor.n_features
    cuts, sets = np.zeros(len(predictor.feature)), dict[int, np.ndarray]()
    for feature in np.unique(predictor.feature[predictor.feature != LEAF]).tolist():
        nodes, source = np.flatnonzero(predictor.feature == feature), features.source(feature)
        columns[feature] = source.column
        if source.by_cell is None:
            cuts[nodes] = features.cuts(feature, predictor.threshold[nodes])
        else:
            sets |= zip(nodes.tolist(), _goes_left(predictor, nodes, source.by_cell), strict=True)
    if predictor.n_trees:
        scores = features.backend.trees(Trees(predictor, columns, cuts, sets))
    else:
        scores = features.backend.constant(predictor.base)
    return scores / predictor.n_rounds if predictor.link == "mean" else _probabilities(scores)


def _goes_left(predictor: Any, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return (n_nodes, n_values), for nodes that test one feature of a category."""
    thresholds = predictor.threshold[nodes]
    if predictor.splits_on_category[nodes[0]]:
        bits = np.unpackbits(predictor.category_sets[thresholds.astype(int)], 1, bitorder="little")
        left = bits[:, np.nan_to_num(values).astype(int)] == 1
    else:
        left = values <= thresholds[:, None]
    return np.where(np.isnan(values), predictor.missing_left[nodes, None], left)


def additive_table(term: Any, effects: np.ndarray, features: Features) -> Lookup:
    """Return the look-up of `effects`, which have a cell for each of a term's."""
    from classwise.classifiers.additive.predictor import Axis as Bins
    from classwise.classifiers.additive.predictor import BinFinder

    axes: list[Axis] = []
    for position, axis in enumerate(term.axes):
        source = features.source(axis.feature)
        if source.by_cell is None:
            cuts = features.cuts(axis.feature, axis.thresholds)
            axes.append(Intervals(source.column, cuts, codes=axis.levels))
        else:
            bins = BinFinder([Bins(0, axis.thresholds, axis.levels)]).find(source.by_cell[:, None])
            effects = effects.take(bins[0], position)
            axes.append(Levels(source.column))
    return Lookup(tuple(axes), effects)


def _additive(predictor: Any, features: Features) -> Matrix:
    backend, width = features.backend, predictor.n_scores
    effects = backend.look_up([additive_table(t, t.effects, features) for t in predictor.terms])
    described = features.encoder.describe(features.inputs.layout)
    terms = (" × ".join(described[j].name for j in term.features) for term in predictor.terms)
    if width == 1:
        effects = backend.named(effects, [f"effect of {name}" for name in terms])
    return _probabilities(backend.total(effects, width) + predictor.intercept)


def scorecard_table(one: Any, values: np.ndarray, features: Features) -> Lookup:
    """Return the look-up of `values`, which have a row for each of a characteristic's bins."""
    source, bins = features.source(one.feature), one.bins
    if source.by_cell is not None:
        return Lookup((Levels(source.column),), values[bins.find(source.by_cell)])
    cuts = features.cuts(one.feature, np.nextafter(bins.edges, -np.inf))
    axis = Intervals(source.column, np.nextafter(cuts, np.inf), strict=True, codes=bins.levels)
    return Lookup((axis,), values[bins.slots])


def scorecard_points(predictor: Any, features: Features) -> Matrix:
    """Return each row's sum of points, a whole number."""
    backend, card = features.backend, predictor.characteristics
    points = backend.look_up([scorecard_table(one, one.points[:, None], features) for one in card])
    described = features.encoder.describe(features.inputs.layout)
    names = [f"points for {described[one.feature].name}" for one in card]
    return backend.named(backend.total(backend.named(points, names)), ["points"])


def _scorecard(predictor: Any, features: Features) -> Matrix:
    scale, points = predictor.scale, scorecard_points(predictor, features).apply("real")
    log_odds = (points - scale.points) * scale.slope - math.log(scale.odds)
    return _probabilities(log_odds * (1 if predictor.event else -1))


PREDICTORS: dict[str, Callable[[Any, Features], Matrix]] = {
    "shares": _shares,
    "linear": _linear,
    "discrete_bayes": _discrete_bayes,
    "gaussian_bayes": _gaussian_bayes,
    "quadratic": _quadratic,
    "fourier": _fourier,
    "kernel_svm": svm_probabilities,
    "mlp": _mlp,
    "trees": _trees,
    "additive": _additive,
    "scorecard": _scorecard,
}
"""The exporter of each kind of predictor, by its record's tag."""
