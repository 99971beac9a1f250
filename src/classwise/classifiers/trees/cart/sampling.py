"""Drawing the rows that a tree learns from.

A bootstrap is a count for each row, used as its weight, so the rows that were not drawn cost
nothing. Rows are drawn in proportion to their weights.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from classwise.classifiers.trees.cart.state import GuideTable, LabelledRows, TreeSample
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.random import random_below, random_unit, stream
from classwise.runtime.structs import Struct


class Bag(NamedTuple):
    """All that it takes to draw a tree's bootstrap again; no draws means every row once."""

    table: GuideTable
    n_rows: int
    n_draws: int
    seed: int

    def counts(self) -> np.ndarray:
        """Return the number of times that each row was drawn."""
        counts = np.ones(self.n_rows)
        if self.n_draws:
            _draw(self.table, self.n_draws, stream(self.seed), counts)
        return counts.astype(np.intp)


def guide_table(weights: np.ndarray) -> GuideTable:
    """Prepare to draw rows in proportion to their weights, in constant time on average."""
    if weights.min() == weights.max():
        return GuideTable(np.empty(0), np.empty(0, np.intp))
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    steps = np.arange(len(weights)) / len(weights)
    return GuideTable(cumulative, np.searchsorted(cumulative, steps, side="right"))


@kernel
def _draw(table: GuideTable, n_draws: int, random: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(counts)):
        counts[row] = 0
    for _ in range(n_draws):
        if len(table.cumulative):
            uniform = random_unit(random)
            row = table.guide[int(uniform * len(counts))]
            while table.cumulative[row] <= uniform:
                row += 1
        else:
            row = random_below(random, len(counts))
        counts[uint64(row)] += 1


@inline
def _balance(labels: np.ndarray, weights: np.ndarray, by_class: np.ndarray) -> None:
    """Give the classes of each output equal weight; the outputs' factors multiply."""
    classes_per_output = len(by_class) / labels.shape[1]
    for label in range(len(by_class)):
        by_class[label] = 0
    for row in range(len(labels)):
        for label in labels[row]:
            by_class[label] += weights[row]
    for row in range(len(labels)):
        for label in labels[row]:
            weights[row] *= len(labels) / (classes_per_output * max(by_class[label], 1))


@subroutine
def draw_sample(
    rows: LabelledRows, params: Struct, tree: TreeSample, by_class: np.ndarray
) -> tuple[int, float]:
    """Set a new tree's weights, samples and features; return its size in samples and in weight."""
    if params.n_draws:
        _draw(rows.table, params.n_draws, tree.random, tree.weights)
    if params.balance:
        _balance(rows.labels, tree.weights, by_class)
    for feature in range(len(tree.features)):
        tree.features[feature] = feature
    count = 0
    for sample in rows.samples:
        tree.samples[uint64(count)] = sample
        count += tree.weights[uint32(sample)] > 0
    total = 0.0
    for row in range(len(tree.weights)):
        total += tree.weights[row]
    return count, total
