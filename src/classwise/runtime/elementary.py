"""`exp` and `log` of float32 and float64 vectors, to within a few units in the last place.

`exp` writes x = n ln 2 + r with |r| <= ln 2 / 2, sums the Taylor series of r, and puts n in the
exponent. `log` writes x = 2^n m with m near 1, and sums the series of 2 atanh((m - 1) / (m + 1)).
The dtype decides only the constants and the number of terms. LLVM's own `exp` and `log` call the
scalar C library once for each lane.
"""

import math
from typing import Any

import numpy as np

from classwise.runtime.jit import inline, specialise
from classwise.runtime.vector import Vec, convert, maximum, minimum, reinterpret, splat, where

_LN2 = math.log(2)
# The high part has few enough bits that its product with any exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058277e-4


def _layout(x: Any) -> tuple[Any, Any, int, int]:
    """Return the float and integer types of a vector's lanes, their mantissa bits and bias."""
    if x.dtype.bitwidth == 32:
        return np.float32, np.int32, 23, 127
    return np.float64, np.int64, 52, 1023


@inline
def _polynomial(x: Vec, coefficients: tuple[float, ...]) -> Vec:
    value = splat(coefficients[0], x)
    for i in range(1, len(coefficients)):
        value = value * x + coefficients[i]
    return value


@specialise
def exp(x: Any) -> Any:
    """Return e^x. Below the normal range it is 0; above, it stays large and finite."""
    real, integer, mantissa, bias = _layout(x)
    series = tuple(1 / math.factorial(k) for k in range(7 if real is np.float32 else 12, -1, -1))
    low, high = (1 - bias) * _LN2, bias * _LN2
    # Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
    shifter = 1.5 * 2**mantissa + bias

    def exp(x: Vec) -> Vec:
        clipped = minimum(high, maximum(low, x))
        shifted = clipped * (1 / _LN2) + shifter
        n = shifted - shifter
        rest = clipped - n * _LN2_HIGH - n * _LN2_LOW
        power = reinterpret(reinterpret(shifted, integer) << mantissa, real)
        return where(x < low, 0, _polynomial(rest, series) * power)

    return exp


@specialise
def log(x: Any) -> Any:
    """Return the natural logarithm of positive, normal, finite numbers."""
    real, integer, mantissa, _ = _layout(x)
    series = tuple(2 / k for k in range(9 if real is np.float32 else 19, 0, -2))
    root_half = int(np.array(math.sqrt(0.5), real).view(integer))

    def log(x: Vec) -> Vec:
        word = reinterpret(x, integer)
        exponent = (word - root_half) >> mantissa
        m = reinterpret(word - (exponent << mantissa), real)
        s = (m - 1) / (m + 1)
        return convert(convert(exponent, np.int32), real) * _LN2 + s * _polynomial(s * s, series)

    return log


@inline
def log1p(x: Vec) -> Vec:
    """Return log(1 + x), accurately also where x is tiny."""
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded
