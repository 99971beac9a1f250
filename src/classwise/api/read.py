"""`classwise.read`: a table with the types that training would give its columns."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.kinds import infer_columns
from classwise.io.table import ReadOptions, read_table

_log = logging.getLogger("classwise")


def read(
    source: Any,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    kind: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Read a table as it was saved, and give every column its type.

    Whatever was skipped, could not be read or could be read in two ways is logged as a warning
    by the `classwise` logger.

    Parameters
    ----------
    source : path or table
        A CSV, TSV, Excel, Parquet or JSON Lines file; a folder of texts or images; a pandas or
        Polars frame; an array; a dict; or a list of dicts.
    encoding, separator, sheet : optional
        Found from the file unless given.
    kind : dict, optional
        Kinds for some columns, such as `{"zip": "category", "born": "date:dmy"}`.

    Returns
    -------
    polars.DataFrame
        Every row and column: numbers as Int64 if all are whole and otherwise Float64, dates as
        Datetime, categories as Enum, and text and image paths as String.

    Examples
    --------
    >>> import classwise as cw
    >>> cw.read({"income": ["$54,321", "n/a"], "purpose": ["debt", "DEBT "]}).rows()
    [(54321, 'DEBT'), (None, 'DEBT')]
    """
    raw = read_table(source, ReadOptions(encoding, separator, sheet))
    readings = infer_columns(raw, raw.frame.columns, kind or {})
    for note in (*raw.notes, *(note for reading in readings for note in reading.notes)):
        _log.warning(note)
    return pl.DataFrame([_narrow(reading) for reading in readings])


def _narrow(reading: ParsedColumn) -> pl.Series:
    values, ends = reading.values, (reading.column.low or 0, reading.column.high or 0)
    if values.dtype != pl.Float64 or any(end % 1 or abs(end) > 2**53 for end in ends):
        return values
    whole = values.cast(pl.Int64)
    return whole if whole.equals(values) else values
