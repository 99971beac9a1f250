"""How a run and a model look in a notebook. Nothing is fitted or drawn, so it is instant."""

from collections.abc import Sequence

from classwise.compare.comparison import Comparison
from classwise.compare.findings.estimate import Estimate
from classwise.metrics.catalog import Metric
from classwise.model.trained import Trained
from classwise.report import answer
from classwise.report.leaderboard import leaderboard
from classwise.report.page import Answer, render


def run_html(
    trained: Trained,
    metric: Metric,
    comparison: Comparison,
    found: Estimate,
    why: str,
    notes: Sequence[str],
) -> str:
    """Return the answer and the leaderboard."""
    scores = found.evaluation, found.baseline
    headline, doubt = answer.verdict(trained, *scores, "new rows")
    opening = Answer("", headline, [doubt], answer.tiles(*scores, metric.name), notes)
    return render("notebook.html", answer=opening, parts=[leaderboard(comparison, metric, why)])
