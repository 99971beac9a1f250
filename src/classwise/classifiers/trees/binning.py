"""Replacing each value by the number of its bin, once, for every tree to use.

This is the histogram method of LightGBM (Ke et al., 2017), but without sampling: each column is
sorted whole, in its own precision, so the bins are the same on every run and a shift or a change of
scale leaves them alone. Only the stored cells of a sparse matrix are coded.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.trees.bin_search import code_columns
from classwise.classifiers.trees.bins import MAX_BINS, Bins, empty_bins
from classwise.classifiers.trees.predict.transpose import copy_columns
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write

CELLS_PER_STORED = 12
"""A sparse matrix with a stored cell for at least this many is read faster as dense bytes."""

_CELLS_PER_TASK = 1 << 17
# So few cells are sorted sooner than NumPy is called, which halves the time to bin word counts.
_SHORT_COLUMN = 24


@dataclass(frozen=True, eq=False)
class BinnedMatrix:
    """A matrix with its values coded by bin; the tree ensembles' `fit` takes it in position of `X`.

    Attributes
    ----------
    X : ndarray or sparse array
        The matrix that was binned, not copied if it was in C or Fortran order.
    bins : Bins
    codes : ndarray of uint8, or csc_array of uint32
        A row for each dense column whose codes fit in a byte, or a sparse matrix's stored cells.
    ranks : ndarray of uint32
        A row for each other dense column. Each of its bins is one value, which only `X` holds.
    positions : ndarray of int32
        Each column's row of `codes`, or the complement (`~`) of its row of `ranks`.

    Examples
    --------
    >>> binned = bin_features(np.array([[0.5], [2.0], [np.nan], [0.5]]))
    >>> binned.by_column()
    array([[0, 1, 2, 0]], dtype=uint8)
    """

    X: Any
    bins: Bins
    codes: Any
    ranks: np.ndarray
    positions: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `X`."""
        return self.X.shape

    def by_column(self, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the codes that fit in bytes, a row for each column or for each of `columns`."""
        chosen = slice(None) if columns is None or len(columns) == self.shape[1] else columns
        if not sparse.issparse(self.codes):
            return self.codes[chosen]
        codes = np.repeat(self.bins.zero_bin[chosen, None].astype(np.uint8), self.shape[0], axis=1)
        cells = (self.codes if columns is None else self.codes[:, columns]).tocoo(copy=False)
        codes[cells.col, cells.row] = cells.data
        return codes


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
    max_bins : int or None, default=255
        At most 255. None gives every distinct value a bin of its own.
    categorical : ndarray of bool, default=None
        The columns that hold category codes: whole numbers from 0 to 254, or NaN.
    n_jobs : int, default=None
        The number of threads, which never changes the result.

    Returns
    -------
    BinnedMatrix
        The bins, and the code of each value.

    Examples
    --------
    >>> binned = bin_features(np.arange(8.0).reshape(8, 1), max_bins=2)
    >>> binned.by_column()
    array([[0, 0, 0, 0, 1, 1, 1, 1]], dtype=uint8)
    >>> binned.bins.thresholds(np.array([0]), np.array([0]))
    array([3.5])
    """
    if max_bins is not None and not 2 <= max_bins <= MAX_BINS:
        raise ValueError(f"max_bins must be between 2 and {MAX_BINS}, got {max_bins}.")
    n_rows, n_features = X.shape
    categorical = np.zeros(n_features, bool) if categorical is None else np.array(categorical, bool)
    check_categories(X, categorical)
    if sparse.issparse(X):
        return _bin_sparse(X, max_bins, categorical, n_jobs)
    capacity = np.full(n_features, min(n_rows, max_bins or MAX_BINS + 1))
    bins = empty_bins(capacity, categorical, exact=max_bins is None)
    return _bin_dense(as_matrix(X, n_jobs, by_columns=True), max_bins or n_rows, bins, n_jobs)


def check_categories(X: Any, categorical: np.ndarray) -> None:
    """Refuse categorical columns that hold anything but codes and NaN."""
    for column in np.flatnonzero(categorical):
        values = X[:, [column]].data if sparse.issparse(X) else X[:, column]
        wrong = values[(values < 0) | (values >= MAX_BINS) | (values > np.floor(values))]
        if len(wrong):
            raise ValueError(
                f"Categorical column {column} holds {wrong[0]:g}; code its categories as whole "
                f"numbers from 0 to {MAX_BINS - 1}, with NaN for a missing one."
            )


def _bin_dense(X: np.ndarray, limit: int, bins: Bins, n_jobs: int | None) -> BinnedMatrix:
    n_rows, n_features = X.shape
    byte_codes = np.empty((n_features, n_rows), np.uint8)
    ranks = np.empty((n_features if limit > MAX_BINS else 0, n_rows), np.uint32)
    positions, n_ranked = np.empty(n_features, np.int32), count()
    width = max(_CELLS_PER_TASK // n_rows, 1)

    def code(first: int, values: np.ndarray) -> None:
        indptr, span = np.arange(len(values) + 1) * n_rows, slice(first, first + len(values))
        ordered = np.sort(values).ravel()
        codes = code_columns(values.ravel(), ordered, indptr, n_rows, limit, bins, first)
        codes, needs_ranks = codes.reshape(values.shape), bins.needs_ranks(span)
        if not needs_ranks.all():
            byte_codes[span] = codes
        for column in np.flatnonzero(needs_ranks):
            row = next(n_ranked)
            ranks[row], positions[first + column] = codes[column], ~row

    def transpose_and_code(first: int, stop: int) -> None:
        values = np.empty((stop - first, n_rows), X.dtype)
        copy_columns(X, np.arange(first, stop), values)
        for at in range(0, len(values), width):
            code(first + at, values[at : at + width])

    # A pass over tall rows takes a few columns, though they are then coded one at a time.
    for_chunks(transpose_and_code, n_features, max(width, min(4, n_features // 10)), n_jobs)
    ranks.resize((next(n_ranked), n_rows), refcheck=False)
    kept = np.flatnonzero(~bins.needs_ranks())
    positions[kept] = np.arange(len(kept))
    return BinnedMatrix(X, bins, byte_codes[kept] if len(ranks) else byte_codes, ranks, positions)


def _bin_sparse(
    X: Any, max_bins: int | None, categorical: np.ndarray, n_jobs: int | None
) -> BinnedMatrix:
    (n_rows, n_features), cells = X.shape, sparse.csc_array(X, copy=True)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    limit, codes = max_bins or n_rows, np.empty(cells.nnz, np.uint32)
    bins = empty_bins(np.minimum(np.diff(cells.indptr) + 1, limit), categorical, max_bins is None)

    def code(first: int, stop: int) -> None:
        bounds = cells.indptr[first : stop + 1].astype(np.int64)
        span, indptr = slice(bounds[0], bounds[-1]), bounds - bounds[0]
        ordered = cells.data[span].copy()
        _sort_columns(ordered, indptr)
        codes[span] = code_columns(cells.data[span], ordered, indptr, n_rows, limit, bins, first)

    for_chunks(code, n_features, max(1, _CELLS_PER_TASK * n_features // max(cells.nnz, 1)), n_jobs)
    cells.data = codes
    positions = np.arange(n_features, dtype=np.int32)
    return BinnedMatrix(X, bins, cells, np.empty((0, 0), np.uint32), positions)


def _sort_columns(values: np.ndarray, indptr: np.ndarray) -> None:
    """Sort each of the columns that lie end to end, with NaN last."""
    is_long = np.diff(indptr) > _SHORT_COLUMN
    starts, stops = indptr[:-1], indptr[1:]
    _insertion_sort(values, starts[~is_long], stops[~is_long])
    for start, stop in zip(starts[is_long].tolist(), stops[is_long].tolist(), strict=True):
        values[start:stop].sort()


@kernel
def _insertion_sort(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    for run in range(len(starts)):
        for position in range(starts[run] + 1, stops[run]):
            value, at = read(values, position), position
            while at > starts[run] and not (read(values, at - 1) <= value or np.isnan(value)):
                write(values, at, read(values, at - 1))
                at -= 1
            write(values, at, value)
