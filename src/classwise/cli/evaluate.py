"""`classwise evaluate`: score a saved model on labelled data."""

from classwise.cli import options as shared


def evaluate(
    model: shared.ModelPath,
    data: shared.Data,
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
      classwise evaluate runs/loans-1 this-year.csv --json
    """
    from classwise.api.model import load
    from classwise.cli import display, views
    from classwise.cli.progress import progress

    with progress("Scoring"):
        loaded = load(model, embed=embed)
        evaluation = loaded.evaluate(data, encoding=encoding, separator=separator, sheet=sheet)
    if as_json:
        display.show_json(evaluation.to_dict())
    else:
        views.show_evaluation(evaluation)
    display.tell_notes(evaluation.notes)
