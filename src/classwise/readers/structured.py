"""Formats that carry their own column names and types: Parquet and JSON."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.readers.decoding import read_text, text_blocks
from classwise.readers.memory import to_frame
from classwise.readers.raw import RawTable, quote

_BATCH_CELLS = 4_000_000


def read_parquet(parts: list[Path], name: str, batch_rows: int | None) -> Iterator[RawTable]:
    """Yield the rows of one or more Parquet files, whole or in slices of up to `batch_rows`."""
    try:
        scans = [pl.scan_parquet(part, glob=False, hive_partitioning=False) for part in parts]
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
    except (pl.exceptions.PolarsError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as Parquet ({reason}). Save it again.") from None


def _parquet_batches(parts: list[Path], batch_rows: int) -> Iterator[pl.DataFrame]:
    # PyArrow decodes only the batch that is asked for; Polars reads ahead by whole row groups.
    from pyarrow.parquet import ParquetFile

    for part in parts:
        with ParquetFile(part, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_rows):
                yield pl.DataFrame(batch)


def read_json(path: Path, encoding: str | None) -> Iterator[RawTable]:
    """Yield the rows of a JSON Lines file a block at a time, or of a JSON list of objects."""
    start = next(text_blocks(path, encoding, []))[0].lstrip()
    if not start:
        raise InputError(f"{path.name} is empty. It needs one JSON object on each line.")
    if start.startswith(b"["):
        rows = _parse(read_text(path, encoding), path.name, 1)
        yield RawTable(to_frame(rows, ()), path.name, folder=path.parent, typed=False)
        return
    # A key may first appear, or change its type, on any line, so a first pass settles the types.
    heads = [raw.frame.clear() for raw in _json_blocks(path, encoding, None)]
    try:
        schema = pl.concat(heads, how="diagonal_relaxed").schema
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path.name}: {error}. Give each key one type of value.") from None
    yield from _json_blocks(path, encoding, schema)


def _json_blocks(path: Path, encoding: str | None, schema: pl.Schema | None) -> Iterator[RawTable]:
    line = 1
    for block, _ in text_blocks(path, encoding, []):
        texts = block.splitlines()
        filled = [at for at, text in enumerate(texts) if text.strip()]
        if filled:
            frame = _json_frame([texts[at] for at in filled], np.add(filled, line), path, schema)
            lines = np.add(filled, line)
            yield RawTable(frame, path.name, (), path.parent, lines, "line", typed=False)
        line += len(texts)


def _json_frame(
    texts: list[bytes], lines: np.ndarray, path: Path, schema: pl.Schema | None
) -> pl.DataFrame:
    try:
        return pl.read_ndjson(b"\n".join(texts), schema=schema, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Python's parser names the faulty line, and takes the NaN that Python itself writes.
        rows = [_parse(text.decode(), path.name, at) for text, at in zip(texts, lines, strict=True)]
    for row, at in zip(rows, lines, strict=True):
        if not isinstance(row, dict):
            raise InputError(
                f"{path.name}, line {at}: {quote(row)} is not a JSON object. Put one on each line."
            )
    frame = to_frame(rows, ())
    if schema is None:
        return frame
    return pl.concat([pl.DataFrame(schema=schema), frame], how="diagonal_relaxed")


def _parse(text: str, name: str, line: int) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{name}, line {line}: this is not valid JSON ({getattr(error, 'msg', error)}). "
            "Mend the line; JSON Lines needs one whole object on each."
        ) from None
