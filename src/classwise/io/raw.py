"""A table as it was saved, the options for reading one, and the limits on its size."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from classwise.errors import InputError

MAX_COLUMNS = 100_000
MAX_CELL_BYTES = 10_000_000
MAX_ROW_BYTES = 64_000_000
MAX_ABSENT_CELLS = 30_000_000
MAX_JSON_DEPTH = 32
MAX_WORKBOOK_BYTES = 2_000_000_000
# Real tables pack about ten to one. The allowance lets small, repetitive files through.
MAX_PACKING_RATIO = 250
PACKING_ALLOWANCE = 32_000_000
MAX_REPEATED_TEXT = 500_000_000

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
)


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. None leaves it to be found from the contents."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | int | None = None


@dataclass(frozen=True, eq=False)
class RawTable:
    """Rows under their column names, before any column is given a kind.

    Attributes
    ----------
    frame : polars.DataFrame
        The cells as saved: all text for a CSV file.
    name : str
        What messages call the table.
    notes : tuple of str
        What reading found and did.
    folder : Path or None
        Where relative image paths start.
    lines : ndarray or None
        Each row's line in a text file or row in a sheet; otherwise its position, from 1.
    unit : str
        What `lines` counts: "line" or "row".
    misfits : dict
        For each line with too few or too many cells, how many it has.
    typed : bool
        Whether the source has column types, so that a column of text is text on purpose.
    documents : bool
        Whether the rows are the files of a folder.
    kinds : dict
        The kinds of column that the source itself declares.
    """

    frame: pl.DataFrame
    name: str = "the table"
    notes: tuple[str, ...] = ()
    folder: Path | None = None
    lines: np.ndarray | None = None
    unit: str = "row"
    misfits: Mapping[int, int] = field(default_factory=dict)
    typed: bool = True
    documents: bool = False
    kinds: Mapping[str, str] = field(default_factory=dict)

    def line_numbers(self) -> np.ndarray:
        """Return where each row stands in the source."""
        return np.arange(1, self.frame.height + 1) if self.lines is None else self.lines

    def where(self, row: int) -> str:
        """Name the place of a row as the user would look for it."""
        return f"{self.unit} {row + 1 if self.lines is None else self.lines[row]}"

    def ragged_rows(self) -> dict[int, int]:
        """Return the number of cells in each malformed row, by its position in `frame`."""
        if not self.misfits:
            return {}
        lines = self.line_numbers()
        rows = np.flatnonzero(np.isin(lines, list(self.misfits)))
        return {int(row): self.misfits[int(lines[row])] for row in rows}

    def filter(self, keep: np.ndarray) -> "RawTable":
        """Return the rows where the mask is true, which still know their places."""
        if keep.all():
            return self
        return replace(self, frame=self.frame.filter(keep), lines=self.line_numbers()[keep])


def check_width(n_columns: int, table: str) -> None:
    """Refuse a table with more columns than the limit."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{table} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep fewer columns, or check --separator."
        )


def check_filled(n_rows: int, n_columns: int, n_bytes: int, table: str) -> None:
    """Refuse text that would become a table of far more cells than it has bytes."""
    if n_rows * n_columns > n_bytes + MAX_ABSENT_CELLS:
        raise InputError(
            f"{table} has {n_columns:,} columns, but its rows leave out over {MAX_ABSENT_CELLS:,} "
            "of their cells, which is the limit. Give every row the same columns."
        )


def check_repeated_text(n_bytes: int, size: int, table: str) -> None:
    """Refuse a file of `size` bytes whose texts, each stored once, fill cells with `n_bytes`."""
    if n_bytes > MAX_REPEATED_TEXT + MAX_PACKING_RATIO * size:
        raise InputError(
            f"{table} expands to {n_bytes:,} bytes of text, and the limit is "
            f"{MAX_REPEATED_TEXT:,} plus {MAX_PACKING_RATIO} times its size. Remove or shorten "
            "the texts that repeat, or save the table as CSV."
        )
