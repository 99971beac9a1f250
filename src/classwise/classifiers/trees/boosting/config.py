"""The solver's hyperparameters, into which each estimator translates its own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

UNLIMITED = 1 << 30


class Interactions(NamedTuple):
    """Which features may lie on one path from a root to a leaf."""

    groups: np.ndarray  # (groups, features): they must all be in one group
    max_features: int = UNLIMITED  # or else 1 or 2


@dataclass(frozen=True, kw_only=True)
class BoostingConfig:
    """Checked hyperparameters. Those with no comment are `HistGradientBoostingClassifier`'s."""

    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_child_weight: float
    subsample: float
    max_features: float
    n_iter_no_change: int | None  # None never stops early
    tol: float
    n_jobs: int | None

    l2_regularization: float = 0.0
    max_delta_step: float | None = None
    colsample_bytree: float = 1.0
    splitter: str = "best"
    random_strength: float = 0.0
    symmetric: bool = False
    multi_strategy: str = "one_output_per_tree"
    sketch_size: int = 1
    patience_fraction: float = 0.0
    min_estimators: int = 0
    interactions: Interactions | None = None

    exponential_loss: bool = False
    starts_at_zero: bool = False  # and not at the classes' prior
    least_squares: bool = False  # whether splits, and `min_child_weight`, see weights for Hessians
    min_samples_split: int = 2
    min_gain: float = 0.0  # of a split, for each unit of weight in its tree
    compares_with_worst: bool = False  # of the last `n_iter_no_change` losses, not with the best
