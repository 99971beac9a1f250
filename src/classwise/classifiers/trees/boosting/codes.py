"""The bin code of every row in each feature that may be split: training rows, then validation rows.

Features are stored dense, a byte a row, unless few of a sparse matrix's cells are stored. Then they
are compressed (CSR, by feature), and all but the fullest are expanded only when they are needed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.bin_search import search_sorted
from classwise.classifiers.trees.binning import CELLS_PER_STORED, BinnedMatrix
from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.predict.transpose import copy_columns
from classwise.runtime.jit import subroutine
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write

_BATCH_CELLS = 1 << 18
_TILE_COLUMNS, _TILE_ROWS = 16, 1 << 15


class BinCodes(NamedTuple):
    """The features' codes. If they are compressed, `dense[-1]` is scratch space to expand one."""

    dense: np.ndarray  # (dense features, rows)
    dense_index: np.ndarray  # each feature's place in `dense`, or -1
    zero_bin: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    xor_codes: np.ndarray  # each stored code, exclusive-or the code of zero, so that zero is 0

    def sample(self, rows: slice) -> np.ndarray:
        """Return the codes of a few rows, as (features, rows)."""
        if not len(self.starts):
            return self.dense[:, rows]
        shape = len(self.zero_bin), self.dense.shape[1]
        xor_codes = sparse.csr_array((self.xor_codes, self.rows, self.starts), shape)
        return xor_codes[:, rows].toarray() ^ self.zero_bin[:, None]


def gather_codes(binned: BinnedMatrix, features: np.ndarray, X_val: Matrix | None) -> BinCodes:
    """Collect the codes of batch columns."""
    bins = binned.bins.select(features)
    zero_bin = bins.zero_bin.astype(np.uint8)
    X_val = None if X_val is None else X_val[:, features]
    if sparse.issparse(binned.codes):
        n_stored = int(np.diff(binned.codes.indptr)[features].sum())
        if n_stored * CELLS_PER_STORED < len(features) * binned.shape[0]:
            return _sparse_codes(
                binned.codes[:, features].T.astype(np.uint8), bins, zero_bin, X_val
            )
    columns = binned.by_column(features)
    if X_val is not None:
        columns = np.hstack([columns, _code_new_rows(bins, X_val)])
    return dense_codes(np.require(columns, requirements=["C", "W"]))


def dense_codes(dense: np.ndarray) -> BinCodes:
    """Wrap the codes of features that are all stored dense."""
    zero_bin = np.zeros(len(dense), np.uint8)
    no_csr_arrays = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint8)
    return BinCodes(dense, np.arange(len(dense)), zero_bin, *no_csr_arrays)


def code_rows(bins: Bins, X: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Code many rows by the `bins` of some of their `features`, a tile at a time."""
    codes = np.empty((len(features), len(X)), np.uint8)

    def code(start: int, stop: int) -> None:
        for first in range(0, len(features), _TILE_COLUMNS):
            chosen = np.arange(first, min(first + _TILE_COLUMNS, len(features)))
            tile = np.empty((len(chosen), stop - start), X.dtype)
            copy_columns(X[start:stop], features[chosen], tile)
            codes[chosen, start:stop] = _code_new_rows(bins.select(chosen), tile.T, search_sorted)

    for_chunks(code, len(X), _TILE_ROWS)
    return codes


def _sparse_codes(
    xor_codes: Any, bins: Bins, zero_bin: np.ndarray, X_val: Matrix | None
) -> BinCodes:
    xor_codes.data ^= np.repeat(zero_bin, np.diff(xor_codes.indptr))
    if X_val is not None:
        X_val = X_val.tocsc() if sparse.issparse(X_val) else X_val
        size = _BATCH_CELLS // X_val.shape[0] + 1
        parts = []
        for batch in np.split(np.arange(len(zero_bin)), range(size, len(zero_bin), size)):
            new_codes = _code_new_rows(bins.select(batch), X_val[:, batch])
            parts.append(sparse.csr_array(new_codes ^ zero_bin[batch, None]))
        xor_codes = sparse.hstack([xor_codes, sparse.vstack(parts)], format="csr")
    xor_codes.sort_indices()
    starts, rows = xor_codes.indptr.astype(np.int64), xor_codes.indices.astype(np.int32, copy=False)
    is_dense = np.diff(xor_codes.indptr) >= xor_codes.shape[1] / CELLS_PER_STORED
    dense = np.empty((is_dense.sum() + 1, xor_codes.shape[1]), np.uint8)
    dense[:-1] = xor_codes[is_dense].toarray() ^ zero_bin[is_dense, None]
    dense_index = np.where(is_dense, is_dense.cumsum() - 1, -1)
    return BinCodes(dense, dense_index, zero_bin, starts, rows, xor_codes.data)


def _code_new_rows(
    bins: Bins, X: Matrix, search: Callable[..., Any] = np.searchsorted
) -> np.ndarray:
    """Code new rows so that they go the same way as by the predictor's thresholds."""
    n_bins = bins.counts
    offsets = np.concatenate([[0], np.cumsum(n_bins)])
    features = np.repeat(np.arange(len(n_bins)), n_bins)
    thresholds = bins.thresholds(features, np.arange(len(features)) - offsets[features])
    columns = X.T.tocsr() if sparse.issparse(X) else X.T
    codes = np.empty(columns.shape, np.uint8)
    for j, count in enumerate(n_bins):
        values = columns[j].toarray() if sparse.issparse(X) else columns[j]
        # NaN sorts past every threshold.
        codes[j] = search(thresholds[offsets[j] : offsets[j + 1]], values)
        if bins.categorical[j]:
            codes[j, codes[j] != values] = count
    return codes


@subroutine
def dense_column(codes: BinCodes, feature: int, start: int, stop: int) -> int:
    """Return where in `dense` a feature's codes are, for rows `start:stop` that one thread owns."""
    if codes.dense_index[feature] >= 0:
        return codes.dense_index[feature]
    zero_bin, scratch = codes.zero_bin[feature], codes.dense[-1]
    for row in range(start, min(stop, len(scratch))):
        write(scratch, row, zero_bin)
    position, end = codes.starts[feature], codes.starts[feature + 1]
    size = end - position
    while size > 0:  # A binary search for the first stored row from `start` on.
        if read(codes.rows, position + size // 2) < start:
            position += (size + 1) // 2
        size //= 2
    while position < end and read(codes.rows, position) < stop:
        write(scratch, read(codes.rows, position), read(codes.xor_codes, position) ^ zero_bin)
        position += 1
    return len(codes.dense) - 1
