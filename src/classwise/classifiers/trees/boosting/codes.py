"""The bin of every row in each column that may be split: the training rows, and then those watched.

Columns are stored whole, a byte a cell, unless few of a sparse matrix's cells are stored. Then a
column lists its stored cells, and all but the fullest are spread out on a line only when needed.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.binning import CELLS_PER_STORED, BinnedMatrix
from classwise.classifiers.trees.bins import Bins
from classwise.runtime.jit import subroutine
from classwise.runtime.scalar import read, write

_CELLS_AT_ONCE = 1 << 18


class Codes(NamedTuple):
    """The columns. Where they are listed, the last line is for those that have none."""

    lines: np.ndarray  # (lines, rows)
    own_line: np.ndarray  # for each feature, or -1
    zero_bin: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    flips: np.ndarray  # each listed row's code, exclusive-or the bin of zero

    def sample(self, rows: slice) -> np.ndarray:
        """Give the codes of a few rows, a row for each column."""
        if not len(self.starts):
            return self.lines[:, rows]
        shape = len(self.zero_bin), self.lines.shape[1]
        flips = sparse.csr_array((self.flips, self.rows, self.starts), shape)
        return flips[:, rows].toarray() ^ self.zero_bin[:, None]


def gather_codes(binned: BinnedMatrix, features: np.ndarray, X_val: Matrix | None) -> Codes:
    """Collect the codes of some columns."""
    bins = binned.bins.select(features)
    zero_bin, n_cells = bins.zero_bin.astype(np.uint8), len(features) * binned.shape[0]
    X_val = None if X_val is None else X_val[:, features]
    if sparse.issparse(binned.codes):
        n_stored = int(np.diff(binned.codes.indptr)[features].sum())
        if n_stored * CELLS_PER_STORED < n_cells:
            return _listed(binned.codes[:, features].T.astype(np.uint8), bins, zero_bin, X_val)
    whole = binned.by_column(features)
    if X_val is not None:
        whole = np.hstack([whole, _code_new_rows(bins, X_val)])
    unused = (np.empty(0, kind) for kind in (np.int64, np.int32, np.uint8))
    return Codes(
        np.require(whole, requirements=["C", "W"]), np.arange(len(whole)), zero_bin, *unused
    )


def _listed(flips: Any, bins: Bins, zero_bin: np.ndarray, X_val: Matrix | None) -> Codes:
    flips.data ^= np.repeat(zero_bin, np.diff(flips.indptr))
    if X_val is not None:
        X_val = X_val.tocsc() if sparse.issparse(X_val) else X_val
        size = _CELLS_AT_ONCE // X_val.shape[0] + 1
        parts = [
            sparse.csr_array(
                _code_new_rows(bins.select(some), X_val[:, some]) ^ zero_bin[some, None]
            )
            for some in np.split(np.arange(len(zero_bin)), range(size, len(zero_bin), size))
        ]
        flips = sparse.hstack([flips, sparse.vstack(parts)], format="csr")
    flips.sort_indices()
    lists = flips.indptr.astype(np.int64), flips.indices.astype(np.int32, copy=False), flips.data
    common = np.diff(flips.indptr) >= flips.shape[1] / CELLS_PER_STORED
    lines = np.empty((common.sum() + 1, flips.shape[1]), np.uint8)
    lines[:-1] = flips[common].toarray() ^ zero_bin[common, None]
    return Codes(lines, common.cumsum() * common - 1, zero_bin, *lists)


def _code_new_rows(bins: Bins, X: Matrix) -> np.ndarray:
    """Give new rows the codes that take them the same way as the predictor's thresholds would."""
    n_bins = bins.counts
    offsets = np.concatenate([[0], np.cumsum(n_bins)])
    features = np.repeat(np.arange(len(n_bins)), n_bins)
    cuts = bins.thresholds(features, np.arange(len(features)) - offsets[features])
    columns = X.T.tocsr() if sparse.issparse(X) else X.T
    codes = np.empty(columns.shape, np.uint8)
    for j, count in enumerate(n_bins):
        values = columns[j].toarray() if sparse.issparse(X) else columns[j]
        codes[j] = cuts[offsets[j] : offsets[j + 1]].searchsorted(values)  # NaN sorts past them.
        if bins.categorical[j]:
            codes[j, codes[j] != values] = count
    return codes


@subroutine
def line_of(codes: Codes, feature: int, start: int, stop: int) -> int:
    """Return the line with a feature's codes for the rows `start:stop`, which one thread owns."""
    if codes.own_line[feature] >= 0:
        return codes.own_line[feature]
    zero_bin, line = codes.zero_bin[feature], codes.lines[-1]
    for row in range(start, min(stop, len(line))):
        write(line, row, zero_bin)
    at, end = codes.starts[feature], codes.starts[feature + 1]
    size = end - at
    while size:
        at += (size + 1 >> 1) * (read(codes.rows, at + (size >> 1)) < start)
        size >>= 1
    while at < end and read(codes.rows, at) < stop:
        write(line, read(codes.rows, at), read(codes.flips, at) ^ zero_bin)
        at += 1
    return len(codes.lines) - 1
