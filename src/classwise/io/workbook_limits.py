"""Refusing a workbook that would not fit in memory, before fastexcel loads any of it.

Running out of memory there ends the process. A sheet is loaded as the rectangle around its cells,
and each cell gets its own copy of a text that the file stores once. The sizes that a zip archive
declares may be wrong, so every part is read through: `zipfile` fails on one that is longer.
"""

import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.parsers.expat import ParserCreate

import numpy as np

from classwise.errors import InputError
from classwise.io import limits

MAX_WORKBOOK_BYTES = 2_000_000_000

_BLOCK_BYTES = 1 << 20
_LONGEST_TAG = 200
_SHORT_TEXT = 250
# A cell that is only formatted closes its own tag, and costs nothing.
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,10})"[^<>]*+(?<!/)>')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_SHARED_CELL = re.compile(rb' t="s"[^<>]*+>\s*+<(?:\w+:)?v>(\d{1,10})<')
# The Dimensions record of an .xls sheet, from its type and length to its reserved zeros.
_XLS_DIMENSIONS = re.compile(rb"(?s)\x00\x02\x0e\x00..\0\0(..[\0\1]\0).\0(.[\0\1])\0\0")
# The same near the start of an .xlsb sheet: its first and last row, then column, counted from 0.
_XLSB_DIMENSIONS = re.compile(rb"(?s)\x81\x01\x00.*?\x94\x01\x10...\0(...\0)..\0\0(..\0\0)")
_XLSB_HEAD = 512
# An .xls sheet is held three times over while it loads.
_MAX_XLS_ABSENT_CELLS = limits.MAX_ABSENT_CELLS // 3


@dataclass
class _SheetExtent:
    """The extent of a sheet's filled cells, and the bytes of text that they repeat."""

    columns: int = 0
    rows: int = 0
    text: int = 0


def check_workbook(path: Path) -> None:
    """Refuse a workbook that is too large unzipped, nearly all empty, or repeats too much text."""
    unpacked = size = path.stat().st_size
    with path.open("rb") as file:
        is_xls = file.read(4) == b"\xd0\xcf\x11\xe0"
    if is_xls:
        sheets = _xls_sheets(path.read_bytes())
    else:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            _check_unpacked(unpacked, size, path.name)
            sheets = list(_zipped_sheets(archive))
    limit = _MAX_XLS_ABSENT_CELLS if is_xls else limits.MAX_ABSENT_CELLS
    if sum(sheet.columns * sheet.rows for sheet in sheets) > max(limit, unpacked):
        from xlsxwriter.utility import xl_col_to_name

        largest = max(sheets, key=lambda sheet: sheet.columns * sheet.rows)
        raise InputError(
            f"{path.name} has stray cells as far as column {xl_col_to_name(largest.columns - 1)} "
            f"and row {largest.rows:,}, and the limit is {limit:,} gaps in all sheets. Delete the "
            "rows and columns outside the table, or save it as CSV."
        )
    limits.check_repeated_text(sum(sheet.text for sheet in sheets), size, path.name)


def _check_unpacked(unpacked: int, size: int, name: str) -> None:
    if unpacked > min(MAX_WORKBOOK_BYTES, limits.max_decompressed_bytes(size)):
        raise InputError(
            f"{name} unpacks to {unpacked:,} bytes, and the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES:,}, or about {limits.MAX_COMPRESSION_RATIO} times its size. "
            "Save the table as CSV or Parquet."
        )


def _xls_sheets(data: bytes) -> list[_SheetExtent]:
    ends = (struct.unpack("<HI", columns + rows) for rows, columns in _XLS_DIMENSIONS.findall(data))
    return [_SheetExtent(columns, rows) for columns, rows in ends]


def _zipped_sheets(archive: zipfile.ZipFile) -> Iterator[_SheetExtent]:
    lengths = np.zeros(1, np.int64)
    for member in archive.infolist():
        if member.filename.lower().endswith("sharedstrings.xml"):
            with archive.open(member) as part:
                texts = _SHARED_TEXT.split(part.read(member.file_size))[1:]
            lengths = np.array([*map(len, texts), 0])
    for member in archive.infolist():
        with archive.open(member) as part:
            if member.filename == "content.xml":
                yield from _OdsContent(part).sheets
            else:
                yield from _xlsb_sheet(part.peek(_XLSB_HEAD))  # type: ignore[attr-defined]
                yield _xlsx_sheet(part, lengths)


def _xlsb_sheet(head: bytes) -> Iterator[_SheetExtent]:
    if found := _XLSB_DIMENSIONS.match(head, endpos=_XLSB_HEAD):
        last_row, last_column = struct.unpack("<II", found[1] + found[2])
        yield _SheetExtent(last_column + 1, last_row + 1)


def _xlsx_sheet(part: IO[bytes], lengths: np.ndarray) -> _SheetExtent:
    sheet, overlap = _SheetExtent(), b""
    # Short texts cost little more than the cells that name them, which the unpacked size bounds.
    has_long_texts = lengths.max() > _SHORT_TEXT
    while block := part.read(_BLOCK_BYTES):
        cells = _FILLED_CELL.findall(overlap + block)
        sheet.columns = max([sheet.columns, *map(_column_number, {cell[0] for cell in cells})])
        sheet.rows = max([sheet.rows, *map(int, {cell[1] for cell in cells})])
        if has_long_texts:
            string_indices = np.fromiter(map(int, _SHARED_CELL.findall(block)), np.int64)
            sheet.text += int(lengths.take(string_indices, mode="clip").sum())
        overlap = block[-_LONGEST_TAG:]
    return sheet


class _OdsContent:
    """Measures the sheets of an .ods file, where a row or a cell says how often it repeats."""

    def __init__(self, part: IO[bytes]) -> None:
        self.sheets = [_SheetExtent()]
        self._row = self._column = self._height = self._copies = 0
        parser = ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._add_text(len(text))
        parser.ParseFile(part)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        def repeats(name: str) -> int:
            return int(count) if (count := attributes.get(name, "")[:18]).isdecimal() else 1

        if tag == "table:table":
            self.sheets.append(_SheetExtent())
            self._row = self._copies = 0
        elif tag == "table:table-row":
            self._height = repeats("table:number-rows-repeated")
            self._row, self._column = self._row + self._height, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            width = repeats("table:number-columns-repeated")
            self._column += width
            self._copies = 0
            if "office:value-type" in attributes or "table:formula" in attributes:
                sheet, self._copies = self.sheets[-1], width * self._height
                sheet.columns, sheet.rows = max(sheet.columns, self._column), self._row
                self._add_text(len(attributes.get("office:string-value", "")))
        elif tag == "text:s":
            self._add_text(repeats("text:c"))

    def _add_text(self, length: int) -> None:
        self.sheets[-1].text += length * self._copies


def _column_number(column: bytes) -> int:
    return sum(26**power * (letter - 64) for power, letter in enumerate(column[::-1]))
