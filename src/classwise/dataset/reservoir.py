"""Stratified reservoir sampling in one pass, when the number of rows is not known.

Each row gets a key between 0 and 1, and the sample is the rows whose keys are at most a threshold,
which falls whenever the sample exceeds its capacity. The key of a stratum's n-th row is the
fractional part of n times the golden ratio, a low-discrepancy (Weyl) sequence. So under any
threshold each stratum has its exact share, give or take a few rows, from all over the file.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")

N_STRATA = 4_096  # Any that come later share the last one.
_GOLDEN = (5**0.5 - 1) / 2
MIN_PER_STRATUM = 5  # The first rows of a stratum are in every sample.
_FILL = 0.8  # The share of its capacity that a sample keeps when it is thinned.
_ROW_KEYS = np.dtype([("row", np.int64), ("stratum", np.int16), ("key", np.float64)])


class Reservoir(Generic[T]):
    """A sample of the rows seen so far, in batches that `take` filters and `join` joins.

    >>> reservoir = Reservoir(lambda batch, keep: batch[keep], np.concatenate)
    >>> for label in [0] * 9 + [1]:
    ...     _ = reservoir.add(np.full(1_000, label), np.full(1_000, label), capacity=1_000)
    >>> labels, rows, strata = reservoir.result()
    >>> len(labels) <= 1_000, round(float(labels.mean()), 1)
    (True, 0.1)
    """

    def __init__(self, take: Callable[[T, np.ndarray], T], join: Callable[[list[T]], T]) -> None:
        self._take, self._join, self._threshold = take, join, np.inf
        self._offsets = np.random.default_rng(0).random(N_STRATA)
        self._counts = np.zeros(N_STRATA, np.int64)
        self._stratum_of_code: dict[int, int] = {}
        self._batches: list[T] = []
        self._row_keys: list[np.ndarray] = []

    @property
    def n_rows(self) -> int:
        return int(self._counts.sum())

    def add(
        self, batch: T, codes: np.ndarray, capacity: int, low_priority: np.ndarray | bool = False
    ) -> np.ndarray:
        """Take a batch, and return its rows' strata. Rows of one code are a stratum.

        `low_priority` marks the rows that are the first to go when there are more than `capacity`.
        """
        row_keys = self._assign_keys(codes)
        row_keys["key"] += low_priority
        self._keep(batch, row_keys)
        if sum(map(len, self._row_keys)) > capacity:
            batch, kept = self._join(self._batches), np.concatenate(self._row_keys)
            n_kept = int(_FILL * capacity)
            self._threshold = np.partition(kept["key"], n_kept)[n_kept]
            self._batches, self._row_keys = [], []
            self._keep(batch, kept)
        return row_keys["stratum"]

    def _assign_keys(self, codes: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(codes, return_inverse=True)
        for code in distinct[:N_STRATA].tolist():
            if len(self._stratum_of_code) < N_STRATA - 1:
                self._stratum_of_code.setdefault(code, len(self._stratum_of_code))
        by_code = [self._stratum_of_code.get(code, N_STRATA - 1) for code in distinct.tolist()]
        row_keys = np.empty(len(codes), _ROW_KEYS)
        row_keys["row"] = self.n_rows + np.arange(len(codes))
        row_keys["stratum"] = strata = np.array(by_code, np.int16)[inverse]
        ranks = self._counts[strata] + rank_within(strata)
        keys = (self._offsets[strata] + ranks * _GOLDEN) % 1
        row_keys["key"] = np.where(ranks < MIN_PER_STRATUM, 0, keys)
        self._counts += np.bincount(strata, minlength=N_STRATA)
        return row_keys

    def _keep(self, batch: T, row_keys: np.ndarray) -> None:
        keep = row_keys["key"] <= self._threshold
        self._batches.append(self._take(batch, keep))
        self._row_keys.append(row_keys[keep])

    def result(self) -> tuple[T, np.ndarray, np.ndarray]:
        """Return the sample, in order, and its rows' positions and strata."""
        row_keys = np.concatenate(self._row_keys)
        return self._join(self._batches), row_keys["row"].copy(), row_keys["stratum"].copy()


def rank_within(strata: np.ndarray) -> np.ndarray:
    """Return how many earlier rows are in each row's stratum."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    ranks = np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
