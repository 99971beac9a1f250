"""Checks of parameters against the data, which all the tree families share."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from classwise.classifiers.inputs import encode_labels
from classwise.classifiers.parameters import ARRAY, NONE, Rule, integer, number, one_of
from classwise.classifiers.trees.binning import BinnedMatrix

_FLOAT32_ROUNDING = 2.0**-24
_SAMPLE_ROWS = 256
_FRACTION = Rule(
    lambda value: not isinstance(value, Integral) and number(above=0, at_most=1).accepts(value),
    "a fraction > 0 and <= 1.0",
)

TREE_RULES = {
    "criterion": one_of("gini", "entropy", "log_loss"),
    "max_depth": integer(at_least=1) | NONE,
    "min_samples_split": integer(at_least=2) | _FRACTION,
    "min_samples_leaf": integer(at_least=1) | _FRACTION,
    "min_weight_fraction_leaf": number(at_least=0, at_most=0.5),
    "max_features": integer(at_least=1) | _FRACTION | one_of("sqrt", "log2", None),
    "max_leaf_nodes": integer(at_least=2) | NONE,
    "min_impurity_decrease": number(at_least=0),
    "ccp_alpha": number(at_least=0),
    "monotonic_cst": ARRAY | NONE,
}
"""The parameters of each tree, which a forest passes on."""


def row_count(size: float, n_rows: int) -> int:
    """Return the rows that a number or a fraction asks for, up to one more than there are."""
    count = size if isinstance(size, Integral) else math.ceil(size * n_rows)
    return min(int(count), n_rows + 1)


def features_per_split(wanted: float | str | None, available: int) -> int:
    """Return the number of features that `max_features` asks for."""
    if isinstance(wanted, str):
        return max(1, int(math.sqrt(available) if wanted == "sqrt" else math.log2(available)))
    if isinstance(wanted, Integral):
        return min(int(wanted), available)
    return max(1, int((wanted or 1.0) * available))


def float64_columns(binned: BinnedMatrix) -> np.ndarray:
    """Return the columns whose bins are on average narrower than float32 can tell apart."""
    bins, X = binned.bins, binned.X
    columns = np.flatnonzero((bins.counts > 1) & (X.dtype == np.float64))
    first, n_gaps = bins.starts[columns], bins.counts[columns] - 1
    low, high = bins.lower.take(first, mode="clip"), bins.upper.take(first + n_gaps, mode="clip")
    is_ranked = bins.needs_ranks()[columns]  # Only X holds the values of such a column.
    # A sample's range clears nearly all of those, and so saves a pass over X.
    for step in (X.shape[0] // _SAMPLE_ROWS + 1, 1):
        if is_ranked.any():
            low[is_ranked], high[is_ranked] = _extremes(X[::step][:, columns[is_ranked]])
        half_gap = (high / 2 - low / 2) / n_gaps  # Halves cannot overflow.
        is_coarse = half_gap > np.maximum(-low, high) / 2 * _FLOAT32_ROUNDING
        is_ranked &= ~is_coarse
    return columns[~is_coarse]


def _extremes(X: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(X, np.ndarray):
        return np.fmin.reduce(X), np.fmax.reduce(X)
    return X.nanmin(axis=0).toarray().ravel(), X.nanmax(axis=0).toarray().ravel()


def positions(keys: Any, names: Any, parameter: str) -> list[int]:
    """Return the positions of the columns that a parameter names."""
    known = {} if names is None else {name: j for j, name in enumerate(names)}
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(f"{parameter} names {unknown[0]!r}, which is not a column name of X.")
    return [known[key] for key in keys]


def monotone_signs(estimator: Any, categorical: np.ndarray | None = None) -> np.ndarray:
    """Return -1, 0 or 1 for each column from `monotonic_cst`, once X and y have been checked."""
    given, signs = estimator.monotonic_cst, np.zeros(estimator.n_features_in_)
    if isinstance(given, Mapping):
        names = getattr(estimator, "feature_names_in_", None)
        signs[positions(given, names, "monotonic_cst")] = list(given.values())
    elif given is not None:
        signs = np.asarray(given)
    is_sign = (signs == 0) | (signs == 1) | (signs == -1)
    if signs.shape != (estimator.n_features_in_,) or not is_sign.all():
        raise ValueError(
            f"monotonic_cst must give -1, 0 or 1 for each of the {estimator.n_features_in_} "
            f"columns, not {given!r}."
        )
    if signs.any() and (isinstance(estimator.classes_, list) or len(estimator.classes_) > 2):
        raise ValueError("Monotonicity constraints need one output with two classes.")
    if categorical is not None and signs[categorical].any():
        raise ValueError("A categorical column has no order, so its monotonic_cst must be 0.")
    return signs.astype(np.int8)


def check_warm_start(estimator: Any, y: Any, n_samples: int, size: str = "n_estimators") -> None:
    """Refuse to continue with fewer trees than a fitted ensemble has, or with other classes."""
    if getattr(estimator, size) < (n_done := estimator.predictor_.n_rounds):
        raise ValueError(
            f"{size}={getattr(estimator, size)} must be at least the {n_done} trees or "
            "rounds already grown when warm_start=True."
        )
    known = estimator.classes_ if isinstance(estimator.classes_, list) else [estimator.classes_]
    given = encode_labels(y, n_samples, multi_output=True).classes
    if len(given) != len(known) or not all(map(np.array_equal, given, known)):
        raise ValueError(f"warm_start needs the classes of the first fit, {estimator.classes_}.")
