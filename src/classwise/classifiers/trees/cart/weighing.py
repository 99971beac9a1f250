"""Summing a node's items by class, and making the entries that its search reads."""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.cart.layout import Record, Workspace
from classwise.classifiers.trees.cart.ordering import bit_length
from classwise.runtime.jit import inline

_LOOSEST_BOUND = 64


@inline
def weigh(items: np.ndarray, node: Record, search: Record, rules: Record, work: Workspace) -> None:
    """Find a node's entries, classes, cover and impurity.

    The masses are scaled by the cover that the node was given, which is only an upper bound. If
    that wasted too many bits, they are made again.
    """
    search.count_bits, bound = bit_length(len(items)), np.inf
    while node.cover < bound / _LOOSEST_BOUND:
        bound = node.cover
        room = (1 << 61 - search.count_bits) / (bound * rules.n_outputs)
        search.scale = 1.0 if rules.whole_weights else min(room, 1e300)
        node.cover = _sum_classes(items, search, work) / rules.n_outputs
        bound = 0.0 if rules.whole_weights else bound
    impurity = 0.0
    if search.n_present > rules.n_outputs:
        for label in range(search.n_present):
            share = work.classes.weights[label] / node.cover
            impurity += -share * np.log2(share + 1e-300) if rules.entropy else share * (1 - share)
    node.impurity = impurity / rules.n_outputs


@inline
def mass_of(weight: float, scale: float, count_bits: int) -> int:
    """Give the mass of one item."""
    return int64(np.ceil(weight * scale)) << count_bits | 1


@inline
def _sum_classes(items: np.ndarray, search: Record, work: Workspace) -> float:
    """Make an entry of each item, a class at a time; give their total weight."""
    entries, classes, weights = work.entries, work.classes, work.sample.weights
    bits, scale, i, label, total = search.count_bits, search.scale, 0, 0, 0.0
    search.total = search.squares = classes.starts[0] = 0
    while i < len(items):
        present, class_weight, class_mass = items[i] >> 32, 0.0, 0
        while i < len(items) and items[uint64(i)] >> 32 == present:
            weight = weights[uint32(items[uint64(i)])]
            mass = mass_of(weight, scale, bits)
            entries.labels[uint64(i)], entries.masses[uint64(i)] = label, mass
            class_weight, class_mass, i = class_weight + weight, class_mass + mass, i + 1
        classes.labels[label], classes.starts[label + 1] = present, i
        classes.weights[label], classes.totals[label] = class_weight, class_mass
        search.total += class_mass
        search.squares += float(class_mass >> bits) ** 2
        total, label = total + class_weight, label + 1
    search.n_present, search.first = label, classes.totals[0]
    return total
