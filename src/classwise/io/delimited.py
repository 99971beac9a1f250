"""CSV and its relatives, read a block of lines at a time with every cell as text.

Polars parses a block whose quotes are regular and whose rows all have the header's width. It pads
short rows silently and is undefined on stray quotes, so both are checked here first, and any other
block is split by `Dialect.rows`. Reading whole and streaming use the same blocks.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import text_blocks
from classwise.io.dialect import Dialect, find_dialect, from_r
from classwise.io.header import SAMPLE_ROWS, find_header, may_repeat_header, remove_non_data
from classwise.io.limits import check_absent_cells, check_cell_lengths
from classwise.io.ragged import RowFitter, note_ragged_rows
from classwise.io.raw import RawTable, ReadOptions

_SEPARATOR_LINE = re.compile(rb'"?sep=(.)"?(?:\r\n|\n|\r)')
_SAMPLE_BYTES = 1 << 16
_MIN_SAMPLE_LINES = 25
_NEWLINE, _RETURN = 10, 13
_ZLIB_HEADERS = (b"x^", b"x\x01", b"x\xda")
_MANY_COLUMNS = 20
# Polars takes kilobytes for each column of a block, so a wide table's blocks are joined.
_WIDE, _COLUMN_BYTES = 4_000, 1_000


@dataclass(frozen=True)
class _ParsedBlock:
    """A block's rows, the line of each counted from 0, and what is left for the next block."""

    rows: pl.DataFrame | list[list[str]]
    lines: np.ndarray
    n_lines: int
    rest: bytes


def read_delimited(path: Path, options: ReadOptions, expected: Sequence[str]) -> Iterator[RawTable]:
    """Yield the rows of a delimited text file, a few megabytes at a time."""
    notes: list[str] = []
    blocks = text_blocks(path, options.encoding, notes)
    head, last = next(blocks)
    line, separator = 1, options.separator
    if declared := _SEPARATOR_LINE.match(head):
        head, line, separator = head[declared.end() :], 2, separator or declared[1].decode()
    sample = _sample(head, path.name)
    dialect = find_dialect(sample, separator)
    rows = list(islice(dialect.rows(sample), SAMPLE_ROWS))
    header = find_header([cells for _, cells, _ in rows], expected, path.name, from_r(sample))
    notes += header.notes
    above = sample[: rows[header.start - 1][2]].encode() if header.start else b""
    line += len(above.splitlines())
    rest, joiner = b"", dialect.separator or ","
    fitter = RowFitter(header.names, joiner)
    for block, final in chain([(head[len(above) :], last)], blocks):
        block = rest + block
        if (
            not final
            and len(header.names) > _WIDE
            and len(block) < _COLUMN_BYTES * len(header.names)
        ):
            rest = block
            continue
        if final and block.endswith((b"\n\n", b"\n\r\n")):
            block = block.rstrip(b"\r\n")
        parsed = _parse_with_polars(block, dialect, header.names, final)
        parsed = parsed or _parse_in_python(block, dialect, len(header.names), final, path.name)
        if isinstance(parsed.rows, pl.DataFrame):
            raw = RawTable(parsed.rows, lines=parsed.lines + line)
        else:
            raw = fitter.fit(parsed.rows, (parsed.lines + line).tolist())
        raw = replace(raw, name=path.name, notes=(*notes, *raw.notes), folder=path.parent)
        raw = replace(raw, unit="line", typed=False, separator=joiner)
        check_cell_lengths(raw)
        repeatable = header.cells if may_repeat_header(block, header.cells) else ()
        yield note_ragged_rows(remove_non_data(raw, repeatable, final))
        notes.clear()
        line, rest = line + parsed.n_lines, parsed.rest


def _sample(head: bytes, name: str) -> str:
    if head.count(0, 0, 2000) > 20 or head.startswith((b"%PDF", b"PK\x03\x04", b"PAR1")):
        raise InputError(
            f"{name} is not a text table. Give it the extension of its format, such as .xlsx, "
            ".parquet, .dta or .sav. UTF-16 with no byte-order mark needs "
            "--encoding utf-16-le."
        )
    end = 0
    for _ in range(_MIN_SAMPLE_LINES):
        end = head.find(b"\n", end) + 1 or len(head)
    return head[: head.find(b"\n", max(end - 1, _SAMPLE_BYTES)) + 1 or None].decode()


