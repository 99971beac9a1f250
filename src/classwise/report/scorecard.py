"""The cards that show a scorecard whole."""

from collections.abc import Iterator

from classwise.model.scorecard import scorecard_of
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.report.page import Card


def scorecard_cards(trained: TrainedModel) -> Iterator[Card]:
    """Yield the points table, if the model is a scorecard. No row of it is folded away."""
    if (card := scorecard_of(trained)) is None:
        return
    values = card.information_values()
    columns = {name: (f"{value:.3f}", list[tuple[str, ...]]()) for name, value in values.items()}
    for name, label, rows, rate, woe, points in card.points_table().iter_rows():
        shown = "-" if rate is None else percent(rate)
        columns[name][1].append((label, f"{rows:,}", shown, f"{woe:z.2f}", str(points)))
    caption = f"Add the points of a row's bin in each column. {card.describe()}"
    yield Card("scorecard", "The scorecard", caption, columns, wide=True)
