"""Element-wise maps of numbers: affine with clipping and imputation, or interpolated.

A `Scaler` computes `x = clip((value - offset) * factor, low, high)`, then the smooth clip
`x / sqrt(1 + softness * x**2)` (Holzmüller, Grinsztajn and Steinwart, 2024), and gives `fill` for
NaN. Its `rules` have a row for each of those six parameters and a column for each output. So one
kernel serves raw and scaled values, piecewise linear encoding and missing indicators. The offset is
subtracted in float64 before narrowing, so a large one costs no precision.

`QuantileMap` is `np.interp` for every column in one call, which keeps a single wide row fast.
"""

import math
from typing import Any

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import record, require, require_array, require_indices
from classwise.runtime.scalar import read

_OFFSET, _FACTOR, _LOW, _HIGH, _FILL, _SOFTNESS = range(6)

_CELLS_PER_CHUNK = 1 << 20
_MAX_SCALED = 1e6  # No scaled value is larger, so that sums of squares stay finite.
_SOFT_LIMIT = 3.0


@kernel
def _scale(values: np.ndarray, sources: np.ndarray, rules: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        for j in range(len(sources)):
            value = read(values, (i, sources[j]))
            x = (value - rules[_OFFSET, j]) * rules[_FACTOR, j]
            x = min(max(x, rules[_LOW, j]), rules[_HIGH, j])
            if rules[_SOFTNESS, j] > 0:
                x /= math.sqrt(1 + rules[_SOFTNESS, j] * x * x)
            out[i, j] = x if value == value else rules[_FILL, j]


@kernel
def _interpolate(
    values: np.ndarray, sources: np.ndarray, knots: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        for j in range(len(sources)):
            value = read(values, (i, sources[j]))
            left, count = 0, knots.shape[1] - 1
            while count > 1:  # A branchless binary search.
                half = count // 2
                left += half * (read(knots, (j, left + half)) <= value)
                count -= half
            low, high = read(knots, (j, left)), read(knots, (j, left + 1))
            share = 1.0 if value >= high else max(value - low, 0.0) / max(high - low, 1e-300)
            start, end = read(levels, (j, left)), read(levels, (j, left + 1))
            out[i, j] = start + share * (end - start) if value == value else 0.0


def _apply(function: Any, values: np.ndarray, parameters: tuple, dtype: Any) -> np.ndarray:
    values, parameters = read_only(values), tuple(map(read_only, parameters))
    out = np.empty((len(values), len(parameters[0])), dtype)
    step = max(1, _CELLS_PER_CHUNK // max(1, out.shape[1]))
    for_chunks(lambda a, b: function(values[a:b], *parameters, out[a:b]), len(out), step)
    return out


@record("encoder.scaler")
class Scaler:
    """Output `j` is column `sources[j]` mapped by `rules[:, j]`."""

    sources: np.ndarray
    rules: np.ndarray
    wide: bool = False

    def apply(self, values: np.ndarray) -> np.ndarray:
        dtype = np.float64 if self.wide else np.float32
        return _apply(_scale, values, (self.sources, self.rules), dtype)

    def check_against(self, n_columns: int) -> None:
        require_array(self.sources, "sources", np.int64, (None,))
        require_array(self.rules, "rules", np.float64, (6, len(self.sources)))
        require_indices(self.sources, "sources", n_columns)


@record("encoder.curves")
class QuantileMap:
    """Output `j` is column `sources[j]`, interpolated from `knots[j]` to `levels[j]`."""

    sources: np.ndarray
    knots: np.ndarray
    levels: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        return _apply(_interpolate, values, (self.sources, self.knots, self.levels), np.float32)

    def check_against(self, n_columns: int) -> None:
        require_array(self.sources, "sources", np.int64, (None,))
        require_array(self.knots, "knots", np.float64, (len(self.sources), None))
        require_array(self.levels, "levels", np.float64, self.knots.shape)
        require(self.knots.shape[1] >= 2, "two knots or more")
        require_indices(self.sources, "sources", n_columns)


def make_scaler(
    sources: np.ndarray,
    offset: Any = 0.0,
    spread: Any = 1.0,
    *,
    low: float = -_MAX_SCALED,
    high: float = _MAX_SCALED,
    fill: Any = 0.0,
    soft: bool = False,
    wide: bool = False,
) -> Scaler:
    """Return the map to `(value - offset) / spread`. A spread of zero gives a constant zero."""
    factor = np.divide(1.0, spread, np.zeros(len(sources)), where=np.greater(spread, 1e-300))
    softness = 1 / _SOFT_LIMIT**2 if soft else 0.0
    parameters = offset, factor, low, high, fill, softness
    return Scaler(sources, np.array(np.broadcast_arrays(*parameters), np.float64), wide)


def stack_scalers(scalers: list[Scaler]) -> Scaler:
    """Return one scaler with the outputs of all."""
    sources = np.concatenate([scaler.sources for scaler in scalers])
    return Scaler(sources, np.hstack([scaler.rules for scaler in scalers]))
