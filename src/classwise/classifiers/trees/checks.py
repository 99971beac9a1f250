"""Checks of parameters against the data, which all the tree families share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from classwise.classifiers.inputs import encode_labels


def positions(keys: Any, names: Any, parameter: str) -> list[int]:
    """Return the positions of the columns that a parameter names."""
    known = {} if names is None else {name: j for j, name in enumerate(names)}
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(f"{parameter} names {unknown[0]!r}, which is not a column name of X.")
    return [known[key] for key in keys]


def monotone_signs(estimator: Any) -> np.ndarray:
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
    return signs.astype(np.int8)


def check_warm_start(estimator: Any, y: Any, n_samples: int) -> None:
    """Refuse to continue with fewer trees than a fitted ensemble has, or with other classes."""
    if estimator.n_estimators < (n_done := estimator.predictor_.n_rounds):
        raise ValueError(
            f"n_estimators={estimator.n_estimators} must be at least the {n_done} trees or "
            "rounds already grown when warm_start=True."
        )
    known = estimator.classes_ if isinstance(estimator.classes_, list) else [estimator.classes_]
    given = encode_labels(y, n_samples, multi_output=True).classes
    if len(given) != len(known) or not all(map(np.array_equal, given, known)):
        raise ValueError(f"warm_start needs the classes of the first fit, {estimator.classes_}.")
