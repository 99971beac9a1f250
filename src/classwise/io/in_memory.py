"""Tables that are already in memory: frames, arrays, dicts and lists of rows."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.names import clean_names, is_generated_name
from classwise.io.raw import RawTable

_TABLE_NAME = RawTable.name
_DTYPES: dict[frozenset[type], Any] = {
    frozenset([str]): pl.String,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
    frozenset([bool]): pl.Boolean,
    frozenset([bytes]): pl.Binary,
    frozenset([date]): pl.Date,
    frozenset([timedelta]): pl.Duration("us"),
}


def read_in_memory(source: Any, expected: Sequence[str]) -> RawTable:
    """Read an in-memory table, remembering which pandas columns were declared as categories."""
    if not (hasattr(source, "iloc") and source.ndim == 2):
        return RawTable(to_frame(source, expected))
    if expected and len(source) == 1:  # Plain values need no column's type.
        row = dict(zip(pandas_names(source), source.to_numpy(object)[0].tolist(), strict=True))
        if len(row) == source.shape[1] and all(map(_is_plain_scalar, row.values())):
            return RawTable(_from_rows([row], expected))
    frame = _from_pandas(source)
    pairs = zip(frame.columns, source.dtypes, strict=True)
    declared = (name for name, dtype in pairs if dtype.kind == "O" and dtype == "category")
    return RawTable(frame, kinds=dict.fromkeys(declared, "category"))


def to_frame(source: Any, expected: Sequence[str]) -> pl.DataFrame:
    """Return any in-memory table as a Polars frame. An array's columns take `expected` names."""
    if isinstance(source, Mapping):
        return _from_mapping(source, expected)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.collect() if isinstance(source, pl.LazyFrame) else source
    if isinstance(source, pl.Series):
        return source.to_frame()
    if hasattr(source, "iloc"):
        return _from_pandas(source) if source.ndim == 2 else _from_pandas_series(source, expected)
    if hasattr(source, "__arrow_c_stream__"):
        import pyarrow as pa

        return from_arrow(pa.table(source))
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        return _from_rows(source, expected)
    return _from_array(source, expected)


def from_arrow(table: Any) -> pl.DataFrame:
    """Return an Arrow table or batch, with times at an offset that Polars lacks as their text."""
    for index, field in enumerate(table.schema):
        if has_bare_offset(field.type):
            table = table.set_column(index, field.name, table.column(index).cast("string"))
    return pl.DataFrame(table)


def has_bare_offset(arrow_type: Any) -> bool:
    """Tell whether a type has an offset such as +05:30. Polars knows whole hours only."""
    zone = getattr(arrow_type, "tz", None) or ""
    return zone.startswith(("+", "-")) and not zone.endswith("00")


def _named_frame(names: Sequence[object], columns: list[pl.Series]) -> pl.DataFrame:
    if len({len(column) for column in columns}) > 1:
        raise InputError("The table's columns differ in length. Give each one a value a row.")
    return pl.DataFrame(dict(zip(clean_names(names, _TABLE_NAME), columns, strict=True)))


def _from_rows(rows: Sequence[Mapping], expected: Sequence[str]) -> pl.DataFrame:
    keys = list(dict.fromkeys(key for row in rows for key in row) or expected)
    # A single row of plain values has no types to reconcile, and one call is three times as quick.
    if len(rows) == 1 and rows[0] and all(map(_is_plain_scalar, rows[0].values())):
        names = clean_names(keys, _TABLE_NAME)
        return pl.DataFrame([dict(zip(names, rows[0].values(), strict=True))])
    return _named_frame(keys, [_series([row.get(key) for row in rows]) for key in keys])


def _is_plain_scalar(value: Any) -> bool:
    if type(value) is str:
        return value.isprintable()
    return value is None or (type(value) in (int, float, bool) and abs(value) < 2**63)


def _from_mapping(source: Mapping, expected: Sequence[str] = ()) -> pl.DataFrame:
    """Read a dict of columns, or a dict of single values as one row."""
    values = list(source.values())
    # Where the model has only the items of such lists, a flat list of numbers is one cell.
    are_cells = (
        f"{k}[0]" in expected and _is_number_list(_python_value(source[k])) for k in source
    )
    if source and all(are_cells):
        return _from_rows([source], ())
    if all(isinstance(v, list | tuple | range) or getattr(v, "shape", ()) for v in values):
        return _named_frame(list(source), [_series(value) for value in values])
    return _from_rows([source], ())


def pandas_names(source: Any) -> tuple[Any, ...]:
    """Return a pandas frame's names, with the levels of each joined."""
    names = source.columns.tolist()
    if tuple not in map(type, names):
        return tuple(names)
    return tuple(" ".join(map(str, name)) if isinstance(name, tuple) else name for name in names)


def _from_pandas(source: Any) -> pl.DataFrame:
    names = pandas_names(source)
    if source.shape[1] > len(source) and all(t == np.float64 for t in set(source.dtypes)):
        return _from_floats(names, source.to_numpy())
    return _named_frame(names, [_from_pandas_column(column) for _, column in source.items()])


