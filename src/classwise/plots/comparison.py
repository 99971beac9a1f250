"""Figures of a run's leaderboard."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from classwise.compare.leaderboard.models import RankedModel
from classwise.errors import InputError
from classwise.families import BASELINE
from classwise.metrics.catalog import Metric
from classwise.plots import style
from classwise.plots.inputs import require_run

_TIMES = {"fit": "Seconds to fit", "predict": "Seconds for 1,000 rows"}


def leaderboard(run: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each model's score and 95% interval. Filled points are tied with the best.

    Parameters
    ----------
    run : Run
        The result of `classwise.train`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> cw.plots.leaderboard(cw.train(rows, target="size", models="logistic")).get_xlabel()
    'Log loss'
    """
    require_run(run)
    rows, ax = [one for one in run.comparison.ranked if one.score is not None], style.prepare(ax)
    positions = range(len(rows))
    ax.hlines(positions, [one.low for one in rows], [one.high for one in rows], color=style.GREY)
    _draw_points(ax, [one.score for one in rows], positions, rows)
    style.label_rows(ax, [one.name for one in rows], 36)
    return style.set_labels(ax, run.metric.label)


def speed(run: Any, time: str = "fit", *, ax: Axes | None = None) -> Axes:
    """Draw each model's score against its time.

    Parameters
    ----------
    run : Run
        The result of `classwise.train`.
    time : {"fit", "predict"}, default="fit"
        The time to fit, or to predict 1,000 rows.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> ax = cw.plots.speed(cw.train(rows, target="size", models="logistic"), "predict")
    """
    require_run(run)
    if time not in _TIMES:
        raise InputError(f"time is {time!r}. Give 'fit' or 'predict'.")
    return draw_speed(style.prepare(ax), timed(run.comparison.ranked), run.metric, time)


def timed(models: Sequence[RankedModel]) -> list[RankedModel]:
    """Return the models that have a score and a time."""
    return [one for one in models if one.score is not None and one.family != BASELINE]


def draw_speed(ax: Axes, rows: Sequence[RankedModel], metric: Metric, time: str) -> Axes:
    """Draw the models, best at the top. Their names stand in a column, so that none can overlap."""
    seconds = [max(getattr(one, f"{time}_seconds"), 1e-5) for one in rows]
    scores = np.array([one.score for one in rows], float)
    _draw_points(ax, seconds, scores, rows)
    style.set_log_x(ax)
    ax.locator_params(axis="y", nbins=4)
    ax.yaxis.set_inverted(not metric.greater_is_better)
    ax.autoscale(False)
    heights = np.linspace(1, 0, 2 * len(rows) + 1)[1::2]
    to_axes = ax.transScale + ax.transLimits
    points = to_axes.transform(np.column_stack([seconds, scores]))
    leaders = np.full((len(rows), 3, 2), np.nan)
    leaders[:, 0], leaders[:, 1, 0], leaders[:, 1, 1] = points, 1, heights
    ax.plot(*leaders.reshape(-1, 2).T, color=style.PALE, linewidth=0.6, transform=ax.transAxes)
    for one, height in zip(rows, heights, strict=True):
        name = style.shorten(one.family, 14)
        ax.text(1.02, height, name, va="center", transform=ax.transAxes, **style.literal_text(name))
    return style.set_labels(ax, _TIMES[time], metric.label)


def _draw_points(ax: Axes, x: Any, y: Any, rows: Sequence[RankedModel]) -> None:
    faces = [style.BLUE if one.tied_with_best else "white" for one in rows]
    ax.scatter(x, y, s=28, facecolors=faces, edgecolors=style.BLUE, zorder=3)
