"""The folds of the user's own scikit-learn splitter."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from classwise.compare.validation.folds import MAX_FOLDS, Fold, Validation, with_random_parts
from classwise.dataset.dependence.choice import Kind
from classwise.errors import InputError


def from_splitter(splitter: Any, y: np.ndarray, groups: np.ndarray | None, seed: int) -> Validation:
    """Return the splitter's folds. It sees the rows' positions, their labels and their `groups`."""
    n, name = len(y), type(splitter).__name__
    try:
        splits = splitter.split(np.arange(n)[:, None], y[:, 0] if y.shape[1] == 1 else y, groups)
        folds = [Fold(*map(np.sort, split)) for split in islice(splits, MAX_FOLDS + 1)]
    except ValueError as error:
        raise InputError(
            f"{name} cannot split the {n:,} labelled rows: {str(error).rstrip('.')}. "
            "If it needs groups, name their column with `group`."
        ) from error
    if not 0 < len(folds) <= MAX_FOLDS:
        raise InputError(f"{name} must make from 1 to {MAX_FOLDS} folds.")
    if not all(_is_split(fold, n) for fold in folds):
        raise InputError(
            f"Each fold of {name} must train on some of the {n:,} labelled rows and score others, "
            "by their positions among those."
        )
    validation = with_random_parts(folds, groups, f"the folds of {name}", seed)
    is_partition = len(validation.rows) == n == len(np.unique(validation.rows))
    if is_partition and len(folds) > 2:
        validation = replace(validation, parts=validation.fold_of, bagged=True)
    return replace(validation, kind=_kind(folds, groups))


def _is_split(fold: Fold, n_rows: int) -> bool:
    sides = fold.train, fold.test
    if not all(
        len(rows) and rows.dtype.kind in "iu" and 0 <= rows[0] <= rows[-1] < n_rows
        for rows in sides
    ):
        return False
    return not np.isin(fold.test, fold.train).any()


def _kind(folds: list[Fold], groups: np.ndarray | None) -> Kind:
    if all(fold.train[-1] < fold.test[0] for fold in folds):
        return "time"
    if groups is not None and not any(
        np.isin(groups[f.test], groups[f.train]).any() for f in folds
    ):
        return "groups"
    is_blocked = all(fold.test[-1] - fold.test[0] < len(fold.test) for fold in folds)
    return "blocks" if is_blocked else "shuffled"
