"""What reading a source takes beside its rows, judged before it is read."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import DECOMPRESSORS, text_blocks
from classwise.io.folders import is_text, list_files
from classwise.io.raw import RawTable, ReadOptions
from classwise.io.several import Files
from classwise.io.statistical import FORMATS
from classwise.io.table import WORKBOOKS, parquet_files, text_format

# The peak for each byte of a file that is read whole; a zipped one counts as unpacked.
_PER_BYTE = {"json": 14, "workbook": 5, "xls": 25, "statistical": 12, "libsvm": 4, "texts": 4}
_PER_TEXT_BYTE, _PER_CELL = 8, 50  # Of a table that is kept whole, as text and then typed.
_PARQUET_PAGES = 2_500_000  # A column's dictionary and one page, unless its row group is smaller.
_PER_COLUMN_CHUNK = 1_500  # Of a Parquet file's metadata.


def bytes_to_read(source: Any, options: ReadOptions, whole: bool = False) -> int:
    """Return the memory to read a source in chunks, or to keep it `whole`.

    Whatever is wrong with the source is left for its reader to report.
    """
    if isinstance(source, Files):
        sizes = [bytes_to_read(path, options, whole) for path in source.paths]
        return sum(sizes) if whole else max(sizes)
    if not isinstance(source, str | os.PathLike):
        is_converted = hasattr(source, "shape") and not isinstance(source, pl.DataFrame | RawTable)
        per_cell = _PER_CELL if whole else 12 if is_converted else 0
        return per_cell * _n_cells(source)
    with suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile, InputError):
        return _path_bytes(Path(source).expanduser(), options, whole)
    return 0


def _n_cells(table: Any) -> int:
    shape = (*getattr(table, "shape", (0,)), 1)
    return int(shape[0] * shape[1])


def _path_bytes(path: Path, options: ReadOptions, whole: bool) -> int:
    if parts := parquet_files(path):
        sizes = [_parquet_bytes(part, whole) for part in parts]
        return sum(sizes) if whole else max(sizes)
    if path.is_dir():
        return _PER_BYTE["texts"] * sum(f.stat().st_size for f in filter(is_text, list_files(path)))
    if not path.is_file():  # A pipe can be read only once.
        return 0
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix in FORMATS:
        return _PER_BYTE["statistical"] * size
    if suffix in WORKBOOKS and not zipfile.is_zipfile(path):
        return _PER_BYTE["xls"] * size
    if suffix in WORKBOOKS:
        with zipfile.ZipFile(path) as archive:
            return _PER_BYTE["workbook"] * sum(one.file_size for one in archive.infolist())
    kind = text_format(path, options)
    if kind == "json" and next(text_blocks(path, options.encoding, []))[0].lstrip()[:1] != b"[":
        kind = "json lines"
    per_byte = _PER_BYTE.get(kind or "", _PER_TEXT_BYTE if whole else 0)
    if per_byte and suffix in DECOMPRESSORS:
        size = sum(len(block) for block, _ in text_blocks(path, options.encoding, []))
    return per_byte * size


def _parquet_bytes(part: Path, whole: bool) -> int:
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(part)
    groups = [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]
    if whole:
        return int(_PER_CELL * metadata.num_rows * metadata.num_columns + 2 * sum(groups))
    pages = min(2 * max(groups, default=0), _PARQUET_PAGES * metadata.num_columns)
    return int(pages + _PER_COLUMN_CHUNK * len(groups) * metadata.num_columns)
