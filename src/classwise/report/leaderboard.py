"""The leaderboard as a table with a bar for each interval. It needs no Matplotlib."""

from itertools import chain
from typing import TYPE_CHECKING

from classwise.report.cells import TIME_HEADERS, leaderboard_row
from classwise.report.page import Card

if TYPE_CHECKING:
    from classwise.compare.findings.result import TrainResult


def leaderboard(run: "TrainResult") -> Card:
    """Return the ranked models, each with its cells and its bar's positions in percent."""
    models, metric = run.comparison.ranked, run.metric
    bars = [[x for x in (one.score, one.low, one.high) if x is not None] for one in models]
    lowest = min(chain(*bars))
    extent = (max(chain(*bars)) - lowest) or 1.0
    rows = []
    for model, bar in zip(models, bars, strict=True):
        positions = [round(100 * (x - lowest) / extent, 1) for x in bar]
        rows.append((leaderboard_row(model, run.trained.name), positions))
    better = "higher" if metric.greater_is_better else "lower"
    caption = f"{run.why} A {better} score is better; a tied model is within noise of the best."
    return Card(
        "leaderboard", "Leaderboard", caption, (metric.label, TIME_HEADERS, rows), wide=True
    )
