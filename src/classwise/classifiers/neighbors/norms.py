"""The Minkowski norms, as types, so that a kernel is compiled only for the one in use.

Searches compare *powered* distances, the sum of |difference|^p (for Chebyshev, the largest
difference), and take the root only of those that they return.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from classwise.runtime.elementary import exp, log
from classwise.runtime.jit import specialise
from classwise.runtime.vector import largest, maximum, total, where


class Euclidean(NamedTuple):
    p: float = 2.0


class Manhattan(NamedTuple):
    p: float = 1.0


class Chebyshev(NamedTuple):
    p: float = 1.0  # The power of its powered distance, not its order.


class Minkowski(NamedTuple):
    p: float


Norm = Euclidean | Manhattan | Chebyshev | Minkowski


def norm_of_order(p: float) -> Norm:
    """Return the norm of order `p`."""
    special: dict[float, Norm] = {1: Manhattan(), 2: Euclidean(), math.inf: Chebyshev()}
    return special.get(p, Minkowski(float(p)))


def unpowered(norm: Norm, powered: np.ndarray) -> np.ndarray:
    """Turn powered distances into the distances that they stand for, in place."""
    powered **= 1 / norm.p
    return powered


@specialise
def accumulate(norm: Any, powered: Any, difference: Any) -> Any:
    """Add one coordinate's difference to a powered distance, lane by lane."""
    return {
        Euclidean: lambda norm, powered, difference: powered + difference * difference,
        Manhattan: lambda norm, powered, difference: powered + abs(difference),
        Chebyshev: lambda norm, powered, difference: maximum(powered, abs(difference)),
        Minkowski: lambda norm, powered, difference: (
            powered + where(difference == 0, 0, exp(norm.p * log(abs(difference))))
        ),
    }[norm.instance_class]


@specialise
def across_lanes(norm: Any, powered: Any) -> Any:
    """Join the lanes of `accumulate` into one powered distance."""
    if norm.instance_class is Chebyshev:
        return lambda norm, powered: largest(powered)
    return lambda norm, powered: total(powered)


@specialise
def to_length(norm: Any, powered: Any) -> Any:
    """Return a powered distance in a form that obeys the triangle inequality.

    That is the distance, or below order 1 the powered distance itself.
    """
    if norm.instance_class is Minkowski:
        return lambda norm, powered: powered ** min(1 / norm.p, 1)
    if norm.instance_class is Euclidean:
        return lambda norm, powered: math.sqrt(powered)
    return lambda norm, powered: powered


@specialise
def from_length(norm: Any, length: Any) -> Any:
    """Undo `to_length`."""
    if norm.instance_class is Minkowski:
        return lambda norm, length: length ** max(norm.p, 1)
    if norm.instance_class is Euclidean:
        return lambda norm, length: length * length
    return lambda norm, length: length
