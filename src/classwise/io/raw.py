"""A table as it was saved, and the options for reading one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading a file. None means detect it from the contents."""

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
        What the reader skipped or assumed.
    folder : Path or None
        Where relative image paths start.
    lines : ndarray or None
        Each row's line in a text file or row in a sheet; otherwise its position, from 1.
    unit : str
        What `lines` counts: "line" or "row".
    ragged : dict
        For each line with too few or too many cells, how many it has.
    typed : bool
        Whether the source has column types, so that a column of text is text on purpose.
    documents : bool
        Whether the rows are the files of a folder.
    target : str or None
        The column of labels, where the source has one by its nature.
    kinds : dict
        The kinds of column that the source itself declares.
    value_labels : dict
        For a coded column, each code's label. The cells are the labels if it is in `kinds`.
    separator : str
        What joins the surplus cells of a long row, in its last column.
    items : dict
        For each column that was split off a list of numbers, the list's length.
    """

    frame: pl.DataFrame
    name: str = "the table"
    notes: tuple[str, ...] = ()
    folder: Path | None = None
    lines: np.ndarray | None = None
    unit: str = "row"
    ragged: Mapping[int, int] = field(default_factory=dict)
    typed: bool = True
    documents: bool = False
    target: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    items: Mapping[str, int] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    separator: str = ","

    def cells_like(self, name: str, categories: Collection[str]) -> pl.Series:
        """Return a column. A coded one has its labels if `categories` has any, else its codes."""
        cells = self.frame.get_column(name)
        if not (labels := self.value_labels.get(name)):
            return cells
        has_labels = name in self.kinds
        if has_labels != {label.strip() for label in labels.values()}.isdisjoint(categories):
            return cells
        codes = {label: code for code, label in labels.items()}
        return cells.cast(pl.String).replace(codes if has_labels else dict(labels))

    def line_numbers(self) -> np.ndarray:
        """Return each row's line or row number in the source."""
        return np.arange(1, self.frame.height + 1) if self.lines is None else self.lines

    def where(self, row: int) -> str:
        """Return a row's location for a message, such as "line 12"."""
        return f"{self.unit} {row + 1 if self.lines is None else self.lines[row]}"

    def ragged_rows(self) -> dict[int, int]:
        """Return the number of cells in each ragged row, by its position in `frame`."""
        if not self.ragged:
            return {}
        lines = self.line_numbers()
        rows = np.flatnonzero(np.isin(lines, list(self.ragged)))
        return {int(row): self.ragged[int(lines[row])] for row in rows}

    def filter(self, keep: np.ndarray) -> "RawTable":
        """Return the rows where the mask is true, with their line numbers."""
        if keep.all():
            return self
        return replace(self, frame=self.frame.filter(keep), lines=self.line_numbers()[keep])
