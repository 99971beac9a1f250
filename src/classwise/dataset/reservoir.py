"""Stratified sampling in one pass, when the number of rows is not known.

Each row gets a key between 0 and 1, and the sample is the rows whose keys lie under a cut, which
falls whenever the sample outgrows its room. The n-th row of a stratum has the fractional part of n
times the golden ratio. Those spread evenly at every scale, so under any cut each stratum has its
exact share, give or take a few rows, from all over the file.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")

N_STRATA = 4_096  # Any that come later share the last place.
_GOLDEN = (5**0.5 - 1) / 2
_ALWAYS = 5  # The first rows of a stratum are in every sample.
_FILL = 0.8  # The share of its room that a sample keeps when it is thinned.
_MARKS = np.dtype([("row", np.int64), ("stratum", np.int16), ("key", np.float64)])


class Reservoir(Generic[T]):
    """A sample of the rows that have passed, in batches that `take` filters and `join` joins.

    >>> reservoir = Reservoir(lambda batch, keep: batch[keep], np.concatenate)
    >>> for label in [0] * 9 + [1]:
    ...     _ = reservoir.add(np.full(1_000, label), np.full(1_000, label), room=1_000)
    >>> labels, rows, strata = reservoir.result()
    >>> len(labels) <= 1_000, round(float(labels.mean()), 1)
    (True, 0.1)
    """

    def __init__(self, take: Callable[[T, np.ndarray], T], join: Callable[[list[T]], T]) -> None:
        self._take, self._join, self._cut = take, join, np.inf
        self._starts = np.random.default_rng(0).random(N_STRATA)
        self._counts = np.zeros(N_STRATA, np.int64)
        self._places: dict[int, int] = {}
        self._batches: list[T] = []
        self._marks: list[np.ndarray] = []

    @property
    def n_rows(self) -> int:
        return int(self._counts.sum())

    def add(
        self, batch: T, codes: np.ndarray, room: int, spare: np.ndarray | bool = False
    ) -> np.ndarray:
        """Take a batch, and return its rows' strata. Rows of one code are a stratum.

        `spare` marks the rows that are the first to go when there are more than `room`.
        """
        marks = self._mark(codes)
        marks["key"] += spare
        self._keep(batch, marks)
        if sum(map(len, self._marks)) > room:
            batch, kept = self._join(self._batches), np.concatenate(self._marks)
            self._cut = np.partition(kept["key"], int(_FILL * room))[int(_FILL * room)]
            self._batches, self._marks = [], []
            self._keep(batch, kept)
        return marks["stratum"]

    def _mark(self, codes: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(codes, return_inverse=True)
        for code in distinct[:N_STRATA].tolist():
            if len(self._places) < N_STRATA - 1:
                self._places.setdefault(code, len(self._places))
        places = [self._places.get(code, N_STRATA - 1) for code in distinct.tolist()]
        marks = np.empty(len(codes), _MARKS)
        marks["row"] = self.n_rows + np.arange(len(codes))
        marks["stratum"] = strata = np.array(places, np.int16)[inverse]
        numbers = self._counts[strata] + rank_within(strata)
        marks["key"] = np.where(
            numbers < _ALWAYS, 0, (self._starts[strata] + numbers * _GOLDEN) % 1
        )
        self._counts += np.bincount(strata, minlength=N_STRATA)
        return marks

    def _keep(self, batch: T, marks: np.ndarray) -> None:
        keep = marks["key"] <= self._cut
        self._batches.append(self._take(batch, keep))
        self._marks.append(marks[keep])

    def result(self) -> tuple[T, np.ndarray, np.ndarray]:
        """Return the sample, in order, and its rows' positions and strata."""
        marks = np.concatenate(self._marks)
        return self._join(self._batches), marks["row"].copy(), marks["stratum"].copy()


def rank_within(strata: np.ndarray) -> np.ndarray:
    """Return how many earlier rows are in each row's stratum."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    ranks = np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
