"""JSON Lines, a block at a time, and a JSON list of objects."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import read_text, text_blocks
from classwise.io.in_memory import to_frame
from classwise.io.limits import MAX_JSON_DEPTH, check_absent_cells, check_width
from classwise.io.raw import RawTable
from classwise.messages import first_line, quote

# Schema inference is quadratic in the number of keys, and each line may add one.
_INFERRED_LINES = 4_000
_NO_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++')


def read_json(path: Path, encoding: str | None) -> Iterator[RawTable]:
    """Yield the rows of a JSON Lines file a block at a time, or of a JSON list of objects."""
    start = next(text_blocks(path, encoding, []))[0].lstrip()
    if not start:
        raise InputError(f"{path.name} is empty. It needs one JSON object on each line.")
    if start.startswith(b"["):
        text = read_text(path, encoding)
        _check_depth(text.encode(), path.name, 1)
        rows = _parse(text, path.name, 1)
        frame = _frame_of(rows, range(1, len(rows) + 1), "item", len(text), path.name)
        yield RawTable(frame, path.name, folder=path.parent, typed=False)
        return
    schema = _find_schema(path, encoding)
    for texts, lines in _lines(path, encoding):
        try:
            frame = pl.read_ndjson(b"\n".join(texts), schema=schema)
        except pl.exceptions.PolarsError:
            parsed = _parse_each(texts, lines, path.name)
            frame = _concat_by_name([pl.DataFrame(schema=schema), parsed], path)
        yield RawTable(frame, path.name, (), path.parent, lines, "line", typed=False)


def _lines(
    path: Path, encoding: str | None, max_lines: int = sys.maxsize
) -> Iterator[tuple[list[bytes], np.ndarray]]:
    """Yield each block's filled lines, at most `max_lines` at a time, with their numbers."""
    line = 1
    for block, _ in text_blocks(path, encoding, []):
        texts = block.splitlines()
        filled = [index for index, text in enumerate(texts) if text.strip()]
        for start in range(0, len(filled), max_lines):
            chosen = filled[start : start + max_lines]
            yield [texts[index] for index in chosen], np.add(chosen, line)
        line += len(texts)


def _find_schema(path: Path, encoding: str | None) -> pl.Schema:
    """A key may first appear, or change its type, on any line, so a first pass finds them all."""
    head, n_rows, n_bytes = pl.DataFrame(), 0, 0
    for texts, lines in _lines(path, encoding, _INFERRED_LINES):
        for text, line in zip(texts, lines.tolist(), strict=True):
            _check_depth(text, path.name, line)
        block = b"\n".join(texts)
        try:
            schema = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
        except pl.exceptions.PolarsError:
            schema = _parse_each(texts, lines, path.name).schema
        check_width(len(schema), path.name)
        head = _concat_by_name([head, pl.DataFrame(schema=schema)], path)
        n_rows, n_bytes = n_rows + len(texts), n_bytes + len(block)
        check_absent_cells(n_rows, head.width, 10 * n_bytes, path.name)
    return head.schema


def _concat_by_name(frames: list[pl.DataFrame], path: Path) -> pl.DataFrame:
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{path.name}: {first_line(error)}. Give each key one type of value."
        ) from None


def _check_depth(text: bytes, name: str, line: int) -> None:
    """Polars overflows its stack, and ends the process, on a few hundred levels."""
    if text.count(b"{") + text.count(b"[") <= MAX_JSON_DEPTH:
        return
    brackets = np.frombuffer(_NO_BRACKET.sub(b"", text), np.uint8)
    if np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0) > MAX_JSON_DEPTH:
        raise InputError(
            f"{name}, line {line}: the JSON is nested over {MAX_JSON_DEPTH} deep, which is the "
            "limit. Give each key one plain value."
        )


def _parse_each(texts: list[bytes], lines: np.ndarray, name: str) -> pl.DataFrame:
    """Python's parser names the faulty line, and takes the NaN that Python itself writes."""
    numbers = lines.tolist()
    rows = [_parse(text.decode(), name, line) for text, line in zip(texts, numbers, strict=True)]
    return _frame_of(rows, numbers, "line", sum(map(len, texts)), name)


def _frame_of(
    rows: list, positions: Sequence[int], unit: str, size: int, name: str
) -> pl.DataFrame:
    for row, position in zip(rows, positions, strict=True):
        if not isinstance(row, dict):
            raise InputError(
                f"{name}, {unit} {position}: {quote(row)} is not a JSON object. "
                "Give one for each row."
            )
    check_absent_cells(len(rows), len({key for row in rows for key in row}), 10 * size, name)
    return to_frame(rows, ())


def _parse(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{name}, line {line}: this is not valid JSON ({getattr(error, 'msg', error)}). "
            "Mend the line; JSON Lines needs one whole object on each."
        ) from None
