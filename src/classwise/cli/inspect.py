"""`classwise inspect`: how a file is read, and which columns would be used."""

import typer

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.paths import check_data


def inspect(
    context: typer.Context,
    data: shared.Data,
    target: shared.Target = None,
    as_json: shared.AsJson = False,
    ignore: shared.Ignore = None,
    keep: shared.Keep = None,
    kind: shared.Kind = None,
    weight: shared.Weight = None,
    group: shared.Group = None,
    order_by: shared.OrderBy = None,
    protected: shared.Protected = None,
    label_separator: shared.LabelSeparator = None,
    blank_labels: shared.BlankLabels = None,
    positive: shared.Positive = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    sheet: shared.Sheet = None,
) -> None:
    """Show how a file is read, and which columns would be used.

    With --target, columns are also checked for giving the answer away.

    \b
    Examples:
      classwise inspect loans.csv --target approved
      classwise inspect loans.xlsx --sheet 2024 --kind zip=category --json
    """
    with loading():
        from classwise.arguments import read_kinds
        from classwise.cli import display, views
        from classwise.cli.progress import progress
        from classwise.dataset.dataset import DataOptions, build_dataset
        from classwise.io.table import ReadOptions, read_table

    check_data(data)
    with progress("Reading") as report:
        raw = read_table(data, ReadOptions(encoding, separator, sheet), target or ())
        report("Checking the columns", 0, 0)
        chosen = shared.given(context, "data", "as_json", "kind", "encoding", "separator", "sheet")
        dataset = build_dataset(raw, DataOptions(kind=read_kinds(kind or ()), **chosen))
    if as_json:
        display.show_json(dataset.summary())
    else:
        views.show_data(dataset)
        views.show_columns(dataset)
    display.tell_notes(dataset.notes)
