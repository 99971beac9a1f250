"""What scaling needs to know of each column: moments from every row, quantiles from a sample."""

from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.runtime.jit import kernel

SAMPLE_ROWS = 4096

_LARGEST = 1e150  # Its square is finite.


@dataclass(frozen=True, eq=False)
class Summary:
    """Figures for each column, over its known values. They are zero for a column with none."""

    ordered: np.ndarray  # (n_columns, n_sampled), each row ascending with NaN last.
    n_ordered: np.ndarray
    n_missing: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """Return (n_columns, n_shares) values, each of which occurs in its column."""
        return _quantiles(self.ordered, self.n_ordered, shares)


def _quantiles(ordered: np.ndarray, n_ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    positions = np.rint(np.outer(np.maximum(n_ordered - 1, 0), shares)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(ordered, positions, axis=1))


@kernel
def _accumulate(values: np.ndarray, centre: np.ndarray, totals: np.ndarray) -> None:
    count, first, second, low, high = totals[0], totals[1], totals[2], totals[3], totals[4]
    for i in range(len(values)):
        for j in range(len(centre)):
            value = values[i, j]
            known = value == value
            gap = min(max(value - centre[j], -_LARGEST), _LARGEST) if known else 0.0
            count[j] += known
            first[j] += gap
            second[j] += gap * gap
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]


def summarise(values: np.ndarray, sample: np.ndarray) -> Summary:
    """Summarise the columns of a float64 matrix, taking quantiles from the rows in `sample`."""
    ordered = np.ascontiguousarray(values[sample].T)
    ordered.sort(axis=1)
    n_ordered = np.count_nonzero(ordered == ordered, axis=1)
    centre = _quantiles(ordered, n_ordered, np.array([0.5])).ravel()
    totals = np.repeat([[0], [0], [0], [np.inf], [-np.inf]], values.shape[1], axis=1)
    _accumulate(read_only(values), centre, totals)
    count, first, second, low, high = np.where(totals[0] > 0, totals, 0)
    shift = first / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(second / np.maximum(count, 1) - shift**2, 0))
    return Summary(ordered, n_ordered, len(values) - count, centre + shift, deviation, low, high)
