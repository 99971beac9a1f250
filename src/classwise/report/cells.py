"""Results as the cells of a table, the same on a page and in the terminal. Nothing here is slow."""

from collections import defaultdict
from collections.abc import Sequence
from math import isnan
from typing import TYPE_CHECKING

from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import Evaluation, format_cell
from classwise.numerals import percent

if TYPE_CHECKING:
    from classwise.compare.findings.fairness import GroupRates
    from classwise.compare.findings.slices.select import WeakSlices
    from classwise.compare.leaderboard.models import RankedModel

TIME_HEADERS = ("Fit, s", "1,000 rows, ms")

_MAX_RATES = 4


def span(low: float | None, high: float | None) -> str:
    """Return an interval's ends, or nothing if it is undefined."""
    ends = format_cell(low), format_cell(high)
    return "" if "undefined" in ends else " to ".join(ends)


def metric_rows(found: Evaluation, *others: Evaluation) -> list[tuple[str, ...]]:
    """Return each metric's label, value and interval, and its value in each of `others`."""
    return [
        (
            find_metric(name).label,
            format_cell(one.value),
            span(one.low, one.high),
            *(format_cell(other.metrics[name].value) for other in others),
        )
        for name, one in found.metrics.items()
    ]


def leaderboard_row(model: "RankedModel", chosen: str) -> tuple[str, ...]:
    """Return a model's name, score, interval, two times, and "chosen", "tied" or "stores rows"."""
    tie = "tied" if model.tied_with_best else ""
    if model.ranked_only:
        tie = "stores rows"
    return (
        model.name,
        format_cell(model.score, digits=4),
        span(model.low, model.high),
        f"{model.fit_seconds:.3f}",
        f"{1000 * model.predict_seconds:,.1f}",
        "chosen" if model.name == chosen else tie,
    )


def unranked_rows(unranked: dict[str, tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the families that have no score, grouped by reason, each group with its reason."""
    families = defaultdict(list)
    for family, (status, reason) in unranked.items():
        families[f"{status.replace('_', ' ')} ({reason})"].append(family)
    return [(", ".join(names), reason) for reason, names in families.items()]


def slice_table(slices: "WeakSlices") -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """Return the headers and cells of the weak slices, and of all rows to compare them with."""
    rows = [
        (
            one.condition,
            f"{one.rows:,}",
            format_cell(one.score.value),
            span(one.score.low, one.score.high),
            percent(one.error_rate),
        )
        for one in slices.found
    ]
    whole = f"{slices.rows:,}", format_cell(slices.score), "", percent(slices.error_rate)
    headers = "Weak slice", "Rows", find_metric(slices.metric).label, "95% interval", "Mistakes"
    return headers, [*rows, ("All held-out rows", *whole)]


def rate(share: Interval, joint: str = " ") -> str:
    """Return a share with its interval, in few characters.

    >>> rate(Interval(0.53, 0.52, 0.55))
    '53% (52-55%)'
    """
    if isnan(share.value):
        return "-"
    return f"{share.value:.0%}{joint}({100 * share.low:.0f}-{share.high:.0%})"


def impact_table(groups: Sequence["GroupRates"]) -> tuple[list[str], list[list[str]]]:
    """Return a header for each class's adverse-impact ratio, and each group's cells."""
    headers = [f"Impact ratio, class {name}" for name in groups[0].impact]
    return headers, [list(map(_ratio, one.impact.values())) for one in groups]


def _ratio(ratio: Interval) -> str:
    if ratio.low == ratio.high:
        return "1 (reference)"
    return "-" if isnan(ratio.value) else f"{ratio:.2f}"


def rate_headers(group: "GroupRates") -> dict[str, str]:
    """Return the rates of a protected group that a table has room for, with their headers."""
    names = list(group.rates)[:_MAX_RATES]
    return {name: name[0].upper() + name[1:].replace("_", " ", 2) for name in names}
