"""Reading any source as a `RawTable`, whole or in batches."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.arff import ARFF_START, read_arff
from classwise.io.decoding import DECOMPRESSORS, text_blocks
from classwise.io.delimited import read_delimited
from classwise.io.folders import IMAGE_SUFFIXES, TEXT_SUFFIXES, list_files, read_documents
from classwise.io.in_memory import read_in_memory
from classwise.io.json_rows import read_json
from classwise.io.libsvm import LIBSVM_START, read_libsvm
from classwise.io.limits import check_width
from classwise.io.names import clean_names, has_polars_selector
from classwise.io.parquet import read_parquet
from classwise.io.raw import RawTable, ReadOptions
from classwise.io.several import Files, join_files
from classwise.io.statistical import FORMATS, read_statistical

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_TEXT_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".arff": "arff",
}
_DEFAULTS = ReadOptions()
_MAX_NOTES = 20


def read_table(
    source: Any, options: ReadOptions = _DEFAULTS, expected: Sequence[str] = ()
) -> RawTable:
    """Read a file, folder, frame, array, dict or list of dicts, keeping the cells as saved.

    Parameters
    ----------
    source : path or table
        What to read. A `RawTable` is returned as it is.
    options : ReadOptions
        The encoding, separator and sheet, where the user gave them.
    expected : sequence of str
        Known column names. They identify the header and the sheet, and name an array's columns.

    Examples
    --------
    >>> read_table({"age": 41, "city": "Oslo"}).frame.rows()
    [(41, 'Oslo')]
    """
    return concatenate(list(read_chunks(source, options, expected, None)))


def read_batches(
    source: Any,
    options: ReadOptions = _DEFAULTS,
    expected: Sequence[str] = (),
    batch_rows: int = 100_000,
) -> Iterator[RawTable]:
    """Yield the rows of `read_table`, `batch_rows` at a time, and at least one batch.

    CSV, ARFF, JSON Lines and Parquet take bounded memory. Each note comes once, with the batch that
    was being read when it arose.

    >>> [raw.frame.height for raw in read_batches({"x": [1, 2, 3]}, batch_rows=2)]
    [2, 1]
    """
    pending: list[RawTable] = []
    for chunk in read_chunks(source, options, expected, batch_rows):
        pending.append(chunk)
        if sum(raw.frame.height for raw in pending) <= batch_rows:
            continue
        raw = concatenate(pending)
        lines = raw.line_numbers()
        while raw.frame.height > batch_rows:
            yield replace(raw, frame=raw.frame.head(batch_rows), lines=lines[:batch_rows])
            lines = lines[batch_rows:]
            raw = replace(raw, frame=raw.frame.slice(batch_rows), lines=lines, notes=())
        pending = [replace(raw, ragged={n: k for n, k in raw.ragged.items() if n >= lines[0]})]
    yield concatenate(pending)


def concatenate(chunks: list[RawTable]) -> RawTable:
    """Return chunks of one source as one table."""
    if len(chunks) == 1:
        return chunks[0]
    notes = [note for raw in chunks for note in raw.notes]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more such notes are not shown."]
    return replace(
        chunks[0],
        frame=pl.concat([raw.frame for raw in chunks], how="vertical_relaxed", rechunk=False),
        typed=all(raw.typed for raw in chunks),
        notes=tuple(notes),
        lines=np.concatenate([raw.line_numbers() for raw in chunks]),
        ragged={line: cells for raw in chunks for line, cells in raw.ragged.items()},
    )


def take_rows(raw: RawTable, keep: np.ndarray) -> RawTable:
    """Return the marked rows, holding nothing about the others."""
    raw = raw.filter(keep)
    lines = raw.line_numbers()
    return replace(raw, ragged={int(lines[row]): n for row, n in raw.ragged_rows().items()})


def read_chunks(
    source: Any, options: ReadOptions, expected: Sequence[str], batch_rows: int | None
) -> Iterator[RawTable]:
    """Yield a source in the chunks that its reader gives; Parquet in at most `batch_rows` rows."""
    chunks: Iterable[RawTable]
    if isinstance(source, RawTable):
        chunks = [source]
    elif isinstance(source, Files):
        chunks = _read_files(source, options, expected, batch_rows)
    elif isinstance(source, str | os.PathLike):
        _check_readable(path := Path(source).expanduser())
        chunks = _read_path(path.absolute(), options, expected, batch_rows)
    else:
        chunks = [read_in_memory(source, expected)]
    for raw in chunks:
        check_width(raw.frame.width, raw.name)
        yield with_plain_names(raw)


def with_plain_names(raw: RawTable) -> RawTable:
    """Rename the columns whose names Polars would take for patterns."""
    if not has_polars_selector(raw.frame.columns):
        return raw
    frame = raw.frame.clone()
    frame.columns = clean_names(frame.columns, raw.name)
    return replace(raw, frame=frame)


def parquet_files(path: Path) -> list[Path]:
    """Return a Parquet file itself, or a folder's if they are a third of its files; else none."""
    files = list_files(path) if path.is_dir() else [path]
    parts = [file for file in files if file.suffix.lower() in _PARQUET]
    return parts if len(parts) * 3 >= len(files) else []


