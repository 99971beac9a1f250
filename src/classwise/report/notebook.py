"""How a run and a model look in a notebook. Nothing is fitted or drawn, so it is instant."""

from typing import TYPE_CHECKING

from classwise.families import in_words
from classwise.messages import count_of, list_some
from classwise.model.trained import TrainedModel
from classwise.report import overview
from classwise.report.leaderboard import leaderboard
from classwise.report.page import Overview, render, table

if TYPE_CHECKING:  # A loaded model shows itself without scikit-learn.
    from classwise.compare.findings.result import TrainResult


def run_html(run: "TrainResult") -> str:
    """Return the overview and the leaderboard."""
    scores = run.estimate.evaluation, run.estimate.baseline
    headline, uncertainty = overview.verdict(run.trained, *scores, "new rows")
    tiles = overview.tiles(*scores, run.metric.name, run.trained.decision.is_plain)
    source = f"The figures come from {run.estimate.rows}."
    if run.estimate.rows != run.estimate.held_out_rows:
        source += f" The leaderboard comes from {run.estimate.held_out_rows}."
    sentences = [uncertainty, *run.leakage.sentences, source]
    columns = run.dataset.columns
    left_out = overview.left_out(columns, [one.reason for one in columns])
    opening = Overview("", headline, sentences, tiles, run.notes, left_out)
    return render("notebook.html", overview=opening, parts=[leaderboard(run)])


def model_html(trained: TrainedModel) -> str:
    """Return what the model predicts, from what, and what it is made of."""
    target, ensemble, columns = trained.target, trained.ensemble, trained.schema.columns
    classes = list_some([str(name) for name in target.class_names])
    sentences = [f"It answers {classes}. {trained.decision.describe(target.class_names)}"]
    headline = f"{list_some(list(target.columns))}, predicted by {in_words(trained.family)}"
    warnings = ["It holds training rows."] if trained.holds_rows else []
    opening = Overview("", headline, sentences, [], warnings)
    members = zip(ensemble.members, ensemble.weights, strict=True)
    kinds = [(column.name, column.kind) for column in columns]
    parts = [
        table("Made of", "", ("Model", "Weight"), [(m.name, f"{w:.0%}") for m, w in members]),
        table(f"Needs {count_of(len(columns), 'column')}", "", ("Column", "Kind"), kinds),
    ]
    return render("notebook.html", overview=opening, parts=parts)
