"""The columns that a model reads, and applying them to new rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from classwise.columns.bulk import BulkNumbers, BulkParser
from classwise.columns.column import Column
from classwise.columns.dates import looks_like_date
from classwise.columns.declared_missing import is_declared_missing, without_missing
from classwise.columns.format_changes import FormatTracker
from classwise.columns.lists import list_lengths, split_as_trained
from classwise.columns.meaning import refuse_other_meaning
from classwise.columns.normalization import trimmed_text
from classwise.errors import InputError
from classwise.io.cells import Cells
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import quote
from classwise.runtime.records import record, require

_MAX_WARNINGS = 5
_MANY_CELLS = 10
_MANY_BLANKS = 20


class Problem(NamedTuple):
    """What is odd in a row. `cause` is "ragged", "unreadable", "new", "far", "blank" or "unit"."""

    row: int
    column: str
    cause: str
    text: str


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

    @cached_property
    def lists(self) -> dict[str, int]:
        """The lists of numbers that some columns come from, and their lengths."""
        return list_lengths(self.columns)

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The kinds of column that it has."""
        return frozenset(column.kind for column in self.columns)

    @cached_property
    def _bulk_parser(self) -> BulkParser:
        return BulkParser(self.columns)

    def apply(self, raw: RawTable) -> "TypedRows":
        """Find each column by name, and parse it as in training or in a format that `raw` proves.

        >>> schema = Schema((Column("income", "number", low=20_000.0, high=90_000.0),))
        >>> typed = schema.apply(RawTable(pl.DataFrame({"Income": ["$54,321", "lots"]})))
        >>> typed.frame["income"].to_list(), typed.warnings
        ([54321.0, None], ['', "income: 'lots' is not a number"])
        """
        return next(self.apply_batches([raw]))

    def apply_batches(
        self, batches: Iterable[RawTable], allow_blank: bool = False
    ) -> Iterator["TypedRows"]:
        """Like `apply`, for the batches of one table: a format that one proves holds for the rest.

        `allow_blank` lets through a wholly blank column that was always filled in training.

        >>> rows = RawTable(pl.DataFrame({"day": ["12/01/2024", "13/01/2024"]}))
        >>> next(Schema((Column("day", "date"),)).apply_batches([rows])).raw.notes
        ("Column 'day' is read with the day first, as its table shows.",)
        """
        formats = FormatTracker()
        for position, raw in enumerate(batches):
            yield self._checked(
                raw, self._bulk_parser.parse(raw), formats, allow_blank or position > 0
            )

    def apply_cells(self, cells: Cells) -> "TypedRows | None":
        """Like `apply`, but `raw` holds only the columns that are not in `bulk`.

        It is None if the cells must be read as a table.
        """
        parsed = self._bulk_parser.parse_cells(cells)
        return parsed and self._checked(*parsed, FormatTracker(), allow_blank=False)

    def _checked(
        self, raw: RawTable, bulk: BulkNumbers | None, formats: FormatTracker, allow_blank: bool
    ) -> "TypedRows":
        found = [
            (column, without_missing(cells, column.missing))
            for column, cells in _other_cells(raw, self.columns, bulk).values()
        ]
        if notes := formats.observe(raw, found):
            raw = replace(raw, notes=(*raw.notes, *notes))
        for column, cells in found:
            refuse_other_meaning(raw, formats.current(column), cells)
            if not allow_blank:
                _refuse_blank_column(raw, column, cells)
        return TypedRows(raw, formats.all_current(self.columns), bulk)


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
    bulk : BulkNumbers or None
        The columns of a wide table, or of one row, that needed no parsing.
    """

    raw: RawTable
    columns: tuple[Column, ...]
    bulk: BulkNumbers | None = None

    @property
    def series(self) -> dict[int, pl.Series]:
        """The columns of `frame` that are not in `bulk`, by position."""
        return self._parsed[0]

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The values, null where a cell cannot be read.

        A number is Float64, a date Datetime, a category an Enum of its `levels`, text a
        String, and an image its absolute path or its bytes.
        """
        series = dict(self.series)
        if self.bulk is not None:
            rows = np.ascontiguousarray(self.bulk.values.T)
            for index, values in zip(np.flatnonzero(self.bulk.taken).tolist(), rows, strict=True):
                column = self.columns[index]
                series[index] = pl.Series(column.name, values, nan_to_null=True)
                if column.kind == "category":
                    names = [None if code != code else column.levels[int(code)] for code in values]
                    series[index] = pl.Series(column.name, names, pl.String).cast(column.dtype)
        return pl.DataFrame([series[index] for index in range(len(series))])

    @property
    def problems(self) -> list[Problem]:
        """The cells that are unlike those of training."""
        return self._parsed[1]

    @property
    def warnings(self) -> list[str]:
        """For each row, all of its problems in words, or '' if it has none."""
        return describe_problems(self.problems, self.raw.frame.height)

    def filter(self, keep: np.ndarray) -> "TypedRows":
        """Return the rows where the mask is true."""
        return TypedRows(self.raw.filter(keep), self.columns, self.bulk and self.bulk.filter(keep))

    @cached_property
    def _parsed(self) -> tuple[dict[int, pl.Series], list[Problem]]:
        raw, ragged = self.raw, self.raw.ragged_rows()
        problems = [
            Problem(row, "", "ragged", f"the row has {n_cells} cells, not {raw.frame.width}")
            for row, n_cells in ragged.items()
        ]
        parsed = {}
        for index, (column, cells) in _other_cells(raw, self.columns, self.bulk).items():
            values, unreadable = column.parse(cells, raw.folder)
            _refuse_another_kind(raw, column, cells, unreadable)
            parsed[index] = values
            problems += _problems(column, cells, values, unreadable)
        if ragged:  # Their absent cells are named already.
            problems = [one for one in problems if one.cause != "blank" or one.row not in ragged]
        return parsed, problems


