"""Candidates of gradient boosting.

Each gets as many rounds as its share of the budget buys, and the lowest learning rate at which so
many rounds are likely to be enough. Pilot folds end it sooner if they are.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise.classifiers.trees.boosting.estimator import GradientBoostingClassifier
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.sweeps import Rounds
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_FEWEST_ROUNDS, _MOST_ROUNDS = 40, 3_000
_SYMMETRIC = {"symmetric": True, "max_leaf_nodes": 64, "min_samples_leaf": 1}


def boosted(
    size: ProblemSize, name: str, encoding: Encoding, share: float, **settings: Any
) -> Candidate:
    """Return boosting with these settings, at the rate and rounds that `share` affords."""
    width, classes = size.width(encoding), size.scores / size.outputs
    effort = size.outputs * (1 if classes == 1 else 2.8 + classes / 5)
    view, seconds = size.affordable(
        encoding, share, _FEWEST_ROUNDS * effort * (7e-9 + 7e-10 * width)
    )
    rows, leaves = view.max_rows or size.rows, settings["max_leaf_nodes"]
    round_seconds = seconds / _FEWEST_ROUNDS + effort**0.5 * leaves * (2e-6 + 1e-7 * width)
    # Random cuts and small trees learn more slowly than the quick candidate, which sets the reach.
    slowness = (1.7 if settings.get("splitter") == "random" else 1.1) * (
        _leaves(size) / leaves
    ) ** 0.4
    reach = max(5.0, 1.4 * slowness * size.reach) if size.reach else 2.5 * rows**0.27
    rounds = int(np.clip(share * size.budget / round_seconds, _FEWEST_ROUNDS, _MOST_ROUNDS))
    rate = float(f"{np.clip(reach / rounds, 0.02 if size.reach else 0.1, 0.25):.2g}")
    rounds = min(rounds, int(1.5 * reach / rate))
    estimator = GradientBoostingClassifier(
        learning_rate=rate,
        l2_regularization=2.0,
        min_samples_leaf=int(np.clip(rows // 100, 1, 2 if "splitter" in settings else 10)),
        multi_strategy="multi_output_tree",
        max_bins=255 if rows <= 255 else int(np.clip(rows // 16, 63, 255)),
        n_iter_no_change=max(10, round(1 / rate)),
        patience_fraction=0.35,
        min_estimators=min(rounds, round(max(3, reach / 2 if rows < 5_000 else 0) / rate)),
    ).set_params(**settings)
    grid = np.unique(np.ceil(rounds / 1.2 ** np.arange(16)).astype(int))
    seconds = min(rounds, reach / rate) * round_seconds
    return Candidate(name, estimator, view, seconds, Rounds(tuple(grid.tolist())))


def learned_reach(quick: Candidate, tried: int) -> float:
    """Return the reach that a finished candidate shows, which ran for up to `tried` rounds."""
    rounds = quick.sweep.values[-1]
    growth = 1.5 if rounds == tried else 1.0
    return float(growth * rounds * quick.estimator.learning_rate)


def _leaves(size: ProblemSize) -> int:
    return int(np.clip(size.rows**0.5 / 4, 6, 96))


def boosting(size: ProblemSize) -> Iterator[Candidate]:
    leaves, binary = _leaves(size), size.scores == 1
    usual: dict[str, Any] = {"max_leaf_nodes": leaves, "colsample_bytree": 0.5}
    random = usual | {"splitter": "random"}
    least = 2 if size.private else 1

    def encoding(categories: Any = "target", **derived: Any) -> Encoding:
        return size.encoding(
            "raw", categories, min_level_rows=least, **({} if size.plain else derived)
        )

    # Each cross costs a column for each class, so many classes get few.
    crosses = (36 if size.numbers == 0 else 12) if binary else (8 if size.numbers == 0 else 0)
    crossed = {"crosses": crosses, "repeated_numbers": binary and bool(size.levels)}
    combined = {"arithmetic": 16, "rotation": 8} if size.numbers > 1 else {}
    rich = encoding(**crossed | combined) if size.levels else encoding(**combined)
    yield boosted(size, "", encoding(), 3 * QUICK, subsample=0.8, **usual)
    yield boosted(size, "random cuts, derived columns", rich, 0.2, **random)
    yield boosted(
        size, "one-hot", encoding("onehot"), 0.1, subsample=0.8, random_strength=1.0, **usual
    )
    symmetric = {"random_strength": 1.0, "subsample": 0.8} if binary else {"splitter": "random"}
    yield boosted(
        size, "symmetric", encoding("onehot"), 0.12, max_features=0.5, **_SYMMETRIC, **symmetric
    )
    deep = random | {"max_leaf_nodes": 4 * leaves, "min_samples_leaf": 1, "l2_regularization": 0.5}
    yield boosted(size, "deep, random cuts", encoding(), 0.12, **deep)
    yield boosted(
        size, "random cuts", encoding(**crossed) if size.levels else encoding(), 0.1, **random
    )
    if size.numbers > 1:
        yield boosted(size, "random cuts, rotated", encoding(rotation=12), 0.12, **random)
    shallow = {
        "max_leaf_nodes": 4,
        "colsample_bytree": 0.3,
        "subsample": 0.7,
        "random_strength": 1.0,
    }
    yield boosted(size, "shallow", rich, 0.08, **shallow)
