"""`classwise export`: a model as an ONNX file or an SQL query, checked against the model."""

from typing import Annotated

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, number, option
from classwise.cli.paths import check_output, model_file


def export(
    model: shared.ModelPath,
    out: Annotated[str, option("FILE", "A .onnx or .sql file.")],
    dialect: Annotated[str | None, option("NAME", "For SQL: duckdb, postgres or sqlite.")] = None,
    table: Annotated[str | None, option("NAME", "For SQL: the table or view to score.")] = None,
    reasons: Annotated[
        int, number(int, "N", "For the SQL of a scorecard or additive model: add N reasons.")
    ] = 0,
    threshold: shared.Threshold = None,
    costs: shared.Costs = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace --out if it exists.")] = False,
) -> None:
    """Write a model as ONNX or SQL, to score rows without Python.

    The export is first run on made-up rows. Unless it agrees with the model, nothing is written.

    \b
    Examples:
      classwise export runs/loans-1 --out loans.onnx
      classwise export runs/loans-1 --out loans.sql --dialect duckdb --table applications
    """
    with loading():
        from classwise.api.model import load
        from classwise.cli import display
        from classwise.export.write import export_model

    path = check_output("--out", out, model, costs or str(model_file(model)), overwrite)
    trained = load(model).with_decision(threshold=threshold, costs=costs).trained
    agreement = export_model(trained, path, dialect, table, reasons)
    display.log(
        f"Wrote {path}. On {agreement.rows:,} made-up rows it agrees with the model, with "
        f"probabilities within {max(agreement.difference, 1e-15):.1g}."
    )