def describe_problems(problems: Iterable[Problem], n_rows: int) -> list[str]:
    """Return each row's warning."""
    by_row: dict[int, list[str]] = {}
    for row, column, _, text in problems:
        by_row.setdefault(row, []).append(f"{column}: {text}" if column else text)
    warnings = [""] * n_rows
    for row, texts in by_row.items():
        warnings[row] = "; ".join(texts[:_MAX_WARNINGS])
        if len(texts) > _MAX_WARNINGS:
            warnings[row] += f"; and {len(texts) - _MAX_WARNINGS} more"
    return warnings


def find_cells(raw: RawTable, columns: tuple[Column, ...]) -> list[tuple[Column, pl.Series]]:
    """Return each of a model's columns with its cells in new rows."""
    raw = split_as_trained(raw, list_lengths(columns))
    wanted = [column.name for column in columns]
    names = find_columns(raw, wanted, "which the model needs", "Add it, or train without it.")
    pairs = zip(columns, names, strict=True)
    return [(column, raw.cells_like(name, column.categories)) for column, name in pairs]


def _other_cells(
    raw: RawTable, columns: tuple[Column, ...], bulk: BulkNumbers | None
) -> dict[int, tuple[Column, pl.Series]]:
    """Return `find_cells` of the columns that are not in `bulk`, by position."""
    if bulk is None:
        return dict(enumerate(find_cells(raw, columns)))
    others = {index: columns[index] for index in (~bulk.taken).nonzero()[0].tolist()}
    return {i: (one, raw.cells_like(one.name, one.categories)) for i, one in others.items()}


def _refuse_blank_column(raw: RawTable, column: Column, cells: pl.Series) -> None:
    """Refuse a column that is wholly blank, if the model has never seen a blank in it."""
    if not column.always_filled or len(cells) < _MANY_BLANKS:
        return
    parts = cells.head(1), cells
    if not any(_count_filled(column, part) for part in parts):
        raise InputError(
            f"{raw.name}: column {column.name!r} is blank in all of {len(cells):,} rows, and was "
            "always filled in training. Fill it, or train a model without it, with --ignore."
        )


def _count_filled(column: Column, cells: pl.Series) -> int:
    values, unreadable = column.parse(cells)
    return len(cells) - len(column.blank_rows(values, unreadable))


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
) -> Iterator[Problem]:
    name = column.name
    if len(unreadable):
        cause = "new" if column.kind == "category" else "unreadable"
        for row, cell in zip(unreadable.tolist(), _cells_at(cells, unreadable), strict=True):
            yield Problem(row, name, cause, f"{quote(cell)} is {_fault(column, cell)}")
    if outliers := column.outlier_rows(values):
        what = f"far outside the training range, about {column.describe_range(rough=True)}"
        for row, cell in zip(outliers, _cells_at(cells, outliers), strict=True):
            yield Problem(row, name, "far", f"{trimmed_text(cell)} is {what}")
    if column.always_filled and column.kind != "image":
        for row in column.blank_rows(values, unreadable):
            is_value = column.missing and is_declared_missing(cells[row], column.missing)
            what = f"{trimmed_text(cells[row])} is read as a blank" if is_value else "it is blank"
            yield Problem(row, name, "blank", f"{what}, which no training row was")
    if column.notation == "duration" and cells.dtype != pl.Duration:
        for row in (cells.cast(pl.String).cast(pl.Float64, strict=False).abs() > 0).arg_true():
            if values[row] not in (None, *column.special):
                text = f"{trimmed_text(cells[row])} has no unit, and is read as {column.unit}"
                yield Problem(row, name, "unit", text)


def _cells_at(cells: pl.Series, rows: list[int] | np.ndarray) -> list[object]:
    # Gathering goes through Polars' query engine, which for one row costs as much as the model.
    return (cells if len(cells) == 1 else cells.gather(rows)).to_list()


def _fault(column: Column, cell: object) -> str:
    if column.kind == "date" and looks_like_date(str(cell)):
        return "not in the trained format; use year-month-day"
    if column.pools_rare:
        return "a new category, scored like the rare ones in training"
    return "a new category" if column.kind == "category" else f"not a {column.kind}"
