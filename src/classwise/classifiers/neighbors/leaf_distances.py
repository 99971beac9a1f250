"""Quantised distances from six queries to the rows of a leaf, in one register tile.

A tile holds int32 *keys*, which sort as the distances do. A Euclidean key is exactly
|x|^2 - 2 q.x, for which a query's codes are already multiplied by -2. Any other is the bit pattern
of a float32 reduced distance.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.neighbors.kd_tree import LEAF_SIZE
from classwise.classifiers.neighbors.norms import Euclidean, Norm, accumulate
from classwise.classifiers.neighbors.quantisation import QuantisedRows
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


class QuantisedLeaves(NamedTuple):
    """Quantised rows, each in one lane of its leaf. The last row fills any empty lanes."""

    panels: np.ndarray  # (leaf, pair of codes, lane)
    squared_norms: np.ndarray  # (leaf, lane)
    is_outlier: np.ndarray  # By position in the tree's `order`.


@kernel
def pack_leaves(quantised: QuantisedRows, first: int, stop: int, leaves: QuantisedLeaves) -> None:
    """Fill the leaves from `first` to `stop` with `quantised`, in their order."""
    _, packed, squared_norms, _ = quantised
    for leaf in range(first, stop):
        for lane in range(LEAF_SIZE):
            row = min((leaf - first) * LEAF_SIZE + lane, len(packed) - 1)
            write(leaves.squared_norms, (leaf, lane), read(squared_norms, row))
            for pair in range(packed.shape[1]):
                write(leaves.panels, (leaf, pair, lane), read(packed, (row, pair)))


@specialise
def to_key(norm: Any, reduced: Any, squared_norm: Any) -> Any:
    """Return the key of a reduced distance from a query with this squared norm."""
    if norm.instance_class is Euclidean:
        return lambda norm, reduced, squared_norm: np.int64(min(NO_LIMIT, reduced)) - squared_norm
    return lambda norm, reduced, squared_norm: np.float32(reduced).view(np.int32)


@specialise
def from_key(norm: Any, key: Any, squared_norm: Any) -> Any:
    """Undo `to_key`. Where float32 may have saturated, return infinity."""

    def from_bits(norm: Norm, key: int, squared_norm: int) -> float:
        reduced = np.float64(np.int32(key).view(np.float32))
        return reduced if reduced < _SATURATED else np.inf

    if norm.instance_class is Euclidean:
        return lambda norm, key, squared_norm: np.float64(key + squared_norm)
    return from_bits


@specialise
def _initial_sums(norm: Any, squared_norms: Any) -> Any:
    if norm.instance_class is Euclidean:
        return lambda norm, squared_norms: squared_norms
    return lambda norm, squared_norms: splat(0, squared_norms)


@specialise
def _add_pair(norm: Any, sums: Any, pair: Any, panel: Any) -> Any:
    """Add the terms of two features, for one query and a leaf's rows, to a row of the tile."""

    def products(norm: Norm, sums: Vec, pair: int, panel: Vec) -> Vec:
        codes = reinterpret(splat(pair, panel), np.int16)
        return sums + pair_products(codes, reinterpret(panel, np.int16))

    def differences(norm: Norm, sums: Vec, pair: int, panel: Vec) -> Vec:
        packed = splat(pair, panel)  # The shifts unpack the two signed halves.
        low = convert(panel << 16 >> 16, np.float32) - convert(packed << 16 >> 16, np.float32)
        high = convert(panel >> 16, np.float32) - convert(packed >> 16, np.float32)
        reduced = accumulate(norm, accumulate(norm, reinterpret(sums, np.float32), low), high)
        return reinterpret(reduced, np.int32)

    return products if norm.instance_class is Euclidean else differences


@inline
def fill_tile(
    norm: Norm,
    packed: np.ndarray,
    limits: np.ndarray,
    active: np.ndarray,
    first: int,
    leaves: QuantisedLeaves,
    leaf: int,
    tile: np.ndarray,
) -> bool:
    """Compute six queries' keys for a leaf. If any is within its limit, store the tile."""
    panels, squared_norms, _ = leaves
    q0, q1, q2 = read(active, first), read(active, first + 1), read(active, first + 2)
    q3, q4, q5 = read(active, first + 3), read(active, first + 4), read(active, first + 5)
    t0 = t1 = t2 = t3 = t4 = t5 = _initial_sums(norm, load(squared_norms, (leaf, 0), LEAF_SIZE))
    for pair in range(panels.shape[1]):
        panel = load(panels, (leaf, pair, 0), LEAF_SIZE)
        t0 = _add_pair(norm, t0, read(packed, (q0, pair)), panel)
        t1 = _add_pair(norm, t1, read(packed, (q1, pair)), panel)
        t2 = _add_pair(norm, t2, read(packed, (q2, pair)), panel)
        t3 = _add_pair(norm, t3, read(packed, (q3, pair)), panel)
        t4 = _add_pair(norm, t4, read(packed, (q4, pair)), panel)
        t5 = _add_pair(norm, t5, read(packed, (q5, pair)), panel)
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
