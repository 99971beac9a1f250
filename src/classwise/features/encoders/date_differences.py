"""The days between two date columns, encoded as any other number is.

They are computed here, from the table's elapsed times, so that they follow when an explanation
changes one of the dates.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from classwise.features.encoders.numbers import NumberFeatures, fit_numbers
from classwise.features.encoders.part import Encoding, Feature, TrainingRows
from classwise.features.encoders.summary import SAMPLE_ROWS, ColumnSummary, summarize
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.records import record, require, require_array, require_indices

_MAX_PAIRS = 45  # Every pair of ten dates.
_LEAST_RANGE = 1e-6  # In days. Less is the rounding of a constant difference.


def _days_between(table: Table, pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(table.numbers[:, pairs[:, 1]] - table.numbers[:, pairs[:, 0]])


@record("encoder.date_differences")
class DateDifferences:
    """`features` of the days from the first to the second of each pair of a table's numbers."""

    pairs: np.ndarray
    features: NumberFeatures

    @property
    def width(self) -> int:
        return self.features.width

    def transform(self, table: Table) -> np.ndarray:
        return self.features.mapping.apply(_days_between(table, self.pairs))

    def describe(self, layout: Layout) -> list[Feature]:
        pairs = layout.number_columns[self.pairs[self.features.mapping.sources]].tolist()
        return [
            self.features.feature(j, f"days from {layout.names[a]} to {layout.names[b]}", (a, b))
            for j, (a, b) in enumerate(pairs)
        ]

    def check_against(self, shape: Shape) -> None:
        require_array(self.pairs, "pairs", np.int64, (None, 2))
        require_indices(self.pairs, "pairs", shape.n_numbers)
        require(isinstance(self.features, NumberFeatures), "features of numbers")
        self.features.check_against(Shape(len(self.pairs), (), ()))


def fit_date_differences(
    encoding: Encoding, train: TrainingRows, summary: ColumnSummary, dates: np.ndarray
) -> Iterator[DateDifferences]:
    """Yield the parts for these elapsed times. Of many, those nearest in time are paired first."""
    if len(dates) < 2:
        return
    dates = dates[np.argsort(summary.mean[dates], kind="stable")]
    nearest_first = (
        pair for step in range(1, len(dates)) for pair in zip(dates, dates[step:], strict=False)
    )
    pairs = np.array(list(islice(nearest_first, max(_MAX_PAIRS, len(dates) - 1))), np.int64)
    days = summarize(_days_between(train.table, pairs), train.sample(SAMPLE_ROWS))
    varying = np.flatnonzero(days.high - days.low > _LEAST_RANGE)
    for features in fit_numbers(encoding, days, varying):
        yield DateDifferences(pairs, features)
