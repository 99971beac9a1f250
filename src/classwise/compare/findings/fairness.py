"""Selection and error rates for each group of a protected column.

The rates describe; they do not prove that a model is fair or unfair. A number with many values,
such as age, is cut at its quartiles.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import exp, hypot, inf, log
from typing import Any

import numpy as np
import polars as pl

from classwise.metrics.confidence import Interval
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, mean_interval
from classwise.numerals import distinct_digits, format_number

MIN_GROUP_ROWS = 5  # The rates of fewer rows would describe individuals.
_MIN_REFERENCE_ROWS = 30  # A smaller group often has the highest rate by chance.
_MAX_GROUPS = 20
_MAX_DISTINCT_NUMBERS = 10
_MISSING = "(missing)"


@dataclass(frozen=True)
class GroupRates:
    """How the model treats the rows that have one value of a protected column.

    `rates` always has `error_rate`. For two classes it also has `selection_rate` (the share of
    positives), `false_positive_rate` and `false_negative_rate`; for more, `selection_rate_<class>`.
    For two classes, `impact` has the adverse-impact ratio of each, as either may be the favourable
    one: the share of the group that gets the class, over the highest such share of any group.
    """

    column: str
    group: str
    rows: int
    rates: dict[str, Interval]
    impact: dict[str, Interval] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the rates as plain data for JSON."""
        rates = {name: rate.to_dict() for name, rate in self.rates.items()}
        impact = {name: ratio.to_dict() for name, ratio in self.impact.items()}
        document = {"column": self.column, "group": self.group, "rows": self.rows, **rates}
        return document | ({"adverse_impact_ratio": impact} if impact else {})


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
        own = []
        for name, members in _split(column):
            rows = np.flatnonzero(members.fill_null(False).to_numpy())
            if len(rows):
                units = None if groups is None else groups[rows]
                rates = _rates(outcome.take(rows), class_names, seed, units)
                own.append(GroupRates(column.name, name, len(rows), rates))
        is_binary = outcome.positive is not None
        result += _with_impact(own, class_names, outcome.positive or 0) if is_binary else own
    return tuple(result)


def _with_impact(
    groups: list[GroupRates], class_names: Sequence[Any], positive: int
) -> list[GroupRates]:
    """Add the adverse-impact ratios to one column's groups. Its blanks are never the reference."""
    known = [i for i, one in enumerate(groups) if one.group != _MISSING]
    if len(known) < 2:
        return groups
    min_rows = min(_MIN_REFERENCE_ROWS, max(groups[i].rows for i in known))
    large = [i for i in known if groups[i].rows >= min_rows]
    selected = [one.rates["selection_rate"] for one in groups]
    for k, rates in (positive, selected), (1 - positive, list(map(_complement, selected))):
        best = large[int(np.argmax([rates[i].value for i in large]))]
        ratios = [ratio_interval(rate, rates[best]) for rate in rates]
        if rates[best].value > 0:
            ratios[best] = Interval(1.0, 1.0, 1.0)
        pairs = zip(groups, ratios, strict=True)
        groups = [replace(g, impact=g.impact | {str(class_names[k]): r}) for g, r in pairs]
    return groups


def ratio_interval(top: Interval, bottom: Interval) -> Interval:
    """Return the ratio of two independent rates, by MOVER on their logs (Zou and Donner, 2008)."""
    if not (bottom.low > 0 and top.high > 0):
        return Interval(np.nan, np.nan, np.nan)
    if top.value <= 0:
        return Interval(0.0, 0.0, top.high / bottom.value)
    ratio = top.value / bottom.value
    down = hypot(log(top.value / top.low) if top.low > 0 else inf, log(bottom.high / bottom.value))
    up = hypot(log(top.high / top.value), log(bottom.value / bottom.low))
    return Interval(ratio, ratio * exp(-down), ratio * exp(up))


def _split(column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    """Yield each group's name and which rows it has."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    column = column.dt.year() if column.dtype in (pl.Date, pl.Datetime) else column
    known = column.drop_nulls()
    if column.dtype.is_numeric() and known.n_unique() > _MAX_DISTINCT_NUMBERS:
        quartiles = np.unique(np.quantile(known.to_numpy(), [0.25, 0.5, 0.75], method="lower"))
        show = partial(format_number, digits=distinct_digits(quartiles.tolist()))
        yield f"up to {show(quartiles[0])}", column <= quartiles[0]
        for low, high in pairwise(quartiles):
            yield f"over {show(low)} to {show(high)}", (column > low) & (column <= high)
        yield f"over {show(quartiles[-1])}", column > quartiles[-1]
    else:
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        sizes = column.drop_nulls().rename("value").value_counts()
        common = sizes.sort("count", "value", descending=[True, False])["value"].head(_MAX_GROUPS)
        for value in common.sort():
            yield value if isinstance(value, str) else f"{value:.10g}", column == value
        yield "(all others)", ~column.is_in(common.to_list())
    yield _MISSING, column.is_null()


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
