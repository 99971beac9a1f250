"""The optimal merging of ordered fine bins into a few, by dynamic programming.

It maximises the binomial log-likelihood, less a penalty for each bin and for each turn of the
trend. A state is a number of bins, the last bin's ends, and whether the odds rose into that bin.
"""

import numpy as np
from scipy.special import xlogy

from classwise.runtime.jit import kernel

# In nats. A cut is cheap, as the regression shrinks it later. A turn must gain more than chance.
BIN_PENALTY, TURN_PENALTY = 0.5, 5.0


def log_odds(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the event's log-odds in bins, less that in all rows. The last axis is (other, event).

    A bin of one class first gains rows in the overall proportion: half a row of the rarer class.

    >>> np.exp(log_odds(np.array([[2.0, 4], [0, 0], [2, 0]]), np.array([8.0, 8]))).round(2)
    array([2. , 1. , 0.2])
    """
    is_pure = (counts[..., :1] <= 0) | (counts[..., 1:] <= 0)
    logs = np.log(counts / totals + is_pure * (0.5 / totals.min()))
    return logs[..., 1] - logs[..., 0]


def optimal_cuts(
    counts: np.ndarray, totals: np.ndarray, max_bins: int, min_size: float, direction: int
) -> np.ndarray:
    """Return the fine bins at which a new bin starts. A `direction` of 1 or -1 allows no turn."""
    n = len(counts)
    sums = np.vstack([np.zeros(2), counts.cumsum(axis=0)])
    starts, stops = np.triu_indices(n + 1, 1)
    merged = sums[stops] - sums[starts]
    size = merged.sum(axis=1)
    likelihood = xlogy(merged, merged).sum(axis=1) - xlogy(size, size)
    gains, odds = np.full((n + 1, n + 1), -np.inf), np.zeros((n + 1, n + 1))
    gains[stops, starts] = np.where(size >= min_size, likelihood - BIN_PENALTY, -np.inf)
    odds[stops, starts] = log_odds(merged, totals)
    best = np.full((min(max_bins, n), n + 1, n + 1, 2), -np.inf)
    previous = np.zeros(best.shape, np.int64)
    best[0, :, 0] = gains[:, :1]
    _extend(gains, odds, direction, TURN_PENALTY, best, previous)
    n_cuts, start, rose = np.unravel_index(best[:, n].argmax(), best[:, n].shape)
    cuts, stop = [], n
    for layer in range(n_cuts, 0, -1):
        cuts.append(start)
        stop, (start, rose) = int(start), divmod(previous[layer, stop, start, rose], 2)
    return np.array(cuts[::-1], np.int64)


@kernel
def _extend(
    gains: np.ndarray,
    odds: np.ndarray,
    direction: int,
    turn_penalty: float,
    best: np.ndarray,
    previous: np.ndarray,
) -> None:
    """Fill each layer of `best`, indexed [cuts, stop, start, rose], from the layer before."""
    for layer in range(1, len(best)):
        for stop in range(2, len(gains)):
            for start in range(1, stop):
                if gains[stop, start] == -np.inf:
                    continue
                for before in range(start):
                    step = odds[stop, start] - odds[start, before]
                    if step * direction < 0:
                        continue
                    rose = int(step > 0)
                    straight = best[layer - 1, start, before, rose]
                    turned = best[layer - 1, start, before, 1 - rose] - turn_penalty
                    value = max(straight, turned) + gains[stop, start]
                    if value > best[layer, stop, start, rose]:
                        best[layer, stop, start, rose] = value
                        came = rose if straight >= turned else 1 - rose
                        previous[layer, stop, start, rose] = 2 * before + came
