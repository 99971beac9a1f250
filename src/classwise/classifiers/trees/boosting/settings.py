"""What a fit is asked to do, and the plan that the kernel reads."""

import math
from dataclasses import dataclass

import numpy as np

from classwise.classifiers.trees.boosting.state import PLAN

_UNLIMITED = 1 << 30


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters of the same names, already checked."""

    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_child_weight: float
    l2_regularization: float
    max_delta_step: float | None
    subsample: float
    max_features: float
    colsample_bytree: float
    splitter: str
    random_strength: float
    symmetric: bool
    multi_strategy: str
    sketch_size: int
    n_iter_no_change: int
    patience_fraction: float
    min_estimators: int
    tol: float
    n_jobs: int | None


def new_plan(settings: Settings, shape: tuple[int, int], mean_weight: float) -> np.ndarray:
    """Give the plan, as yet with no early stop, for this many weighted rows and columns."""
    n_rows, n_features = shape
    tree_features = math.ceil(settings.colsample_bytree * n_features)
    count_bits = n_rows.bit_length()
    hessian_bits = min((64 - count_bits) // 2, 30)
    values = _tree_limits(settings, n_rows) | {
        "max_rounds": settings.n_estimators,
        "min_rows": min(settings.min_samples_leaf, n_rows),
        "min_hessian": settings.min_child_weight / mean_weight,
        "l2": settings.l2_regularization / mean_weight,
        "learning_rate": settings.learning_rate,
        "max_step": settings.max_delta_step or math.inf,
        "subsample": settings.subsample,
        "tree_features": tree_features,
        "split_features": math.ceil(settings.max_features * tree_features),
        "random_strength": settings.random_strength,
        "random_thresholds": settings.splitter == "random",
        "count_bits": count_bits,
        "hessian_bits": hessian_bits,
        "gradient_bits": min(64 - count_bits - hessian_bits, 31),
        "patience": _UNLIMITED,
        "patience_fraction": settings.patience_fraction,
        "min_rounds": settings.min_estimators,
        "best_loss": math.inf,
    }
    plan = np.zeros(1, PLAN)
    for name, value in values.items():
        plan[name] = value
    return plan


def _tree_limits(settings: Settings, n_rows: int) -> dict[str, float]:
    leaves, depth = settings.max_leaf_nodes or _UNLIMITED, settings.max_depth or _UNLIMITED
    if settings.symmetric:
        depth = min(depth, int(leaves).bit_length() - 1)
    possible = max(min(n_rows // settings.min_samples_leaf, 1 << min(depth, 30)), 1)
    return {
        "max_leaves": min(leaves, possible),
        "max_depth": depth,
        "symmetric": settings.symmetric,
        "depth_first": possible <= leaves and not settings.symmetric,
    }
