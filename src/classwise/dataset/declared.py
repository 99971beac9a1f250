"""Reading columns with `--missing` and `--special`, and with the special codes that are found."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.declared_missing import blank_columns, plain_number, without_missing
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.kinds import infer_columns, map_columns
from classwise.columns.special_codes import find_codes, may_have_codes, show_code
from classwise.dataset.labels import select_columns
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import list_some, quote

Values = str | float | Sequence[str | float] | Mapping[str, Any] | None

_NONE = "none"
_MAX_NAMED_COLUMNS = 30


@dataclass(frozen=True)
class Declared:
    """The values that an option gives for every column, and for single columns."""

    everywhere: tuple[str, ...]
    by_column: dict[str, tuple[str, ...]]

    @staticmethod
    def parse(raw: RawTable, given: Values, option: str) -> "Declared":
        """Read a dict from column to values, or texts of the form VALUES or COLUMN=VALUES.

        >>> raw = RawTable(pl.DataFrame({"pay": [1]}))
        >>> Declared.parse(raw, ["n.d.,999", "pay=-1,-2"], "--missing")
        Declared(everywhere=('n.d.', '999'), by_column={'pay': ('-1', '-2')})
        """
        everywhere, by_column = list[str](), dict[str, tuple[str, ...]]()
        for column, values in _pairs(raw, given):
            if column is None:
                everywhere += values
                continue
            if not values:
                raise InputError(f"{option} has no value for {column!r}. Give COLUMN=VALUES.")
            for name in select_columns(raw, column, option):
                by_column[name] = (*by_column.get(name, ()), *values)
        return Declared(tuple(dict.fromkeys(everywhere)), by_column)

    def of(self, name: str) -> tuple[str, ...]:
        """Return the values for a column."""
        if name not in self.by_column:
            return self.everywhere
        return tuple(dict.fromkeys((*self.everywhere, *self.by_column[name])))

    def of_labels(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the values for the target, whose classes are often numbers such as 0 or -1."""
        words = [text for text in self.everywhere if plain_number(text) is None]
        return (*words, *(text for name in names for text in self.by_column.get(name, ())))


def _texts(values: Any) -> list[str]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    texts = (str(value).strip() for value in (values if is_list else [values]) if value is not None)
    return [text for text in texts if text]


def _pairs(raw: RawTable, given: Values) -> Iterator[tuple[str | None, list[str]]]:
    """Yield each column, or None for all, with its values."""
    if isinstance(given, Mapping):
        yield from ((str(name), _texts(values)) for name, values in given.items() if _texts(values))
        return
    for text in _texts(given):
        name, equals, rest = text.partition("=")
        # A column's name may have a comma.
        is_name = equals and name in raw.frame.columns
        first, *others = (rest if is_name else text).split(",")
        column = None
        for part in [f"{name}={first}" if is_name else first, *others]:
            if "=" in part:
                column, _, part = (piece.strip() for piece in part.partition("="))
            yield column, _texts(part)


def read_columns(
    raw: RawTable, names: list[str], kinds: Mapping[str, str], missing: Values, special: Values
) -> list[ParsedColumn]:
    """Give each named column a kind, its blanks and its special codes, and parse it."""
    declared_blanks, codes = Declared.parse(raw, missing, "--missing"), _parse_special(raw, special)
    blanks = {name: declared_blanks.of(name) for name in names}
    columns = infer_columns(blank_columns(raw, blanks), names, kinds)

    def as_declared(parsed: ParsedColumn) -> ParsedColumn:
        name = parsed.column.name
        if parsed.column.kind not in ("number", "category") and name in codes.by_column:
            raise InputError(
                f"--special names {name!r}, a {parsed.column.kind} column. It takes columns of "
                "numbers; for cells that are blanks, use --missing."
            )
        if blanks[name]:
            values = without_missing(parsed.values, blanks[name])
            column = replace(parsed.column, missing=(*parsed.column.missing, *blanks[name]))
            column = replace(column, always_filled=column.always_filled and not values.has_nulls())
            parsed = _with_range(replace(parsed, column=column, values=values))
        return (
            _with_codes(parsed, codes.of(name), raw) if parsed.column.kind == "number" else parsed
        )

    columns = map_columns(as_declared, columns, raw.frame.height)
    in_table = sorted({code for parsed in columns for code in parsed.column.special})
    return [_with_unseen_codes(parsed, in_table) for parsed in columns]


