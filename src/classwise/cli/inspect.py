"""`classwise inspect`: how a file is read, and which columns would be used."""

from classwise import defaults
from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.paths import check_data, check_several


def inspect(
    data: shared.SeveralData,
    target: shared.Target = None,
    as_json: shared.AsJson = False,
    ignore: shared.Ignore = None,
    keep: shared.Keep = None,
    kind: shared.Kind = None,
    missing: shared.Missing = None,
    special: shared.Special = None,
    weight: shared.Weight = None,
    group: shared.Group = None,
    order_by: shared.OrderBy = None,
    protected: shared.Protected = None,
    label_separator: shared.LabelSeparator = None,
    blank_labels: shared.BlankLabels = defaults.BLANK_LABELS,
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
        from classwise.cli import display, views
        from classwise.cli.progress import progress
        from classwise.dataset.dataset import build_dataset
        from classwise.dataset.options import DataOptions, parse_kinds
        from classwise.io.raw import ReadOptions
        from classwise.io.several import files_or_table
        from classwise.io.table import read_table

    check_several(data)
    check_data(data[0])
    with progress("Reading") as report:
        source = files_or_table(data)
        raw = read_table(source, ReadOptions(encoding, separator, sheet), target or ())
        report("Checking the columns", 0, 0)
        columns = DataOptions(
            target=target,
            ignore=ignore or (),
            keep=keep or (),
            kind=parse_kinds(kind),
            missing=missing or (),
            special=special or (),
            weight=weight,
            group=group,
            order_by=order_by,
            protected=protected or (),
            label_separator=label_separator,
            blank_labels=blank_labels,
            positive=positive,
        )
        dataset = build_dataset(raw, columns)
    if as_json:
        display.show_json(dataset.summary())
    else:
        views.show_data(dataset)
        views.show_columns(dataset)
    display.log_notes(dataset.notes)
