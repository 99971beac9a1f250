"""Equal rows, found by hashing, so that a search measures each distinct row once."""

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import load_columns
from classwise.runtime.vector import LANES, bits, convert, load, splat, total

_WORK_A_CALL = 1 << 22


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each chain of equal ones, and for each row the next in it, or 0."""
    next_copy, is_first = np.zeros(len(X), np.int32), np.ones(len(X), bool)
    _find_copies(X, next_copy, is_first)
    return np.arange(len(X), dtype=np.int32)[is_first], next_copy


def _find_copies(X: np.ndarray, next_copy: np.ndarray, is_first: np.ndarray) -> None:
    n_samples, n_features = X.shape
    factors = np.sqrt(np.arange(np.pi, n_features + LANES + 4))
    table = np.zeros(2 << n_samples.bit_length(), np.int32)
    hashes = np.empty(n_samples, np.uint32)
    size = max(1, _WORK_A_CALL // n_features)
    for start in range(0, n_samples, size):
        checkpoint()
        stop = min(start + size, n_samples)
        _chain_copies(X, start, stop, factors, hashes, table, next_copy, is_first)


@inline
def _are_equal(X: np.ndarray, a: int, b: int) -> bool:
    for j in range(0, X.shape[1], LANES):
        if bits(load_columns(X, a, j) != load_columns(X, b, j)):
            return False
    return True


@kernel
def _chain_copies(
    X: np.ndarray,
    start: int,
    stop: int,
    factors: np.ndarray,
    hashes: np.ndarray,
    table: np.ndarray,
    next_copy: np.ndarray,
    is_first: np.ndarray,
) -> None:
    """Link each row to the last row with its hash, if they are equal.

    `table` holds that row plus one. Unequal rows with one hash merely cut a chain in two.
    """
    for row in range(start, stop):
        sums = splat(0.0, LANES)
        for j in range(0, X.shape[1], LANES):
            values = convert(load_columns(X, row, j), np.float64)
            sums += values * load(factors, j, LANES)
        word = np.float64(total(sums)).view(np.int64)
        write(hashes, row, (word ^ (word >> 32)) * 0x2545F4914F6CDD1D >> 31)
    last_slot = len(table) - 1
    for row in range(start, stop):
        word = read(hashes, row)
        slot = word & last_slot
        while read(table, slot) and read(hashes, read(table, slot) - 1) != word:
            slot = (slot + 1) & last_slot
        earlier = read(table, slot) - 1
        write(table, slot, row + 1)
        if earlier >= 0 and _are_equal(X, earlier, row):
            write(next_copy, earlier, row)
            write(is_first, row, False)
