"""Workbooks: finding the sheet with the table, and the table on the sheet."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.parsers.expat import ExpatError

import fastexcel
import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import DECOMPRESSION_ERRORS
from classwise.io.excel_cells import typed_cells
from classwise.io.header import SAMPLE_ROWS, find_header, remove_non_data
from classwise.io.names import name_key
from classwise.io.raw import RawTable
from classwise.io.workbook_limits import check_workbook
from classwise.messages import first_line, suggest

_WORKBOOK_ERRORS = (fastexcel.FastExcelError, pl.exceptions.PanicException, ExpatError)

# fastexcel warns of each empty column, which the column checks report by name.
logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)


def read_workbook(path: Path, sheet: str | int | None, expected: Sequence[str]) -> RawTable:
    """Read the named sheet, or else the one with the expected columns or the most cells."""
    try:
        check_workbook(path)
        book = fastexcel.read_excel(path)
        names = book.sheet_names if sheet is None else [_find_sheet(book.sheet_names, sheet, path)]
        grids = {name: _load(book, name, 0, "string") for name in names}
        chosen = max(grids, key=lambda name: _sheet_score(grids[name], expected))
        raw = _read_sheet(book, chosen, grids[chosen], path, expected)
    except (*_WORKBOOK_ERRORS, *DECOMPRESSION_ERRORS) as error:
        raise InputError(
            f"{path.name} cannot be opened as a workbook ({first_line(error)}). "
            "Remove any password, and save it again as .xlsx or CSV."
        ) from None
    if len(names) == 1:
        return raw
    note = f"Read the sheet {chosen!r}, of {len(names)}. Choose another with --sheet."
    return replace(raw, notes=(note, *raw.notes))


def _find_sheet(names: list[str], sheet: str | int, path: Path) -> str:
    wanted = str(sheet)
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{path.name} has no sheet {wanted!r}. {suggest(wanted, names)}")


def _load(
    book: fastexcel.ExcelReader,
    sheet: str,
    start: int,
    dtype: fastexcel.DType,
    n_rows: int | None = None,
) -> pl.DataFrame:
    return book.load_sheet(
        sheet, header_row=None, skip_rows=start, n_rows=n_rows, dtypes=dtype
    ).to_polars()


def _sheet_score(grid: pl.DataFrame, expected: Sequence[str]) -> tuple[int, int]:
    """Rank a sheet by the expected names in any one row near its top, then by its filled cells."""
    keys = {name_key(name) for name in expected}
    found = [len(keys & {name_key(cell) for cell in row if cell}) for row in grid.head(50).rows()]
    has_names = max(found, default=0) * 2 > len(keys) > 1
    return has_names, sum(column.count() for column in grid)


def _read_sheet(
    book: fastexcel.ExcelReader, sheet: str, grid: pl.DataFrame, path: Path, expected: Sequence[str]
) -> RawTable:
    sample = [[cell or "" for cell in row] for row in grid.head(SAMPLE_ROWS).rows()]
    header = find_header(sample, expected, path.name)
    body = grid.slice(header.start).rename(dict(zip(grid.columns, header.names, strict=True)))
    lines = np.arange(header.start, grid.height) + 1
    raw = RawTable(body, path.name, header.notes, path.parent, lines, typed=False)
    raw = remove_non_data(raw, header.cells, last=True)
    if raw.frame.is_empty():
        return raw
    rows = raw.line_numbers() - 1
    start, n_rows = int(rows[0]), int(rows[-1] - rows[0]) + 1
    numbers, booleans = (
        _load(book, sheet, start, dtype, n_rows)[rows - start] for dtype in ("float", "boolean")
    )
    return replace(raw, frame=pl.DataFrame(list(map(typed_cells, raw.frame, numbers, booleans))))
