"""Duplicate rows, found with an open-addressing hash table, so that a search visits each once.

Tables of a few categorical columns hold little else. `np.unique(axis=0)` would sort a copy of the
rows, where this takes one pass.
"""

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import load_columns
from classwise.runtime.vector import LANES, bits, convert, load, splat, total

_VALUES_PER_CALL = 1 << 22


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each group of duplicates, and each row's next duplicate, or 0."""
    n_samples, n_features = X.shape
    next_duplicate, is_first = np.zeros(n_samples, np.int32), np.ones(n_samples, bool)
    projection = np.sqrt(np.arange(np.pi, n_features + LANES + 4))
    table = np.zeros(2 << n_samples.bit_length(), np.int32)
    hashes = np.empty(n_samples, np.uint32)
    size = max(1, _VALUES_PER_CALL // n_features)
    for start in range(0, n_samples, size):
        checkpoint()
        stop = min(start + size, n_samples)
        _link_duplicates(X, start, stop, projection, hashes, table, next_duplicate, is_first)
    return np.arange(n_samples, dtype=np.int32)[is_first], next_duplicate


@inline
def _are_equal(X: np.ndarray, a: int, b: int) -> bool:
    for j in range(0, X.shape[1], LANES):
        if bits(load_columns(X, a, j) != load_columns(X, b, j)):
            return False
    return True


@kernel
def _link_duplicates(
    X: np.ndarray,
    start: int,
    stop: int,
    projection: np.ndarray,
    hashes: np.ndarray,
    table: np.ndarray,
    next_duplicate: np.ndarray,
    is_first: np.ndarray,
) -> None:
    """Link each row to the last row with its hash, if they are equal.

    The hash mixes the bits of a projection of the row. `table` holds row indices plus one.
    A collision only splits a group in two.
    """
    for row in range(start, stop):
        sums = splat(0.0, LANES)
        for j in range(0, X.shape[1], LANES):
            values = convert(load_columns(X, row, j), np.float64)
            sums += values * load(projection, j, LANES)
        hashed = np.float64(total(sums)).view(np.int64)
        write(hashes, row, (hashed ^ (hashed >> 32)) * 0x2545F4914F6CDD1D >> 31)
    slot_mask = len(table) - 1
    for row in range(start, stop):
        hashed = read(hashes, row)
        slot = hashed & slot_mask
        while read(table, slot) and read(hashes, read(table, slot) - 1) != hashed:
            slot = (slot + 1) & slot_mask
        earlier = read(table, slot) - 1
        write(table, slot, row + 1)
        if earlier >= 0 and _are_equal(X, earlier, row):
            write(next_duplicate, earlier, row)
            write(is_first, row, False)
