"""Choosing a column's bins from its sorted values: equal-frequency binning.

A column with few enough distinct values gets a bin for each. Otherwise the bins hold about equal
numbers of rows, and a *heavy* value, which would fill a bin by itself, gets one. A bin is described
by the least and the greatest value that fell in it. The bin of a category is its code.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, write

MAX_BINS = 255
"""The most bins that leave room in a byte for the missing code."""

_SKIP = 64  # Sorted values are skipped this many at a time while they repeat.


class Bins(NamedTuple):
    """The bins of all columns. Column `f` has the codes `0 .. counts[f] - 1`, in order of value."""

    counts: np.ndarray  # also each column's code for NaN
    has_missing: np.ndarray
    categorical: np.ndarray
    n_separable: np.ndarray  # the most rows that a split could separate from the most common value
    zero_bin: np.ndarray  # the code of the cells that a sparse matrix does not store
    starts: np.ndarray  # where each column's bins start in `lower` and `upper`
    lower: np.ndarray  # not filled in for a column that needs ranks
    upper: np.ndarray

    def needs_ranks(self, columns: slice = slice(None)) -> np.ndarray:
        """Return whether each column has more codes than a byte can hold."""
        return self.counts[columns] + self.has_missing[columns] > MAX_BINS + 1

    def select(self, columns: np.ndarray) -> "Bins":
        """Keep only some columns, for reading."""
        return Bins._make([*(array[columns] for array in self[:-2]), self.lower, self.upper])

    def thresholds(self, features: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the values between each bin and the next; infinity after a column's last bin."""
        at = self.starts[features] + codes
        below, above = self.upper.take(at, mode="clip"), self.lower.take(at + 1, mode="clip")
        midpoints = np.empty(at.shape)
        _midpoints(below.ravel(), above.ravel(), midpoints.reshape(-1))
        return np.where(codes >= self.counts[features] - 1, np.inf, midpoints)


def empty_bins(capacity: np.ndarray, categorical: np.ndarray, exact: bool) -> Bins:
    """Allocate so many bins for each numeric column. Exact bins hold one value each."""
    starts = np.zeros(len(capacity) + 1, np.int64)
    np.cumsum(np.where(categorical, MAX_BINS, capacity), out=starts[1:])
    upper = np.zeros(starts[-1])
    return Bins(
        counts=np.empty(len(capacity), np.int32),
        has_missing=np.empty(len(capacity), bool),
        categorical=categorical,
        n_separable=np.empty(len(capacity), np.int32),
        zero_bin=np.zeros(len(capacity), np.int32),
        starts=starts,
        lower=upper if exact else np.zeros(len(upper)),
        upper=upper,
    )


@inline
def choose_bins(
    ordered: np.ndarray,
    n_rows: int,
    limit: int,
    bins: Bins,
    column: int,
    edges: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Choose and count a column's bins, and leave their greatest values in `edges`.

    `ordered` holds its sorted values; any other of the `n_rows` are zeros. `ends` is scratch.
    """
    lower = bins.lower[bins.starts[column] : bins.starts[column + 1]]
    upper = bins.upper[bins.starts[column] : bins.starts[column + 1]]
    count = n_runs = _find_runs(ordered, edges, ends)
    if len(ordered) < n_rows:
        _insert_zeros(n_rows - len(ordered), n_runs, edges, ends)
        count = n_runs = n_runs + 1
    bins.has_missing[column] = ends[n_runs] < n_rows
    most_common = n_rows - ends[n_runs]
    for run in range(n_runs):
        most_common = max(most_common, read(ends, run + 1) - read(ends, run))
    bins.n_separable[column] = n_rows - most_common
    is_grouped = n_runs > limit and not bins.categorical[column]
    if is_grouped:
        count = _group_runs(edges, ends, n_runs, limit, lower)
    elif bins.categorical[column] and n_runs:
        count = int(edges[n_runs - 1]) + 1
        for code in range(count):
            edges[code] = code
    for code in range(count if count <= len(upper) else 0):
        upper[code] = edges[code]
        lower[code] = lower[code] if is_grouped else edges[code]
    while len(ordered) < n_rows and edges[bins.zero_bin[column]] < 0:
        bins.zero_bin[column] += 1
    bins.counts[column] = count
    return count


@inline
def _find_runs(ordered: np.ndarray, distinct: np.ndarray, ends: np.ndarray) -> int:
    """List the distinct values; the rows of value `i` have the ranks `ends[i]:ends[i + 1]`."""
    n_present = len(ordered)
    while n_present and np.isnan(ordered[n_present - 1]):
        n_present -= 1
    n_runs, previous = 0, ordered.dtype.type(np.nan)
    for first in range(0, n_present, _SKIP):
        stop = min(first + _SKIP, n_present)
        if read(ordered, stop - 1) == previous:
            continue
        for i in range(first, stop):
            value = read(ordered, i)
            write(distinct, n_runs, value)
            write(ends, n_runs, i)
            n_runs += value != previous
            previous = value
    ends[n_runs] = n_present
    return n_runs


@inline
def _insert_zeros(n_zeros: int, n_runs: int, distinct: np.ndarray, ends: np.ndarray) -> None:
    while n_runs and distinct[n_runs - 1] > 0:
        distinct[n_runs], ends[n_runs + 1] = distinct[n_runs - 1], ends[n_runs] + n_zeros
        n_runs -= 1
    distinct[n_runs], ends[n_runs + 1] = 0, ends[n_runs] + n_zeros


@inline
def _group_runs(
    distinct: np.ndarray, ends: np.ndarray, n_runs: int, limit: int, lower: np.ndarray
) -> int:
    """Group the values into up to `limit` bins; keep each one's greatest in `distinct`."""
    heavy = -(-ends[n_runs] // limit)
    light_rows, light_bins = np.int64(ends[n_runs]), limit
    for run in range(n_runs):
        size = read(ends, run + 1) - read(ends, run)
        if size > heavy:
            light_rows, light_bins = light_rows - size, light_bins - 1
    count = first = 0
    for run in range(n_runs):
        end, n_after = read(ends, run + 1), n_runs - run - 1
        size, is_heavy = end - read(ends, first), end - read(ends, run) > heavy
        if n_after > 0:
            is_full = is_heavy or size * light_bins >= light_rows
            next_is_heavy = read(ends, run + 2) - end > heavy
            has_bins_to_spare = n_after < limit - count
            if count == limit - 1 or not (is_full or next_is_heavy or has_bins_to_spare):
                continue
        if not is_heavy:
            light_rows, light_bins = light_rows - size, light_bins - 1
        lower[count], distinct[count] = distinct[first], distinct[run]
        count, first = count + 1, run + 1
    return count


@inline
def midpoint(below: float, above: float) -> float:
    """Return a threshold at least `below` and less than `above`, halfway if there is one."""
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@kernel
def _midpoints(below: np.ndarray, above: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = midpoint(below[i], above[i])
