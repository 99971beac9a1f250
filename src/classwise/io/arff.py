"""Weka's ARFF, dense or sparse, read a block of lines at a time.

Cells stay text, as in a CSV file, except for dates, whose format the header gives. SciPy's reader
takes neither sparse rows nor strings, and liac-arff is no longer maintained and takes no dates.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import text_blocks
from classwise.io.limits import check_cell_lengths, check_sparse_cells, check_width
from classwise.io.names import clean_names
from classwise.io.ragged import RowFitter, note_ragged_rows
from classwise.io.raw import RawTable
from classwise.messages import quote

ARFF_START = re.compile(rb"(?i)(?:\s++|%[^\r\n]*+)*+@relation\b")
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)\s*(.*)")
_CELL = re.compile(rf"(?:^|,)\s*+((?:{_QUOTED})(?=\s*+(?:,|$))|[^,]*+)")
_SPARSE_CELL = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,]++)\s*+(?:,|$)|(.+)")
_COMMENT = re.compile(rf"({_QUOTED}|\\.)|(?<!\S)%.*")
_WEIGHT = re.compile(r",\s*+\{[\d.eE+\-\s]++\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMBERS = ("numeric", "real", "integer")
# The fields of Java's SimpleDateFormat, as strptime spells them.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%3f",
    "a": "%p", "EEE": "%a", "EEEE": "%A",
}  # fmt: skip


@dataclass(frozen=True)
class _Attribute:
    """A declared column. `omitted` is the value of a cell that a sparse row leaves out."""

    name: str
    nominal: bool = False
    omitted: str = ""
    date_format: str | None = None


def read_arff(path: Path, encoding: str | None) -> Iterator[RawTable]:
    """Yield the rows of an ARFF file, with its nominal attributes declared as categories."""
    notes: list[str] = []
    lines = _lines(path, encoding, notes)
    attributes = _read_header(lines, path.name)
    names = clean_names([attribute.name for attribute in attributes], path.name)
    kinds = {name: "category" for name, a in zip(names, attributes, strict=True) if a.nominal}
    omitted, fitter = [attribute.omitted for attribute in attributes], RowFitter(names, ",")
    n_rows = n_bytes = 0
    size = 1 + 500_000 // len(names)
    for block in chain([list(islice(lines, size))], iter(lambda: list(islice(lines, size)), [])):
        n_rows, n_bytes = n_rows + len(block), n_bytes + sum(len(text) for _, text in block)
        check_sparse_cells(n_rows, len(names), n_bytes, path.name)
        rows = [_row(text, omitted, f"{path.name}, line {line}") for line, text in block]
        raw = fitter.fit(rows, [line for line, _ in block])
        raw = replace(raw, name=path.name, notes=(*notes, *raw.notes), folder=path.parent)
        raw = replace(raw, unit="line", typed=False, kinds=kinds)
        check_cell_lengths(raw)
        yield note_ragged_rows(_with_dates(raw, attributes))
        notes.clear()


def _lines(path: Path, encoding: str | None, notes: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines that hold more than a comment, with their numbers."""
    blocks = (block.splitlines() for block, _ in text_blocks(path, encoding, notes))
    for number, line in enumerate(chain.from_iterable(blocks), 1):
        text = line.decode()
        if text := (_COMMENT.sub(r"\1", text) if "%" in text else text).strip():
            yield number, text


def _read_header(lines: Iterator[tuple[int, str]], table: str) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line, text in lines:
        if text.lower() == "@data" and attributes:
            return attributes
        if not text.lower().startswith("@relation"):
            attributes.append(_attribute(text, f"{table}, line {line}"))
            check_width(len(attributes), table)
    raise InputError(f"{table} has no @data line. An ARFF file needs one, under its attributes.")


def _attribute(text: str, where: str) -> _Attribute:
    if declared := _ATTRIBUTE.fullmatch(text):
        name, kind = _unquote(declared[1]), declared[2].lower()
        if kind.startswith("{"):
            return _Attribute(name, nominal=True, omitted=_cells(declared[2][1:-1])[0])
        if kind in _NUMBERS:
            return _Attribute(name, omitted="0")
        if kind in ("string", "date"):
            pattern = _unquote(declared[3]) if kind == "date" else ""
            return _Attribute(name, date_format=_strptime_format(pattern))
    raise InputError(
        f"{where}: {quote(text)} is not a numeric, nominal, string or date @attribute. "
        "Mend the line, or save the table as CSV."
    )


def _strptime_format(pattern: str) -> str | None:
    """Translate a date pattern, or return None to have the cells read as those of a CSV file."""
    parts = []
    for part in re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", pattern):
        if part[2] and part[0] not in _DATE_FIELDS:
            return None
        parts.append(_DATE_FIELDS.get(part[0]) or (part[1] or part[0]).replace("%", "%%"))
    return "".join(parts) if "%d" in parts and ("%Y" in parts or "%y" in parts) else None


def _unquote(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] in "'\"":
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
    return "" if cell == "?" else cell


def _cells(text: str) -> list[str]:
    if "'" in text or '"' in text:
        return list(map(_unquote, _CELL.findall(" " + text)))
    return ["" if cell == "?" else cell for cell in map(str.strip, text.split(","))]


def _row(text: str, omitted: list[str], where: str) -> list[str]:
    if text[-1] == "}" and _WEIGHT.search(text):
        raise InputError(
            f"{where}: the row ends with a weight in braces. Make the weights an attribute, and "
            "name it with --weight."
        )
    if text[0] != "{":
        # Weka also takes tabs and spaces between the cells.
        return _cells(text) if "," in text else _spaced_cells(text, len(omitted))
    row = omitted.copy()
    for index, cell, other in _SPARSE_CELL.findall(text[1:].removesuffix("}").strip()):
        if other or int(index) >= len(row) or text[-1] != "}":
            raise InputError(
                f"{where}: {quote(text)} is not a sparse row of {len(row):,} attributes. "
                "Write it as {index value, ...}, counting from 0."
            )
        row[int(index)] = _unquote(cell)
    return row


def _spaced_cells(text: str, width: int) -> list[str]:
    return list(map(_unquote, re.findall(rf"{_QUOTED}|\S+", text) if width > 1 else [text]))


def _with_dates(raw: RawTable, attributes: list[_Attribute]) -> RawTable:
    columns = []
    for cells, attribute in zip(raw.frame, attributes, strict=True):
        if attribute.date_format is None:
            continue
        try:
            dates = cells.str.to_datetime(attribute.date_format, time_unit="us", strict=False)
        except pl.exceptions.PolarsError:  # Polars refuses some formats, such as an hour alone.
            continue
        for row in (dates.is_null() & cells.is_not_null()).arg_true().head(1):
            raise InputError(
                f"{raw.name}, {raw.where(row)}: {quote(cells[row])} in column {cells.name!r} is "
                "not in the date format of its @attribute. Mend the cell or the format."
            )
        columns.append(dates)
    return replace(raw, frame=raw.frame.with_columns(columns))
