"""The card of the groups of rows on which the model does clearly worse."""

from collections.abc import Iterator

from classwise.compare.findings.slices.bins import MIN_ROWS
from classwise.compare.findings.slices.select import WeakSlices
from classwise.messages import count_of
from classwise.numerals import percent
from classwise.report.cells import slice_table
from classwise.report.page import Card, table


def slice_cards(slices: WeakSlices) -> Iterator[Card]:
    """Yield the table of weak slices, or a card that says that none was found."""
    if not slices.n_columns:
        return
    columns = count_of(slices.n_columns, "column")
    if slices.searched_columns < slices.n_columns:
        columns = f"{slices.searched_columns:,} of {columns}"
    searched = f"The search covered {count_of(slices.searched_rows, 'row')} and {columns}."
    if not slices.found:
        caption = (
            f"No group of {MIN_ROWS} rows or more, by one or two columns, was found to do clearly "
            f"worse than the rest. {searched} More rows can reveal a weakness that these hide."
        )
        yield table("Where the model does worse", caption, (), [])
        return
    worst = slices.found[0]
    caption = (
        f"Where {worst.condition}, it is right for {percent(worst.score.value)} of rows, against "
        f"{percent(slices.score)} of all."
    )
    if slices.metric == "roc_auc":
        caption = (
            f"Where {worst.condition}, its ROC AUC is {worst.score.value:.2f}, against "
            f"{slices.score:.2f} for all rows. That is how well it tells the classes apart, "
            "however rare one is: 0.5 is guessing."
        )
    caption += f" Chance does not explain these groups, even among the many tried. {searched}"
    yield table("Where the model does worse", caption, *slice_table(slices))
