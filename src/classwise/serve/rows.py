"""From the body of a request to a table, or to an error that names each bad row and field.

A file with an unreadable number is scored with a warning, since a person reads it. An application
that sends one has a bug, so it is refused. A category that training never saw is only a warning.
"""

import base64
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise.columns.column import Column
from classwise.columns.declared_missing import is_declared_missing
from classwise.columns.markers import UNREADABLE
from classwise.columns.schema import Schema
from classwise.features.images.decode import Source, open_image, read_each
from classwise.io.in_memory import read_in_memory
from classwise.io.limits import MAX_COLUMNS
from classwise.io.names import name_key
from classwise.io.raw import RawTable
from classwise.messages import quote
from classwise.runtime.stopping import checkpoint

MAX_CONTAINERS = 1_000_000

_AS_LISTS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[]{},"))
_MAX_PROBLEMS = 20
_LARGEST_NUMBER = 1e308


class RequestError(Exception):
    """A request that is refused, with its HTTP status and its problems."""

    def __init__(self, status: int, *problems: dict[str, Any]) -> None:
        super().__init__(status)
        self.status, self.problems = status, problems


def problem(message: str, row: int | None = None, field: str | None = None) -> dict[str, Any]:
    """Return one item of an error's `detail`, given a row's position. Rows count from 1.

    >>> problem("It is missing.", 0, "age")
    {'row': 1, 'field': 'age', 'message': "Row 1, field 'age': It is missing."}
    """
    if row is not None:
        row += 1
        message = f"Row {row}{'' if field is None else f', field {field!r}'}: {message}"
    return {"row": row, "field": field, "message": message}


def read_rows(body: bytes, schema: Schema, max_rows: int) -> RawTable:
    """Return the schema's columns of a JSON list of at most `max_rows` rows."""
    if len(body) > 2 * max_rows:  # A row takes two bytes at least.
        _check_counts(body, max_rows)
    rows = _decode(body)
    problems: list[dict[str, Any]] = []
    table = []
    for index, row in enumerate(rows):
        table.append(dict(_cells(row, index, schema, problems)))
        if len(problems) >= _MAX_PROBLEMS:
            break
    if problems:
        raise RequestError(422, *problems[:_MAX_PROBLEMS])
    raw = read_in_memory(table, schema.names)
    for column in schema.columns:
        if column.kind == "image" and table:
            _check_images(raw, column.name)
    return raw


def _check_counts(body: bytes, max_rows: int) -> None:
    """Refuse too many rows, lists or objects before decoding, which takes 25 times their bytes."""
    text = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    in_string = np.logical_xor.accumulate(text == ord('"'))
    marks = text[~in_string].tobytes().translate(_AS_LISTS, _NOT_STRUCTURE)
    text = np.frombuffer(marks, np.uint8)
    steps = (text == ord("[")).view(np.int8) - (text == ord("]")).view(np.int8)
    is_top = np.cumsum(steps, dtype=np.int8) == 1
    n_rows = 1 + np.count_nonzero(is_top & (steps == 0))
    if n_rows > max_rows and body.lstrip()[:1] != b"{":
        message = f"The request has {n_rows:,} rows, and the limit is {max_rows:,}. Send fewer."
        raise RequestError(413, problem(message))
    if marks.count(b"[") > MAX_CONTAINERS:
        message = f"The request has over {MAX_CONTAINERS:,} lists and objects. Send fewer fields."
        raise RequestError(413, problem(message))


def _decode(body: bytes) -> list[Any]:
    try:
        rows = json.loads(body)
    except (ValueError, RecursionError) as error:
        where = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise RequestError(400, problem(f"The body is not valid JSON{where}.")) from None
    if not isinstance(rows, list):
        message = 'The body must be a list of rows, such as [{"column": "value"}].'
        raise RequestError(422, problem(message))
    return rows


def _cells(row: Any, index: int, schema: Schema, problems: list[dict[str, Any]]) -> Iterator[Any]:
    if not isinstance(row, dict):
        problems.append(problem('A row must be an object, such as {"column": "value"}.', index))
        return
    if len(row) > MAX_COLUMNS:
        problems.append(problem(f"It has over {MAX_COLUMNS:,} fields. Send fewer.", index))
        return
    for name, length in schema.lists.items():
        if name in row and not _split_list(row, name, length):
            problems.append(problem(f"Send a list of {length} numbers, or null.", index, name))
            return
    unmatched = None
    for column in schema.columns:
        try:
            if (field := column.name) not in row:
                unmatched = _unmatched_fields(row, schema) if unmatched is None else unmatched
                field = _match_loosely(field, unmatched)
            yield column.name, _checked(row[field], column)
        except ValueError as error:
            problems.append(problem(str(error), index, column.name))
            if len(problems) >= _MAX_PROBLEMS:
                return


def _split_list(row: dict[str, Any], name: str, length: int) -> bool:
    """Give each item of a list its own field, and tell whether it had the trained length."""
    items = [None] * length if row[name] is None else row[name]
    if is_right := isinstance(items, list) and len(items) == length:
        row.update((f"{name}[{i}]", item) for i, item in enumerate(items))
    return is_right


def _unmatched_fields(row: dict[str, Any], schema: Schema) -> dict[str, list[str]]:
    """Group the fields that are no column's exact name by their names without case and spaces."""
    unmatched: dict[str, list[str]] = {}
    for field in row.keys() - schema.names:
        unmatched.setdefault(name_key(field), []).append(field)
    return unmatched


def _match_loosely(name: str, unmatched: dict[str, list[str]]) -> str:
    matches = unmatched.pop(name_key(name), [])
    if len(matches) != 1:
        raise ValueError("It is missing. Send a value, or null if there is none.")
    return matches[0]


def _checked(cell: Any, column: Column) -> Any:
    """Return the cell, with an image as its bytes, or raise `ValueError` with the remedy."""
    if cell is None:
        return None
    if column.kind == "image":
        return _image_bytes(cell)
    if isinstance(cell, dict | list):
        raise ValueError(f"It is a list or an object. Send one {column.kind}, or null.")
    if column.missing and is_declared_missing(cell, column.missing):
        return cell
    too_large = isinstance(cell, int) and abs(cell) > _LARGEST_NUMBER
    if too_large or (column.kind in ("number", "date") and column.parse_cell(cell) is UNREADABLE):
        raise ValueError(f"{quote(cell)} is not a {column.kind}. Send one, or null.")
    return cell


def _image_bytes(cell: Any) -> bytes:
    """Decode Base64, which may be broken into lines or be a `data:` URI."""
    try:
        text = cell.partition(";base64,")[2] if cell.startswith("data:") else cell
        return base64.b64decode("".join(text.split()), validate=True)
    except (AttributeError, ValueError):
        raise ValueError("Send the image's bytes in Base64, never a path or a URL.") from None


def _check_images(raw: RawTable, name: str) -> None:
    reasons = read_each(raw.frame[name], range(raw.frame.height), _decode_image)[1]
    if problems := [problem(why, row, name) for row, why in reasons.items()]:
        raise RequestError(422, *problems[:_MAX_PROBLEMS])


def _decode_image(source: Source) -> None:
    checkpoint()
    open_image(source, min_side=1)