def _read_files(
    files: Files, options: ReadOptions, expected: Sequence[str], batch_rows: int | None
) -> Iterable[RawTable]:
    seen = set()
    for path in files.paths:
        _check_readable(path)
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice. Give each file once.")
        seen.add(path.resolve())
    if all(text_format(path, options) == "libsvm" for path in files.paths):
        return read_libsvm(files.paths, files.name, options.encoding, expected)
    each = (read_chunks(path, options, expected, batch_rows) for path in files.paths)
    return join_files(each, files.name)


def _read_path(
    path: Path, options: ReadOptions, expected: Sequence[str], batch_rows: int | None
) -> Iterable[RawTable]:
    if path.is_dir():
        if parts := parquet_files(path):
            return read_parquet(parts, path, path.name, batch_rows)
        return [read_documents(path, list_files(path), path.name, options.encoding)]
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        from classwise.io.excel import read_workbook

        return [read_workbook(path, options.sheet, expected)]
    if options.sheet is not None:
        raise InputError(f"{path.name} is not a workbook, so it has no sheets. Leave out --sheet.")
    if suffix in _PARQUET:
        return read_parquet([path], path.parent, path.name, batch_rows)
    if suffix in FORMATS:
        return [read_statistical(path, options.encoding)]
    if suffix in IMAGE_SUFFIXES or _is_single_document(path, options, expected):
        return [read_documents(path.parent, [path], path.name, options.encoding)]
    match text_format(path, options):
        case "json":
            return read_json(path, options.encoding)
        case "arff":
            return read_arff(path, options.encoding)
        case "libsvm":
            return read_libsvm([path], path.name, options.encoding, expected)
    return read_delimited(path, options, expected)


def text_format(path: Path, options: ReadOptions) -> str | None:
    """Name a text file's format by its extension or, as libsvm files often have none, its start."""
    suffix = path.suffix.lower()
    if suffix in (*WORKBOOKS, *_PARQUET, *FORMATS):
        return None
    named = _TEXT_FORMATS.get(Path(path.stem).suffix.lower() if suffix in DECOMPRESSORS else suffix)
    if named or options.separator or not path.is_file():  # A pipe can be read only once.
        return named
    start = next(text_blocks(path, options.encoding, []))[0]
    return "arff" if ARFF_START.match(start) else "libsvm" if LIBSVM_START.match(start) else None


def _is_single_document(path: Path, options: ReadOptions, expected: Sequence[str]) -> bool:
    """Tell a document from a table: the model reads only `text`, and no header names it."""
    if path.suffix.lower() not in TEXT_SUFFIXES or list(expected) != ["text"]:
        return False
    first_line = next(text_blocks(path, options.encoding, []))[0].partition(b"\n")[0]
    return not re.search(rb'(?i)(^|[,;\t|])"?text"?([,;\t|\r]|$)', first_line)


def _check_readable(path: Path) -> None:
    if not os.access(path, os.F_OK):
        nearby = get_close_matches(path.name, [file.name for file in path.parent.glob("*")], n=1)
        remedy = f"Did you mean {nearby[0]!r}?" if nearby else "Check the path."
        raise InputError(f"{path} does not exist. {remedy}")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read. Check its permissions.")
