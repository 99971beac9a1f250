"""`classwise monitor`: tell whether a saved model still holds on new rows."""

from typing import Annotated

import typer

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, option
from classwise.cli.paths import check_order, check_output

_ALARM = 3


def monitor(
    model: shared.ModelPath,
    data: shared.Data,
    by: Annotated[
        str | None, option("COLUMN", "Also check each period of this date, or each category.")
    ] = None,
    report: Annotated[str | None, option("FILE", "Also write an HTML report.")] = None,
    show_rows: Annotated[bool, flag("--show-rows", "Let the report show single rows.")] = False,
    threshold: shared.Threshold = None,
    costs: shared.Costs = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace --report if it exists.")] = False,
    as_json: shared.AsJson = False,
    embed: shared.Embed = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    sheet: shared.Sheet = None,
) -> None:
    """Tell whether a saved model still holds on new rows.

    The verdict is ok; drifted, if the columns, the scores or the classes are unlike those of
    training; or degraded, if labels show the model to be worse than training estimated. Labels are
    used where rows have them. The exit code is 3 unless the verdict is ok.

    \b
    Examples:
      classwise monitor runs/loans-1 last-night.csv
      classwise monitor runs/loans-1 this-year.csv --by applied --report this-year.html
    """
    with loading():
        from classwise.api.model import load
        from classwise.cli import display, monitor_views
        from classwise.cli.progress import progress

    check_order(model, data)
    if report is not None:
        check_output("--report", report, model, data, overwrite)
        check_output("--report", report, model, costs or data, overwrite)
    with progress("Checking"):
        reading = {"encoding": encoding, "separator": separator, "sheet": sheet}
        found = load(model, embed=embed).monitor(
            data,
            by=by,
            report=report,
            show_rows=show_rows,
            threshold=threshold,
            costs=costs,
            **reading,
        )
    if as_json:
        display.show_json(found.to_dict())
    else:
        monitor_views.show_monitoring(found)
    display.log_notes(found.notes)
    if report is not None:
        display.log(f"Wrote the report to {report}")
    if found.verdict != "ok":
        raise typer.Exit(_ALARM)
