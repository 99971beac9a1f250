"""Parquet, as one file or as a folder of parts, which may be Hive-partitioned."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.in_memory import from_arrow, has_bare_offset
from classwise.io.parquet_limits import check_parquet
from classwise.io.raw import RawTable
from classwise.messages import first_line

_BATCH_BYTES = 32_000_000
_BUFFER_BYTES = 1 << 14  # Without a buffer, a column of a row group is read whole.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_PYARROW_ERRORS = (OSError, ValueError, NotImplementedError)


def read_parquet(
    parts: list[Path], folder: Path, name: str, batch_rows: int | None
) -> Iterator[RawTable]:
    """Yield the rows of Parquet files under `folder`, whole or in slices of up to `batch_rows`."""
    try:
        scan, keys = scan_parquet(parts, folder, name)
        if batch_rows is None:
            yield RawTable(scan.collect(), name, folder=folder)
            return
        empty = scan.clear().collect()
        yield RawTable(empty, name, folder=folder, lines=np.empty(0, np.int64))
        start = 1
        for part, own_keys in zip(parts, keys, strict=True):
            for frame in parquet_batches(part, empty, own_keys, batch_rows):
                lines = np.arange(start, start + frame.height)
                yield RawTable(frame, name, folder=folder, lines=lines)
                start += frame.height
    except InputError:
        raise
    except (*_POLARS_ERRORS, *_PYARROW_ERRORS) as error:
        raise InputError(
            f"{name} cannot be read as Parquet ({first_line(error)}). Save it again."
        ) from None


def scan_parquet(
    parts: list[Path], folder: Path, name: str
) -> tuple[pl.LazyFrame, list[list[pl.Series]]]:
    """Check the files, and return their rows unread, with each file's partition keys."""
    scans, columns = list(map(_scan, parts)), _partition_keys(parts, folder)
    keys = [[column.slice(at, 1) for column in columns] for at in range(len(parts))]
    for at, scan in enumerate(scans):
        _check_integers(schema := scan.collect_schema(), name)
        scans[at] = scan.with_columns(_key_columns(keys[at], schema))
    check_parquet(parts, name)
    return pl.concat(scans, how="diagonal_relaxed"), keys


def _scan(part: Path) -> pl.LazyFrame:
    """Polars panics on times at an offset such as +05:30, so PyArrow reads a file that has any."""
    from pyarrow.parquet import ParquetFile

    with suppress(*_PYARROW_ERRORS), ParquetFile(part) as file:
        if any(map(has_bare_offset, file.schema_arrow.types)):
            schema = from_arrow(file.schema_arrow.empty_table()).schema
            return pl.defer(lambda: from_arrow(ParquetFile(part).read()), schema=schema)
    return pl.scan_parquet(part, glob=False, hive_partitioning=False)


def _partition_keys(parts: list[Path], folder: Path) -> list[pl.Series]:
    """Return each part's values from its folders named `key=value`.

    Polars and PyArrow would both read the code 007 as the number 7.
    """
    rows = []
    for part in parts:
        pairs = (name.partition("=") for name in part.parent.relative_to(folder).parts)
        rows.append({unquote(key): unquote(value) for key, is_pair, value in pairs if is_pair})
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row):
        texts = pl.Series(key, [row.get(key) for row in rows]).replace(_HIVE_NULL, None)
        numbers = texts.cast(pl.Int64, strict=False)
        columns.append(numbers if numbers.cast(pl.String).equals(texts) else texts)
    return columns


def _key_columns(keys: list[pl.Series], stored: pl.Schema) -> list[pl.Expr]:
    return [pl.lit(key[0], key.dtype).alias(key.name) for key in keys if key.name not in stored]


def _check_integers(schema: pl.Schema, name: str) -> None:
    """Polars writes these types, but PyArrow, which measures and streams a file, cannot open it."""
    for column, dtype in schema.items():
        if dtype in (pl.Int128, pl.UInt128):
            raise InputError(
                f"{name}: column {column!r} has the type {dtype}, which only Polars reads. Cast "
                "it to Int64, Float64 or String, and save the file again."
            )


def parquet_batches(
    part: Path,
    empty: pl.DataFrame,
    keys: list[pl.Series],
    batch_rows: int,
    row_groups: range | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield a file's rows and its partition `keys`, in the columns of `empty`."""
    # PyArrow decodes only the batch that is asked for; Polars reads ahead by whole row groups.
    from pyarrow.parquet import ParquetFile

    with ParquetFile(part, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = [group.total_byte_size // max(1, group.num_rows) for group in groups]
        size = min(batch_rows, 1 + _BATCH_BYTES // max(1, 8 * empty.width, *row_bytes))
        for batch in file.iter_batches(size, row_groups):
            frame = from_arrow(batch)
            frame = frame.with_columns(_key_columns(keys, frame.schema))
            yield pl.concat([empty, frame], how="diagonal_relaxed")
