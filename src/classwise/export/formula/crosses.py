"""The keys of feature crosses, as `features.encoders.crosses.hash_rows` computes them.

SQL has no unsigned or wrapping arithmetic, so a 64-bit word is kept as its high and low halves.
"""

import math

import numpy as np

from classwise.export.backend import Axis, Keys, Levels, Lookup, Matrix
from classwise.export.formula.columns import Inputs
from classwise.features.encoders.crosses import HASH_BITS, HASH_MULTIPLIER, CrossLevels, hash_rows
from classwise.features.table import Table

Word = tuple[Matrix, Matrix]

_HALF, _QUARTER = 2**32 - 1, 2**16 - 1


def cross_axes(
    levels: CrossLevels, inputs: Inputs, codes: list[np.ndarray]
) -> list[tuple[Axis, np.ndarray]]:
    """Return an axis for each combination, and each cell's position in `levels.keys`, or -1.

    `codes` has, for each category, the code that the encoder gives to each of its cells.
    """
    found: dict[int, tuple[Axis, np.ndarray]] = {}
    sizes, first = (levels.members >= 0).sum(axis=1), levels.members[:, 0]
    is_category = (sizes == 1) & (first < len(codes))
    for row in np.flatnonzero(is_category).tolist():
        cells = np.zeros((len(codes[first[row]]), len(codes)), np.int32)
        cells[:, first[row]] = codes[first[row]]
        table = Table(inputs.layout, np.empty((len(cells), 0)), cells)
        keys = hash_rows(table, levels.members, slice(row, row + 1))[0]
        positions = np.where(np.isin(keys, levels.keys), levels.keys.searchsorted(keys), -1)
        found[row] = Levels(inputs.categories.columns[first[row]]), positions
    for size in np.unique(sizes[~is_category]).tolist():
        rows = np.flatnonzero((sizes == size) & ~is_category)
        hashed = _hash(
            [_words(members, inputs, codes) for members in levels.members[rows].T[:size]]
        )
        for row, column in zip(rows.tolist(), hashed.columns, strict=True):
            positions = np.flatnonzero(levels.keys >> np.uint64(HASH_BITS) == row)
            keys = (levels.keys[positions] % np.uint64(2**HASH_BITS)).astype(np.int64)
            found[row] = Keys(column, keys), np.append(positions, -1)
    return [found[row] for row in range(len(levels.members))]


def _words(members: np.ndarray, inputs: Inputs, codes: list[np.ndarray]) -> Word:
    """Return the bits of each member: a category's code, or a number's IEEE 754 form."""
    high = low = Matrix(inputs.numbers.backend, [None] * len(members))
    if len(at := np.flatnonzero(members < len(codes))):
        tables = [
            Lookup((Levels(inputs.categories.columns[j]),), _halves(codes[j])) for j in members[at]
        ]
        halves = inputs.numbers.backend.look_up(tables)
        high, low = high.replace(at, halves[::2]), low.replace(at, halves[1::2])
    if len(at := np.flatnonzero(members >= len(codes))):
        upper, lower = _double_bits(inputs.numbers[members[at] - len(codes)])
        high, low = high.replace(at, upper), low.replace(at, lower)
    return high, low


def _halves(codes: np.ndarray) -> np.ndarray:
    return np.column_stack([codes.astype(np.int64) >> 32, codes]) & _HALF


def _double_bits(x: Matrix) -> Word:
    """Return the bits of doubles. A missing one has those of infinity."""
    size = x.fill(1.0).apply("abs").apply("maximum", 1e-300)
    estimate = (size.apply("log") / math.log(2) - 0.5).floor()  # The exponent, or one less.
    scaled = size / x.backend.apply("power", 2.0, estimate)
    carries = scaled >= 2
    fraction = (carries.where(scaled / 2, scaled) - 1) * 2.0**20
    exponent = estimate + carries.where(1024.0, 1023.0) + (x < 0).where(2048.0, 0.0)
    is_zero = x.apply("equal", 0.0)
    high = x.fill(2047 * 2.0**20, is_zero.where(0.0, exponent * 2.0**20 + fraction.floor()))
    low = is_zero.where(0.0, (fraction - fraction.floor()) * 2.0**32)
    return high.apply("whole"), low.apply("whole")


def _hash(members: list[Word]) -> Matrix:
    high, low = members[0]
    for step in range(3):
        if 0 < step < len(members):
            high, low = high ^ members[step][0], low ^ members[step][1]
        high, low = _times_multiplier(high, low ^ high)
    return high * 2 ** (HASH_BITS - 32) + (low >> 64 - HASH_BITS)


def _times_multiplier(high: Matrix, low: Matrix) -> Word:
    """Multiply modulo 2**64 by 16 bits at a time, so that nothing overflows."""
    m0, m1, m2, m3 = (int(HASH_MULTIPLIER) >> shift & _QUARTER for shift in (0, 16, 32, 48))
    bottom = low * m0
    middle = low * m1 + (bottom >> 16)
    top = (middle >> 16) + low * m2 + high * m0 + ((low * m3 + high * m1) & _QUARTER) * 2**16
    return top & _HALF, (middle & _QUARTER) * 2**16 + (bottom & _QUARTER)
