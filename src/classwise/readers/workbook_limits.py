"""Refusing a workbook that would not fit in memory, before fastexcel loads any of it.

Running out of memory there ends the process. The sizes that a workbook declares may be wrong, so
every part is read through once: `zipfile` fails on one that is longer than it claims.
"""

import re
import zipfile
from pathlib import Path
from typing import IO

from classwise.errors import InputError
from classwise.readers.raw import (
    MAX_ABSENT_CELLS,
    MAX_PACKING_RATIO,
    MAX_WORKBOOK_BYTES,
    PACKING_ALLOWANCE,
)

_BLOCK_BYTES = 1 << 20
_OVERLAP_BYTES = 200
# A cell that is only formatted closes its own tag, and costs nothing.
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^<>]*+(?<!/)>')


def check_workbook(path: Path) -> None:
    """Refuse a workbook that unpacks to too much, or has a sheet that is nearly all gaps."""
    if not zipfile.is_zipfile(path):
        return
    limit = min(MAX_WORKBOOK_BYTES, PACKING_ALLOWANCE + MAX_PACKING_RATIO * path.stat().st_size)
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > limit:
            raise InputError(
                f"{path.name} unpacks to {size:,} bytes, and the limit for a workbook is "
                f"{MAX_WORKBOOK_BYTES:,}, or about {MAX_PACKING_RATIO} times its size. Save the "
                "table as CSV or Parquet."
            )
        for member in archive.infolist():
            with archive.open(member) as part:
                column, row = _far_corner(part)
            # A sheet is loaded as the rectangle around its cells.
            if _column_number(column) * row > max(MAX_ABSENT_CELLS, member.file_size):
                raise InputError(
                    f"{path.name} has a sheet with stray cells as far as column {column.decode()} "
                    f"and row {row:,}. Delete the cells outside the table, or save it as CSV."
                )


def _far_corner(part: IO[bytes]) -> tuple[bytes, int]:
    column, row, overlap = b"A", 1, b""
    while block := part.read(_BLOCK_BYTES):
        cells = _FILLED_CELL.findall(overlap + block)
        column = max({column, *(cell[0] for cell in cells)}, key=_column_number)
        row = max([row, *map(int, {cell[1] for cell in cells})])
        overlap = block[-_OVERLAP_BYTES:]
    return column, row


def _column_number(column: bytes) -> int:
    return sum(26**place * (letter - 64) for place, letter in enumerate(column[::-1]))
