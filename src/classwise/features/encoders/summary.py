"""What scaling needs to know of each column: moments from every row, quantiles from a sample.

The moments take one pass, shifted by the sample median to avoid cancellation.
"""

from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.runtime.jit import kernel

SAMPLE_ROWS = 4096

_MAX_SHIFTED = 1e150  # Its square is finite.


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """Statistics for each column, over its known values. They are zero for a column with none."""

    ordered: np.ndarray  # (n_columns, n_sampled), each row ascending with NaN last.
    n_ordered: np.ndarray
    n_missing: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return (n_columns, n_probabilities) values, each of which occurs in its column."""
        return _quantiles(self.ordered, self.n_ordered, probabilities)


def _quantiles(ordered: np.ndarray, n_ordered: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    positions = np.rint(np.outer(np.maximum(n_ordered - 1, 0), probabilities)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(ordered, positions, axis=1))


@kernel
def _accumulate(values: np.ndarray, centre: np.ndarray, totals: np.ndarray) -> None:
    count, total, total_squares, low, high = totals[0], totals[1], totals[2], totals[3], totals[4]
    for i in range(len(values)):
        for j in range(len(centre)):
            value = values[i, j]
            known = value == value
            shifted = min(max(value - centre[j], -_MAX_SHIFTED), _MAX_SHIFTED) if known else 0.0
            count[j] += known
            total[j] += shifted
            total_squares[j] += shifted * shifted
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]


def summarize_some(values: np.ndarray, sample: np.ndarray, columns: np.ndarray) -> ColumnSummary:
    """Like `summarize`, but with zeros for all but the ascending `columns`."""
    if len(columns) == values.shape[1]:
        return summarize(values, sample)
    statistics = []
    for known in vars(summarize(values.take(columns, axis=1), sample)).values():
        statistics.append(np.zeros((values.shape[1], *known.shape[1:]), known.dtype))
        statistics[-1][columns] = known
    return ColumnSummary(*statistics)


def summarize(values: np.ndarray, sample: np.ndarray) -> ColumnSummary:
    """Summarise the columns of a float64 matrix, taking quantiles from the rows in `sample`."""
    ordered = np.ascontiguousarray(values[sample].T)
    ordered.sort(axis=1)
    n_ordered = np.count_nonzero(ordered == ordered, axis=1)
    centre = _quantiles(ordered, n_ordered, np.array([0.5])).ravel()
    totals = np.repeat([[0], [0], [0], [np.inf], [-np.inf]], values.shape[1], axis=1)
    _accumulate(read_only(values), centre, totals)
    count, total, total_squares, low, high = np.where(totals[0] > 0, totals, 0)
    shift = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(total_squares / np.maximum(count, 1) - shift**2, 0))
    n_missing = len(values) - count
    return ColumnSummary(ordered, n_ordered, n_missing, centre + shift, deviation, low, high)
