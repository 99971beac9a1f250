"""Grid distances from six queries to the rows of a leaf, in one register tile.

A tile's values are int32, in the order of the distances. Euclidean ones are |x|^2 - 2 q.x exactly,
for which a query's words have the factor -2 in them. The others are the bits of a float32 powered
distance.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.neighbors.grid import Points
from classwise.classifiers.neighbors.norms import Euclidean, Norm, accumulate
from classwise.classifiers.neighbors.tree import LEAF_SIZE
from classwise.runtime.jit import inline, kernel, specialise
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import (
    Vec,
    bits,
    convert,
    load,
    pair_products,
    reinterpret,
    splat,
    store,
)

NO_LIMIT = 2**31 - 2
_SATURATED = 1e37


class Leaves(NamedTuple):
    """Rows on a grid, each in one lane of its leaf. The last row fills any empty lanes."""

    panels: np.ndarray  # (leaf, word, lane)
    squares: np.ndarray  # (leaf, lane)
    outlying: np.ndarray  # Of each place in the leaves that holds a row of its own.


@kernel
def pack_leaves(points: Points, first: int, stop: int, leaves: Leaves) -> None:
    """Fill the leaves from `first` to `stop` with `points`, in their order."""
    _, words, squares, _ = points
    for leaf in range(first, stop):
        for lane in range(LEAF_SIZE):
            row = min((leaf - first) * LEAF_SIZE + lane, len(words) - 1)
            write(leaves.squares, (leaf, lane), read(squares, row))
            for word in range(words.shape[1]):
                write(leaves.panels, (leaf, word, lane), read(words, (row, word)))


@specialise
def to_value(norm: Any, powered: Any, square: Any) -> Any:
    """Return the value that stands for a powered distance from a query of this squared length."""
    if norm.instance_class is Euclidean:
        return lambda norm, powered, square: np.int64(min(NO_LIMIT, powered)) - square
    return lambda norm, powered, square: np.float32(powered).view(np.int32)


@specialise
def from_value(norm: Any, value: Any, square: Any) -> Any:
    """Undo `to_value`. Where float32 may have saturated, return infinity."""

    def from_bits(norm: Norm, value: int, square: int) -> float:
        powered = np.float64(np.int32(value).view(np.float32))
        return powered if powered < _SATURATED else np.inf

    if norm.instance_class is Euclidean:
        return lambda norm, value, square: np.float64(value + square)
    return from_bits


@specialise
def _empty_sums(norm: Any, squares: Any) -> Any:
    if norm.instance_class is Euclidean:
        return lambda norm, squares: squares
    return lambda norm, squares: splat(0, squares)


@specialise
def _add_word(norm: Any, sums: Any, word: Any, panel: Any) -> Any:
    """Add two coordinates of one query and of a leaf's rows to a row of the tile."""

    def products(norm: Norm, sums: Vec, word: int, panel: Vec) -> Vec:
        steps = reinterpret(splat(word, panel), np.int16)
        return sums + pair_products(steps, reinterpret(panel, np.int16))

    def differences(norm: Norm, sums: Vec, word: int, panel: Vec) -> Vec:
        words = splat(word, panel)
        low = convert(panel << 16 >> 16, np.float32) - convert(words << 16 >> 16, np.float32)
        high = convert(panel >> 16, np.float32) - convert(words >> 16, np.float32)
        powered = accumulate(norm, accumulate(norm, reinterpret(sums, np.float32), low), high)
        return reinterpret(powered, np.int32)

    return products if norm.instance_class is Euclidean else differences


@inline
def fill_tile(
    norm: Norm,
    words: np.ndarray,
    limits: np.ndarray,
    members: np.ndarray,
    at: int,
    leaves: Leaves,
    leaf: int,
    tile: np.ndarray,
) -> bool:
    """Scan a leaf for six queries, `members[at:]`. If a row is within a limit, keep the tile."""
    panels, squares, _ = leaves
    q0, q1, q2 = read(members, at), read(members, at + 1), read(members, at + 2)
    q3, q4, q5 = read(members, at + 3), read(members, at + 4), read(members, at + 5)
    t0 = t1 = t2 = t3 = t4 = t5 = _empty_sums(norm, load(squares, (leaf, 0), LEAF_SIZE))
    for word in range(panels.shape[1]):
        panel = load(panels, (leaf, word, 0), LEAF_SIZE)
        t0 = _add_word(norm, t0, read(words, (q0, word)), panel)
        t1 = _add_word(norm, t1, read(words, (q1, word)), panel)
        t2 = _add_word(norm, t2, read(words, (q2, word)), panel)
        t3 = _add_word(norm, t3, read(words, (q3, word)), panel)
        t4 = _add_word(norm, t4, read(words, (q4, word)), panel)
        t5 = _add_word(norm, t5, read(words, (q5, word)), panel)
    near = (t0 <= read(limits, q0)) | (t1 <= read(limits, q1)) | (t2 <= read(limits, q2))
    near |= (t3 <= read(limits, q3)) | (t4 <= read(limits, q4)) | (t5 <= read(limits, q5))
    if not bits(near):
        return False
    store(tile, (0, 0), t0)
    store(tile, (1, 0), t1)
    store(tile, (2, 0), t2)
    store(tile, (3, 0), t3)
    store(tile, (4, 0), t4)
    store(tile, (5, 0), t5)
    return True
