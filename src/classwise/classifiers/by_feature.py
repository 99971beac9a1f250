"""Parameters that give a value for single features, by name or by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from classwise.classifiers.parameters import integer
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.checks import positions


def by_position(estimator: Any, parameter: str) -> dict[int, Any]:
    """Return a dict parameter with positions for its keys, once X has been checked."""
    is_position = integer(at_least=0, at_most=estimator.n_features_in_ - 1).accepts
    names = getattr(estimator, "feature_names_in_", None)
    return {
        int(key) if is_position(key) else positions([key], names, parameter)[0]: value
        for key, value in (getattr(estimator, parameter) or {}).items()
    }


def special_codes(estimator: Any, X: np.ndarray, categorical: np.ndarray) -> list[np.ndarray]:
    """Return each feature's codes in ascending order, as float32 where X has them so."""
    given: Any = () if estimator.special_codes is None else estimator.special_codes
    if isinstance(given, Mapping):
        given = by_position(estimator, "special_codes")
    else:
        given = dict.fromkeys(np.flatnonzero(~categorical).tolist(), given)
    codes = [np.empty(0)] * len(categorical)
    for j, listed in given.items():
        exact = np.array(listed, np.float64, ndmin=1)
        if len(exact):
            rounded = exact.astype(np.float32)
            is_rounded = np.isin(rounded, X[:, j]) & ~np.isin(exact, X[:, j])
            codes[j] = np.unique(np.where(is_rounded, rounded, exact))
        if categorical[j] or len(codes[j]) > MAX_BINS or not np.isfinite(codes[j]).all():
            raise ValueError(
                f"special_codes must give a numeric column at most {MAX_BINS} finite numbers, "
                f"not {listed!r} for column {j}."
            )
    return codes
