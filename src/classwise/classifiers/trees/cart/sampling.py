"""Drawing the rows that a tree learns from.

A bootstrap is a count for each row, used as its weight, so the rows that were not drawn cost
nothing. Rows are drawn in proportion to their weights.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from classwise.classifiers.trees.cart.layout import Chances, Record, Sample, Targets
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.random import random_below, random_unit, stream


class Bag(NamedTuple):
    """All that it takes to draw a tree's sample again; no draws means every row once."""

    chances: Chances
    n_rows: int
    n_draws: int
    seed: int

    def counts(self) -> np.ndarray:
        """Give the number of times that each row was drawn."""
        counts = np.ones(self.n_rows)
        if self.n_draws:
            _draw(self.chances, self.n_draws, stream(self.seed), counts)
        return counts.astype(np.intp)


def chances_of(weights: np.ndarray) -> Chances:
    """Prepare to draw rows in proportion to their weights, in constant time on average."""
    if weights.min() == weights.max():
        return Chances(np.empty(0), np.empty(0, np.intp))
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    steps = np.arange(len(weights)) / len(weights)
    return Chances(cumulative, np.searchsorted(cumulative, steps, side="right"))


@kernel
def _draw(chances: Chances, n_draws: int, random: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(counts)):
        counts[row] = 0
    for _ in range(n_draws):
        if len(chances.cumulative):
            chance = random_unit(random)
            row = chances.guide[int(chance * len(counts))]
            while chances.cumulative[row] <= chance:
                row += 1
        else:
            row = random_below(random, len(counts))
        counts[uint64(row)] += 1


@inline
def _balance(labels: np.ndarray, weights: np.ndarray, by_class: np.ndarray) -> None:
    """Give the classes of each output equal weight; the outputs' factors multiply."""
    for label in range(len(by_class)):
        by_class[label] = 0
    for row in range(len(labels)):
        for label in labels[row]:
            by_class[label] += weights[row]
    for row in range(len(labels)):
        for label in labels[row]:
            weights[row] *= len(labels) / (
                len(by_class) / labels.shape[1] * max(by_class[label], 1)
            )


@subroutine
def draw_sample(
    targets: Targets, rules: Record, sample: Sample, by_class: np.ndarray
) -> tuple[int, float]:
    """Set a new tree's weights, items and features; give its size in items and in weight."""
    if rules.n_draws:
        _draw(targets.chances, rules.n_draws, sample.random, sample.weights)
    if rules.balance:
        _balance(targets.labels, sample.weights, by_class)
    for feature in range(len(sample.features)):
        sample.features[feature] = feature
    count = 0
    for item in targets.items:
        sample.items[uint64(count)] = item
        count += sample.weights[uint32(item)] > 0
    total = 0.0
    for row in range(len(sample.weights)):
        total += sample.weights[row]
    return count, total
