"""Choosing the pairs, by the FAST search of Lou, Caruana, Gehrke and Hooker (2013).

Each pair of features is cut into four quadrants in every possible way, and scored by the best
chi-squared statistic of an interaction among the residuals of the curves. The procedure of
Benjamini and Hochberg (1995) then drops the pairs that chance is likely to explain.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from classwise.classifiers.additive.booster import Grid
from classwise.classifiers.additive.predictor import Axis, Term
from classwise.classifiers.losses import probabilities
from classwise.runtime.stopping import checkpoint

_PAIR_BINS, _SEARCH_BINS = 32, 16
_FALSE_DISCOVERY_RATE = 0.2
_TESTS_PER_PAIR = 50  # The cuts of a pair are correlated, and count as about so many tests.
_MAX_FEATURES = 48
_MAX_SEARCH_ROWS = 30_000
_MAX_SEARCH_SCORES = 4


class CoarseAxis(NamedTuple):
    """A feature's bins, merged and put in one order for a pair to cut.

    `positions` has the place in that order of each bin of `axis`, and -1 for an empty one.
    """

    axis: Axis
    positions: np.ndarray
    size: int


def coarse_positions(curve: Term, n_bins: int) -> np.ndarray:
    """Merge a curve's bins into about `n_bins`. Levels and NaN go first, in order of effect."""
    n_intervals, shares = curve.axes[0].n_intervals, curve.shares
    seen = np.flatnonzero(shares)
    effects = curve.effects[:, (shares @ curve.effects**2).argmax()]
    unordered = seen[seen >= n_intervals]
    positions = np.full(len(shares), -1)
    for bins in unordered[np.argsort(effects[unordered], kind="stable")], seen[seen < n_intervals]:
        groups = np.arange(len(bins))
        if len(bins) > n_bins:
            middles = (shares[bins].cumsum() - shares[bins] / 2) / shares[bins].sum()
            groups = np.unique((middles * n_bins).astype(int), return_inverse=True)[1]
        positions[bins] = positions.max() + 1 + groups
    return positions


def coarse_axis(curve: Term, positions: np.ndarray) -> CoarseAxis:
    """Return a curve's axis without the thresholds that `positions` merges away."""
    (axis,) = curve.axes
    is_kept = np.ones(axis.n_bins, bool)
    is_kept[: axis.n_intervals - 1] = np.diff(positions[: axis.n_intervals]) != 0
    merged = Axis(axis.feature, axis.thresholds[is_kept[: axis.n_intervals - 1]], axis.levels)
    return CoarseAxis(merged, positions[is_kept], int(positions.max()) + 1)


def pair_grid(curves: list[Term], bins: list[np.ndarray]) -> tuple[Grid, list[CoarseAxis]]:
    """Return the grid of the pair of two curves, given the rows' bins on each, and its axes."""
    first, second = (coarse_positions(curve, _PAIR_BINS) for curve in curves)
    axes = [coarse_axis(curves[0], first), coarse_axis(curves[1], second)]
    cells = first[bins[0]] * axes[1].size + second[bins[1]]
    shape = axes[0].size, axes[1].size
    return Grid(cells.astype(np.uint16), shape, shape[0] * shape[1]), axes


def choose_pairs(
    curves: list[Term],
    grids: list[Grid],
    scores: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> list[tuple[int, int]]:
    """Return up to `count` pairs of curves, strongest first.

    A feature with a monotonic constraint is in no pair, so that the constraint holds for the sum.
    """
    free = [j for j, grid in enumerate(grids) if not grid.sign and curves[j].shares.max() < 1]
    features = sorted(sorted(free, key=lambda j: -curves[j].importance)[:_MAX_FEATURES])
    if len(features) < 2 or not count:
        return []
    rows = rng.permutation(len(y))[:_MAX_SEARCH_ROWS]
    positions = np.array(
        [coarse_positions(curves[j], _SEARCH_BINS)[grids[j].cells[rows]] for j in features]
    )
    proba, weight = probabilities(scores[rows]), weight[rows]
    variances = weight[:, None] * proba * (1 - proba)
    classes = np.argsort(-variances.sum(axis=0))[: min(scores.shape[1], _MAX_SEARCH_SCORES)]
    statistics = np.zeros((len(features), len(features)))
    for k in classes:
        residuals = weight * ((y[rows] == k) - proba[:, k])
        for i in range(1, len(features)):
            checkpoint()
            found = _statistics(positions[i], positions[:i], residuals, variances[:, k])
            statistics[:i, i] = np.maximum(statistics[:i, i], found)
    n_pairs = len(features) * (len(features) - 1) // 2
    best = np.argsort(-statistics, axis=None, kind="stable")[:n_pairs]
    p_values = _TESTS_PER_PAIR * len(classes) * chdtrc(1, statistics.flat[best])
    passes = p_values <= _FALSE_DISCOVERY_RATE * np.arange(1, n_pairs + 1) / n_pairs
    best = best[: min(count, np.flatnonzero(passes).max(initial=-1) + 1)]
    return [(features[at // len(features)], features[at % len(features)]) for at in best]


def _statistics(
    own: np.ndarray, others: np.ndarray, residuals: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Return the best statistic of one feature's positions with each other's."""
    shape = len(others), own.max() + 1, others.max() + 1
    cells = (others + own * shape[2] + np.arange(shape[0])[:, None] * shape[1] * shape[2]).ravel()

    def quadrants(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells, np.tile(values, len(others)), np.prod(shape)).reshape(shape)
        low = sums.cumsum(axis=1).cumsum(axis=2)
        first, second, whole = low[:, :, -1:], low[:, -1:], low[:, -1:, -1:]
        return np.array([low, whole - first - second + low, first - low, second - low])

    precisions = quadrants(variances) + 1
    steps = quadrants(residuals) / precisions
    contrasts = steps[0] + steps[1] - steps[2] - steps[3]
    return (contrasts**2 / (1 / precisions).sum(axis=0)).max(axis=(1, 2))
