"""The maps of numbers: `Scaler` and `QuantileMap`, and a scaler's inverse for thresholds."""

import numpy as np

from classwise.export.backend import Intervals, Lookup, Matrix
from classwise.features.encoders.scaling import QuantileMap, Scaler

_LARGEST = np.float64(np.finfo(np.float64).max).view(np.int64)


def map_numbers(mapping: Scaler | QuantileMap, numbers: Matrix) -> Matrix:
    """Return `mapping.apply(numbers)`."""
    values = numbers[mapping.sources]
    if isinstance(mapping, QuantileMap):
        return _interpolate(mapping, values).apply("narrow")
    offset, factor, low, high, fill, softness = mapping.rules
    x = ((values - offset) * factor).clip(low, high)
    soft = np.flatnonzero(softness > 0)
    x = x.replace(soft, x[soft] / (x[soft].apply("square") * softness[soft] + 1).apply("sqrt"))
    x = values.fill(fill, x)
    return x if mapping.wide else x.apply("narrow")


def _interpolate(mapping: QuantileMap, values: Matrix) -> Matrix:
    tables = []
    for column, knots, levels in zip(values.columns, mapping.knots, mapping.levels, strict=True):
        slopes = np.diff(levels) / np.where(np.diff(knots) > 0, np.diff(knots), np.inf)
        lines = [knots[0], *knots, 0], [levels[0], *levels, 0], [0, *slopes, 0, 0]
        tables.append(Lookup((Intervals(column, knots, strict=True),), np.transpose(lines)))
    found = values.backend.look_up(tables)
    return values.fill(0.0, (values - found[::3]) * found[2::3] + found[1::3])


def keeps_order(mapping: Scaler | QuantileMap) -> np.ndarray:
    """Tell which outputs never fall as their number rises, and are missing where it is."""
    if isinstance(mapping, QuantileMap):
        return np.zeros(len(mapping.sources), bool)
    _, factor, _, _, fill, softness = mapping.rules
    return (factor > 0) & np.isnan(fill) & (softness == 0)


def unscaled_cuts(scaler: Scaler, output: int, thresholds: np.ndarray) -> np.ndarray:
    """Return the greatest double whose output is at most each threshold.

    Comparing a number with it is the same as scaling, rounding to float32 and then comparing. It is
    found by bisection over all doubles, with the scaler itself.

    >>> from classwise.features.encoders.scaling import make_scaler
    >>> unscaled_cuts(make_scaler(np.array([0])), 0, np.array([1.0])) == 1 + 2.0**-24
    array([ True])
    """
    one = Scaler(np.zeros(1, np.int64), scaler.rules[:, [output]].copy(), scaler.wide)
    low, high = np.full((2, len(thresholds)), [[-_LARGEST - 1], [_LARGEST + 1]])
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        passes = one.apply(_double(middle)[:, None])[:, 0] <= thresholds
        low, high = np.where(passes, middle, low), np.where(passes, high, middle)
    return _double(low)


def _double(rank: np.ndarray) -> np.ndarray:
    """Return the doubles that lie so many steps from zero."""
    return np.copysign(np.abs(rank).view(np.float64), rank)
