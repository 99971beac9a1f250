"""Candidates of the multi-layer perceptron. Each trains for a fixed number of epochs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from classwise.classifiers.mlp.estimator import MLPClassifier
from classwise.compare.families import documents
from classwise.compare.families.search_space import SearchSpace, fit_jointly
from classwise.compare.families.size import QUICK_SHARE, CandidateSource, ProblemSize
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_MIN_EPOCHS = 4
_MANY_ROWS = 3_000
_NOISY_EFFECTIVE_ROUNDS = 8.0  # Boosting that converges this soon shows that the data is noisy.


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


def _network(
    size: ProblemSize,
    encoding: Encoding,
    share: float,
    layers: tuple[int, ...],
    max_epochs: int,
    **params: Any,
) -> Candidate:
    weights = sum(a * b for a, b in pairwise((size.width(encoding), *layers, max(size.scores, 8))))
    weight_seconds = 2.7e-11 + 6e-10 / _batch_size(size.rows)  # Its products, and its update.
    row_seconds = size.outputs * (weight_seconds * weights + 1e-9 * sum(layers))
    view, seconds = size.affordable(encoding, share, _MIN_EPOCHS * row_seconds)
    epoch_seconds = seconds / _MIN_EPOCHS
    epochs = int(np.clip(share * size.core_seconds / epoch_seconds, _MIN_EPOCHS, max_epochs))
    params = _defaults(view.max_rows or size.rows, size.effective_rounds) | params
    name = f"{'x'.join(map(str, layers))}, {epochs} epochs"
    estimator = MLPClassifier(layers, max_iter=epochs, **params)
    return Candidate(name, estimator, view, epochs * epoch_seconds)


def _table(size: ProblemSize) -> Iterator[Candidate]:
    robust, standard = size.encoding("robust", "onehot"), size.encoding("standard", "onehot")
    # Data that rewards long boosting has little noise, and rewards long training here too.
    epochs = int(np.clip(2.2 * (size.effective_rounds or 10) ** 1.15, 10, 150))
    yield _network(size, robust, QUICK_SHARE, (64,), 15)
    piecewise = size.encoding("piecewise", "onehot")
    # Target statistics of repeated numbers and of pairs help with two classes, but not with many.
    if size.scores == 1 and size.levels and size.rows >= _MANY_ROWS:
        piecewise = replace(piecewise, repeated_numbers=True, crosses=12)
    stepped = _network(size, piecewise, 0.1, (128, 64), epochs // 2)
    plain = _network(size, robust, 0.12, (128, 64), epochs)
    # Numbers beside categories tend to be ages, days and amounts, whose effects have steps.
    yield from (stepped, plain) if size.levels else (plain, stepped)
    yield _network(size, standard, 0.12, (128, 64), 2 * epochs, activation="relu")
    yield _network(size, standard, 0.2, (256, 128, 64), 4 * epochs)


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


MLP = SearchSpace(_table, _text, _dense, _multilabel, _multi_output, _streaming)
