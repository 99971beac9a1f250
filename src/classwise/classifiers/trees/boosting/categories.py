"""Which columns are categorical, and the ordinal encoding of a frame's categories."""

from typing import Any

import numpy as np

from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.checks import positions

Categories = dict[Any, list[Any]]
"""For each column of a frame that holds labels, the label of each code."""


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _is_polars(frame: Any) -> bool:
    return hasattr(frame, "with_columns")


def categorical_mask(categorical_features: Any, X: Any, n_features: int) -> np.ndarray:
    """Return a flag for each column from the parameter `categorical_features`."""
    mask = np.zeros(n_features, bool)
    if isinstance(categorical_features, str):
        if _is_frame(X):
            mask[:] = [str(dtype).lower().startswith(("categor", "enum")) for dtype in X.dtypes]
        return mask
    keys = np.asarray([] if categorical_features is None else categorical_features)
    if keys.dtype.kind in "UO":
        mask[positions(keys.tolist(), getattr(X, "columns", None), "categorical_features")] = True
    elif keys.dtype.kind == "b" and keys.shape == mask.shape:
        mask[:] = keys
    elif keys.dtype.kind in "iu" and ((keys >= 0) & (keys < n_features)).all():
        mask[keys] = True
    elif keys.size:
        raise ValueError(
            f"categorical_features must be names, positions from 0 to {n_features - 1}, or a "
            f"boolean for each of the {n_features} columns, not {categorical_features!r}."
        )
    return mask


def find_categories(categorical_features: Any, X: Any) -> Categories:
    """Return the sorted labels of each categorical column of a frame. Other input holds codes."""
    if not _is_frame(X):
        return {}
    categories = {}
    for j in np.flatnonzero(categorical_mask(categorical_features, X, X.shape[1])):
        name = X.columns[int(j)]
        present = X[name].drop_nulls() if _is_polars(X) else X[name].dropna()
        distinct = (present.unique() if _is_polars(X) else present.drop_duplicates()).to_list()
        categories[name] = [label for label in distinct if label == label]
    return merge_categories([categories])


def merge_categories(found: list[Categories]) -> Categories:
    """Return the sorted labels that each column has in any of some frames."""
    categories = {}
    for name in found[0]:
        labels = {label for own in found for label in own[name]}
        if len(labels) > MAX_BINS:
            raise ValueError(
                f"Categorical column {name!r} has {len(labels)} categories, and the limit is "
                f"{MAX_BINS}; merge the rare ones, or encode the column as numbers."
            )
        categories[name] = sorted(labels, key=lambda label: (isinstance(label, str), label))
    return categories


def category_codes(labels: list[Any], values: list[Any]) -> np.ndarray:
    """Return each value's position among the labels, or NaN."""
    code = {label: float(i) for i, label in enumerate(labels)}
    return np.array([code.get(value, np.nan) for value in values])


def encode_categories(categories: Categories, X: Any) -> Any:
    """Return a copy of a frame with codes for labels; a missing or unknown label becomes NaN."""
    if not categories:
        return X
    if not _is_frame(X):
        raise ValueError("The model learned its categories from a data frame, so X must be one.")
    X = X if _is_polars(X) else X.copy(deep=False)
    for name, labels in categories.items():
        if name in X.columns:  # A missing column is reported with the other checks of X.
            if _is_polars(X):
                X = X.with_columns(**{name: category_codes(labels, X[name].to_list())})
            else:
                indices, distinct = X[name].factorize()  # A missing label has the index -1.
                X[name] = category_codes(labels, [*distinct.to_list(), None])[indices]
    return X
