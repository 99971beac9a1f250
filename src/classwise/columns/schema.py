"""The columns that a model reads: finding them in new rows, with a warning for each odd cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.dates import looks_like_date
from classwise.columns.words import (
    spell,
)
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import quote
from classwise.runtime.records import record, require

_MAX_WARNINGS = 5
_MANY_UNREAD = 10


@dataclass(frozen=True, eq=False)
class Typed:
    """Rows in the schema's columns and types, and a warning for each row ('' if it has none)."""

    frame: pl.DataFrame
    warnings: list[str]


@record("schema")
class Schema:
    """The columns that a model uses, in order."""

    columns: tuple[Column, ...]

    def check(self) -> None:
        """Raise `ValueError` unless these are distinct columns."""
        require(all(isinstance(column, Column) for column in self.columns), "a list of columns")
        require(len(set(self.names)) == len(self.columns), "distinct column names")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""
        return tuple(column.name for column in self.columns)

    def find(self, raw: RawTable) -> list[tuple[Column, pl.Series]]:
        """Return each column with its cells in a table."""
        names = find_columns(
            raw, self.names, "which the model needs", "Add it; its cells may be blank."
        )
        return list(zip(self.columns, map(raw.frame.get_column, names), strict=True))

    def apply(self, raw: RawTable) -> Typed:
        """Find each column by name and parse it as in training.

        A number is Float64, a date Datetime, a category an Enum of the training values, text a
        String, and an image its absolute path or its bytes. What cannot be read becomes null, and
        is named in its row's warning.

        >>> schema = Schema((Column("income", "number", low=20_000.0, high=90_000.0),))
        >>> typed = schema.apply(RawTable(pl.DataFrame({"Income": ["$54,321", "lots"]})))
        >>> typed.frame["income"].to_list(), typed.warnings
        ([54321.0, None], ['', "income: 'lots' is not a number"])
        """
        problems = {
            row: [f"the row has {cells} cells, not {raw.frame.width}"]
            for row, cells in raw.misfit_rows().items()
        }
        columns = []
        for column, cells in self.find(raw):
            if column.name in raw.formats:
                column = column.written_as(raw.formats[column.name])
            values, unread = column.parse(cells, raw.folder)
            _refuse_another_kind(raw, column, cells, unread)
            columns.append(values)
            for row, problem in _problems(column, cells, values, unread):
                problems.setdefault(row, []).append(problem)
        warnings = [""] * raw.frame.height
        for row, texts in problems.items():
            more = [f"and {len(texts) - _MAX_WARNINGS} more"] * (len(texts) > _MAX_WARNINGS)
            warnings[row] = "; ".join(texts[:_MAX_WARNINGS] + more)
        return Typed(pl.DataFrame(columns), warnings)


def _refuse_another_kind(
    raw: RawTable, column: Column, cells: pl.Series, unread: np.ndarray
) -> None:
    """Refuse a column of numbers or dates that would be missing in most rows, though filled."""
    if column.kind == "category" or len(unread) < _MANY_UNREAD or 2 * len(unread) <= cells.count():
        return
    if cells.gather(unread).n_unique() >= _MANY_UNREAD:
        row = int(unread[0])
        raise InputError(
            f"{raw.name}, {raw.where(row)}: {quote(cells[row])} in column {column.name!r} is not "
            f"a {column.kind}, nor are most of its cells. Write them as in training, where they "
            f"ran from about {column.describe_range(rough=True)}."
        )


def _problems(
    column: Column, cells: pl.Series, values: pl.Series, unread: np.ndarray
) -> list[tuple[int, str]]:
    problems = []
    if len(unread):
        for row, cell in zip(unread.tolist(), cells.gather(unread).to_list(), strict=True):
            problems.append((row, f"{column.name}: {quote(cell)} is {_flaw(column, cell)}"))
    if far := column.far_rows(values):
        what = f"far outside the training range, about {column.describe_range(rough=True)}"
        for row, cell in zip(far, cells.gather(far).to_list(), strict=True):
            problems.append((row, f"{column.name}: {spell(cell)} is {what}"))
    return problems


def _flaw(column: Column, cell: object) -> str:
    if column.kind == "date" and looks_like_date(str(cell)):
        return "not in the trained format; use year-month-day"
    return "a new category" if column.kind == "category" else f"not a {column.kind}"
