"""Parquet data in pieces, each of which another machine can read by itself."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.io.parquet import parquet_batches, scan_parquet
from classwise.io.raw import RawTable
from classwise.io.several import Files
from classwise.io.table import parquet_files, with_plain_names


@dataclass(frozen=True, eq=False)
class Piece:
    """Some row groups of one file, whose first row is at position `start` of the whole source.

    `empty` has the source's columns, and `keys` those that come from the names of folders.
    """

    path: Path
    row_groups: range
    start: int
    empty: RawTable
    keys: list[pl.Series]

    def batches(self, batch_rows: int) -> Iterator[tuple[int, RawTable]]:
        """Yield the rows as `read_chunks` would, each batch after the position of its first."""
        start, empty = self.start, self.empty
        for frame in parquet_batches(
            self.path, empty.frame, self.keys, batch_rows, self.row_groups
        ):
            lines = np.arange(frame.height) + start + 1
            yield start, with_plain_names(RawTable(frame, empty.name, (), empty.folder, lines))
            start += frame.height


def parquet_pieces(source: Any, min_rows: int) -> list[Piece]:
    """Cut a source between row groups, after each `min_rows`. There are none but of Parquet."""
    from pyarrow.parquet import read_metadata

    if not isinstance(source, Files | str | os.PathLike):
        return []
    paths = source.paths if isinstance(source, Files) else [Path(source).expanduser()]
    pieces, start = [], 0
    for path in map(Path.absolute, paths):
        if not (parts := parquet_files(path)):
            return []
        folder = path if path.is_dir() else path.parent
        scan, keys = scan_parquet(parts, folder, path.name)
        empty = RawTable(scan.clear().collect(), path.name, folder=folder)
        for part, own_keys in zip(parts, keys, strict=True):
            metadata, first, n_rows = read_metadata(part), 0, 0
            for stop in range(1, metadata.num_row_groups + 1):
                n_rows += metadata.row_group(stop - 1).num_rows
                if n_rows >= min_rows or stop == metadata.num_row_groups:
                    pieces.append(Piece(part, range(first, stop), start, empty, own_keys))
                    first, start, n_rows = stop, start + n_rows, 0
    return pieces
