"""Event counts, which all the discrete models share.

Each model reads a row as counts of events: a feature's value (multinomial), its being above a
threshold (Bernoulli), or its being one category (categorical). Fitting sums those counts for each
class, and predicting multiplies them by log probabilities. Rows are converted a batch at a time, so
no whole copy of X is made.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.rows import Rows, as_rows, cell, row_length, span
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import load_columns, store_columns
from classwise.runtime.vector import LANES, bits, convert, load_part, maximum, where

_BATCH_ELEMENTS = 1 << 16
_CHUNK_ELEMENTS = 1 << 20


def event_rows(
    X: Matrix, start: int, stop: int, threshold: float | None, n_categories: np.ndarray | None
) -> Rows:
    """Return a slice of rows as events: one-hot categories, 1 above `threshold`, or as they are."""
    if n_categories is not None:
        return _one_hot(X[start:stop], n_categories)
    if threshold is None:
        return as_rows(X, start, stop)
    if isinstance(X, np.ndarray):
        return read_only((X[start:stop] > threshold).astype(np.float32))
    stored = slice(X.indptr[start], X.indptr[stop])
    present = (X.data[stored] > threshold).astype(np.float32)
    indptr = X.indptr[start : stop + 1] - stored.start
    return read_only(present), X.indices[stored], read_only(indptr)


def _one_hot(X: np.ndarray, n_categories: np.ndarray) -> Rows:
    columns = np.empty(X.shape, np.int32)
    offsets = np.empty(X.shape[1], np.int32)
    if not _offset_categories(X, n_categories.astype(np.int32), offsets, columns):
        i, j = np.argwhere(~((X >= 0) & (n_categories > X)))[0]
        raise ValueError(
            f"Column {j} holds the category {X[i, j]:g}, but the model knows only 0 to "
            f"{n_categories[j] - 1}. Set min_categories to make room for unseen ones."
        )
    indptr = np.arange(0, X.size + 1, X.shape[1], dtype=np.int32)
    return tuple(map(read_only, (np.ones(X.size, np.float32), columns.ravel(), indptr)))


@kernel
def _offset_categories(
    X: np.ndarray, n_categories: np.ndarray, offsets: np.ndarray, columns: np.ndarray
) -> bool:
    """Write each value's one-hot column to `columns`, and return whether all are known."""
    first, n_unknown = 0, 0
    for j in range(len(offsets)):
        offsets[j], first = first, first + n_categories[j]
    for i in range(len(X)):
        for j in range(0, len(offsets), LANES):
            values, count = load_columns(X, i, j), len(offsets) - j
            sizes = convert(load_part(n_categories, j, count, LANES), values)
            known = (values >= 0) & (values < maximum(sizes, 1))  # Also past the row's end.
            n_unknown += bits(~known) != 0
            codes = convert(where(known, values, 0), np.int32)
            store_columns(columns, i, j, codes + load_part(offsets, j, count, LANES))
    return n_unknown == 0


def count_events(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    threshold: float | None,
    n_categories: np.ndarray | None,
    n_jobs: int | None,
) -> np.ndarray:
    """Return the weighted count of each event in each class, (n_classes, n_events)."""
    shape = n_classes, X.shape[1] if n_categories is None else int(n_categories.sum())
    batch_rows = max(_BATCH_ELEMENTS // row_length(X), 1)

    def count(first: int, last: int) -> np.ndarray:
        counts = np.zeros(shape)
        for start in range(first, last, batch_rows):
            checkpoint()
            stop = min(start + batch_rows, last)
            events = event_rows(X, start, stop, threshold, n_categories)
            _add_rows(events, y[start:stop], weights[start:stop], counts)
        return counts

    # Each chunk has a table of its own, so it must be much larger than one.
    size = max(_CHUNK_ELEMENTS, 16 * shape[0] * shape[1]) // row_length(X) + 1
    counts, *others = for_chunks(count, len(y), size, n_jobs)
    for other in others:
        counts += other
    return counts


@kernel
def _add_rows(events: Rows, y: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(y)):
        start, stop = span(events, i)
        label, weight = y[i], weights[i]
        for position in range(start, stop):
            j, count = cell(events, i, position)
            write(counts, (label, j), read(counts, (label, j)) + weight * count)
