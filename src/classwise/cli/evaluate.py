"""`classwise evaluate`: score a saved model on labelled data."""

from typing import Annotated

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, option
from classwise.cli.paths import check_order, check_output


def evaluate(
    model: shared.ModelPath,
    data: shared.Data,
    against: Annotated[
        str | None, option("MODEL", "Compare with this other model, on the same rows.")
    ] = None,
    report: Annotated[
        str | None, option("FILE", "Also write an HTML report, with the columns that have drifted.")
    ] = None,
    show_rows: Annotated[bool, flag("--show-rows", "Let the report show single rows.")] = False,
    protected: Annotated[
        list[str] | None, option("COLUMNS", "Report fairness by these. Default: those of training.")
    ] = None,
    threshold: shared.Threshold = None,
    costs: shared.Costs = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace --report if it exists.")] = False,
    as_json: shared.AsJson = False,
    embed: shared.Embed = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    sheet: shared.Sheet = None,
) -> None:
    """Score a saved model on labelled data.

    Use rows that it was not trained on; on its own training rows any model looks too good.

    \b
    Examples:
      classwise evaluate runs/loans-1/model.classwise this-year.csv
      classwise evaluate runs/loans-1 this-year.csv --report this-year.html
      classwise evaluate runs/loans-2 this-year.csv --against runs/loans-1
    """
    with loading():
        from classwise.api.model import load
        from classwise.cli import display, monitor_views
        from classwise.cli.progress import progress

    check_order(model, data)
    if report is not None:
        check_output("--report", report, model, data, overwrite)
        check_output("--report", report, against or model, costs or data, overwrite)
    with progress("Scoring"):
        reading = {"encoding": encoding, "separator": separator, "sheet": sheet}
        evaluation = load(model, embed=embed).evaluate(
            data,
            against=against,
            report=report,
            show_rows=show_rows,
            protected=protected or (),
            threshold=threshold,
            costs=costs,
            **reading,
        )
    if as_json:
        display.show_json(evaluation.to_dict())
    else:
        monitor_views.show_model_evaluation(evaluation)
    display.log_notes(evaluation.notes)
    if report is not None:
        display.log(f"Wrote the report to {report}")
