"""Maps of single numbers: shifted, scaled, clipped, filled or interpolated.

Every map subtracts its offset in float64 before narrowing, so a large offset costs no precision.
One kernel serves plain values, robust values, ramps and missing flags, which differ only in the
settings of each output.
"""

import math
from typing import Any

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import record, require, require_array, require_indices
from classwise.runtime.scalar import read

OFFSET, FACTOR, LOW, HIGH, FILL, BEND = range(6)

_CELLS_A_CHUNK = 1 << 20
_FAR = 1e6  # No scaled value goes further, so that squares and sums of them stay finite.
_SOFT_LIMIT = 3.0


@kernel
def _scale(values: np.ndarray, sources: np.ndarray, rules: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        for j in range(len(sources)):
            value = read(values, (i, sources[j]))
            x = (value - rules[OFFSET, j]) * rules[FACTOR, j]
            x = min(max(x, rules[LOW, j]), rules[HIGH, j])
            if rules[BEND, j] > 0:
                x /= math.sqrt(1 + rules[BEND, j] * x * x)
            out[i, j] = x if value == value else rules[FILL, j]


@kernel
def _interpolate(
    values: np.ndarray, sources: np.ndarray, knots: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        for j in range(len(sources)):
            value = read(values, (i, sources[j]))
            at, count = 0, knots.shape[1] - 1
            while count > 1:
                half = count // 2
                at += half * (read(knots, (j, at + half)) <= value)
                count -= half
            low, high = read(knots, (j, at)), read(knots, (j, at + 1))
            share = 1.0 if value >= high else max(value - low, 0.0) / max(high - low, 1e-300)
            start, end = read(levels, (j, at)), read(levels, (j, at + 1))
            out[i, j] = start + share * (end - start) if value == value else 0.0


def _run(function: Any, values: np.ndarray, settings: tuple[Any, ...], dtype: Any) -> np.ndarray:
    values, settings = read_only(values), tuple(map(read_only, settings))
    out = np.empty((len(values), len(settings[0])), dtype)
    step = max(1, _CELLS_A_CHUNK // max(1, out.shape[1]))
    for_chunks(lambda a, b: function(values[a:b], *settings, out[a:b]), len(out), step)
    return out


@record("encoder.scaler")
class Scaler:
    """Output `j` is column `sources[j]` under `rules[:, j]`: shifted, scaled, clipped and bent."""

    sources: np.ndarray
    rules: np.ndarray
    wide: bool = False

    def apply(self, values: np.ndarray) -> np.ndarray:
        dtype = np.float64 if self.wide else np.float32
        return _run(_scale, values, (self.sources, self.rules), dtype)

    def check_against(self, n_columns: int) -> None:
        require_array(self.sources, "sources", np.int64, (None,))
        require_array(self.rules, "rules", np.float64, (6, len(self.sources)))
        require_indices(self.sources, "sources", n_columns)


@record("encoder.curves")
class Curves:
    """Output `j` is column `sources[j]`, interpolated from `knots[j]` to `levels[j]`."""

    sources: np.ndarray
    knots: np.ndarray
    levels: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        return _run(_interpolate, values, (self.sources, self.knots, self.levels), np.float32)

    def check_against(self, n_columns: int) -> None:
        require_array(self.sources, "sources", np.int64, (None,))
        require_array(self.knots, "knots", np.float64, (len(self.sources), None))
        require_array(self.levels, "levels", np.float64, self.knots.shape)
        require(self.knots.shape[1] >= 2, "two knots or more")
        require_indices(self.sources, "sources", n_columns)


def scaler(
    sources: np.ndarray,
    offset: Any = 0.0,
    spread: Any = 1.0,
    *,
    low: float = -_FAR,
    high: float = _FAR,
    fill: Any = 0.0,
    soft: bool = False,
    wide: bool = False,
) -> Scaler:
    """Return the map to `(value - offset) / spread`. A spread of zero gives a constant zero."""
    factor = np.divide(1.0, spread, np.zeros(len(sources)), where=np.greater(spread, 1e-300))
    settings = offset, factor, low, high, fill, soft / _SOFT_LIMIT**2
    return Scaler(sources, np.array(np.broadcast_arrays(*settings), np.float64), wide)


def join(scalers: list[Scaler]) -> Scaler:
    """Return one scaler with the outputs of all."""
    sources = np.concatenate([each.sources for each in scalers])
    return Scaler(sources, np.hstack([each.rules for each in scalers]))
