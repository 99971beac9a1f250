"""True distances between dense rows, in float64, and the search that measures every row.

That search needs no index, so it is the quicker one for a few queries.
"""

import numpy as np

from classwise.classifiers.neighbors.norms import Norm, accumulate, across_lanes
from classwise.classifiers.neighbors.ranking import Rankings, empty_rankings, farthest, offer
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.stopping import checkpoint
from classwise.runtime.vector import LANES, Vec, convert, load, load_part, splat

_CELLS_A_CALL = 1 << 22
_CELLS_A_BLOCK = 1 << 12  # They stay in the nearest cache for all the queries.
_QUERIES_A_CHUNK = 4


@inline
def _add(norm: Norm, powered: Vec, x: Vec, y: Vec) -> Vec:
    return accumulate(norm, powered, convert(x, np.float64) - convert(y, np.float64))


@inline
def powered_distance(norm: Norm, X: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    """Return the powered distance from `X[row]` to `queries[query]`."""
    last = (X.shape[1] - 1) // LANES * LANES
    count, powered = X.shape[1] - last, splat(0.0, LANES)
    for j in range(0, last, LANES):
        powered = _add(norm, powered, load(X, (row, j), LANES), load(queries, (query, j), LANES))
    x, y = load_part(X, (row, last), count, LANES), load_part(queries, (query, last), count, LANES)
    powered = _add(norm, powered, x, y)
    return across_lanes(norm, powered)


def nearest_of_all(
    X: np.ndarray, norm: Norm, queries: np.ndarray, k: int, n_jobs: int | None
) -> Rankings:
    """Return the powered distances and the numbers of each query's `k` nearest rows."""
    rankings, size = empty_rankings(len(queries), k), 1 + _CELLS_A_CALL // X.shape[1]

    def search(first: int, end: int) -> None:
        for start in range(0, len(X), size):
            checkpoint()
            _offer_all(norm, X, start, min(start + size, len(X)), queries, first, end, rankings)

    for_chunks(search, len(queries), _QUERIES_A_CHUNK, n_jobs)
    return rankings


@kernel
def _offer_all(
    norm: Norm,
    X: np.ndarray,
    start: int,
    stop: int,
    queries: np.ndarray,
    first: int,
    end: int,
    rankings: Rankings,
) -> None:
    size = 1 + _CELLS_A_BLOCK // X.shape[1]
    for block in range(start, stop, size):
        for query in range(first, end):
            for row in range(block, min(block + size, stop)):
                powered = powered_distance(norm, X, row, queries, query)
                if powered <= farthest(rankings, query):
                    offer(rankings, query, powered, row)
