"""Inferring how a training column writes its numbers, and parsing it."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from classwise.columns import format_evidence
from classwise.columns.column import Column, unparsed_rows
from classwise.columns.durations import SECONDS_IN, parse_duration, unit_for
from classwise.columns.format_inference import ParsedColumn, find_decimal_mark, kind_option
from classwise.columns.markers import MISSING_OR_PLACEHOLDER
from classwise.columns.normalization import normalized_text
from classwise.columns.numbers import SYMBOLS, are_plain, common_unit, parse_numbers_in_bulk
from classwise.columns.quantities import are_bins, parse_interval
from classwise.messages import quote

_MAX_BINS = 1_000
_ZERO_PADDED = re.compile(r"(?<![0-9.,:])0[0-9]{2}")


def infer_numbers(
    cells: pl.Series, sample: list[str], mark: str | None, table_mark: str | None
) -> ParsedColumn:
    """Parse with the given decimal `mark`, or the column's own, or else that of its table."""
    unit, ambiguous, notes = common_unit(sample), None, []
    if mark is None:
        mark, ambiguous = find_decimal_mark(sample, unit)
    if cells.dtype == pl.String and (ambiguous or (mark is None and table_mark == ",")):
        mark, ambiguous = find_decimal_mark(format_evidence.cells_with_marks(cells), unit)
    column = Column(cells.name, "number", decimal=mark or table_mark or ".", unit=unit)
    if ambiguous and not mark and (table_mark != "." or "," in ambiguous):
        other = "point" if column.decimal == "," else "comma"
        notes.append(
            f"Column {cells.name!r}: {quote(ambiguous)} could have a decimal point or comma, and "
            f"is read as '{column.parse_cell(ambiguous):.10g}'. For the other reading, set "
            f"--kind {kind_option(cells.name, 'number:' + other)}."
        )
    if cells.dtype != pl.String:
        values, unreadable = column.parse(cells)
        return ParsedColumn(column, values, (), unreadable)
    values = parse_numbers_in_bulk(cells, column.decimal, formatted=False)
    if not len(rows := unparsed_rows(cells, values)):
        return ParsedColumn(column, values, tuple(notes))
    written = cells if len(rows) == len(cells) else cells.gather(rows)
    column = replace(column, symbols=_symbols(written, sample))
    if ":" in (column.symbols or "") and not unit:
        column = replace(column, unit="hours")
    parsed, unreadable = column.parse(written)
    if "%" in (column.symbols or "") and _omits_percent_sign(values, written, parsed):
        column = replace(column, unit="%")
        parsed, unreadable = column.parse(written)
    values = parsed if written is cells else values.scatter(rows, parsed)
    return ParsedColumn(column, values, tuple(notes), rows[unreadable], rows)


def _symbols(cells: pl.Series, sample: list[str]) -> str:
    """Return those of `SYMBOLS` that any cell has. Mostly, the sample shows them all."""
    found = set(SYMBOLS).intersection("".join(sample))
    others = "".join(symbol for symbol in SYMBOLS if symbol not in found)
    if others and (has_other := cells.str.contains(f"[{others}]")).any():
        found |= set(others).intersection("".join(cells.filter(has_other).unique()))
    return "".join(sorted(found))


def _omits_percent_sign(bare: pl.Series, written: pl.Series, parsed: pl.Series) -> bool:
    """Tell whether the bare numbers among cells such as `75%` are like 75, and not like 0.75."""
    if not bare.count():
        return False
    fractions = parsed.filter(written.str.contains("%", literal=True))
    sizes = [np.abs(part.drop_nulls().to_numpy()) for part in (bare, fractions)]
    sizes = [size[size > 0] for size in sizes]
    return all(map(len, sizes)) and np.median(sizes[0]) > 10 * np.median(sizes[1])


def infer_durations_or_ranges(
    cells: pl.Series, sample: list[str], mark: str | None
) -> ParsedColumn | None:
    """Parse a column of text that holds ranges, or durations in more than one spelling."""
    if not sample or are_plain(sample) or max(map(len, sample)) > 100:
        return None
    decimal, texts = mark or ".", [normalized_text(cell) for cell in set(sample)]
    unit = _duration_unit(texts, decimal) or common_unit([_last_term(cell) for cell in sample])
    intervals = [parse_interval(cell, decimal, unit) for cell in set(sample)]
    known = [interval for interval in intervals if interval]
    if len(known) <= 0.7 * len(intervals):
        return None
    if any(0 < high - low < np.inf for low, high in known) and _are_all_bins(cells, decimal, unit):
        notation = "range"
    elif unit in SECONDS_IN and not common_unit(sample):
        notation = "duration"
    else:
        return None
    if unit in SECONDS_IN:
        unit = unit_for([normalized_text(cell) for cell in cells.drop_nulls().unique()])
    column = Column(cells.name, "number", decimal=decimal, unit=unit, notation=notation)
    column = replace(column, symbols=_symbols(cells, sample))
    values, unreadable = column.parse(cells)
    if notation == "duration" and unit in ("days", "seconds"):
        # Among several units, a bare number could be in any.
        bare = (cells.cast(pl.Float64, strict=False).abs() > 0).arg_true().to_numpy()
        values, unreadable = values.scatter(bare, None), np.union1d(unreadable, bare)
    return ParsedColumn(column, values, (), unreadable)


def _last_term(cell: str) -> str:
    return re.split(r"[-–<>]| to ", cell)[-1]


def _duration_unit(texts: list[str], decimal: str) -> str:
    """Return a unit if most texts name one. Codes such as `3d` and `4h` do not count."""
    named = [text for text in texts if not re.fullmatch(r"[0-9]+[a-z]|[^a-z]*(?:[ap]m)?", text)]
    are_durations = [
        parse_duration(text, decimal) is not None
        or not SECONDS_IN.keys().isdisjoint(re.findall("[a-z]{2,}", text))
        for text in named
    ]
    return unit_for(texts) if sum(are_durations) > 0.3 * len(texts) else ""


def _are_all_bins(cells: pl.Series, decimal: str, unit: str) -> bool:
    distinct = cells.drop_nulls().unique()
    if len(distinct) > _MAX_BINS:
        return False
    filled = [cell for cell in distinct if normalized_text(cell) not in MISSING_OR_PLACEHOLDER]
    intervals = [parse_interval(cell, decimal, unit) for cell in filled]
    is_padded = any(map(_ZERO_PADDED.search, filled))
    return not is_padded and are_bins([interval for interval in intervals if interval])
