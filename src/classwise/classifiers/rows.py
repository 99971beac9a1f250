"""Row operations (dot product, axpy) on a dense or CSR matrix, for one class or a group.

A kernel sees a matrix as `Rows`: a C-ordered array, or the CSR tuple (data, indices, indptr).
Coefficients have one of two layouts:

- One class: shape (n_features,), padded to whole vectors. A dense row is then processed `LANES`
  features at a time, and a sparse row one feature at a time.
- A group of classes: shape (n_features, LANES), processed one feature at a time.

A per-class quantity is a vector of one lane, or of `LANES`. The functions here are specialised at
compile time, so that one kernel serves both formats and both layouts.
"""

from typing import Any

import numpy as np
from numba import types

from classwise.classifiers.arrays import Matrix
from classwise.runtime.jit import inline, kernel, specialise
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    gather,
    iota,
    lane,
    load,
    load_part,
    splat,
    store,
    total,
    where,
)

Rows = Any


def as_rows(X: Matrix, start: int = 0, stop: int | None = None) -> Rows:
    """Return a slice of the rows of `X` in the form that kernels take, without copying."""
    if isinstance(X, np.ndarray):
        return X[start:stop]
    return X.data, X.indices, X.indptr[start : None if stop is None else stop + 1]


def row_length(X: Matrix) -> int:
    """Return the mean number of values stored for a row, rounded up; at least 1."""
    size = X.size if isinstance(X, np.ndarray) else len(X.data)  # Far quicker than its `size`.
    return max(-(-size // max(X.shape[0], 1)), 1)


def squared_norms(X: Matrix, dtype: type | None = None) -> np.ndarray:
    """Return the squared norm of each row, summed in `dtype` or else in that of `X`."""
    norms = np.empty(X.shape[0], dtype or X.dtype)
    _sum_squares(as_rows(X), norms)
    return norms


def _is_dense(X: Any) -> bool:
    return isinstance(X, types.Array)


@specialise
def span(X: Any, i: Any) -> Any:
    """Return the first position of row `i`, and the one after its last."""
    if _is_dense(X):
        return lambda X, i: (0, X.shape[1])
    return lambda X, i: (np.int64(read(X[2], i)), np.int64(read(X[2], i + 1)))


@specialise
def cell(X: Any, i: Any, position: Any) -> Any:
    """Return the column and the value at a position of row `i`."""
    if _is_dense(X):
        return lambda X, i, position: (position, read(X, (i, position)))
    return lambda X, i, position: (np.int64(read(X[1], position)), read(X[0], position))


@inline
def squared_norm(X: Rows, i: int, like: np.ndarray) -> float:
    """Return the squared norm of row `i`, summed in the dtype of `like`."""
    start, stop = span(X, i)
    square = like.dtype.type(0)
    for position in range(start, stop):
        square += like.dtype.type(cell(X, i, position)[1]) ** 2
    return square


@kernel
def _sum_squares(X: Rows, sums: np.ndarray) -> None:
    for i in range(len(sums)):
        sums[i] = squared_norm(X, i, sums)


@specialise
def prefetch_row(X: Any, i: Any) -> Any:
    """Prefetch the first cache lines of row `i`; the hardware prefetcher fetches the rest."""

    def dense(X: Rows, i: int) -> None:
        for j in range(0, min(X.shape[1], 128) + 15, 16):
            prefetch(X, (i, j))

    def sparse(X: Rows, i: int) -> None:
        start = read(X[2], i)
        for j in range(start, start + 32, 16):
            prefetch(X[0], j)
            prefetch(X[1], j)

    return dense if _is_dense(X) else sparse


@specialise
def stride(X: Any, coef: Any) -> Any:
    """Return how many positions of a row one `entry` covers."""
    step = LANES if _is_dense(X) and coef.ndim == 1 else 1
    return lambda X, coef: step


@specialise
def feature_index(j: Any, coef: Any) -> Any:
    """Return the index into `coef` at which feature `j` starts."""
    return (lambda j, coef: j) if coef.ndim == 1 else (lambda j, coef: (j, 0))


@specialise
def entry(X: Any, i: Any, position: Any, coef: Any) -> Any:
    """Return an index into `coef`, and the vector of row values that multiplies what lies there."""

    def features(X: Rows, i: int, position: int, coef: np.ndarray) -> tuple[int, Vec]:
        at, count = (i, position), X.shape[1] - position
        values = load(X, at, LANES) if count >= LANES else load_part(X, at, count, LANES)
        return position, convert(values, coef.dtype)

    def feature(X: Rows, i: int, position: int, coef: np.ndarray) -> tuple[int, Vec]:
        column, value = cell(X, i, position)
        return column, splat(coef.dtype.type(value), 1)

    def group(X: Rows, i: int, position: int, coef: np.ndarray) -> tuple[tuple[int, int], Vec]:
        column, value = cell(X, i, position)
        return (column, 0), splat(coef.dtype.type(value), LANES)

    if coef.ndim == 2:
        return group
    return features if _is_dense(X) else feature


@specialise
def per_class(values: Any, coef: Any) -> Any:
    """Sum a vector that is laid out like an `entry` into one value for each class."""
    if coef.ndim == 2:
        return lambda values, coef: values
    return lambda values, coef: splat(total(values), 1)


@specialise
def per_entry(values: Any, like: Any) -> Any:
    """Lay out per-class values like the `entry` vector `like`, and in its dtype."""
    if values.lanes == like.lanes:
        return lambda values, like: convert(values, like)
    return lambda values, like: splat(lane(values, 0), like)


@specialise
def entry_zeros(X: Any, coef: Any) -> Any:
    """Return zeros that are laid out like an `entry`."""
    width = LANES if _is_dense(X) or coef.ndim == 2 else 1
    return lambda X, coef: splat(coef.dtype.type(0), width)


@specialise
def class_zeros(coef: Any) -> Any:
    """Return a zero for each class of `coef`, in its dtype."""
    width = LANES if coef.ndim == 2 else 1
    return lambda coef: splat(coef.dtype.type(0), width)


@inline
def _term(X: Rows, i: int, position: int, coef: np.ndarray) -> Vec:
    at, values = entry(X, i, position, coef)
    return values * load(coef, at, values)


@specialise
def _last_terms(X: Any, i: Any, position: Any, stop: Any, coef: Any) -> Any:
    """Return the sum of the up to four terms from `position` on."""

    def sequential(X: Rows, i: int, position: int, stop: int, coef: np.ndarray) -> Vec:
        terms = entry_zeros(X, coef)
        for at in range(position, stop, stride(X, coef)):
            terms += _term(X, i, at, coef)
        return terms

    def gathered(X: Rows, i: int, position: int, stop: int, coef: np.ndarray) -> Vec:
        # A loop's length would differ from row to row, which causes branch mispredictions.
        values = convert(load_part(X[0], position, stop - position, 4), coef.dtype)
        found = gather(coef, load_part(X[1], position, stop - position, 4))
        return splat(total(where(iota(np.int64, 4) < stop - position, values * found, 0)), 1)

    return sequential if _is_dense(X) or coef.ndim == 2 else gathered


@inline
def dot(X: Rows, i: int, coef: np.ndarray) -> Vec:
    """Return the product of row `i` with each class's coefficients."""
    position, stop = span(X, i)
    step = stride(X, coef)
    # Four accumulators hide the latency of an addition.
    a = b = c = d = entry_zeros(X, coef)
    while position + 4 * step < stop:
        a += _term(X, i, position, coef)
        b += _term(X, i, position + step, coef)
        c += _term(X, i, position + 2 * step, coef)
        d += _term(X, i, position + 3 * step, coef)
        position += 4 * step
    return per_class((a + b) + (c + d) + _last_terms(X, i, position, stop, coef), coef)


@inline
def add_row(X: Rows, i: int, factors: Vec, coef: np.ndarray) -> None:
    """Add row `i`, times each class's factor, to its coefficients."""
    position, stop = span(X, i)
    broadcast = per_entry(factors, entry_zeros(X, coef))
    while position < stop:
        at, values = entry(X, i, position, coef)
        store(coef, at, load(coef, at, values) + broadcast * values)
        position += stride(X, coef)
