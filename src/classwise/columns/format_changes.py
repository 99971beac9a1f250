"""New rows whose numbers or dates are written otherwise than in training.

A trip through a spreadsheet can turn `2024-01-12` into `12/01/2024`, and `1.234` into `1,234`. A
column keeps its trained format unless its cells, or the other columns, prove another. A cell that
still has two readings is refused, since either could be a wrong prediction that nobody sees.
"""

from collections.abc import Iterable

import polars as pl

from classwise.columns.column import Column, plain_cells
from classwise.columns.format_evidence import (
    Evidence,
    cells_with_marks,
    mark_evidence,
    order_evidence,
    telling_days,
)
from classwise.columns.normalization import FEW_ROWS
from classwise.columns.numbers import OTHER_MARK
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import quote

_DESCRIBED = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}
_REMEDIES = {
    "number": "Write its numbers with a decimal point and no mark for thousands, as 1234.5000.",
    "date": "Write its dates as year-month-day, or with the month's name.",
}
_SLIP_SHARE = 0.05
_ENOUGH_IN_RANGE = 5
_NO_MARKS = mark_evidence([])


class FormatTracker:
    """The formats that the batches of one table have shown so far."""

    def __init__(self) -> None:
        self._proven: set[str] = set()
        self._assumed: dict[str, str] = {}
        self._changed: dict[str, str] = {}

    def current(self, column: Column) -> Column:
        """Return a trained column with the format in which this table writes it."""
        if column.name in self._changed:
            return column.written_as(self._changed[column.name])
        return column

    def observe(self, raw: RawTable, columns: Iterable[tuple[Column, pl.Series]]) -> list[str]:
        """Examine the cells of one batch, and return a note for each change that it shows."""
        n_known = len(self._changed)
        found = [
            (column, cells, _evidence(column, cells))
            for column, cells in columns
            if column.kind in _REMEDIES
            and column.name not in self._proven
            and cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        ]
        # The columns that prove their own format go first, as they can settle the others.
        for column, cells, evidence in sorted(found, key=lambda each: not each[2].proven):
            if evidence.proven or evidence.doubtful:
                self._settle(raw, column, plain_cells(cells), evidence)
        return [
            f"Column {name!r} is read with {_DESCRIBED[format]}, as its table shows."
            for name, format in list(self._changed.items())[n_known:]
        ]

    def _settle(self, raw: RawTable, column: Column, cells: pl.Series, evidence: Evidence) -> None:
        name, assumed = column.name, self._assumed.get(column.name)
        if assumed and not evidence.proven:
            return
        choose = _choose_mark if column.kind == "number" else _choose_order
        chosen = choose(column, cells, evidence, set(self._changed.values()))
        if chosen is None:
            raise _ambiguous(raw, column, cells, evidence.doubtful[0])
        if assumed not in (None, chosen):
            raise InputError(
                f"{raw.name}: column {name!r} shows only after {raw.where(0)} that it has "
                f"{_DESCRIBED[chosen]}, and the rows above were read with {_DESCRIBED[assumed]}. "
                f"{_REMEDIES[column.kind]}"
            )
        self._assumed[name] = chosen
        if chosen == evidence.proven:
            self._proven.add(name)
        if chosen != column.format:
            self._changed[name] = chosen


def _evidence(column: Column, cells: pl.Series) -> Evidence:
    cells = plain_cells(cells)
    if column.kind == "date":
        return order_evidence(telling_days(cells))
    if len(cells) > FEW_ROWS:
        first = _evidence(column, cells.head(FEW_ROWS))
        if first.proven == column.decimal:
            return first
    marked = cells_with_marks(cells)
    return mark_evidence(marked, column.unit) if marked else _NO_MARKS


def _choose_mark(column: Column, _: pl.Series, evidence: Evidence, others: set[str]) -> str | None:
    """The two readings differ a thousandfold, so the training range can overrule a stray cell."""
    trained, other = column.decimal, OTHER_MARK[column.decimal]
    if evidence.proven == trained:
        return trained
    doubtful = set(evidence.doubtful)

    def n_in_range(reader: Column) -> int:
        return sum(column.in_range(reader.parse_cell(cell)) for cell in doubtful)

    if evidence.proven or other in others:
        return other if n_in_range(column.written_as(other)) >= n_in_range(column) else trained
    if n_in_range(column) or not (as_other := n_in_range(column.written_as(other))):
        return trained
    return other if as_other >= _ENOUGH_IN_RANGE else None


def _choose_order(
    column: Column, cells: pl.Series, evidence: Evidence, others: set[str]
) -> str | None:
    trained = column.date_order
    shown = [order for order in evidence.formats if order in others]
    if trained in evidence.formats:
        return shown[0] if len(shown) == 1 and not evidence.proven else trained
    if trained and len(column.parse(cells)[1]) <= _SLIP_SHARE * cells.count():
        return trained
    return evidence.proven or (shown[0] if len(shown) == 1 else None)


def _ambiguous(raw: RawTable, column: Column, cells: pl.Series, cell: str) -> InputError:
    row = next(iter(cells.str.starts_with(cell).arg_true()), 0)
    if column.kind == "number":
        readings = [f"{column.written_as(mark).parse_cell(cell):g}" for mark in ".,"]
    else:
        readings = [f"{column.written_as(o).parse_cell(cell):%d %B %Y}" for o in ("dmy", "mdy")]
    return InputError(
        f"{raw.name}, {raw.where(row)}: {quote(cell)} in column {column.name!r} could be "
        f"{' or '.join(readings)}, and no other cell shows which. {_REMEDIES[column.kind]}"
    )
