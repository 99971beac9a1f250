"""Candidates of gradient boosting.

Each gets as many rounds as its share of the budget buys, and the lowest learning rate at which so
many rounds are likely to be enough. Pilot folds end it sooner if they are.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise.classifiers.trees.boosting.estimator import GradientBoostingClassifier
from classwise.compare.size import QUICK, Size
from classwise.compare.sweeps import Rounds
from classwise.compare.trial import Candidate
from classwise.features.encode import Encoding

_FEWEST_ROUNDS, _MOST_ROUNDS = 30, 1_500


def _candidate(
    size: Size, name: str, encoding: Encoding, share: float, **settings: Any
) -> Candidate:
    width = size.width(encoding) * settings.get("colsample_bytree", 1.0)
    leaves = settings.get("max_leaf_nodes") or 2 ** settings["max_depth"]
    per_output = size.scores / size.outputs
    effort = size.outputs * (1 if per_output == 1 else 2 + per_output / 8)
    row_cost = effort * (8e-9 + 8e-10 * width)
    view, seconds = size.affordable(encoding, share, _FEWEST_ROUNDS * row_cost)
    rows = view.max_rows or size.rows
    round_seconds = seconds / _FEWEST_ROUNDS + effort * leaves * (1e-6 + 1e-7 * width)
    # The rounds times the rate that a fit tends to need, with room to spare.
    reach = 1.6 * rows**0.27 * (1 if per_output == 1 else 2)
    rounds = int(np.clip(share * size.budget / round_seconds, _FEWEST_ROUNDS, _MOST_ROUNDS))
    rounds = min(rounds, int(reach / (0.1 if share <= 2 * QUICK else 0.025)))
    rate = float(f"{min(reach / rounds, 0.25):.2g}")
    estimator = GradientBoostingClassifier(
        learning_rate=rate,
        multi_strategy="multi_output_tree",
        max_bins=int(np.clip(rows // 16, 31, 255)),
        n_iter_no_change=max(10, round(1 / rate)),
        patience_fraction=0.4,
        min_estimators=min(rounds, round(3 / rate)),
        **{
            "l2_regularization": 2.0,
            "min_samples_leaf": int(np.clip(rows // 100, 1, 10)),
            **settings,
        },
    )
    grid = np.unique(np.ceil(rounds / 1.3 ** np.arange(14)).astype(int))
    return Candidate(name, estimator, view, rounds * round_seconds, Rounds(tuple(grid.tolist())))


def boosting(size: Size) -> Iterator[Candidate]:
    plain = size.encoding("raw", "target")
    leaves = int(np.clip(size.rows**0.5 / 4, 6, 64))
    yield _candidate(size, "", plain, 2 * QUICK, max_leaf_nodes=leaves, colsample_bytree=0.6)
    derived = size.encoding("raw", "target", crosses=8, arithmetic=8, rotation=6)
    derived = plain if size.plain else derived
    yield _candidate(
        size,
        "random cuts",
        derived,
        0.2,
        max_leaf_nodes=leaves,
        colsample_bytree=0.4,
        splitter="random",
    )
    yield _candidate(
        size,
        "symmetric",
        plain,
        0.15,
        max_leaf_nodes=None,
        max_depth=6,
        symmetric=True,
        random_strength=1.0,
        colsample_bytree=0.6,
        subsample=0.8,
        min_samples_leaf=1,
    )
