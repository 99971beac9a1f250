"""The leaderboard as a table with a bar for each interval. It needs no Matplotlib."""

from typing import TYPE_CHECKING

from classwise.metrics.catalog import Metric
from classwise.report.cells import TIME_HEADERS, leaderboard_row
from classwise.report.page import Block

if TYPE_CHECKING:
    from classwise.compare.comparison import Comparison


def leaderboard(comparison: "Comparison", metric: Metric, why: str) -> Block:
    """Return the ranked models. Each has its cells, and its interval's places in percent."""
    rows = comparison.ranked
    ends = [end for one in rows for end in (one.low, one.score, one.high) if end is not None]
    least, extent = min(ends), (max(ends) - min(ends)) or 1.0
    ranked = [
        (
            leaderboard_row(one, comparison.chosen.name),
            [
                round(100 * (value - least) / extent, 1)
                for value in (one.score, one.low, one.high)
                if value is not None
            ],
        )
        for one in rows
    ]
    content = metric.label, TIME_HEADERS, ranked
    better = "higher" if metric.greater_is_better else "lower"
    reading = f"{why} A {better} score is better; a tied model is within noise of the best."
    return Block("leaderboard", "Leaderboard", reading, content, wide=True)
