"""The Minkowski norms, as types, so that a kernel is compiled only for the one in use.

Searches compare *reduced* distances, the sum of |difference|^p (for Chebyshev, the largest
difference), and take the root only of those that they return.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from classwise.runtime.elementary import exp, log
from classwise.runtime.jit import inline, specialise
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    largest,
    load,
    load_part,
    maximum,
    splat,
    total,
    where,
)


class Euclidean(NamedTuple):
    p: float = 2.0


class Manhattan(NamedTuple):
    p: float = 1.0


class Chebyshev(NamedTuple):
    p: float = 1.0  # The exponent of its reduced distance, not its order.


class Minkowski(NamedTuple):
    p: float


Norm = Euclidean | Manhattan | Chebyshev | Minkowski


def norm_of_order(p: float) -> Norm:
    """Return the norm of order `p`."""
    special: dict[float, Norm] = {1: Manhattan(), 2: Euclidean(), math.inf: Chebyshev()}
    return special.get(p, Minkowski(float(p)))


def to_distances(norm: Norm, reduced: np.ndarray) -> np.ndarray:
    """Take the root of reduced distances, in place."""
    reduced **= 1 / norm.p
    return reduced


@specialise
def accumulate(norm: Any, reduced: Any, difference: Any) -> Any:
    """Add one coordinate's difference to a reduced distance, lane by lane."""
    return {
        Euclidean: lambda norm, reduced, difference: reduced + difference * difference,
        Manhattan: lambda norm, reduced, difference: reduced + abs(difference),
        Chebyshev: lambda norm, reduced, difference: maximum(reduced, abs(difference)),
        Minkowski: lambda norm, reduced, difference: (
            reduced + where(difference == 0, 0, exp(norm.p * log(abs(difference))))
        ),
    }[norm.instance_class]


@specialise
def reduce_lanes(norm: Any, reduced: Any) -> Any:
    """Combine the lanes of `accumulate` into one reduced distance."""
    if norm.instance_class is Chebyshev:
        return lambda norm, reduced: largest(reduced)
    return lambda norm, reduced: total(reduced)


@inline
def _accumulate_float64(norm: Norm, reduced: Vec, x: Vec, y: Vec) -> Vec:
    return accumulate(norm, reduced, convert(x, np.float64) - convert(y, np.float64))


@inline
def reduced_distance(norm: Norm, X: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    """Return the exact reduced distance from `X[row]` to `queries[query]`, in float64."""
    last = (X.shape[1] - 1) // LANES * LANES
    count, reduced = X.shape[1] - last, splat(0.0, LANES)
    for j in range(0, last, LANES):
        x, y = load(X, (row, j), LANES), load(queries, (query, j), LANES)
        reduced = _accumulate_float64(norm, reduced, x, y)
    x, y = load_part(X, (row, last), count, LANES), load_part(queries, (query, last), count, LANES)
    return reduce_lanes(norm, _accumulate_float64(norm, reduced, x, y))


@specialise
def to_metric(norm: Any, reduced: Any) -> Any:
    """Return a reduced distance in a form that obeys the triangle inequality.

    That is the distance, or below order 1 the reduced distance itself.
    """
    if norm.instance_class is Minkowski:
        return lambda norm, reduced: reduced ** min(1 / norm.p, 1)
    if norm.instance_class is Euclidean:
        return lambda norm, reduced: math.sqrt(reduced)
    return lambda norm, reduced: reduced


@specialise
def from_metric(norm: Any, distance: Any) -> Any:
    """Undo `to_metric`."""
    if norm.instance_class is Minkowski:
        return lambda norm, distance: distance ** max(norm.p, 1)
    if norm.instance_class is Euclidean:
        return lambda norm, distance: distance * distance
    return lambda norm, distance: distance
