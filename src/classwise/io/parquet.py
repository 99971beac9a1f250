"""Parquet, as one file or as a folder of parts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.parquet_limits import check_parquet
from classwise.io.raw import RawTable
from classwise.messages import first_line

_BATCH_CELLS = 4_000_000
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_PYARROW_ERRORS = (OSError, ValueError, NotImplementedError)


def read_parquet(parts: list[Path], name: str, batch_rows: int | None) -> Iterator[RawTable]:
    """Yield the rows of one or more Parquet files, whole or in slices of up to `batch_rows`."""
    try:
        scans = [pl.scan_parquet(part, glob=False, hive_partitioning=False) for part in parts]
        for scan in scans:
            _check_integers(scan.collect_schema(), name)
        check_parquet(parts, name)
        scan = pl.concat(scans, how="diagonal_relaxed")
        if batch_rows is None:
            yield RawTable(scan.collect(), name, folder=parts[0].parent)
            return
        empty = scan.clear().collect()
        yield RawTable(empty, name, folder=parts[0].parent, lines=np.empty(0, np.int64))
        start = 1
        size = min(batch_rows, 1 + _BATCH_CELLS // max(1, empty.width))
        for frame in _parquet_batches(parts, size):
            frame = pl.concat([empty, frame], how="diagonal_relaxed")
            lines = np.arange(start, start + frame.height)
            yield RawTable(frame, name, folder=parts[0].parent, lines=lines)
            start += frame.height
    except InputError:
        raise
    except (*_POLARS_ERRORS, *_PYARROW_ERRORS) as error:
        raise InputError(
            f"{name} cannot be read as Parquet ({first_line(error)}). Save it again."
        ) from None


def _check_integers(schema: pl.Schema, name: str) -> None:
    """Polars writes these types, but PyArrow, which measures and streams a file, cannot open it."""
    for column, dtype in schema.items():
        if dtype in (pl.Int128, pl.UInt128):
            raise InputError(
                f"{name}: column {column!r} has the type {dtype}, which only Polars reads. Cast "
                "it to Int64, Float64 or String, and save the file again."
            )


def _parquet_batches(parts: list[Path], batch_rows: int) -> Iterator[pl.DataFrame]:
    # PyArrow decodes only the batch that is asked for; Polars reads ahead by whole row groups.
    from pyarrow.parquet import ParquetFile

    for part in parts:
        with ParquetFile(part, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_rows):
                yield pl.DataFrame(batch)
