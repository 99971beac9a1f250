"""The arguments and options that several commands share.

Each option has the name of the Python keyword that it sets. The library checks its value, and
its default is in `classwise.defaults`.
"""

from typing import Annotated, Any

import typer


def option(metavar: str, description: str) -> Any:
    """Declare an option that takes a value."""
    return typer.Option(metavar=metavar, help=description)


def number(kind: type[int | float], metavar: str, description: str) -> Any:
    """Declare an option that takes a number. Typer's own refusal would not name the value."""

    def parse(text: str) -> int | float:
        try:
            return kind(text)
        except ValueError:
            form = "a whole number" if kind is int else "a number, such as 30 or 0.5,"
            raise typer.BadParameter(f"{text!r}. Give {form} with no unit.") from None

    return typer.Option(metavar=metavar, help=description, parser=parse)


def flag(name: str, description: str) -> Any:
    """Declare an option that takes none."""
    return typer.Option(name, help=description)


_DATA = (
    "A CSV, Excel, Parquet, JSON Lines, ARFF, libsvm, Stata, SPSS or SAS file, or a folder of "
    "texts, images or Parquet parts."
)
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA)]
SeveralData = Annotated[
    list[str], typer.Argument(metavar="DATA...", help=f"{_DATA} Several are read as one table.")
]
ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or the folder of a run.")
]
AsJson = Annotated[bool, flag("--json", "Print one JSON document in place of the tables.")]
Jobs = Annotated[int | None, number(int, "N", "The threads to use. Default: every core.")]
Cluster = Annotated[
    str | None, option("ADDRESS", "A Dask scheduler on a trusted network, whose workers to use.")
]

Target = Annotated[
    list[str] | None,
    option(
        "COLUMN", "The column to predict, or several for multi-label data. A folder needs none."
    ),
]
Positive = Annotated[
    str | None,
    option("CLASS", "The positive one of two classes. Default: 1, true or yes, else the rarer."),
]
Ignore = Annotated[
    list[str] | None,
    option("COLUMNS", "Leave these out, such as any not known before the outcome."),
]
Keep = Annotated[
    list[str] | None, option("COLUMNS", "Use these, even if they look like IDs or leaks.")
]
Kind = Annotated[
    list[str] | None,
    option(
        "COLUMN=KIND",
        "Read a column as number, category, text, date or image; "
        "also number:comma, number:point, date:dmy, date:mdy or date:ymd.",
    ),
]
Missing = Annotated[
    list[str] | None,
    option("VALUES", "These cells are blanks: n.d.,999, or income=99999999 for one column."),
]
Special = Annotated[
    list[str] | None,
    option(
        "VALUES",
        "These numbers are special codes, not quantities: -9,-8, or age=999 for one column. "
        "'none' turns off finding them.",
    ),
]
Weight = Annotated[str | None, option("COLUMN", "Each row's weight, in fitting and in scoring.")]
Group = Annotated[str | None, option("COLUMN", "Keep rows with the same value in one fold.")]
OrderBy = Annotated[str | None, option("COLUMN", "Validate in time: train only on earlier rows.")]
Protected = Annotated[
    list[str] | None,
    option("COLUMNS", "Never use these as inputs, and report fairness by their groups."),
]
Reasons = Annotated[
    int, number(int, "N", "Add the N columns that contributed most to each decision.")
]
ReasonCodes = Annotated[
    str | None,
    option("FILE", "Word the reasons from a table of column, code and text. Implies --reasons 4."),
]
Threshold = Annotated[
    float | None,
    number(
        float, "P", "Predict the positive class at this probability or more, with no retraining."
    ),
]
Costs = Annotated[
    str | None, option("FILE", "Decide by these costs: a table of actual, predicted and cost.")
]
LabelSeparator = Annotated[
    str | None, option("TEXT", "What joins several labels in one cell, or 'none'.")
]
BlankLabels = Annotated[
    str, option("MEANING", "What a blank multi-label cell is: unlabelled or empty.")
]
Embed = Annotated[
    str | None, option("MODEL", "Where the model's pretrained encoder is: a name or a folder.")
]

Encoding = Annotated[str | None, option("NAME", "The file's encoding, such as cp1251.")]
Separator = Annotated[str | None, option("CHARACTER", "What separates the cells, such as ';'.")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook.")]
