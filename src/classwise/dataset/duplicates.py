"""Rows that must stay in one fold: those of one customer, and exact duplicates.

A row that is in both the training and the validation set leaks its label. But where the columns
allow only a few distinct rows, equal rows are different cases and new data will have them too, so
those are not grouped.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.subsample import systematic_sample
from classwise.messages import count_of

_NOTABLE_SHARE = 0.02  # Fewer copies are kept together without a note.
_POSSIBLE_PER_ROW = 10
_COMMON_SHARE = 0.02
_COMMON_ROWS = 20
_COMMON_RATIO = 5
_OVERSAMPLING_RATIO, _CHANCE_COPIES = 3, 0.1  # Both are of the copies for each distinct row.
_APART = (
    "With --shuffle, copies fall in different folds, so the estimate holds only if new rows "
    "repeat these as often."
)


def group_codes(values: pl.Series) -> np.ndarray:
    """Number the distinct values in order of appearance; each missing one is a group of its own.

    >>> group_codes(pl.Series(["b", None, "a", "b", None])).tolist()
    [0, 1, 2, 0, 3]
    """
    row = pl.col("row")
    first = pl.when(pl.col("key").is_null()).then(row).otherwise(row.min().over("key"))
    firsts = values.to_frame("key").with_row_index("row").select(first).to_series().to_numpy()
    return (np.cumsum(firsts == np.arange(len(firsts))) - 1)[firsts]


def find_duplicates(
    columns: Sequence[ParsedColumn], y: np.ndarray, notes: list[str], shuffle: bool = False
) -> np.ndarray | None:
    """Return group codes that keep exact duplicates together, if that is needed; add to `notes`.

    With `shuffle`, the user says that new rows are drawn like these, and so have copies too. That
    cannot be true of an oversampled class.
    """
    n = len(columns[0].values)
    # Rows that differ in a few columns differ, which usually spares hashing all the columns.
    for subset in (columns[:4], columns) if len(columns) > 8 else (columns,):
        hashes = pl.DataFrame([parsed.values.to_physical() for parsed in subset]).hash_rows()
        if (n_distinct := hashes.n_unique()) == n:
            return None
    if _n_possible_rows(columns, _POSSIBLE_PER_ROW * n) <= _POSSIBLE_PER_ROW * n:
        return None
    codes = group_codes(hashes)
    are_apart = shuffle and not _is_oversampled(codes, y)
    if n - n_distinct >= _NOTABLE_SHARE * n:
        found = f"Found {count_of(n - n_distinct, 'duplicated row')} in {n:,}, by the used columns."
        notes.append(f"{found} {_APART if are_apart else 'Copies are kept in the same fold.'}")
    if are_apart:
        return None
    common = _is_common(codes, y)[codes]
    return group_codes(hashes.set(pl.Series(common), None)) if common.any() else codes


def _is_oversampled(codes: np.ndarray, y: np.ndarray) -> bool:
    """Return whether a class has far more copies than the largest, which oversampling leaves."""
    classes = np.unique(y, axis=0, return_inverse=True)[1]
    n_distinct = np.bincount(np.unique(np.column_stack([classes, codes]), axis=0)[:, 0])
    copies = np.bincount(classes) / n_distinct - 1
    return bool(copies.max() > _OVERSAMPLING_RATIO * copies[n_distinct.argmax()] + _CHANCE_COPIES)


def _is_common(codes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark the rows that are a kind of case, such as all zeros, and would unbalance the folds.

    Such a row has several labels, or is far commoner than the other rows of its class. When a class
    is oversampled, all of its rows are common.
    """
    counts = np.bincount(codes)
    common = counts > max(_COMMON_ROWS, _COMMON_SHARE * len(codes))
    labels = y[np.unique(codes, return_index=True)[1]]
    for code in np.flatnonzero(common):
        if (y[codes == code] == labels[code]).all():
            usual = np.median(counts[(labels == labels[code]).all(axis=1)])
            common[code] = counts[code] > _COMMON_RATIO * usual
    return common


def _n_possible_rows(columns: Sequence[ParsedColumn], enough: float) -> float:
    """Return how many different rows the columns allow, counting no further than `enough`."""
    count = 1.0
    for parsed in columns:
        if count > enough:
            break
        if parsed.column.kind in ("text", "image"):
            return math.inf
        sample = systematic_sample(parsed.values, 100_000)
        distinct = np.unique(sample.to_physical().cast(pl.Float64).to_numpy())
        steps = np.diff(distinct)
        # Many values allow every multiple of their smallest step; a few are just those few.
        count *= steps.sum() / steps.min() + 1 if len(distinct) > 12 else max(len(distinct), 1)
    return count


def merge_groups(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return the smallest groups that split no group of either: their connected components."""
    if first is None or second is None:
        return second if first is None else first
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Link each row to the first row of each of its groups.
    n = len(first)
    heads = [np.unique(codes, return_index=True)[1][codes] for codes in (first, second)]
    edges = np.tile(np.arange(n), 2), np.concatenate(heads)
    links = coo_array((np.ones(2 * n, bool), edges), shape=(n, n))
    return connected_components(links, directed=False)[1].astype(np.int64)