def series_row(source: Any, expected: Sequence[str]) -> dict[Any, Any] | None:
    """Return the row that `frame.iloc[i]` is, or None for a pandas series that is one column."""
    is_only_input = len(expected) == 1 and expected[0] not in source.index
    if source.index.inferred_type not in ("string", "mixed-integer") or is_only_input:
        return None
    if source.dtype != np.float64:
        return dict(source.where(source.notna(), None).to_dict())
    return dict(zip(source.index.tolist(), source.tolist(), strict=True))


def _from_pandas_series(source: Any, expected: Sequence[str]) -> pl.DataFrame:
    if (row := series_row(source, expected)) is not None:
        return _from_mapping(row, expected)
    name = expected[0] if len(expected) == 1 else source.name
    return _named_frame([name], [_from_pandas_column(source)])


def _from_pandas_column(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return _series(column.to_numpy())
    if column.dtype.kind == "M":
        import pyarrow as pa

        return from_arrow(pa.table({"times": column})).to_series()
    if column.dtype.kind in "biufm" or column.dtype == "string":
        return pl.Series(column)
    if column.dtype == "category":
        codes = pl.Series(column.cat.codes.to_numpy())
        return _series(column.cat.categories.tolist()).gather(codes.replace(-1, None))
    return _series(column.astype(object).where(column.notna(), None).tolist())


def _from_array(source: Any, expected: Sequence[str]) -> pl.DataFrame:
    array = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
    if array.dtype.names:
        return _from_mapping({name: array[name] for name in array.dtype.names})
    if array.ndim == 1 and len(expected) == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(
            f"A {type(source).__name__} of shape {array.shape} is not a table. Give a path, a "
            "pandas or Polars frame, a 2-D array, a dict, or a list of dicts."
        )
    names = array_names(tuple(expected), array.shape[1])
    if array.shape[1] > len(array) and array.dtype == np.float64 and type(array) is np.ndarray:
        return _from_floats(names, array)
    return _named_frame(names, [_series(column) for column in array.T])


@lru_cache(maxsize=4)
def array_names(expected: tuple[str, ...], width: int) -> tuple[str, ...]:
    """Return the names of an array's columns: the `expected` ones if there are as many."""
    by_position = len(expected) == width and not all(map(is_generated_name, expected))
    return tuple(clean_names(expected if by_position else [None] * width, _TABLE_NAME))


def _from_floats(names: Sequence[object], array: np.ndarray) -> pl.DataFrame:
    """Convert a wide matrix in one call, which is several times as quick as a call a column."""
    return pl.DataFrame(np.asfortranarray(array), clean_names(names, _TABLE_NAME), orient="row")


def _series(values: Any) -> pl.Series:
    """Make a column of one type if the values share one, and otherwise of their text."""
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "iloc"):
        return _from_pandas_column(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufU":
        return pl.Series(np.ascontiguousarray(values))
    cells = [_python_value(value) for value in values]
    types = frozenset(map(type, cells)) - {type(None)}
    largest = 2**53 if float in types else 2**63
    if types in _DTYPES and not (int in types and any(_exceeds(cell, largest) for cell in cells)):
        return pl.Series(cells, dtype=_DTYPES[types])
    if types == {list} and all(isinstance(item, str) for cell in cells for item in cell or ()):
        return pl.Series(cells, dtype=pl.List(pl.String))
    if types == {list} and all(cell is None or _is_number_list(cell) for cell in cells):
        is_whole = all(type(item) is int for cell in cells for item in cell or ())
        return pl.Series(cells, dtype=pl.List(pl.Int64 if is_whole else pl.Float64))
    if bytes in types:
        raise InputError("A column mixes bytes with other values. Give every image as bytes.")
    return pl.Series([None if cell is None else cell_text(cell) for cell in cells], dtype=pl.String)


def _exceeds(cell: Any, largest: int) -> bool:
    return type(cell) is int and abs(cell) >= largest


def _is_number_list(cell: Any) -> bool:
    if type(cell) is not list or not {int, float, type(None)}.issuperset(
        types := set(map(type, cell))
    ):
        return False
    return int not in types or not any(_exceeds(item, 2**53) for item in cell)


def _python_value(value: Any) -> Any:
    if type(value) is str:
        # Half of a surrogate pair, which JSON allows, is no Unicode text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, np.timedelta64):
        return value.astype("m8[us]").item()
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)  # Not pandas's subclass.
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf":
        return value.tolist()
    if isinstance(value, np.generic):
        value = (value.astype("M8[us]") if isinstance(value, np.datetime64) else value).item()
    if isinstance(value, set | tuple | list | np.ndarray):
        return [_python_value(item) for item in value]
    return None if isinstance(value, float | datetime) and value != value else value


def cell_text(value: Any) -> str:
    """Return a value of a mixed-type column as text that parses back to it."""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    # With a decimal comma, the text 1.234 would be read as thousands; 1.2340 cannot be.
    if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"
    return str(value)
