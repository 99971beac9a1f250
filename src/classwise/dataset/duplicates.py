"""Rows that must stay in one fold: those of one customer, and exact copies.

A model that meets the same row on both sides of a fold is scored on its memory. But where the
columns allow only a few different rows, equal rows are different cases, and new data will have them
too; those are left apart.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.normalization import systematic_sample
from classwise.messages import count_of

_NATURAL_ROOM = 10
_COMMON_SHARE = 0.02
_COMMON_ROWS = 20


def group_codes(values: pl.Series) -> np.ndarray:
    """Number the distinct values in order of appearance; each missing one is a group of its own.

    >>> group_codes(pl.Series(["b", None, "a", "b", None])).tolist()
    [0, 1, 2, 0, 3]
    """
    row = pl.col("row")
    first = pl.when(pl.col("key").is_null()).then(row).otherwise(row.min().over("key"))
    firsts = values.to_frame("key").with_row_index("row").select(first).to_series().to_numpy()
    return (np.cumsum(firsts == np.arange(len(firsts))) - 1)[firsts]


def find_copies(readings: Sequence[ParsedColumn]) -> tuple[np.ndarray | None, list[str]]:
    """Return group codes that keep exact copies together, if that is needed, and a note."""
    n = len(readings[0].values)
    # Rows that differ in a few columns differ, which usually spares hashing all the columns.
    for some in (readings[:4], readings) if len(readings) > 8 else (readings,):
        hashes = pl.DataFrame([reading.values.to_physical() for reading in some]).hash_rows()
        if (n_distinct := hashes.n_unique()) == n:
            return None, []
    repeated = f"Found {count_of(n - n_distinct, 'duplicated row')} in {n:,}, by the used columns"
    if _room(readings, _NATURAL_ROOM * n) <= _NATURAL_ROOM * n:
        return None, [f"{repeated}, which is natural with so few possible values."]
    codes = group_codes(hashes)
    # One very common row, such as all zeros, is a kind of case, and would unbalance the folds.
    common = np.bincount(codes)[codes] > max(_COMMON_ROWS, _COMMON_SHARE * n)
    codes = group_codes(hashes.set(pl.Series(common), None)) if common.any() else codes
    return codes, [f"{repeated}. Copies are kept in the same fold."]


def _room(readings: Sequence[ParsedColumn], enough: float) -> float:
    """Return how many different rows the columns allow, counting no further than `enough`."""
    room = 1.0
    for reading in readings:
        if room > enough:
            break
        if reading.column.kind in ("text", "image"):
            return math.inf
        numbers = (
            systematic_sample(reading.values, 100_000).to_physical().cast(pl.Float64).to_numpy()
        )
        distinct = np.unique(numbers)
        steps = np.diff(distinct)
        # Many values allow every multiple of their smallest step; a few are just those few.
        room *= steps.sum() / steps.min() + 1 if len(distinct) > 12 else max(len(distinct), 1)
    return room


def join_groups(groupings: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return the smallest groups that split no group of any of the groupings."""
    if len(groupings) < 2:
        return groupings[0] if groupings else None
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n = len(groupings[0])
    rows = np.tile(np.arange(n), len(groupings))
    firsts = np.concatenate([np.unique(codes, return_index=True)[1][codes] for codes in groupings])
    links = coo_array((np.ones(len(rows), bool), (rows, firsts)), shape=(n, n))
    return connected_components(links, directed=False)[1].astype(np.int64)
