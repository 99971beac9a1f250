"""How much a model depends on a column: permutation importance that needs no labels.

The model's background rows get the column's cells from other rows, half of them new, so that
values which were rare in training count too. The Hellinger distance by which the probabilities
move, which a rare class's also do, is given as a share of that with every column replaced.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from classwise.features.table import Table
from classwise.model.background import N_ROWS
from classwise.model.reference import at_training_dates
from classwise.model.trained import TrainedModel

_CELLS_PER_BATCH = 2_000_000


def dependence_on(trained: TrainedModel, examples: Table, names: Sequence[str]) -> dict[str, float]:
    """Return the dependence on each named column, from 0 to 1. `examples` are `N_ROWS` new rows."""
    examples = at_training_dates(examples, trained.schema, trained.background)
    # The background has no texts or images of its own.
    pool = Table.concat([replace(trained.background_table(), blocks=examples.blocks), examples])
    own, width = np.arange(N_ROWS), len(trained.schema.columns)
    donors = np.random.default_rng(0).permutation(own) + N_ROWS * (own % 2)
    columns = np.array([trained.schema.names.index(name) for name in names], int)
    replaced = np.vstack([np.zeros(width), np.ones(width), columns[:, None] == np.arange(width)])
    size = max(1, _CELLS_PER_BATCH // (N_ROWS * width))
    parts = []
    for start in range(0, len(replaced), size):
        sources = np.where(replaced[start : start + size, None], donors[:, None], own[:, None])
        parts.append(trained.ensemble.predict_proba(pool.mix(sources.reshape(-1, width))))
    roots = np.sqrt(np.concatenate(parts).clip(0)).reshape(len(replaced), N_ROWS, -1)
    every, *each = np.linalg.norm(roots[1:] - roots[0], axis=2).mean(axis=1).tolist()
    shares = [min(moved / every, 1.0) if every > 1e-9 else 0.0 for moved in each]
    return dict(zip(names, shares, strict=True))
