"""The cells that `--missing` declares blank.

A declared value matches a cell whatever its case and padding. It is matched before the column is
parsed, so that a word does not sway the column's kind, and again after, so that a number or a date
matches however it is written: `999` is also `999.0` and `$999`.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from classwise.columns.dates import looks_like_date, parse_date
from classwise.columns.subsample import FEW_ROWS
from classwise.io.raw import RawTable


class _Values(NamedTuple):
    texts: list[str]
    numbers: list[float]
    dates: list[datetime]


@lru_cache(maxsize=256)
def _values(missing: tuple[str, ...]) -> _Values:
    texts = [text.strip().lower() for text in missing]
    numbers = [number for number in map(plain_number, texts) if number is not None]
    dates = [parse_date(text) for text in missing if looks_like_date(text)]
    return _Values(texts, numbers, [day for day in dates if isinstance(day, datetime)])


def plain_number(text: str) -> float | None:
    """Return the finite number that a text is, as a program writes one, or else None."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_declared_missing(cell: object, missing: tuple[str, ...]) -> bool:
    """Tell whether a text or a number is one of the `missing` values.

    >>> [is_declared_missing(cell, ("n.d.", "999")) for cell in (" N.D.", 999.0, "99")]
    [True, True, False]
    """
    if cell is None:
        return False
    values, text = _values(missing), str(cell).strip().lower()
    return text in values.texts or plain_number(text) in values.numbers


def without_missing(cells: pl.Series, missing: tuple[str, ...]) -> pl.Series:
    """Return the cells, with null for each of the `missing` values.

    >>> without_missing(pl.Series(["12", "N.D.", "999.0"]), ("n.d.", "999")).to_list()
    ['12', None, None]
    """
    if not missing or not (matches := _matches(cells, missing)).any():
        return cells
    return cells.gather(pl.Series(np.arange(len(cells))).scatter(np.flatnonzero(matches), None))


def blank_columns(raw: RawTable, missing: Mapping[str, tuple[str, ...]]) -> RawTable:
    """Return the table with null for each column's `missing` values."""
    blanked = [without_missing(raw.frame[name], texts) for name, texts in missing.items() if texts]
    return replace(raw, frame=raw.frame.with_columns(blanked)) if blanked else raw


def _matches(cells: pl.Series, missing: tuple[str, ...]) -> np.ndarray:
    values, dtype = _values(missing), cells.dtype
    if len(cells) <= FEW_ROWS and dtype in (pl.String, pl.Float64, pl.Int64):
        return np.array([is_declared_missing(cell, missing) for cell in cells.to_list()], bool)
    if dtype.is_numeric():
        precision = np.float32 if dtype == pl.Float32 else np.float64
        return np.isin(cells.cast(pl.Float64).to_numpy(), np.array(values.numbers, precision))
    if dtype in (pl.Date, pl.Datetime):
        return np.isin(cells.to_numpy(), np.array(values.dates, "datetime64[us]"))
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return np.zeros(len(cells), bool)
    texts = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    is_word = texts.is_in(values.texts).fill_null(False).to_numpy()
    return is_word | _matches(texts.cast(pl.Float64, strict=False), missing)
