"""Finding a table's header among the first rows, and removing the rows that are not data.

Titles fill few of the table's columns, and a name differs from the values under it. Empty rows,
repeated headers, totals and footnotes are then removed a batch at a time.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice, pairwise

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.names import clean_names, is_generated_name, name_keys
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some, quote

SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 50
_VOTING_COLUMNS = 60
_COMPARED_NAMES = 20
_MIN_CATEGORY_ROWS = 10
NUMERIC = re.compile(r"[-+−($€£¥ ]*[.,]?\d[\d.,:/' \-+eET\xa0\u202f]*[%)$€£Z]?")
MISSING = re.compile(r"|\?|-+|\.|#?n/?a|nan|null|none", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|totale?|totaal", re.IGNORECASE)

_TextRows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    """The columns' names, the header's cells (empty if there is none) and the first data row."""

    names: list[str]
    cells: list[str]
    start: int
    notes: tuple[str, ...]


def find_header(
    sample: _TextRows, expected: Sequence[str], table: str, from_r: bool = False
) -> Header:
    """Find the header among the first rows of a table; a row with the `expected` names wins.

    >>> find_header([["Sales"], [], ["city", "sold"], ["Oslo", "3"]], (), "a.csv").names
    ['city', 'sold']
    """
    rows = [list(map(str.strip, row)) for row in sample]
    if not any(map(any, rows)):
        raise InputError(f"{table} is empty. It needs a header and at least one row.")
    named = _row_with_names(rows, expected)
    top = _first_table_row(rows) if named is None else named
    body = [row for row in rows[top + 1 :] if any(row) and row != rows[top]]
    if named is None and not _is_header(rows[top], body, expected):
        width = _modal_width([rows[top], *body])
        # With no header, there is no title either: a sparse row of the table's width is data.
        while top and len(rows[top - 1]) == width > rows[top - 1].count("") + 1:
            top -= 1
        names = clean_names([None] * width, table)
        note = f"No header was found, so the columns are named column_1 to {names[-1]}."
        return Header(names, [], top, (*_skipped_note(rows[:top], "above the table"), note))
    start = top + 1
    limit = min(top + 3, len(rows))
    while start < limit and (
        _is_second_header(rows[start], rows[start + 1 :], named is None)
        or _is_over_categories(rows[start], rows[start + 1 :])
    ):
        start += 1
    if named is None:
        top = max(range(top, start), key=lambda index: (_count_names(rows[index]), index))
    header = _match_width(rows[top], [row for row in rows[start:] if any(row)], from_r)
    notes = _skipped_note(rows[:top], "above the header")
    notes += _skipped_note(rows[top + 1 : start], "under the header")
    names = clean_names(header, table)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        notes += (f"Repeated column names were numbered: {list_some(repeated)}.",)
    return Header(names, header, start, notes)


def _skipped_note(rows: _TextRows, place: str) -> tuple[str, ...]:
    texts = [next(filter(None, row)) for row in rows if any(row)]
    if not texts:
        return ()
    return (f"Skipped {count_of(len(texts), 'row')} {place}, starting {quote(texts[0])}.",)


def _row_with_names(rows: _TextRows, expected: Sequence[str]) -> int | None:
    keys = set(name_keys(expected))
    if not keys:
        return None
    found = []
    for row in rows[:_MAX_TITLE_ROWS]:
        found.append(len(keys.intersection(name_keys(row))))
        if found[-1] == len(keys) > 1:
            break
    # A title may repeat one name, but it does not fill the table's width.
    top = _first_table_row(rows)
    best = max(range(len(found)), key=lambda index: (found[index], index >= top))
    return best if found[best] * 2 > len(keys) else None


def _modal_width(rows: _TextRows) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _first_table_row(rows: _TextRows) -> int:
    filled = [len(row) - row.count("") for row in rows]
    used = [index for index, count in enumerate(filled) if count]
    lower_half = used[len(used) // 2 :]
    typical = sorted(filled[index] for index in lower_half)[len(lower_half) // 2]
    width = _modal_width([rows[index] for index in lower_half])
    top = used[0]
    for index in used[:_MAX_TITLE_ROWS]:
        is_comment = rows[index][0].startswith("#") and len(rows[index]) != width
        if filled[index] >= 0.6 * typical and not is_comment:
            top = index
            break
    # Export metadata, a name and a value on each line, ends with an empty row.
    for index, after in pairwise(used[:_MAX_TITLE_ROWS]):
        if index >= top and after > index + 1 and max(filled[: index + 1]) < min(filled[after], 4):
            return after if not any(map(NUMERIC.fullmatch, rows[after])) else top
    return top


def _cells_with_columns(row: Sequence[str], body: _TextRows) -> list[tuple[str, list[str]]]:
    """Pair some cells of `row`, from both of its ends, with the filled cells under each."""
    half = _VOTING_COLUMNS // 2
    positions = [*range(min(half, len(row))), *range(max(half, len(row) - half), len(row))]
    below = [[line[index] for line in body if index < len(line)] for index in positions]
    filled = [list(filterfalse(MISSING.fullmatch, cells)) for cells in below]
    return [(row[index], cells) for index, cells in zip(positions, filled, strict=True)]


def is_categorical(cells: list[str]) -> bool:
    """Tell whether a few values recur in a column's filled cells."""
    return len(set(cells)) * 5 <= len(cells)


