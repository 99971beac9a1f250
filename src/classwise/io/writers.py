"""Writing batches of rows as CSV, xlsx, Parquet or JSON Lines, one batch in memory at a time."""

import gzip
import json
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import polars as pl

from classwise.errors import InputError
from classwise.runtime.files import atomic_write

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767
_SHEET_DIGITS = 15
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_SIGNED_NUMBER = r"^\s*[+\-]\s*$|^\s*[+\-][$€£¥]?[.,]?\d[\d.,\s']*(?:[eE][+\-]?\d+)?\s*[%$€£¥]?\s*$"
_PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?$"
_MAYBE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
_FORMATS = {"date": "yyyy-mm-dd", "time": "hh:mm:ss", "datetime": "yyyy-mm-dd hh:mm:ss"}
_TEXTS = (pl.String, pl.Categorical, pl.Enum)

Batches = Iterable[pl.DataFrame]


def write_table(batches: Batches, destination: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write frames with the same columns to a path, by its extension, or as CSV to a stream.

    A file appears under its name only once it is whole. In CSV, text that a spreadsheet would run
    as a formula gets a leading apostrophe.

    >>> import io
    >>> stream = io.BytesIO()
    >>> write_table([pl.DataFrame({"note": ["=1+1", "-5", "-"]})], stream)
    >>> stream.getvalue().decode().split()
    ['note', "'=1+1", '-5', '-']
    """
    if not isinstance(destination, str | os.PathLike):
        _write_csv(batches, destination)
        return
    path = Path(destination)
    name = path.name.lower()
    write = next((write for suffix, write in _WRITERS.items() if name.endswith(suffix)), None)
    if write is None:
        raise InputError(
            f"{path.name} does not name a format. End it with one of {', '.join(_WRITERS)}."
        )
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"{path} cannot be written. Name a file in a folder that exists.")
    if write is _write_gzipped_csv:
        write = partial(_write_gzipped_csv, name=path.name[:-3])
    with atomic_write(path) as file:
        write(batches, file)


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Turn the types that CSV and xlsx lack, such as lists and durations, into text."""
    return frame.with_columns(
        pl.Series(column.name, [_as_text(cell) for cell in column.to_list()], pl.String)
        for column in frame
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object)
    )


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.hex()
    return None if cell is None else str(cell)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Guard against CSV injection: prefix an apostrophe to text that a spreadsheet would run."""
    if column.dtype not in _TEXTS:
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(_FORMULA)
    if not is_formula.any():
        return column
    is_formula &= ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(is_formula, text).alias(column.name)


def _write_csv(batches: Batches, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(batches):
        parts = [pl.DataFrame([_escape_formulas(column) for column in _flatten(frame)])]
        if number == 0:
            names = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
            parts.insert(0, pl.DataFrame([names.to_list()], orient="row"))
        for part in parts:
            file.write(part.write_csv(include_header=False, separator=separator).encode())


def _write_gzipped_csv(batches: Batches, file: IO[bytes], name: str = "") -> None:
    with gzip.GzipFile(name, "wb", compresslevel=3, fileobj=file) as compressed:
        _write_csv(batches, compressed)  # type: ignore[arg-type]


def _write_json_lines(batches: Batches, file: IO[bytes]) -> None:
    for frame in batches:
        frame = frame.with_columns(pl.col(pl.Binary).bin.encode("hex"))
        file.write(frame.write_ndjson().encode())


def _write_parquet(batches: Batches, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    frames = iter(batches)
    first = next(frames, pl.DataFrame()).to_arrow()
    with ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], (frame.to_arrow() for frame in frames)):
            writer.write_table(table.cast(first.schema))


def _as_numbers(column: pl.Series) -> pl.Series:
    """Return the text of plain numbers as numbers, which a spreadsheet can sum and sort."""
    if column.dtype != pl.String or not column.str.contains(_PLAIN_NUMBER).all():
        return column
    with_point = column.filter(column.str.contains(".", literal=True))
    if len(with_point) and with_point.str.contains(_MAYBE_THOUSANDS).all():
        return column
    numbers = column.cast(pl.Float64)
    # A longer number goes as text, unless it is only a float written in full.
    digits = column.str.replace(".", "", literal=True).str.strip_chars("-0").str.len_bytes()
    long = column.filter(digits > _SHEET_DIGITS)
    if any(
        Decimal(text) not in (Decimal(repr(n := float(text))), Decimal(f"{n:.17g}"))
        for text in long
    ):
        return column
    # The codes 1.1 and 1.10 are not one number.
    return numbers if numbers.n_unique() == column.n_unique() else column


def _checked_batches(batches: Batches) -> Iterator[pl.DataFrame]:
    """Yield the batches once all are known to fit, as filling a sheet takes far longer."""
    n_rows, sizes = 0, []
    with TemporaryFile() as spool:
        for frame in map(_flatten, batches):
            _check_fits(frame, n_rows := n_rows + frame.height)
            sizes.append(spool.write(frame.write_ipc(None, compression="lz4").getvalue()))
        spool.seek(0)
        for size in sizes:
            yield pl.read_ipc(spool.read(size))


def _sheet_rows(batches: Batches) -> Iterator[tuple]:
    for number, frame in enumerate(_checked_batches(batches)):
        if number == 0:
            yield tuple(frame.columns)
        yield from pl.DataFrame(list(map(_as_numbers, frame))).iter_rows()


def _write_workbook(batches: Batches, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # XlsxWriter keeps the rows in temporary files, which it leaves behind if it is stopped.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            options = {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
            book = Workbook(file, options)
            sheet = book.add_worksheet()
            styles = {name: book.add_format({"num_format": c}) for name, c in _FORMATS.items()}
            with sheet.row_data_fh:
                for row, cells in enumerate(_sheet_rows(batches)):
                    for column, cell in enumerate(cells):
                        _write_cell(sheet, row, column, cell, styles)
                book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _check_fits(frame: pl.DataFrame, n_rows: int) -> None:
    texts = [pl.Series(frame.columns, dtype=pl.String), *(c for c in frame if c.dtype in _TEXTS)]
    lengths = (text.cast(pl.String).str.len_chars() for text in texts)
    too_long = any((length > _SHEET_CELL_LENGTH).any() for length in lengths)
    if n_rows >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or too_long:
        raise InputError(
            f"The table does not fit in a sheet, which holds {_SHEET_ROWS - 1:,} rows, "
            f"{_SHEET_COLUMNS:,} columns and {_SHEET_CELL_LENGTH:,} characters in a cell. "
            "Write .csv or .parquet instead."
        )


def _is_sheet_number(number: float | Decimal) -> bool:
    """Tell whether a sheet's fifteen digits hold a number. A longer ID or amount goes as text."""
    if isinstance(number, float):
        return abs(number) < 1e308
    is_short = abs(number) < 10**_SHEET_DIGITS
    return is_short and (isinstance(number, int) or Decimal(f"{float(number):.15g}") == number)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[str, Any]) -> None:
    if cell is None or cell == "" or cell != cell:
        return
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif getattr(cell, "tzinfo", None):  # A sheet's times have no zone.
        sheet.write_string(row, column, str(cell))
    elif isinstance(cell, time) or (isinstance(cell, date) and cell.year >= 1900):
        sheet.write_datetime(row, column, cell, styles[type(cell).__name__])
    elif not isinstance(cell, str | date) and _is_sheet_number(cell):
        sheet.write_number(row, column, cell)
    # XlsxWriter can take such a text for its own markup, and write it into the sheet unescaped.
    elif isinstance(cell, str) and cell.startswith("<r>"):
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
    else:
        sheet.write_string(row, column, str(cell))


_WRITERS: dict[str, Callable[[Batches, IO[bytes]], None]] = {
    ".csv": _write_csv,
    ".tsv": lambda batches, file: _write_csv(batches, file, "\t"),
    ".csv.gz": _write_gzipped_csv,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