def _parse_with_polars(
    block: bytes, dialect: Dialect, names: list[str], final: bool
) -> _ParsedBlock | None:
    """Parse a block with Polars, or return None if that might not give the true rows."""
    separator = dialect.separator
    if separator is None or separator == " " or not separator.isascii() or not block:
        return None
    data = np.frombuffer(block, np.uint8)
    # Polars would decompress a block that starts like a zlib stream, and pad any number of rows.
    n_cells = np.count_nonzero(data == _NEWLINE) * len(names) if len(names) > _MANY_COLUMNS else 0
    if n_cells > 2 * len(data) or block.startswith(_ZLIB_HEADERS):
        return None
    quotes = np.empty(0, np.intp)
    if dialect.quote.encode() in block:
        quotes = np.flatnonzero(data == ord(dialect.quote))
    end = len(block)
    while len(quotes) % 2 and not final:
        end = block.rfind(b"\n", 0, quotes[-1]) + 1
        quotes = quotes[: np.searchsorted(quotes, end)]
    data = data[:end]
    if not end or not _quotes_are_regular(data, quotes, separator) or _has_lone_return(block, data):
        return None
    try:
        frame = pl.read_csv(
            block[:end],
            has_header=False,
            separator=separator,
            quote_char=dialect.quote if len(quotes) else None,
            schema=dict.fromkeys(names, pl.String),
            null_values="" if (np.diff(quotes)[::2] == 1).any() else None,
        )
    except pl.exceptions.PolarsError:
        return None
    # Polars refuses long rows, so the right total of separators means that none was short.
    if frame.to_series(-1).has_nulls():
        marks = data == ord(separator)
        inside = np.add.reduceat(marks, quotes, dtype=np.intp)[::2].sum() if len(quotes) else 0
        if np.count_nonzero(marks) - inside != frame.height * (frame.width - 1):
            return None
    lines = np.arange(frame.height)
    n_lines = int(np.count_nonzero(data[:-1] == _NEWLINE)) + 1 if len(quotes) else frame.height
    if n_lines != frame.height:
        outside = np.searchsorted(quotes, np.flatnonzero(data[:-1] == _NEWLINE)) % 2 == 0
        lines = np.append(0, np.flatnonzero(outside) + 1)
    return _ParsedBlock(frame, lines, n_lines, block[end:]) if len(lines) == frame.height else None


def _quotes_are_regular(data: np.ndarray, quotes: np.ndarray, separator: str) -> bool:
    """Tell whether every pair of quotes opens at a cell's start and closes at its end."""
    if len(quotes) % 2 or not len(quotes):
        return not len(quotes)
    is_boundary = np.zeros(256, bool)
    is_boundary[[ord(separator), _NEWLINE, _RETURN, data[quotes[0]]]] = True
    # At either end of the block, clipping lands on the quote itself, which counts as a boundary.
    before = data.take(quotes[::2] - 1, mode="clip")
    after = data.take(quotes[1::2] + 1, mode="clip")
    return bool(is_boundary[before].all() and is_boundary[after].all())


def _has_lone_return(block: bytes, data: np.ndarray) -> bool:
    if b"\r" not in block:
        return False
    return bool((data.take(np.flatnonzero(data == _RETURN) + 1, mode="clip") != _NEWLINE).any())


def _parse_in_python(
    block: bytes, dialect: Dialect, width: int, final: bool, table: str
) -> _ParsedBlock:
    """Split a block row by row."""
    text, rows, lines, end = block.decode(), [], [], 0
    for line, cells, end in dialect.rows(text, width, final):  # noqa: B007
        rows.append(cells)
        lines.append(line)
        check_absent_cells(len(rows), width, len(block), table)
    rest = text[end:].encode()
    n_lines = len(block[: len(block) - len(rest)].splitlines())
    return _ParsedBlock(rows, np.array(lines, np.int64), n_lines, rest)