def is_numeric_column(cells: list[str]) -> bool:
    """Tell whether a column's filled cells are nearly all numbers, dates or times."""
    some = cells[:30]
    return sum(map(bool, map(NUMERIC.fullmatch, some))) > 0.8 * len(some)


def _is_header(row: Sequence[str], body: _TextRows, expected: Sequence[str]) -> bool:
    """Let the columns vote: for, if a cell differs in kind from those below; against, if equal."""
    numbered = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 7]
    # pandas names the columns of an array 0, 1, 2 and so on.
    counts_up = len(numbered) > 2 and numbered == list(range(len(numbered)))
    if counts_up and len(row) < len(numbered) + 3:
        return True
    votes, has_numbers = 0, False
    for cell, below in _cells_with_columns(row, body):
        if MISSING.fullmatch(cell):
            continue
        is_numeric = NUMERIC.fullmatch(cell) is not None
        has_numbers = has_numbers or is_numeric
        if cell in below:
            votes -= 1
        elif below and not is_numeric and (is_categorical(below) or is_numeric_column(below)):
            votes += 1
    if votes:
        return votes > 0
    return not has_numbers and not (expected and all(map(is_generated_name, expected)))


def _is_second_header(row: Sequence[str], body: _TextRows, needs_names: bool) -> bool:
    """Tell whether a row has words, such as names or units, over the columns of numbers."""
    pairs = _cells_with_columns(row, body[:30])
    over_numbers = [cell for cell, below in pairs if len(below) > 2 and is_numeric_column(below)]
    words = sum(not MISSING.fullmatch(cell) for cell in over_numbers)
    repeats_below = any(cell in below for cell, below in pairs)
    is_data = repeats_below or any(map(NUMERIC.fullmatch, over_numbers))
    # Units leave the other columns blank, and may be dashes, as is the rule under a printed header.
    dashes = [cell for cell, _ in pairs if not cell.strip("-") and cell]
    others = sum(bool(cell) for cell, _ in pairs) - words - len(dashes)
    # Under a known header, one word among filled cells is a typo in the first row of data.
    is_data = is_data or (words == 1 and others > 0 and not needs_names)
    is_units = (words + len(dashes) > 1 or (bool(dashes) and len(row) > 2)) and not others
    return not is_data and (words * 2 > len(over_numbers) or is_units)


def _is_over_categories(row: Sequence[str], body: _TextRows) -> bool:
    """Tell whether a row has words, such as a survey's "Response", that no row under it has."""
    new = []
    for cell, below in _cells_with_columns(row, body):
        # A survey's tick box has its own text both as its second header and as its one value.
        if MISSING.fullmatch(cell) or set(below) == {cell}:
            continue
        if cell in below or (NUMERIC.fullmatch(cell) and is_numeric_column(below)):
            return False
        if len(below) >= _MIN_CATEGORY_ROWS and is_categorical(below):
            new.append(cell)
    return len(new) > 2 or len(set(new)) < len(new)


