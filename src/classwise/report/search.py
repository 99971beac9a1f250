"""The cards about the search: the leaderboard, speed, and learning and validation curves."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from classwise.compare.comparison import Comparison
from classwise.compare.findings.learning import LearningCurve
from classwise.compare.findings.result import TrainResult
from classwise.compare.leaderboard.models import RankedModel
from classwise.families import FAMILIES
from classwise.messages import count_of
from classwise.metrics.evaluation import format_cell
from classwise.plots.comparison import draw_speed, timed
from classwise.plots.learning import draw_learning, draw_sweep, swept
from classwise.report.cells import unranked_rows
from classwise.report.leaderboard import leaderboard
from classwise.report.page import Card, figure, table


def comparison_cards(run: TrainResult) -> Iterator[Card]:
    """Yield the leaderboard, score against time, and what was not ranked or is in the ensemble."""
    comparison = run.comparison
    yield leaderboard(run)
    if len(rows := timed(comparison.ranked)) > 1:
        for time in ("fit", "predict"):
            draw = partial(draw_speed, rows=rows, metric=run.metric, time=time)
            caption = _quickest(rows, time)
            yield figure(f"Score and time to {time}", caption, draw, max(11, len(rows)))
    chosen = comparison.chosen
    if len(chosen.cv_results) > 1:
        members = zip(chosen.cv_results, chosen.weights, strict=True)
        shares = [(result.member.name, f"{weight:.0%}") for result, weight in members]
        caption = f"It averages the probabilities of {count_of(len(shares), 'model')}."
        yield table("Inside the ensemble", caption, ("Model", "Weight"), shares)
    if reasons := unranked_rows(comparison.unranked):
        yield table("Not ranked", "These have no score.", ("Models", "Why"), reasons, texts=2)


def learning_cards(comparison: Comparison, curve: LearningCurve | None) -> Iterator[Card]:
    """Yield the learning curve, and the validation curve of each sweep that has a chart."""
    if curve is not None:
        draw = partial(draw_learning, rows=curve.rows, losses=curve.losses)
        yield figure("Would more data help?", _more_data(curve, len(comparison.problem.y)), draw)
    results = swept(comparison)
    for result, loss in (results[family] for family in FAMILIES if family in results):
        sweep = result.candidate.sweep
        if sweep.chart:
            title, caption = sweep.chart
            caption = (
                f"{caption.format(best=sweep.values[-1])} Its log loss is {format_cell(loss, 4)}, "
                "and the other points lie as far from it as they did in the search."
            )
            yield figure(title, caption, partial(draw_sweep, result=result, loss=loss))


def _quickest(rows: list[RankedModel], time: str) -> str:
    tied = [one for one in rows if one.tied_with_best]
    name = min(tied if len(tied) > 1 else rows, key=attrgetter(f"{time}_seconds")).family
    if len(tied) > 1:
        return f"Of the models tied with the best (filled), {name} is quickest to {time}."
    return f"The best is {rows[0].family}, and the quickest to {time} is {name}."


def _more_data(curve: LearningCurve, n_rows: int) -> str:
    before, after = (format_cell(loss, 4) for loss in curve.losses[-2:])
    change = (
        f"going from {curve.rows[-2]:,} rows to {curve.rows[-1]:,} takes the loss of "
        f"“{curve.model}” from {before} to {after}"
    )
    if curve.rows[-1] < 0.45 * n_rows:
        return f"There was time to try only part of the rows: {change}."
    if curve.gain.low <= 0:
        return f"No clear sign: {change}, which is within noise."
    return f"{'Probably' if curve.gain.value > 0.02 * curve.losses[-1] else 'A little'}: {change}."