def _parse_special(raw: RawTable, special: Values) -> Declared:
    codes = Declared.parse(raw, special, "--special")
    for texts in (codes.everywhere, *codes.by_column.values()):
        for text in texts:
            if text.lower() != _NONE and plain_number(text) is None:
                raise InputError(
                    f"--special has {quote(text)}, which is not a number. Give numbers such as "
                    "-9,-8, or none; for words that stand for a blank, use --missing."
                )
    return codes


def _with_codes(parsed: ParsedColumn, texts: tuple[str, ...], raw: RawTable) -> ParsedColumn:
    """Set a column's codes. A declared one that no row has can have no effect, so it is a blank."""
    column = parsed.column
    if column.low is None or column.high is None:
        return parsed
    if not texts and not may_have_codes(column.low, column.high):
        return parsed
    numbers = parsed.values.to_numpy()
    declared = [number for number in map(plain_number, texts) if number is not None]
    is_float32 = raw.frame[column.name].dtype == pl.Float32
    stored = np.array(declared, np.float32 if is_float32 else np.float64)
    occurs = np.isin(stored, numbers)
    unseen = [show_code(code) for code, seen in zip(declared, occurs, strict=True) if not seen]
    is_searched = _NONE not in map(str.lower, texts)
    found = find_codes(numbers[~np.isin(numbers, stored)]) if is_searched else []
    if not declared and not found:
        return parsed
    codes = tuple(sorted({*stored[occurs].tolist(), *found}))
    column = replace(column, special=codes, missing=(*column.missing, *unseen))
    return _with_range(replace(parsed, column=column))


def _with_unseen_codes(parsed: ParsedColumn, in_table: list[float]) -> ParsedColumn:
    """Make blanks of the table's other codes, which new rows may have in a column with codes."""
    column = parsed.column
    if not column.special or column.low is None or column.high is None:
        return parsed
    low = min(column.low, 0) if column.special[0] < column.low else -np.inf
    high = max(column.high, 0) if column.special[-1] > column.high else np.inf
    unseen = [show_code(x) for x in in_table if x not in column.special and not low <= x <= high]
    missing = tuple(dict.fromkeys((*column.missing, *unseen)))
    return replace(parsed, column=replace(column, missing=missing))


def _with_range(parsed: ParsedColumn) -> ParsedColumn:
    """Narrow the training range to the values that are neither blanks nor codes."""
    column = parsed.column
    if column.low is None:
        return parsed
    numbers = parsed.values.to_physical().drop_nulls().to_numpy()
    if not len(quantities := numbers[~np.isin(numbers, column.special)]):
        return parsed
    scale = 1e6 if column.kind == "date" else 1
    low, high = float(quantities.min()) / scale, float(quantities.max()) / scale
    return replace(parsed, column=replace(column, low=low, high=high))


def _columns_by_code(columns: Iterable[Column]) -> Iterator[tuple[str, str]]:
    """Yield, as text, each group of codes that the same columns have, and those columns."""
    names: dict[float, list[str]] = {}
    for column in columns:
        for code in column.special:
            names.setdefault(code, []).append(repr(column.name))
    groups: dict[tuple[str, ...], list[str]] = {}
    for code in sorted(names):
        groups.setdefault(tuple(names[code]), []).append(show_code(code))
    for shared, codes in groups.items():
        yield ", ".join(codes), list_some(list(shared), _MAX_NAMED_COLUMNS)


def describe_codes(columns: Iterable[Column]) -> list[str]:
    """Return a note that names the columns' special codes, if they have any."""
    where = "; ".join(f"{codes} in {names}" for codes, names in _columns_by_code(columns))
    if not where:
        return []
    return [
        f"Special codes, each read as a case of its own and not as a quantity: {where}. "
        "--special none stops finding them, and --missing reads one as a blank."
    ]


def describe_escapes(columns: Iterable[Column], constrained: Collection[str]) -> list[str]:
    """Return a note that names the codes for which a monotonic constraint does not hold."""
    groups = _columns_by_code(column for column in columns if column.name in constrained)
    where = "; ".join(f"{codes} in {names}" for codes, names in groups)
    if not where:
        return []
    return [
        "--increasing and --decreasing hold for quantities. These special codes are outside "
        f"them, each with an effect of its own: {where}."
    ]
