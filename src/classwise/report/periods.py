"""The card about how the score changes from period to period."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from classwise.compare.findings.result import TrainResult
from classwise.metrics.evaluation import format_cell
from classwise.plots import style
from classwise.report.page import Card, figure


def period_cards(run: TrainResult) -> Iterator[Card]:
    """Yield the chosen metric in each scored period, if the estimate was made in time."""
    periods, name = run.estimate.periods, run.metric.name
    if periods is None or np.isnan(values := periods.scores[name]).all():
        return
    interval = run.estimate.evaluation.metrics[name]
    caption = (
        f"It ran from {format_cell(np.nanmin(values))} to {format_cell(np.nanmax(values))}, each "
        "time predicted from earlier rows. The band is the 95% interval for the next period."
    )
    draw = partial(_draw, values=values, band=(interval.low, interval.high), label=run.metric.label)
    yield figure("From period to period", caption, draw)


def _draw(ax: Any, values: np.ndarray, band: tuple[float, float], label: str) -> None:
    ax.axhspan(*band, color=style.PALE, alpha=0.5, linewidth=0)
    ax.plot(np.arange(1, len(values) + 1), values, color=style.BLUE, marker="o", markersize=4)
    ax.locator_params(axis="x", integer=True)
    ax.locator_params(axis="y", nbins=4)
    style.set_labels(ax, "Scored period, earliest first", label)
