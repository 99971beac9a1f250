"""The leaderboard as a table with a bar for each interval. It needs no Matplotlib."""

from classwise.compare.comparison import Comparison
from classwise.metrics.catalog import Metric
from classwise.metrics.evaluation import format_cell
from classwise.metrics.resampling import Interval
from classwise.report.answer import span
from classwise.report.page import Block


def leaderboard(comparison: Comparison, metric: Metric, why: str) -> Block:
    """Return the ranked models. Each has its interval's `places`, in percent of the bar's width."""
    rows = [one.standing for one in comparison.ranked]
    ends = [end for one in rows for end in (one.low, one.score, one.high) if end is not None]
    least, extent = min(ends), (max(ends) - min(ends)) or 1.0
    content = []
    for one in rows:
        values = [float("nan") if v is None else v for v in (one.score, one.low, one.high)]
        is_chosen = one is comparison.chosen.standing
        content.append(
            {
                "model": one.model,
                "mark": "chosen" if is_chosen else "tied" if one.tied_with_best else "",
                "score": format_cell(one.score, digits=4),
                "interval": span(Interval(*values)),
                "places": [round(100 * (v - least) / extent, 1) for v in values if v == v],
                "seconds": [f"{one.fit_seconds:.2f}", f"{one.predict_seconds:.3f}"],
            }
        )
    better = "higher" if metric.greater_is_better else "lower"
    reading = f"{why} A {better} score is better; a tied model is within noise of the best."
    return Block("leaderboard", "Leaderboard", reading, (metric.label, content), wide=True)
