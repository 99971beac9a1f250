"""Candidates of the multi-layer perceptron.

An *averaged* network trains at a constant rate and keeps a moving average of its weights. Each
epoch then gives a finished model, so one fit serves every number of epochs, and validation chooses
it. An *annealed* one lowers its rate to zero over a fixed number of epochs. The first is better
alone, and the second, which may overfit, often adds as much to an ensemble.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from classwise.classifiers.mlp.estimator import MLPClassifier
from classwise.classifiers.mlp.layout import EMBEDDING_SIZE
from classwise.classifiers.mlp.weights import Weights
from classwise.compare.families import documents
from classwise.compare.families.search_space import SearchSpace, Template, fit_jointly
from classwise.compare.families.size import QUICK_SHARE, CandidateSource, ProblemSize
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.compare.validation.truth import MIN_PROBABILITY
from classwise.features.encode import Encoding

_MIN_EPOCHS = 4
_MANY_ROWS = 3_000
_NOISY_EFFECTIVE_ROUNDS = 8.0  # Boosting that converges this soon shows that the data is noisy.
_MAX_EPOCHS, _LIKELY_EPOCHS = 150, 70  # Of an averaged network, which the pilots may stop.
_EPOCH_RATIO = 1.5  # Between the values of a sweep.
_INVERSE_TEMPERATURES = np.geomspace(0.25, 1.5, 9)
_MAX_PILOT_CELLS = 30_000
# An ensemble keeps a network for each fold, so their sizes bound that of the saved model.
_FEW_ROWS, _MAX_WEIGHTS_FOR_FEW_ROWS, _MAX_WEIGHTS = 2_000, 30_000, 120_000


class EpochsSweep(ParameterSweep):
    """Numbers of epochs, all from one fit.

    A network grows overconfident while it still learns to rank. So both the pilots' stop and the
    choice go by the loss after temperature scaling.
    """

    parameter, keyword = "epochs", "max_iter"
    early_stopping = True

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        predictors, losses = [], []

        def monitor(epoch: int, weights: Callable[[], Weights]) -> bool:
            if epoch not in self.values:
                return False
            predictors.append(weights().predictor(estimator.activation, estimator._multilabel))
            if validation is None:
                return False
            losses.append(_scaled_loss(predictors[-1], estimator.classes_, validation))
            # A small fold is noisy, so it takes a rise of some nats in all to stop.
            return min(losses[-2:]) > min(losses) + 2 / len(validation.y)

        estimator.set_params(max_iter=self.values[-1])._fit(train.X, train.y, train.weight, monitor)
        return tuple(predictors)


def _scaled_loss(predictor: Any, classes: np.ndarray, rows: EncodedRows) -> float:
    """Return the log loss at the best of several temperatures, on rows of the known classes."""
    sample = slice(None, None, 1 + len(rows.y) * len(classes) // _MAX_PILOT_CELLS)
    logs = np.log(np.maximum(predictor.predict_proba(rows.X[sample]), MIN_PROBABILITY))
    scores = np.ascontiguousarray(logs.T) * _INVERSE_TEMPERATURES[:, None, None]
    targets = (classes[:, None] == rows.y[sample]) * (
        1 if rows.weight is None else rows.weight[sample]
    )
    losses = np.log(np.exp(scores).sum(axis=1)) @ targets.sum(axis=0) - np.tensordot(
        scores, targets
    )
    return float(losses.min() / max(targets.sum(), MIN_PROBABILITY))


def _batch_size(rows: int) -> int:
    return int(np.clip(rows // 16, 8, 128))


def _defaults(rows: int, effective_rounds: float | None) -> dict[str, Any]:
    """Return the hyperparameters that all networks share.

    Once calibrated, a network that overfits adds more to an ensemble than a penalised one. Only
    on noisy data, where neither adds anything, is it given the L2 penalty that is best on its own.
    """
    noise = _NOISY_EFFECTIVE_ROUNDS / effective_rounds if effective_rounds else 1.0
    prior_precision = float(np.clip(noise**2 - 1, 0, 2))
    rate = 0.02 if rows >= _MANY_ROWS else 0.01
    return {
        "activation": "silu",
        "batch_size": _batch_size(rows),
        "learning_rate": "cosine",
        "learning_rate_init": rate,
        "beta_2": 0.95,
        "dropout": 0.15,
        "weight_decay": 0.001 / rate,
        "scale_inputs": True,
        "alpha": prior_precision * _batch_size(rows) / rows,
    }


def _n_inputs(size: ProblemSize, encoding: Encoding, is_periodic: bool) -> tuple[float, float]:
    """Return about how many inputs the first layer has, and how many features are embedded."""
    width = size.width(encoding)
    n_indicators = size.binary_numbers + sum(k for k in size.levels if k <= encoding.max_onehot)
    n_embedded = max(width - n_indicators, 0) if is_periodic else 0
    return width + EMBEDDING_SIZE * n_embedded, n_embedded


def _n_weights(size: ProblemSize, n_inputs: float, layers: tuple[int, ...]) -> float:
    return sum(a * b for a, b in pairwise((n_inputs, *layers, max(size.scores, 8))))


def _network(
    size: ProblemSize,
    encoding: Encoding,
    share: float,
    layers: tuple[int, ...],
    max_epochs: int,
    **params: Any,
) -> Candidate:
    """Return an annealed network, with as many rows and epochs as `share` pays for."""
    n_inputs, n_embedded = _n_inputs(size, encoding, "n_frequencies" in params)
    weight_seconds = 2.7e-11 + 6e-10 / _batch_size(size.rows)  # Its products, and its update.
    row_seconds = weight_seconds * _n_weights(size, n_inputs, layers) + 1e-9 * sum(layers)
    if n_embedded:  # The cosines, and the gradient of the first layer's inputs.
        row_seconds += 1.2e-7 * ceil(n_embedded / 16) + 1.5e-11 * n_inputs * layers[0]
    view, seconds = size.affordable(encoding, share, _MIN_EPOCHS * (size.outputs * row_seconds))
    epoch_seconds = seconds / _MIN_EPOCHS
    epochs = int(np.clip(share * size.core_seconds / epoch_seconds, _MIN_EPOCHS, max_epochs))
    params = _defaults(view.max_rows or size.rows, size.effective_rounds) | params
    name = f"{'x'.join(map(str, layers))}, {epochs} epochs"
    estimator = MLPClassifier(layers, max_iter=epochs, **params)
    return Candidate(name, estimator, view, epochs * epoch_seconds)


def _configured(
    size: ProblemSize,
    length: float | None = None,
    layers: Sequence[int] = (128, 64),
    numbers: str = "robust",
    frequency_scale: float = 0.0,
    crosses: bool = False,
    share: float = 0.12,
    **params: Any,
) -> Candidate:
    """Return a network for a table: annealed over `length` times the usual epochs, or averaged.

    Numbers get a periodic embedding unless `frequency_scale` is 0, or they are too many.
    """
    encoding, layers = size.encoding(numbers, "onehot"), tuple(layers)
    # Target statistics of repeated numbers and of pairs help with two classes, but not with many.
    if crosses and size.scores == 1 and size.levels and size.rows >= _MANY_ROWS:
        encoding = replace(encoding, repeated_numbers=True, crosses=12)
    max_weights = _MAX_WEIGHTS_FOR_FEW_ROWS if size.rows < _FEW_ROWS else _MAX_WEIGHTS
    n_inputs, n_embedded = _n_inputs(size, encoding, frequency_scale > 0)
    if n_embedded and _n_weights(size, n_inputs, (128, 64)) <= max_weights:
        params |= {"n_frequencies": 16, "frequency_scale": frequency_scale}
    else:
        n_inputs = size.width(encoding)
    while _n_weights(size, n_inputs, layers) > max_weights and layers[0] > 64:
        layers = tuple(units // 2 for units in layers)
    # Data that rewards long boosting has little noise, and rewards long training here too.
    usual_epochs = int(np.clip(2.2 * (size.effective_rounds or 10) ** 1.15, 10, 150))
    max_epochs = _MAX_EPOCHS if length is None else int(length * usual_epochs)
    candidate = _network(size, encoding, share, layers, max_epochs, **params)
    shape, epochs = candidate.name.split(", ")
    words = [
        shape,
        *["periodic"] * ("n_frequencies" in params),
        *["crosses"] * (encoding.crosses > 0),
    ]
    if length is None:
        return _averaged(replace(candidate, name=", ".join(words)))
    return replace(candidate, name=", ".join([*words, epochs]))


def _averaged(annealed: Candidate) -> Candidate:
    """Return the same network at a lower, constant rate, with a sweep over its epochs."""
    estimator, epochs = annealed.estimator, annealed.estimator.max_iter
    estimator.set_params(
        learning_rate="constant",
        learning_rate_init=0.4 * estimator.learning_rate_init,
        weight_decay=estimator.weight_decay / 0.4,  # The same decay in a step.
        average=0.3,
    )
    grid = np.unique(np.ceil(epochs / _EPOCH_RATIO ** np.arange(11)).astype(int))
    seconds = annealed.seconds * min(1, _LIKELY_EPOCHS / epochs)
    return replace(annealed, seconds=seconds, sweep=EpochsSweep(tuple(grid.tolist())))


def _table(size: ProblemSize) -> Iterator[Candidate]:
    yield _network(size, size.encoding("robust", "onehot"), QUICK_SHARE, (64,), 15)
    yield _configured(size, frequency_scale=0.15, crosses=True, share=0.15)
    yield _configured(size, 2, numbers="standard", activation="relu")
    yield _configured(size, 4, (256, 128, 64), "standard", share=0.2)
    yield _configured(size, layers=(256, 128), frequency_scale=0.5, share=0.2)


_GRID: dict[str, list[Any]] = {
    "layers": [[128, 64], [128, 64], [256, 128], [256, 128, 64]],
    "numbers": ["robust", "robust", "standard"],
    "frequency_scale": [0.0, 0.0, 0.15, 0.15, 0.5],
    "crosses": [False, True],
    "dropout": [0.05, 0.15, 0.15, 0.3],
    "share": [0.1, 0.2],
}
_TEMPLATES = {
    "averaged": Template(
        _configured,
        _GRID,
        n_samples=8,
        points=[
            {"frequency_scale": 0.15, "crosses": True, "share": 0.15},
            {"layers": [256, 128], "frequency_scale": 0.5, "share": 0.2},
            {},
        ],
    ),
    "annealed": Template(
        _configured,
        _GRID | {"length": [0.5, 1, 2, 4]},
        n_samples=8,
        points=[
            {"length": 2, "numbers": "standard", "activation": "relu"},
            {"length": 4, "layers": [256, 128, 64], "numbers": "standard", "share": 0.2},
            {"length": 1},
            {"length": 0.5, "numbers": "piecewise", "crosses": True, "share": 0.1},
        ],
    ),
}


def _multilabel(size: ProblemSize) -> Iterator[Candidate]:
    """Few rows carry many labels, so the first networks are regularised more than a table's."""
    params = {"dropout": 0.5, "learning_rate_init": 0.005, "weight_decay": 0.1, "alpha": 0.0}
    yield _network(size, size.encoding("standard", "onehot"), 2 * QUICK_SHARE, (128,), 20, **params)
    yield _network(size, size.encoding("robust", "onehot"), 0.08, (512,), 30, **params)
    yield from _table(size)


