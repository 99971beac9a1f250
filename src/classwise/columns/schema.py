"""The columns that a model reads, and applying them to new rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.dates import looks_like_date
from classwise.columns.format_changes import FormatTracker
from classwise.columns.normalization import trimmed_text
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import quote
from classwise.runtime.records import record, require

_MAX_WARNINGS = 5
_MANY_CELLS = 10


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

    def apply(self, raw: RawTable) -> "TypedRows":
        """Find each column by name, and parse it as in training or in a format that `raw` proves.

        >>> schema = Schema((Column("income", "number", low=20_000.0, high=90_000.0),))
        >>> typed = schema.apply(RawTable(pl.DataFrame({"Income": ["$54,321", "lots"]})))
        >>> typed.frame["income"].to_list(), typed.warnings
        ([54321.0, None], ['', "income: 'lots' is not a number"])
        """
        return next(self.apply_batches([raw]))

    def apply_batches(self, batches: Iterable[RawTable]) -> Iterator["TypedRows"]:
        """Like `apply`, for the batches of one table: a format that one proves holds for the rest.

        >>> rows = RawTable(pl.DataFrame({"day": ["12/01/2024", "13/01/2024"]}))
        >>> next(Schema((Column("day", "date"),)).apply_batches([rows])).raw.notes
        ("Column 'day' is read with the day first, as its table shows.",)
        """
        formats = FormatTracker()
        for raw in batches:
            if notes := formats.observe(raw, _find_cells(raw, self.columns)):
                raw = replace(raw, notes=(*raw.notes, *notes))
            yield TypedRows(raw, tuple(map(formats.current, self.columns)))


@dataclass(frozen=True, eq=False)
class TypedRows:
    """Rows in a schema's columns and types.

    The cells are parsed on first use, so that rows which are filtered out cost nothing, and a batch
    that is sent to a cluster is parsed there.

    Attributes
    ----------
    raw : RawTable
        The rows as they were read.
    columns : tuple of Column
        The schema's columns, each with the format in which these rows write it.
    """

    raw: RawTable
    columns: tuple[Column, ...]

    @property
    def frame(self) -> pl.DataFrame:
        """The values, null where a cell cannot be read.

        A number is Float64, a date Datetime, a category an Enum of its `levels`, text a
        String, and an image its absolute path or its bytes.
        """
        return self._parsed[0]

    @property
    def warnings(self) -> list[str]:
        """For each row, its unreadable and out-of-range cells, or '' if it has none."""
        return self._parsed[1]

    def filter(self, keep: np.ndarray) -> "TypedRows":
        """Return the rows where the mask is true."""
        return TypedRows(self.raw.filter(keep), self.columns)

    @cached_property
    def _parsed(self) -> tuple[pl.DataFrame, list[str]]:
        raw = self.raw
        problems = {
            row: [f"the row has {n_cells} cells, not {raw.frame.width}"]
            for row, n_cells in raw.ragged_rows().items()
        }
        parsed = []
        for column, cells in _find_cells(raw, self.columns):
            values, unreadable = column.parse(cells, raw.folder)
            _refuse_another_kind(raw, column, cells, unreadable)
            parsed.append(values)
            for row, problem in _problems(column, cells, values, unreadable):
                problems.setdefault(row, []).append(problem)
        warnings = [""] * raw.frame.height
        for row, texts in problems.items():
            warnings[row] = "; ".join(texts[:_MAX_WARNINGS])
            if len(texts) > _MAX_WARNINGS:
                warnings[row] += f"; and {len(texts) - _MAX_WARNINGS} more"
        return pl.DataFrame(parsed), warnings


def _find_cells(raw: RawTable, columns: tuple[Column, ...]) -> list[tuple[Column, pl.Series]]:
    wanted = [column.name for column in columns]
    names = find_columns(raw, wanted, "which the model needs", "Add it; its cells may be blank.")
    pairs = zip(columns, names, strict=True)
    return [(column, raw.cells_like(name, column.categories)) for column, name in pairs]


def _refuse_another_kind(
    raw: RawTable, column: Column, cells: pl.Series, unreadable: np.ndarray
) -> None:
    """Refuse a column of numbers or dates that would be missing in most rows, though filled."""
    if column.kind == "category" or len(unreadable) < max(_MANY_CELLS, cells.count() // 2 + 1):
        return
    if cells.gather(unreadable).n_unique() >= _MANY_CELLS:
        row = int(unreadable[0])
        raise InputError(
            f"{raw.name}, {raw.where(row)}: {quote(cells[row])} in column {column.name!r} is not "
            f"a {column.kind}, nor are most of its cells. Write them as in training, where they "
            f"ran from about {column.describe_range(rough=True)}."
        )


def _problems(
    column: Column, cells: pl.Series, values: pl.Series, unreadable: np.ndarray
) -> list[tuple[int, str]]:
    problems = []
    if len(unreadable):
        for row, cell in zip(unreadable.tolist(), cells.gather(unreadable).to_list(), strict=True):
            problems.append((row, f"{column.name}: {quote(cell)} is {_fault(column, cell)}"))
    if outliers := column.outlier_rows(values):
        what = f"far outside the training range, about {column.describe_range(rough=True)}"
        for row, cell in zip(outliers, cells.gather(outliers).to_list(), strict=True):
            problems.append((row, f"{column.name}: {trimmed_text(cell)} is {what}"))
    return problems


def _fault(column: Column, cell: object) -> str:
    if column.kind == "date" and looks_like_date(str(cell)):
        return "not in the trained format; use year-month-day"
    if column.pools_rare:
        return "a new category, scored like the rare ones in training"
    return "a new category" if column.kind == "category" else f"not a {column.kind}"
