"""From kernel values to the one-vs-one margins, and from those to a score for each class.

Pairs are in the order (0, 1), (0, 2), …, (1, 2), …, and a margin of at least 0 is a vote for the
first class. Arrays have a column per query, padded to whole vectors.

Probabilities come from the pairwise coupling of Price, Knerr, Personnaz and Dreyfus (1995):

    p_a is proportional to 1 / (1 + sum over b of exp(-log_odds_ab))

This is the softmax when the margins are differences of scores, and the pairs in which a class has
no part do not disturb it.
"""

from functools import cache

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.runtime.elementary import exp
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read
from classwise.runtime.tile import TILE_ROWS, product_tile, wide_zeros
from classwise.runtime.vector import Vec, convert, lane_count, load, maximum, minimum, store

_SUM_BLOCK = 96  # In the kernel's dtype; longer sums go on in float64.
MAX_LOG_ODDS = 300
TIE_BREAK_FACTOR = 1 + 2e-15


@cache
def pair_table(n_classes: int) -> np.ndarray:
    """Return the pair of each class (row) with each of the others in turn (column)."""
    pairs = np.zeros((n_classes, n_classes), np.int64)
    pairs[np.triu_indices(n_classes, 1)] = np.arange(n_classes * (n_classes - 1) // 2)
    return (pairs + pairs.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


@inline
def _add(array: np.ndarray, index: tuple[int, int], values: Vec) -> None:
    store(array, index, load(array, index, values) + values)


@kernel
def add_margins(
    values: np.ndarray, coef: np.ndarray, starts: np.ndarray, pairs: np.ndarray, margins: np.ndarray
) -> None:
    """Add the support vectors' terms to `margins`. Those of class `c` begin at `starts[c]`."""
    zeros = wide_zeros(values)
    for label in range(len(pairs)):
        for first in range(read(starts, label), read(starts, label + 1), _SUM_BLOCK):
            end = min(first + _SUM_BLOCK, read(starts, label + 1))
            for j in range(0, margins.shape[1], lane_count(zeros)):
                for row in range(0, len(coef), TILE_ROWS):
                    tile = product_tile(coef, row, values, j, first, end, zeros)
                    for i in range(min(TILE_ROWS, len(coef) - row)):
                        pair = read(pairs, (label, row + i))
                        _add(margins, (pair, j), convert(tile[i], np.float64))


@kernel
def _sum_pairs(margins: np.ndarray, slopes: np.ndarray, totals: np.ndarray) -> None:
    votes, sums, odds = totals[0], totals[1], totals[2]
    pair, step = 0, lane_count(load(margins, (0, 0)))
    for a in range(len(votes)):
        for b in range(a + 1, len(votes)):
            for j in range(0, margins.shape[1], step):
                margin = minimum(maximum(load(margins, (pair, j)), -1e300), 1e300)
                won = convert(margin >= 0, np.float64)
                log_odds = read(slopes, pair) * margin
                ratio = exp(minimum(maximum(log_odds, -MAX_LOG_ODDS), MAX_LOG_ODDS))
                _add(votes, (a, j), won)
                _add(votes, (b, j), 1 - won)
                _add(sums, (a, j), margin)
                _add(sums, (b, j), -margin)
                _add(odds, (a, j), 1 / ratio)
                _add(odds, (b, j), ratio)
            pair += 1


def aggregate(
    margins: np.ndarray, n_classes: int, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's score and its coupled probability.

    A score is the class's votes, plus less than a third for the sum of its margins.
    """
    totals = np.zeros((3, n_classes, margins.shape[1]))
    _sum_pairs(margins, read_only(slopes), totals)
    votes, sums, odds = totals
    proba = 1 / (1 + odds)
    return votes + sums / (3 * (np.abs(sums) + 1)), proba / proba.sum(axis=0)


def promote_winners(proba: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """Make each vote's winner the most probable class, by averaging it with those above it."""
    queries = np.flatnonzero(proba.argmax(axis=0) != winners)
    if queries.size:
        part = proba[:, queries]
        ahead = part >= proba[winners[queries], queries]
        proba[:, queries] = np.where(ahead, part.mean(axis=0, where=ahead), part)
        proba[winners[queries], queries] *= TIE_BREAK_FACTOR
    return proba
