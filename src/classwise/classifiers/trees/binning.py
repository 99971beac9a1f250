"""Replacing each value by the number of its bin, once, for every tree to use.

Each column is sorted whole, in its own precision, so the bins are the same on every run and a
shift or a change of scale leaves them alone. A column with few enough distinct values gets a bin
for each. Otherwise the bins hold about equal numbers of rows, and a value that would fill a bin
by itself gets one. A bin is described by the least and the greatest value that fell in it.

Column `f` has the codes `0 .. n_bins[f] - 1`, in order of value, and `n_bins[f]` for NaN. The
bin of a category is its code. Only the stored cells of a sparse matrix are coded.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64
from scipy import sparse

from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.trees.transpose import copy_columns
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks

MAX_BINS = 255
"""The most bins that leave room in a byte for the missing code."""

_CELLS_PER_TASK = 1 << 17
_SEARCH_BLOCK = 512


@dataclass(frozen=True, eq=False)
class BinnedMatrix:
    """A matrix with its values coded by bin; the tree ensembles' `fit` takes it in place of `X`.

    Attributes
    ----------
    X : ndarray or sparse array
        The matrix that was binned, not copied.
    n_bins : ndarray of int32
        For each column, its number of bins, which is also its code for a missing value.
    has_missing, categorical : ndarray of bool
        One flag a column.
    bin_starts : ndarray of int64
        Where each column's bins start in `lower` and `upper`, which have gaps between columns.
    lower, upper : ndarray of float64
        The least and the greatest value in each bin.
    zero_bin : ndarray of int32
        For each column, the code of the cells that a sparse matrix does not store.
    entries : csc_array or None
        The codes of the stored cells of a sparse matrix.
    dense : ndarray of uint8 or None
        The codes of a dense matrix, a row for each column.
    fine : ndarray of uint32
        With `max_bins=None`, a row for each dense column; it is filled, and `dense` is not valid,
        if the column has more than 255 bins.

    Examples
    --------
    >>> binned = bin_features(np.array([[0.5], [2.0], [np.nan], [0.5]]))
    >>> binned.by_column
    array([[0, 1, 2, 0]], dtype=uint8)
    """

    X: Any
    n_bins: np.ndarray
    has_missing: np.ndarray
    categorical: np.ndarray
    bin_starts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    zero_bin: np.ndarray
    entries: Any
    dense: np.ndarray | None
    fine: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `X`."""
        return self.X.shape

    @cached_property
    def offsets(self) -> np.ndarray:
        """The number of bins before each column, and after the last."""
        return np.concatenate([[0], np.cumsum(self.n_bins, dtype=np.int64)])

    @cached_property
    def by_column(self) -> np.ndarray:
        """The codes as bytes, of shape (n_features, n_samples)."""
        if self.dense is not None:
            return self.dense
        codes = np.repeat(self.zero_bin.astype(np.uint8)[:, None], self.shape[0], axis=1)
        cells = self.entries.tocoo()
        codes[cells.col, cells.row] = cells.data
        return codes

    @cached_property
    def by_row(self) -> np.ndarray:
        """The codes as bytes, of shape (n_samples, n_features)."""
        codes = np.empty(self.shape, np.uint8)
        for first in range(0, len(codes), _SEARCH_BLOCK):
            block = slice(first, first + _SEARCH_BLOCK)
            codes[block] = self.by_column[:, block].T
        return codes

    def thresholds(self, features: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Give the values that part each bin from the next; infinity after a column's last bin."""
        at = self.bin_starts[features] + bins
        last = bins >= self.n_bins[features] - 1
        below, above = self.upper.take(at, mode="clip"), self.lower.take(at + 1, mode="clip")
        cuts = np.empty(at.shape)
        _midpoints(below.ravel(), above.ravel(), cuts.reshape(-1))
        return np.where(last, np.inf, cuts)


class _Bins(NamedTuple):
    """The bins of some neighbouring columns, to be filled in."""

    n_bins: np.ndarray
    has_missing: np.ndarray
    categorical: np.ndarray
    bin_starts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    zero_bin: np.ndarray

    def part(self, span: slice) -> "_Bins":
        n_bins, has_missing, categorical, bin_starts = (array[span] for array in self[:4])
        ranges = self.lower, self.upper
        return _Bins(n_bins, has_missing, categorical, bin_starts, *ranges, self.zero_bin[span])


def bin_features(
    X: Any,
    max_bins: int | None = MAX_BINS,
    categorical: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> BinnedMatrix:
    """Bin every column of a matrix.

    Parameters
    ----------
    X : ndarray or sparse array of float32 or float64
        NaN marks a missing value.
    max_bins : int or None
        At most 255. None gives every distinct value a bin of its own.
    categorical : ndarray of bool, optional
        The columns that hold category codes: whole numbers from 0 to 254, or NaN.
    n_jobs : int, optional
        The number of threads, which never changes the result.

    Returns
    -------
    BinnedMatrix

    Examples
    --------
    >>> binned = bin_features(np.arange(8.0).reshape(8, 1), max_bins=2)
    >>> binned.by_column
    array([[0, 0, 0, 0, 1, 1, 1, 1]], dtype=uint8)
    >>> binned.thresholds(np.array([0]), np.array([0]))
    array([3.5])
    """
    if max_bins is not None and not 2 <= max_bins <= MAX_BINS:
        raise ValueError(f"max_bins must be between 2 and {MAX_BINS}, got {max_bins}.")
    n_rows, n_features = X.shape
    categorical = np.zeros(n_features, bool) if categorical is None else np.array(categorical, bool)
    _check_categories(X, categorical)
    limit = max_bins or n_rows
    if sparse.issparse(X):
        cells = sparse.csc_array(X, copy=True)
        cells.sum_duplicates()
        cells.eliminate_zeros()
        bins = _empty_bins(np.diff(cells.indptr) + 1, limit, categorical, max_bins is None)
        entries = _bin_sparse(cells, limit, bins, n_jobs)
        return BinnedMatrix(X, *bins, entries, None, np.empty((0, 0), np.uint32))
    bins = _empty_bins(np.full(n_features, n_rows), limit, categorical, max_bins is None)
    return BinnedMatrix(X, *bins, None, *_bin_dense(as_matrix(X, n_jobs), limit, bins, n_jobs))


def _empty_bins(sizes: np.ndarray, limit: int, categorical: np.ndarray, exact: bool) -> _Bins:
    """Leave room for the most bins that each column can have; unused pages cost nothing."""
    room = np.where(categorical, MAX_BINS, np.minimum(sizes, limit)).astype(np.int64)
    upper = np.zeros(room.sum())
    return _Bins(
        n_bins=np.empty(len(room), np.int32),
        has_missing=np.empty(len(room), bool),
        categorical=categorical,
        bin_starts=np.cumsum(room) - room,
        lower=upper if exact else np.zeros_like(upper),
        upper=upper,
        zero_bin=np.zeros(len(room), np.int32),
    )


def _check_categories(X: Any, categorical: np.ndarray) -> None:
    for column in np.flatnonzero(categorical):
        values = X[:, [column]].data if sparse.issparse(X) else X[:, column]
        wrong = values[(values < 0) | (values >= MAX_BINS) | (values > np.floor(values))]
        if len(wrong):
            raise ValueError(
                f"Categorical column {column} holds {wrong[0]:g}; code its categories as whole "
                f"numbers from 0 to {MAX_BINS - 1}, with NaN for a missing one."
            )


def _bin_dense(
    X: np.ndarray, limit: int, bins: _Bins, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give the codes as bytes, and those of the columns that a byte cannot hold."""
    n_rows, n_features = X.shape
    dense = np.empty((n_features, n_rows), np.uint8)
    fine = np.empty((n_features if limit > MAX_BINS else 0, n_rows), np.uint32)

    def bin_part(first: int, stop: int) -> None:
        values, part = np.empty((stop - first, n_rows), X.dtype), bins.part(slice(first, stop))
        copy_columns(X, np.arange(first, stop), values)
        indptr = np.arange(len(values) + 1) * n_rows
        codes = _code(values.ravel(), np.sort(values).ravel(), indptr, n_rows, limit, part)
        dense[first:stop] = codes = codes.reshape(values.shape)
        for column in np.flatnonzero(part.n_bins > MAX_BINS):
            fine[first + column] = codes[column]

    width = max(_CELLS_PER_TASK // n_rows, min(4, n_features // 8), 1)
    for_chunks(bin_part, n_features, width, n_jobs)
    return dense, fine


def _bin_sparse(cells: Any, limit: int, bins: _Bins, n_jobs: int | None) -> Any:
    n_rows, n_features = cells.shape

    def bin_part(first: int, stop: int) -> np.ndarray:
        bounds = cells.indptr[first : stop + 1].astype(np.int64)
        values, indptr = cells.data[bounds[0] : bounds[-1]], bounds - bounds[0]
        ordered = values.copy()
        for column in np.flatnonzero(np.diff(indptr) > 1):
            ordered[indptr[column] : indptr[column + 1]].sort()
        return _code(values, ordered, indptr, n_rows, limit, bins.part(slice(first, stop)))

    width = max(1, _CELLS_PER_TASK * n_features // max(cells.nnz, 1))
    codes = np.concatenate(for_chunks(bin_part, n_features, width, n_jobs))
    return sparse.csc_array((codes, cells.indices, cells.indptr), shape=cells.shape)


def _code(
    values: np.ndarray,
    ordered: np.ndarray,
    indptr: np.ndarray,
    n_rows: int,
    limit: int,
    bins: _Bins,
) -> np.ndarray:
    """Bin columns that lie end to end in `values`, and sorted in `ordered`; the rest is zeros."""
    codes, n_runs = np.empty(len(values), np.uint32), np.diff(indptr).max() + 2
    distinct, ends = np.empty(n_runs), np.empty(n_runs, np.int64)
    _fill(values, ordered, indptr, n_rows, limit, bins, distinct, ends, codes)
    return codes


@kernel
def _fill(
    values: np.ndarray,
    ordered: np.ndarray,
    indptr: np.ndarray,
    n_rows: int,
    limit: int,
    bins: _Bins,
    distinct: np.ndarray,
    ends: np.ndarray,
    codes: np.ndarray,
) -> None:
    for column in range(len(bins.n_bins)):
        start, stop = indptr[column], indptr[column + 1]
        lower, upper = bins.lower[bins.bin_starts[column] :], bins.upper[bins.bin_starts[column] :]
        n_runs = _find_runs(ordered[start:stop], n_rows - (stop - start), distinct, ends)
        if bins.categorical[column]:
            count = int(distinct[n_runs - 1]) + 1 if n_runs else 0
            for code in range(count):
                lower[code] = upper[code] = code
        else:
            count = _group_runs(distinct, ends, n_runs, limit, lower, upper)
        bins.n_bins[column], bins.has_missing[column] = count, ends[n_runs] < n_rows
        _search(values[start:stop], upper[:count], codes[start:stop])
        while stop - start < n_rows and upper[bins.zero_bin[column]] < 0:
            bins.zero_bin[column] += 1


@inline
def _find_runs(ordered: np.ndarray, n_zeros: int, distinct: np.ndarray, ends: np.ndarray) -> int:
    """List the distinct values; the rows of value `i` have the ranks `ends[i]:ends[i + 1]`."""
    n_runs, total, previous = 0, 0, np.nan
    ends[0] = 0
    for i in range(len(ordered) + 1):
        value = ordered[i] if i < len(ordered) else np.nan
        if value != previous:
            ends[n_runs] = total
            if n_zeros and not value < 0:
                distinct[n_runs] = 0.0
                n_runs, total, n_zeros = n_runs + 1, total + n_zeros, 0
                ends[n_runs] = total
            if value != value:
                break
            distinct[n_runs] = previous = value
            n_runs += 1
        total += 1
    return n_runs


@inline
def _group_runs(
    distinct: np.ndarray,
    ends: np.ndarray,
    n_runs: int,
    limit: int,
    lower: np.ndarray,
    upper: np.ndarray,
) -> int:
    """Group neighbouring values into at most `limit` bins of about equal numbers of rows."""
    heavy = -(-ends[n_runs] // limit)
    light_rows, light_bins = ends[n_runs], limit
    for run in range(n_runs):
        if ends[run + 1] - ends[run] > heavy:
            light_rows -= ends[run + 1] - ends[run]
            light_bins -= 1
    count = first = 0
    for run in range(n_runs):
        size, after = ends[run + 1] - ends[first], n_runs - run - 1
        is_heavy = ends[run + 1] - ends[run] > heavy
        if after > 0 and (
            count == limit - 1
            or not (
                after < limit - count
                or is_heavy
                or size * light_bins >= light_rows
                or ends[run + 2] - ends[run + 1] > heavy
            )
        ):
            continue
        if not is_heavy:
            light_rows, light_bins = light_rows - size, light_bins - 1
        lower[count], upper[count] = distinct[first], distinct[run]
        count, first = count + 1, run + 1
    return count


@inline
def _search(values: np.ndarray, upper: np.ndarray, codes: np.ndarray) -> None:
    """Bisect for a block of values in step, so that no lookup waits for the one before it."""
    for first in range(0, len(values), _SEARCH_BLOCK):
        block, found = values[first : first + _SEARCH_BLOCK], codes[first : first + _SEARCH_BLOCK]
        for i in range(len(block)):
            found[i] = 0
        size = len(upper)
        while size > 1:
            half = size // 2
            for i in range(len(block)):
                found[i] += uint32(half) * (block[i] > upper[uint64(found[i] + half - 1)])
            size -= half
        for i in range(len(block)):
            found[i] = found[i] if block[i] == block[i] else uint32(len(upper))


@inline
def midpoint(below: float, above: float) -> float:
    """Give a threshold that is at least `below` and less than `above`, halfway if there is one."""
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@kernel
def _midpoints(below: np.ndarray, above: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = midpoint(below[i], above[i])
