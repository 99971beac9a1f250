"""New rows whose numbers or dates are written otherwise than in training.

A trip through a spreadsheet can turn `2024-01-12` into `12/01/2024`, and `1.234` into `1,234`. A
column keeps its trained format unless its cells, or the other columns, prove another. A cell that
is still ambiguous is refused, since either could be a wrong prediction that nobody sees.
"""

from collections.abc import Iterable

import polars as pl

from classwise.columns import format_evidence
from classwise.columns.column import Column, plain_cells
from classwise.columns.format_evidence import FormatEvidence, mark_evidence, order_evidence
from classwise.columns.numbers import OTHER_MARK
from classwise.columns.subsample import FEW_ROWS
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import quote

_IN_WORDS = {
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
_MAX_TYPO_SHARE = 0.05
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
            return column.with_format(self._changed[column.name])
        return column

    def all_current(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        """Return `current` of each column."""
        return tuple(map(self.current, columns)) if self._changed else columns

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
        # The columns that prove their own format go first, as they can decide the others.
        for column, cells, evidence in sorted(found, key=lambda item: not item[2].proven):
            if evidence.proven or evidence.ambiguous:
                self._decide(raw, column, plain_cells(cells), evidence)
        return [
            f"Column {name!r} is read with {_IN_WORDS[format]}, as its table shows."
            for name, format in list(self._changed.items())[n_known:]
        ]

    def _decide(
        self, raw: RawTable, column: Column, cells: pl.Series, evidence: FormatEvidence
    ) -> None:
        name, assumed = column.name, self._assumed.get(column.name)
        if assumed and not evidence.proven:
            return
        if column.kind == "number":
            chosen = _choose_mark(column, evidence, set(self._changed.values()))
        else:
            chosen = _choose_order(column, cells, evidence, set(self._changed.values()))
        if chosen is None:
            raise _ambiguity_error(raw, column, cells, evidence.ambiguous[0])
        if assumed not in (None, chosen):
            raise InputError(
                f"{raw.name}: column {name!r} shows only after {raw.where(0)} that it has "
                f"{_IN_WORDS[chosen]}, and the rows above were read with {_IN_WORDS[assumed]}. "
                f"{_REMEDIES[column.kind]}"
            )
        self._assumed[name] = chosen
        if chosen == evidence.proven:
            self._proven.add(name)
        if chosen != column.format:
            self._changed[name] = chosen


def _evidence(column: Column, cells: pl.Series) -> FormatEvidence:
    cells = plain_cells(cells)
    if column.kind == "date":
        return order_evidence(format_evidence.representative_dates(cells))
    if len(cells) > FEW_ROWS:
        first = _evidence(column, cells.head(FEW_ROWS))
        if first.proven == column.decimal:
            return first
    marked = format_evidence.cells_with_marks(cells)
    return mark_evidence(marked, column.unit) if marked else _NO_MARKS


def _choose_mark(column: Column, evidence: FormatEvidence, table_formats: set[str]) -> str | None:
    """The two values differ a thousandfold, so the training range can overrule a stray cell."""
    trained, other = column.decimal, OTHER_MARK[column.decimal]
    if evidence.proven == trained:
        return trained
    ambiguous = set(evidence.ambiguous)

    def n_in_range(reader: Column) -> int:
        return sum(column.in_range(reader.parse_cell(cell)) for cell in ambiguous)

    if evidence.proven or other in table_formats:
        return other if n_in_range(column.with_format(other)) >= n_in_range(column) else trained
    if n_in_range(column) or not (as_other := n_in_range(column.with_format(other))):
        return trained
    return other if as_other >= _ENOUGH_IN_RANGE else None


def _choose_order(
    column: Column, cells: pl.Series, evidence: FormatEvidence, table_formats: set[str]
) -> str | None:
    trained = column.date_order
    shown = [order for order in evidence.formats if order in table_formats]
    if trained in evidence.formats:
        return shown[0] if len(shown) == 1 and not evidence.proven else trained
    if trained and len(column.parse(cells)[1]) <= _MAX_TYPO_SHARE * cells.count():
        return trained
    return evidence.proven or (shown[0] if len(shown) == 1 else None)


def _ambiguity_error(raw: RawTable, column: Column, cells: pl.Series, cell: str) -> InputError:
    row = next(iter(cells.str.starts_with(cell).arg_true()), 0)
    if column.kind == "number":
        meanings = [f"{column.with_format(mark).parse_cell(cell):g}" for mark in ".,"]
    else:
        meanings = [f"{column.with_format(o).parse_cell(cell):%d %B %Y}" for o in ("dmy", "mdy")]
    return InputError(
        f"{raw.name}, {raw.where(row)}: {quote(cell)} in column {column.name!r} could be "
        f"{' or '.join(meanings)}, and no other cell shows which. {_REMEDIES[column.kind]}"
    )
