"""`classwise explain`: why one row got its decision, and what would change it."""

from typing import Annotated

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, number, option
from classwise.cli.paths import check_order


def explain(
    model: shared.ModelPath,
    data: shared.Data,
    row: Annotated[
        int, number(int, "N", "The row to explain; the first under the header is 1.")
    ] = 1,
    change: Annotated[
        list[str] | None,
        option("COLUMNS", "Look for a small change to these columns that flips the decision."),
    ] = None,
    show_rows: Annotated[
        bool, flag("--show-rows", "Show the nearest training rows, if the model has a KNN.")
    ] = False,
    as_json: shared.AsJson = False,
    embed: shared.Embed = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    sheet: shared.Sheet = None,
) -> None:
    """Say why a row got its decision, and what would change it.

    Each column's effect is how far it moved the decided class's probability from a typical row's.

    \b
    Examples:
      classwise explain runs/loans-1 new.csv --row 2
      classwise explain runs/loans-1 new.csv --row 2 --change amount,debt_ratio
    """
    with loading():
        from classwise.api.model import load
        from classwise.cli import display
        from classwise.cli.progress import progress
        from classwise.explain.results import HEADERS

    check_order(model, data)
    reading = {"encoding": encoding, "separator": separator, "sheet": sheet}
    with progress("Explaining"):
        loaded = load(model, embed=embed)
        (found,) = loaded.explain(
            data, row=row, change=change or (), show_rows=show_rows, **reading
        )
    if as_json:
        display.show_json(found.to_dict())
        return
    for place, one in enumerate(found.shown_outputs):
        if place:
            display.show()
        display.show(f"Row {row:,}: {one.headline()}", "bold")
        display.show_table(HEADERS, one.table(), "<<>")
        if remarks := one.remarks():
            display.show()
        for line in remarks:
            display.show(line)
