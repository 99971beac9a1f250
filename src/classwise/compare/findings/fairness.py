"""Selection and error rates for each group of a protected column.

The rates describe; they do not prove that a model is fair or unfair. A number with many values,
such as age, is cut at its quartiles.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from classwise.metrics.confidence import Interval
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, mean_interval

MIN_GROUP_ROWS = 5  # The rates of fewer rows would describe individuals.
_MAX_GROUPS = 20
_MAX_DISTINCT_NUMBERS = 10


@dataclass(frozen=True)
class GroupRates:
    """How the model treats the rows that have one value of a protected column.

    `rates` always has `error_rate`. For two classes it also has `selection_rate` (the share of
    positives), `false_positive_rate` and `false_negative_rate`; for more, `selection_rate_<class>`.
    """

    column: str
    group: str
    rows: int
    rates: dict[str, Interval]

    def to_dict(self) -> dict[str, Any]:
        """Return the rates as plain data for JSON."""
        rates = {name: rate.to_dict() for name, rate in self.rates.items()}
        return {"column": self.column, "group": self.group, "rows": self.rows, **rates}


def group_rates(
    protected: pl.DataFrame,
    outcome: Outcome,
    class_names: Sequence[Any],
    seed: int = 0,
    groups: np.ndarray | None = None,
) -> tuple[GroupRates, ...]:
    """Return the rates of each group of each column of `protected`, whose rows are `outcome`'s.

    `groups` are the units whose rows depend on each other, such as customers.
    """
    result = []
    for column in protected.iter_columns():
        for name, members in _split(column):
            rows = np.flatnonzero(members.fill_null(False).to_numpy())
            if len(rows):
                units = None if groups is None else groups[rows]
                rates = _rates(outcome.take(rows), class_names, seed, units)
                result.append(GroupRates(column.name, name, len(rows), rates))
    return tuple(result)


def _split(column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    """Yield each group's name and which rows it has."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    column = column.dt.year() if column.dtype in (pl.Date, pl.Datetime) else column
    known = column.drop_nulls()
    if column.dtype.is_numeric() and known.n_unique() > _MAX_DISTINCT_NUMBERS:
        quartiles = np.unique(np.quantile(known.to_numpy(), [0.25, 0.5, 0.75], method="lower"))
        yield f"up to {quartiles[0]:.10g}", column <= quartiles[0]
        for low, high in pairwise(quartiles):
            yield f"over {low:.10g} to {high:.10g}", (column > low) & (column <= high)
        yield f"over {quartiles[-1]:.10g}", column > quartiles[-1]
    else:
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        sizes = column.drop_nulls().rename("value").value_counts()
        common = sizes.sort("count", "value", descending=[True, False])["value"].head(_MAX_GROUPS)
        for value in common.sort():
            yield value if isinstance(value, str) else f"{value:.10g}", column == value
        yield "(all others)", ~column.is_in(common.to_list())
    yield "(missing)", column.is_null()


def _rates(
    outcome: Outcome, class_names: Sequence[Any], seed: int, groups: np.ndarray | None
) -> dict[str, Interval]:
    def selected(k: int) -> Interval:
        return mean_interval(np.ravel(outcome.predicted == k), outcome.weight, seed, groups)

    if outcome.positive is not None:
        found = intervals(["hamming_loss", "specificity", "recall"], outcome, seed, groups)
        return {
            "selection_rate": selected(outcome.positive),
            "error_rate": found["hamming_loss"],
            "false_positive_rate": _complement(found["specificity"]),
            "false_negative_rate": _complement(found["recall"]),
        }
    rates = {"error_rate": intervals(["hamming_loss"], outcome, seed, groups)["hamming_loss"]}
    if len(outcome.n_classes) == 1:
        rates |= {f"selection_rate_{name}": selected(k) for k, name in enumerate(class_names)}
    return rates


def _complement(rate: Interval) -> Interval:
    return Interval(1 - rate.value, 1 - rate.high, 1 - rate.low)
