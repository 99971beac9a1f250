"""The cards that compare new rows with training, period with period, and model with model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from classwise.messages import count_of
from classwise.metrics.catalog import find_metric
from classwise.model.drift import Drift
from classwise.model.trained import TrainedModel
from classwise.monitor.performance import ASSUMPTION
from classwise.monitor.result import ModelEvaluation, Monitoring
from classwise.monitor.shares import ScoreDrift
from classwise.numerals import format_probability
from classwise.plots import style
from classwise.plots.counts import MAX_ROWS, draw_drift
from classwise.report import monitor_cells as cells
from classwise.report.page import Card, figure, table

_MAX_REASONS = 2


def training_cards(found: Monitoring, trained: TrainedModel) -> Iterator[Card]:
    """Yield the metrics, the scores and the classes, each beside those of training."""
    metrics = cells.metric_table(found.metrics, found.comparable_training, found.estimated)
    yield replace(table("Now and in training", ASSUMPTION, *metrics), wide=True)
    if scores := found.scores:
        target, score = trained.target, "Probability of the likeliest class"
        if target.positive is not None:
            score = f"Probability of “{style.shorten(target.class_names[target.positive])}”"
        caption = (
            f"They have {'' if scores.drifted else 'not clearly '}drifted: the stability index is "
            f"{scores.psi:.2f}."
        )
        draw = partial(_draw_scores, scores=scores, label=score)
        yield figure("The model's scores", caption, draw, max(len(scores.counts) + 2, 6))
    caption = "The expected share is the mean probability, which needs no labels."
    yield table("Class shares", caption, *cells.class_table(found), 2 if found.training else 1)


def _draw_scores(ax: Any, scores: ScoreDrift, label: str) -> None:
    ends = [format_probability(edge, 2) for edge in (0, *scores.training.edges, 1)]
    rows = np.arange(len(scores.counts))
    bars = [
        ax.barh(rows + offset, 100 * counts / counts.sum(), height=0.4, color=colour)
        for offset, counts, colour in (
            (-0.2, scores.training.counts, style.PALE),
            (0.2, scores.counts, style.BLUE),
        )
    ]
    style.label_rows(ax, [f"{ends[i]} to {ends[i + 1]}" for i in rows])
    ax.locator_params(axis="x", nbins=5)
    style.add_legend(ax, bars, ["Training", "Now"])
    style.set_labels(ax, "Rows, %", label if len(rows) > 7 else "Score")


def period_cards(found: Monitoring) -> Iterator[Card]:
    """Yield the main metric and the scores' drift in each period, and the periods' verdicts."""
    if not (periods := found.periods):
        return
    alarms = {name: one for name, one in periods.items() if one.verdict != "ok"}
    if name := cells.main_metric(found):
        caption = f"{len(alarms) or 'None'} of {count_of(len(periods), 'period')} raised an alarm."
        if name in found.comparable_training:
            caption += " The band is training's 95% interval."
        draw = partial(_draw_metric, found=found, name=name)
        yield figure(f"{find_metric(name).label} by period", caption, draw)
    if found.scores:
        caption = "How far the model's scores are from training's. Hatched periods are not ok."
        yield figure("Drift by period", caption, partial(_draw_psi, found=found))
    caption = "Each is tested more strictly than all the rows are, since there are several."
    yield table("Each period", caption, *cells.period_table(found), 2)
    if alarms:
        rows = [[f"{name}: {' '.join(one.reasons[:_MAX_REASONS])}"] for name, one in alarms.items()]
        yield replace(table("Alarms", "The first reasons for each.", (), rows), wide=True)


def _draw_metric(ax: Any, found: Monitoring, name: str) -> None:
    periods = list(found.periods.values())
    if then := found.comparable_training.get(name):
        ax.axhspan(then.low, then.high, color=style.PALE, alpha=0.5, linewidth=0)
    estimated = [one.estimated.get(name, np.nan) for one in periods]
    (line,) = ax.plot(estimated, "x", color=style.GREY, markersize=5)
    lines = {"Without labels": line}
    if known := {i: one.metrics[name] for i, one in enumerate(periods) if one.metrics}:
        values, lows, highs = np.array([[m.value, m.low, m.high] for m in known.values()]).T
        ax.vlines(list(known), lows, highs, color=style.BLUE, linewidth=1)
        lines["Labelled"] = ax.plot(list(known), values, "o", color=style.BLUE, markersize=4)[0]
    ax.locator_params(axis="y", nbins=4)
    style.add_legend(ax, list(lines.values()), list(lines))
    _name_periods(ax, found, find_metric(name).label)


def _draw_psi(ax: Any, found: Monitoring) -> None:
    periods = found.periods.values()
    psi = [one.score_psi or 0.0 for one in periods]
    for bar, one in zip(ax.bar(range(len(psi)), psi, color=style.BLUE), periods, strict=True):
        if one.verdict != "ok":
            bar.set(facecolor=style.ORANGE, hatch="//", edgecolor="white")
    ax.set_ylim(0, max(0.25, *psi) * 1.05)
    _name_periods(ax, found, "Stability index (PSI)")


def _name_periods(ax: Any, found: Monitoring, label: str) -> None:
    """Name as many periods as fit, the last among them."""
    names = [style.shorten(name.removeprefix("week of "), 16) for name in found.periods]
    n_ticks = max(int(0.75 * style.width_in_characters(ax)) // (max(map(len, names)) + 2), 2)
    ticks = range(len(names) - 1, -1, -int(np.ceil(len(names) / n_ticks)))
    ax.set_xticks(ticks, [names[i] for i in ticks], **style.literal_text(*names))
    style.set_labels(ax, "", label)


def against_cards(evaluation: ModelEvaluation, show_rows: bool) -> Iterator[Card]:
    """Yield the comparison with another model, and if allowed the rows on which they differ."""
    if (against := evaluation.against) is None:
        return
    differences = cells.against_table(evaluation.metrics, against)
    yield table("Against the other model", against.summary, *differences)
    if show_rows and against.n_disagreements:
        headers, rows = cells.disagreement_table(against)
        caption = "Rows count from 1."
        yield table("Where they disagree", caption, headers, rows, len(headers))


def drift_cards(found: Monitoring) -> Iterator[Card]:
    """Yield the figure and the table of how the columns have moved."""
    columns = found.columns
    if columns.is_empty():
        return
    top = [Drift(*row) for row in columns.drop("dependence").head(MAX_ROWS).rows()]
    caption = "No column has clearly drifted from training."
    if count := int(columns["drifted"].sum()):
        caption = (
            f"{count:,} of {count_of(len(columns), 'column')} drifted from training (hatched). "
            "Those that the model depends on most come first."
        )
    yield figure("How far each column moved", caption, partial(draw_drift, drifts=top), len(top))
    caption = (
        "A column has drifted if its index is 0.1 or more, and neither chance nor the variation "
        "among training's own periods or groups explains that. "
        "Dependence is how far other values in it move the probabilities, from 0 to 1."
    )
    yield table("What changed", caption, *cells.column_table(found), 3)
