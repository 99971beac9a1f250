"""`classwise.read`: a table with the types that training would give its columns."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.kinds import map_columns
from classwise.columns.lists import split_lists
from classwise.columns.zones import with_zone
from classwise.dataset.declared import Values, describe_codes, read_columns
from classwise.io.raw import ReadOptions
from classwise.io.several import files_or_table
from classwise.io.table import read_table

_log = logging.getLogger("classwise")


def read(
    source: Any,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    kind: Mapping[str, str] | None = None,
    missing: Values = (),
    special: Values = (),
) -> pl.DataFrame:
    """Read a table as it was saved, and give every column its type.

    Whatever was skipped, could not be read or could be read in two ways is logged as a warning by
    the `classwise` logger.

    Parameters
    ----------
    source : path, list of paths or table
        A CSV, Excel, Parquet, JSON Lines, ARFF, libsvm, Stata, SPSS or SAS file, or several with
        the same columns; a folder of texts, images or Parquet parts; a pandas or Polars frame; an
        array; a dict; or a list of dicts.
    encoding : str, default=None
        A text file's encoding, such as "cp1251". By default it is detected.
    separator : str, default=None
        What separates a text file's cells, such as ";". By default it is detected.
    sheet : str or int, default=None
        The sheet of a workbook. By default it is chosen from the contents.
    kind : dict, default=None
        Kinds for some columns, such as `{"zip": "category", "born": "date:dmy"}`.
    missing : list or dict, default=()
        Values that are blanks, such as `["n.d.", 999]`, or `{"income": [99999999]}` for one column.
    special : list or dict, default=()
        Numbers that are special codes, each a case of its own and no quantity, in the same two
        forms. Codes that are plain from the data are found too, unless one value is "none". Codes
        stay in the frame as they are, and are named in the log.

    Returns
    -------
    polars.DataFrame
        Every row and column: numbers as Int64 if all are whole and otherwise Float64, dates as
        Datetime (with a zone if they had one), categories as Enum, and text and image paths as
        String. A list of numbers in each cell becomes a column for each.

    Examples
    --------
    >>> import classwise as cw
    >>> cw.read({"income": ["$54,321", "n/a"], "purpose": ["debt", "DEBT "]}).rows()
    [(54321, 'DEBT'), (None, 'DEBT')]
    """
    raw = read_table(files_or_table(source), ReadOptions(encoding, separator, sheet))
    raw = split_lists(raw, kind or ())
    columns = read_columns(raw, raw.frame.columns, kind or {}, missing, special)
    codes = describe_codes(parsed.column for parsed in columns)
    for note in (*raw.notes, *(note for parsed in columns for note in parsed.notes), *codes):
        _log.warning(note)
    return pl.DataFrame(map_columns(_typed_values, columns, raw.frame.height))


def _typed_values(parsed: ParsedColumn) -> pl.Series:
    """Return the values, with any time zone, and as integers if all are exactly whole."""
    values = parsed.values
    if parsed.column.kind == "date":
        return with_zone(values, parsed.column.zone)
    ends = parsed.column.low or 0, parsed.column.high or 0
    if values.dtype != pl.Float64 or any(end % 1 or abs(end) > 2**53 for end in ends):
        return values
    whole = values.cast(pl.Int64, wrap_numerical=True)  # Its range needs no check again.
    return whole if whole.equals(values) else values
