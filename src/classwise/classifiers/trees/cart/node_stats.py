"""Summing a node's samples by class, and making the entries that its search reads."""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.cart.sorting import bit_length
from classwise.classifiers.trees.cart.state import CartWorkspace
from classwise.runtime.jit import inline
from classwise.runtime.structs import Struct

_MAX_COVER_RATIO = 64


@inline
def compute_node_stats(node: Struct, search: Struct, params: Struct, work: CartWorkspace) -> None:
    """Find a node's entries, classes, cover and impurity.

    Packed weights are scaled by the parent's cover, which is only an upper bound on the node's. If
    that wasted too many bits, they are made again.
    """
    samples = work.tree.samples[node.start : node.stop]
    search.count_bits, bound = bit_length(len(samples)), np.inf
    while node.cover < bound / _MAX_COVER_RATIO:
        bound = node.cover
        max_scale = (1 << (61 - search.count_bits)) / (bound * params.n_outputs)
        search.scale = 1.0 if params.integer_weights else min(max_scale, 1e300)
        node.cover = _sum_classes(samples, search, work) / params.n_outputs
        bound = 0.0 if params.integer_weights else bound
    impurity = 0.0
    if search.n_present > params.n_outputs:
        for label in range(search.n_present):
            share = work.classes.weights[label] / node.cover
            impurity += -share * np.log2(share + 1e-300) if params.entropy else share * (1 - share)
    node.impurity = impurity / params.n_outputs


@inline
def pack_weight(weight: float, scale: float, count_bits: int) -> int:
    """Return the packed weight of one sample."""
    return int64(np.ceil(weight * scale)) << count_bits | 1


@inline
def _sum_classes(samples: np.ndarray, search: Struct, work: CartWorkspace) -> float:
    """Make an entry of each sample, a class at a time; return their total weight."""
    entries, classes, weights = work.entries, work.classes, work.tree.weights
    bits, scale = search.count_bits, search.scale
    i, label, total = 0, 0, 0.0
    search.total = search.squares = classes.starts[0] = 0
    while i < len(samples):
        present, class_weight, class_packed = samples[i] >> 32, 0.0, 0
        while i < len(samples) and samples[uint64(i)] >> 32 == present:
            weight = weights[uint32(samples[uint64(i)])]
            packed = pack_weight(weight, scale, bits)
            entries.labels[uint64(i)], entries.packed[uint64(i)] = label, packed
            class_weight += weight
            class_packed += packed
            i += 1
        classes.labels[label], classes.starts[label + 1] = present, i
        classes.weights[label], classes.totals[label] = class_weight, class_packed
        search.total += class_packed
        search.squares += float(class_packed >> bits) ** 2
        total, label = total + class_weight, label + 1
    search.n_present, search.first_total = label, classes.totals[0]
    return total
