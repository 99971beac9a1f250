"""How a model looks in a notebook. It needs neither scikit-learn nor Matplotlib."""

from classwise.errors import list_some
from classwise.families import in_words
from classwise.model.trained import Trained
from classwise.readers.raw import count_of
from classwise.report.page import Answer, render, table


def model_html(trained: Trained) -> str:
    """Return what the model predicts, from what, and what it is made of."""
    target, ensemble, columns = trained.target, trained.ensemble, trained.schema.columns
    classes = list_some([str(name) for name in target.class_names])
    sentences = [f"It answers {classes}. {trained.decision.describe(target.class_names)}"]
    headline = f"{list_some(list(target.columns))}, predicted by {in_words(trained.family)}"
    opening = Answer("", headline, sentences, [], ["It holds training rows."] * trained.holds_rows)
    members = zip(ensemble.members, ensemble.weights, strict=True)
    kinds = [(column.name, column.kind) for column in columns]
    parts = [
        table("Made of", "", ("Model", "Weight"), [(m.name, f"{w:.0%}") for m, w in members]),
        table(f"Needs {count_of(len(columns), 'column')}", "", ("Column", "Kind"), kinds),
    ]
    return render("notebook.html", answer=opening, parts=parts)