def _text(size: ProblemSize) -> Iterator[Candidate]:
    """Each step updates all the weights, however sparse its rows, so large batches are cheap."""
    encoding = documents.COMMON_NGRAMS
    batch_size = int(np.clip(size.rows // 64, 16, 256))
    params = _defaults(size.rows, None)
    params |= {"batch_size": batch_size, "learning_rate_init": 0.01}
    params |= {"dropout": 0.5, "weight_decay": 0.1, "scale_inputs": False, "alpha": 0.0}
    unit_seconds = 3e-10 * size.width(encoding) + 1e-9 * encoding.max_terms / batch_size
    short, long = (6, 12) if size.scores > 30 else (3, 5)
    for share, units, max_epochs in [(0.04, 64, short), (0.12, 128, long)]:
        view, seconds = size.affordable(encoding, share, 3 * (size.outputs * units * unit_seconds))
        epochs = int(np.clip(3 * share * size.core_seconds / seconds, 3, max_epochs))
        estimator = MLPClassifier((units,), max_iter=epochs, **params)
        candidate = Candidate(f"{units}, {epochs} epochs", estimator, view, seconds * epochs / 3)
        yield documents.with_larger_refit(size, candidate)


def _dense(size: ProblemSize) -> Iterator[Candidate]:
    yield documents.first_on_shared_sample(_table, size)
    params = {"dropout": 0.3, "learning_rate_init": 0.005}
    for share, layers, epochs in [(0.08, (256,), 15), (0.2, (512, 128), 30)]:
        candidate = _network(size, documents.COMPONENTS, share, layers, epochs, **params)
        yield documents.with_larger_refit(size, candidate)


def _multi_output(generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
    """Binary labels share one network, which costs what one of as many classes does."""
    if max(size.n_classes) > 2:
        return generate(size)
    return fit_jointly(generate, replace(size, n_classes=(size.outputs,)))


def _streaming(X: Any, fraction_done: float, is_first: bool) -> dict[str, Any]:
    return {
        "hidden_layer_sizes": (128, 64),
        "learning_rate": "constant",
        "learning_rate_init": 0.003,
        "dropout": 0.0,
        "weight_decay": 0.01,
        # A growing batch does the work of a decaying learning rate (Smith and others, 2018).
        "batch_size": min(X.shape[0], int(128 * 32**fraction_done)),
    }


MLP = SearchSpace(
    _table, _text, _dense, _multilabel, _multi_output, _streaming, templates=_TEMPLATES
)
