"""Candidates of the multi-layer perceptron. Each trains for a fixed number of epochs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from classwise.classifiers.mlp.estimator import MLPClassifier
from classwise.compare.size import QUICK, Size
from classwise.compare.trial import Candidate
from classwise.features.encode import Encoding

_FEWEST_EPOCHS = 4


def network(
    size: Size,
    encoding: Encoding,
    share: float,
    layers: tuple[int, ...],
    most_epochs: int,
    **settings: Any,
) -> Candidate:
    weights = sum(a * b for a, b in pairwise((size.width(encoding), *layers, max(size.scores, 8))))
    row_cost = size.outputs * (4e-11 * weights + 1e-9 * sum(layers))
    view, seconds = size.affordable(encoding, share, _FEWEST_EPOCHS * row_cost)
    epoch_seconds, rows = seconds / _FEWEST_EPOCHS, view.max_rows or size.rows
    epochs = int(np.clip(share * size.budget / epoch_seconds, _FEWEST_EPOCHS, most_epochs))
    recipe = {
        "activation": "silu",
        "learning_rate": "cosine",
        "learning_rate_init": 0.01,
        "beta_2": 0.95,
        "dropout": 0.15,
        "weight_decay": 0.1,
        "scale_inputs": True,
        "alpha": 0.0,
    }
    batch = int(np.clip(rows // 16, 8, 256))
    estimator = MLPClassifier(layers, max_iter=epochs, batch_size=batch, **recipe | settings)
    name = f"{'x'.join(map(str, layers))}, {epochs} epochs"
    return Candidate(name, estimator, view, epochs * epoch_seconds)


def mlp(size: Size) -> Iterator[Candidate]:
    robust, standard = size.encoding("robust", "onehot"), size.encoding("standard", "onehot")
    # Data that rewards long boosting has little noise, and rewards long training here too.
    epochs = int(np.clip(2.2 * (size.reach or 10) ** 1.15, 10, 150))
    yield network(size, robust, QUICK, (64,), 15)
    yield network(size, robust, 0.15, (128, 64), epochs)
    yield network(size, standard, 0.12, (128, 64), 2 * epochs)
    yield network(size, size.encoding("piecewise", "onehot"), 0.1, (128, 64), epochs // 2)
    yield network(size, standard, 0.2, (256, 128, 64), 4 * epochs)
