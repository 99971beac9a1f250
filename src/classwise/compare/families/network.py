"""Candidates of the multi-layer perceptron. Each trains for a fixed number of epochs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from classwise.classifiers.mlp.estimator import MLPClassifier
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_FEWEST_EPOCHS = 4
_MANY_ROWS = 3_000
_NOISY_REACH = 8.0  # Boosting that is done this soon shows data with little to learn.


def _batch_size(rows: int) -> int:
    return int(np.clip(rows // 16, 8, 128))


def _recipe(rows: int, reach: float | None) -> dict[str, Any]:
    """Return the settings that all networks share.

    Once calibrated, a network that overfits adds more to an ensemble than a penalised one. Only
    on noisy data, where neither adds anything, is it given the penalty that serves it best alone.
    """
    precision = float(np.clip((_NOISY_REACH / (reach or _NOISY_REACH)) ** 2 - 1, 0, 2))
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
        "alpha": precision * _batch_size(rows) / rows,
    }


def network(
    size: ProblemSize,
    encoding: Encoding,
    share: float,
    layers: tuple[int, ...],
    most_epochs: int,
    **settings: Any,
) -> Candidate:
    weights = sum(a * b for a, b in pairwise((size.width(encoding), *layers, max(size.scores, 8))))
    weight_cost = 2.7e-11 + 6e-10 / _batch_size(size.rows)  # Its products, and its update.
    row_cost = size.outputs * (weight_cost * weights + 1e-9 * sum(layers))
    view, seconds = size.affordable(encoding, share, _FEWEST_EPOCHS * row_cost)
    epoch_seconds, rows = seconds / _FEWEST_EPOCHS, view.max_rows or size.rows
    epochs = int(np.clip(share * size.budget / epoch_seconds, _FEWEST_EPOCHS, most_epochs))
    estimator = MLPClassifier(layers, max_iter=epochs, **_recipe(rows, size.reach) | settings)
    name = f"{'x'.join(map(str, layers))}, {epochs} epochs"
    return Candidate(name, estimator, view, epochs * epoch_seconds)


def mlp(size: ProblemSize) -> Iterator[Candidate]:
    robust, standard = size.encoding("robust", "onehot"), size.encoding("standard", "onehot")
    # Data that rewards long boosting has little noise, and rewards long training here too.
    epochs = int(np.clip(2.2 * (size.reach or 10) ** 1.15, 10, 150))
    yield network(size, robust, QUICK, (64,), 15)
    # Statistics of repeated numbers and of pairs help with two classes, but not with many.
    crossed = size.scores == 1 and bool(size.levels) and size.rows >= _MANY_ROWS and not size.plain
    ramps = size.encoding("piecewise", "onehot", repeated_numbers=crossed, crosses=12 * crossed)
    curves = network(size, ramps, 0.1, (128, 64), epochs // 2)
    plain = network(size, robust, 0.12, (128, 64), epochs)
    # Numbers beside categories tend to be ages, days and amounts, whose effects have steps.
    yield from (curves, plain) if size.levels else (plain, curves)
    yield network(size, standard, 0.12, (128, 64), 2 * epochs, activation="relu")
    yield network(size, standard, 0.2, (256, 128, 64), 4 * epochs)