def _count_names(row: Sequence[str]) -> int:
    """Count the different cells that could be names, which units in brackets and dashes cannot."""
    return len({cell for cell in row if cell and cell[0] not in "([{-"})


def _match_width(header: Sequence[str], body: _TextRows, from_r: bool) -> list[str]:
    """Give the header as many cells as the rows have, where the difference holds no name."""
    width = _modal_width(body) if body else len(header)
    if width <= len(header):
        return list(header if any(header[width:]) else header[:width])
    if not any(any(row[len(header) :]) for row in body if len(row) == width):
        return [*header, *[""] * (width - len(header))]
    # R writes no name over its row names, which are all different.
    row_names = {row[0] for row in body if len(row) != len(header)}
    if width == len(header) + 1 and len(row_names) == len(body) > (0 if from_r else 2):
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
        while row > 0 and frame.width > 2 and len(_filled_cells(frame, row - 1)) <= 1:
            row -= 1
            keep[row] = False
    removed = {"an empty row": empty, "a repeated header or its title": ~keep & ~empty}
    if last:
        removed["a total or a footnote"] = footer = _footer(raw, np.flatnonzero(keep))
        keep &= ~footer
    # Empty rows after the table are how many programs end a file, and need no note.
    empty[np.flatnonzero(keep)[-1] if last and keep.any() else len(keep) :] = False
    notes = [
        f"Skipped {what} at {raw.unit} {list_some(lines[rows].tolist())}."
        for what, rows in removed.items()
        if rows.any()
    ]
    return replace(raw.filter(keep), notes=(*raw.notes, *notes))


def _filled_cells(frame: pl.DataFrame, row: int) -> list[str]:
    cells = (str(cell).strip() for cell in frame.row(row) if cell is not None)
    return [cell for cell in cells if cell]


def _empty_rows(frame: pl.DataFrame) -> np.ndarray:
    if not all(frame.to_series(place).has_nulls() for place in range(frame.width)):
        return np.zeros(frame.height, bool)
    empty = np.ones(frame.height, bool)
    for cells in frame:
        empty &= cells.is_null().to_numpy()
        if not empty.any():
            break
    return empty


def may_repeat_header(text: bytes, header: Sequence[str]) -> bool:
    """Tell whether a text has every byte of the names, which is far quicker than finding them."""
    names = "".join(islice(filter(None, header), _COMPARED_NAMES))
    return all(byte in text for byte in set(names.encode()))


def _repeated_headers(frame: pl.DataFrame, header: Sequence[str]) -> list[int]:
    named = list(islice((index for index, name in enumerate(header) if name), _COMPARED_NAMES))
    if len(named) < 2 or frame.to_series(named[0]).dtype != pl.String:
        return []
    rows = frame.to_series(named[0]).str.contains(header[named[0]], literal=True).arg_true()
    for index in named:
        if len(rows):
            cells = frame.to_series(index).gather(rows).cast(pl.String).str.strip_chars(" \t\ufeff")
            rows = rows.filter(cells == header[index])
    return rows.to_list()


def _footer(raw: RawTable, rows: np.ndarray) -> np.ndarray:
    """Mark the last rows if they are a total, or footnotes that are ragged or after a blank."""
    frame, lines = raw.frame, raw.line_numbers()
    footer = np.zeros(frame.height, bool)
    tail = rows[-10:].tolist()
    footnotes: list[int] = []
    for row, above in pairwise(reversed(tail)):
        cells = _filled_cells(frame, row)
        if cells and _TOTAL.fullmatch(cells[0]) and _is_total(frame, row, cells):
            footer[[*footnotes, row]] = True
        elif len(cells) == 1 and frame.width > 2 and not NUMERIC.fullmatch(cells[0]):
            footnotes.append(row)
            footer[footnotes] |= lines[row] > lines[above] + 1 or lines[row] in raw.ragged
        else:
            break
    return footer


def _is_total(frame: pl.DataFrame, row: int, cells: list[str]) -> bool:
    column = frame.to_series(next(index for index, cell in enumerate(frame.row(row)) if cell))
    are_numbers = all(NUMERIC.fullmatch(cell) for cell in cells[1:])
    return are_numbers and len(cells) > 1 and (column == column[row]).sum() == 1
