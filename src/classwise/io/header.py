"""Where the table stands among the lines of a file or the rows of a sheet.

The header is found from the first rows alone: titles fill few of the table's columns, and a name
differs from the values under it. Rows inside and below the table that are not data are then
removed a batch at a time.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.names import clean_names, is_made_up, name_key
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some, quote

SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 50
_VOTING_COLUMNS = 60
_FIGURE = re.compile(r"[-+−($€£¥ ]*[.,]?\d[\d.,:/' \-+eET\xa0\u202f]*[%)$€£Z]?")
_GAP = re.compile(r"|\?|-+|\.|#?n/?a|nan|null|none", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|totale?|totaal", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    """The columns' names, the header's cells (empty if there is none) and the first data row."""

    names: list[str]
    header: list[str]
    start: int
    notes: tuple[str, ...]


def find_layout(sample: Rows, expected: Sequence[str], table: str) -> Layout:
    """Find the header among the first rows of a table; `expected` names settle it if present.

    >>> find_layout([["Sales"], [], ["city", "sold"], ["Oslo", "3"]], (), "a.csv").names
    ['city', 'sold']
    """
    rows = [[cell.strip() for cell in row] for row in sample]
    if not any(map(any, rows)):
        raise InputError(f"{table} is empty. It needs a header and at least one row.")
    named = _row_with_names(rows, expected)
    top = _first_table_row(rows) if named is None else named
    body = [row for row in rows[top + 1 :] if any(row) and row != rows[top]]
    if named is None and not _is_header(rows[top], body, expected):
        width = _usual_width([rows[top], *body])
        # With no header to stand above, a sparse row of the table's width is data.
        while top and len(rows[top - 1]) == width > rows[top - 1].count("") + 1:
            top -= 1
        names = clean_names([None] * width, table)
        note = f"No header was found, so the columns are named column_1 to {names[-1]}."
        return Layout(names, [], top, (*_skipped(rows[:top], "above the table"), note))
    start = top + 1
    while start < min(top + 3, len(rows)) and _is_second_header(
        rows[start], rows[start + 1 :], named is None
    ):
        start += 1
    if named is None:
        top = max(range(top, start), key=lambda at: (_count_names(rows[at]), at))
    header = _fit_header(rows[top], [row for row in rows[start:] if any(row)])
    notes = _skipped(rows[:top], "above the header")
    notes += _skipped(rows[top + 1 : start], "under the header")
    names = clean_names(header, table)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        notes += (f"Repeated column names were numbered: {list_some(repeated)}.",)
    return Layout(names, header, start, notes)


def _skipped(rows: Rows, place: str) -> tuple[str, ...]:
    texts = [next(filter(None, row)) for row in rows if any(row)]
    if not texts:
        return ()
    return (f"Skipped {count_of(len(texts), 'row')} {place}, starting {quote(texts[0])}.",)


def _row_with_names(rows: Rows, expected: Sequence[str]) -> int | None:
    keys = {name_key(name) for name in expected}
    if not keys:
        return None
    found = []
    for row in rows[:_MAX_TITLE_ROWS]:
        found.append(len(keys.intersection(map(name_key, row))))
        if found[-1] == len(keys) > 1:
            break
    # A title may repeat one name, but it does not fill the table's width.
    top = _first_table_row(rows)
    best = max(range(len(found)), key=lambda at: (found[at], at >= top))
    return best if found[best] * 2 > len(keys) else None


def _usual_width(rows: Rows) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _first_table_row(rows: Rows) -> int:
    filled = [len(row) - row.count("") for row in rows]
    used = [at for at, count in enumerate(filled) if count]
    lower = used[len(used) // 2 :]
    typical = sorted(filled[at] for at in lower)[len(lower) // 2]
    width = _usual_width([rows[at] for at in lower])
    top = used[0]
    for at in used[:_MAX_TITLE_ROWS]:
        is_remark = rows[at][0].startswith("#") and len(rows[at]) != width
        if filled[at] >= 0.6 * typical and not is_remark:
            top = at
            break
    # Details of an export, a name and a value on each line, end with an empty row.
    for at, after in pairwise(used[:_MAX_TITLE_ROWS]):
        if at >= top and after > at + 1 and max(filled[: at + 1]) < min(filled[after], 4):
            return after if not any(map(_FIGURE.fullmatch, rows[after])) else top
    return top


def _columns(row: Sequence[str], body: Rows) -> list[tuple[str, list[str]]]:
    """Pair some cells of `row`, from both of its ends, with the filled cells under each."""
    half = _VOTING_COLUMNS // 2
    places = [at for at in range(len(row)) if at < half or at >= len(row) - half]
    return [
        (row[at], [line[at] for line in body if at < len(line) and not _GAP.fullmatch(line[at])])
        for at in places
    ]


def _holds_figures(cells: list[str]) -> bool:
    some = cells[:30]
    return sum(map(bool, map(_FIGURE.fullmatch, some))) > 0.8 * len(some)


def _is_header(row: Sequence[str], body: Rows, expected: Sequence[str]) -> bool:
    numbered = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 7]
    if (
        len(numbered) > 2
        and numbered == list(range(len(numbered)))
        and len(row) < len(numbered) + 3
    ):
        return True
    votes, figures = 0, False
    for cell, below in _columns(row, body):
        if _GAP.fullmatch(cell):
            continue
        is_figure = _FIGURE.fullmatch(cell) is not None
        figures = figures or is_figure
        if cell in below:
            votes -= 1
        elif below and not is_figure:
            votes += _holds_figures(below) or len(set(below)) * 5 <= len(below)
    if votes:
        return votes > 0
    return not figures and not (expected and all(map(is_made_up, expected)))


def _is_second_header(row: Sequence[str], body: Rows, needs_names: bool) -> bool:
    """Tell whether a row has words, such as names or units, over the columns of numbers."""
    pairs = _columns(row, body[:30])
    over = [cell for cell, below in pairs if len(below) > 2 and _holds_figures(below)]
    words = sum(not _GAP.fullmatch(cell) for cell in over)
    is_data = any(map(_FIGURE.fullmatch, over)) or any(cell in below for cell, below in pairs)
    # Units leave the other columns blank, and may be dashes, as is the rule under a printed header.
    marks = [cell for cell, _ in pairs if not cell.strip("-") and cell]
    others = sum(bool(cell) for cell, _ in pairs) - words - len(marks)
    # Under a known header, one word among filled cells is a slip in the first row of data.
    is_data = is_data or (words == 1 and others > 0 and not needs_names)
    return not is_data and (words * 2 > len(over) or (words + len(marks) > 1 and not others))


def _count_names(row: Sequence[str]) -> int:
    """Count the different cells that could be names, which units in brackets and dashes cannot."""
    return len({cell for cell in row if cell and cell[0] not in "([-"})


def _fit_header(header: Sequence[str], body: Rows) -> list[str]:
    """Give the header as many cells as the rows have, where the difference holds no name."""
    width = _usual_width(body) if body else len(header)
    if width <= len(header):
        return list(header if any(header[width:]) else header[:width])
    if not any(any(row[len(header) :]) for row in body if len(row) == width):
        return [*header, *[""] * (width - len(header))]
    # R writes no name over its row names, which are all different.
    if width == len(header) + 1 and len({row[0] for row in body}) == len(body) > 2:
        return ["", *header]
    return list(header)


def remove_non_data(raw: RawTable, header: Sequence[str], last: bool) -> RawTable:
    """Remove empty rows, repeated headers with their titles and, if `last`, totals and notes."""
    frame, lines = raw.frame, raw.line_numbers()
    empty = _empty_rows(frame)
    keep = ~empty
    headers = _repeated_headers(frame, header)
    for row in headers:
        keep[row] = False
        while row > 0 and frame.width > 2 and len(_filled(frame, row - 1)) <= 1:
            row -= 1
            keep[row] = False
    removed = {"an empty row": empty, "a repeated header or its title": ~keep & ~empty}
    if last:
        removed["a total or a footnote"] = footer = _footer(raw, np.flatnonzero(keep))
        keep &= ~footer
    # Empty rows after the table are how many programs end a file, and need no word.
    empty[np.flatnonzero(keep)[-1] if last and keep.any() else len(keep) :] = False
    notes = [
        f"Skipped {what} at {raw.unit} {list_some(lines[rows].tolist())}."
        for what, rows in removed.items()
        if rows.any()
    ]
    return replace(raw.filter(keep), notes=(*raw.notes, *notes))


def _filled(frame: pl.DataFrame, row: int) -> list[str]:
    cells = (str(cell).strip() for cell in frame.row(row) if cell is not None)
    return [cell for cell in cells if cell]


def _empty_rows(frame: pl.DataFrame) -> np.ndarray:
    empty = np.ones(frame.height, bool)
    for place in range(frame.width):
        empty &= frame.to_series(place).is_null().to_numpy()
        if not empty.any():
            break
    return empty


def _repeated_headers(frame: pl.DataFrame, header: Sequence[str]) -> list[int]:
    named = [at for at, name in enumerate(header) if name]
    if len(named) < 2 or frame.to_series(named[0]).dtype != pl.String:
        return []
    rows = frame.to_series(named[0]).str.contains(header[named[0]], literal=True).arg_true()
    for at in named[:20]:
        if len(rows):
            cells = frame.to_series(at).gather(rows).cast(pl.String).str.strip_chars(" \t\ufeff")
            rows = rows.filter(cells == header[at])
    return rows.to_list()


def _footer(raw: RawTable, rows: np.ndarray) -> np.ndarray:
    """Mark the last rows if they are a total, or remarks set apart by a gap or by their width."""
    frame, lines = raw.frame, raw.line_numbers()
    footer = np.zeros(frame.height, bool)
    tail = rows[-10:].tolist()
    remarks: list[int] = []
    for row, above in pairwise(reversed(tail)):
        cells = _filled(frame, row)
        if cells and _TOTAL.fullmatch(cells[0]) and _is_total(frame, row, cells):
            footer[[*remarks, row]] = True
        elif len(cells) == 1 and frame.width > 2 and not _FIGURE.fullmatch(cells[0]):
            remarks.append(row)
            footer[remarks] |= lines[row] > lines[above] + 1 or lines[row] in raw.misfits
        else:
            break
    return footer


def _is_total(frame: pl.DataFrame, row: int, cells: list[str]) -> bool:
    column = frame.to_series(next(at for at, cell in enumerate(frame.row(row)) if cell))
    figures = all(_FIGURE.fullmatch(cell) for cell in cells[1:])
    return figures and len(cells) > 1 and (column == column[row]).sum() == 1
