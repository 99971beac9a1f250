"""What differs between databases: limits, literals, functions, and reading a column.

Names and texts are quoted by SQLGlot. The rest is written here, since a transpiler keeps the syntax
but not the arithmetic. PostgreSQL's expressions are those that DuckDB also runs, so that they can
be checked without a server.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from typing import ClassVar

from sqlglot import exp

from classwise.columns.column import Column
from classwise.columns.zones import clock_of
from classwise.export.backend import Unexportable

_BLANKS = ("", "?", "na", "n/a", "null", "nan", "-nan", "inf", "-inf", "infinity", "-infinity")
_WIDE_SPACES = "\xa0\u202f\u3000"  # No-break, narrow no-break, and ideographic.
_TEXT_TYPES = "('text', 'varchar', 'character', 'character varying')"
_EXACT_DIGITS = 15
_LARGEST = 1e308


class Dialect:
    """Standard SQL, as DuckDB and PostgreSQL both read it."""

    name: ClassVar[str]
    title: ClassVar[str]
    max_columns = 1_600
    max_characters = 16_000_000
    max_nesting = 200
    has_float32 = True
    max_tree_columns = 0  # Up to so many trees each get a column, and are then added up.
    has_lists = False  # Whether a large product is written with `LIST_DOT_PRODUCT`.
    fence = ""  # Ends a step, so that it is computed once, and not again at each use.
    functions: ClassVar[dict[str, str]] = {
        "add": "({0} + {1})",
        "subtract": "({0} - {1})",
        "multiply": "({0} * {1})",
        "divide": "({0} / {1})",
        "minimum": "LEAST({0}, {1})",
        "maximum": "GREATEST({0}, {1})",
        "power": "POWER({0}, {1})",
        "abs": "ABS({0})",
        "floor": "FLOOR({0})",
        "sqrt": "SQRT({0})",
        "square": "POWER({0}, 2)",
        "exp": "EXP({0})",
        "log": "LN({0})",
        "sin": "SIN({0})",
        "narrow": "CAST(CAST({0} AS REAL) AS DOUBLE PRECISION)",
        "finite": "CASE WHEN ABS({0}) < 1e308 THEN {0} END",
        "whole": "CAST({0} AS BIGINT)",
        "real": "CAST({0} AS DOUBLE PRECISION)",
        "less": "({0} < {1})",
        "at_least": "({0} >= {1})",
        "equal": "({0} = {1})",
        "is_missing": "({0} IS NULL)",
        "where": "CASE WHEN {0} THEN {1} ELSE {2} END",
        "and": "({0} & {1})",
        "xor": "(({0} | {1}) - ({0} & {1}))",
        "shift_right": "({0} >> {1})",
        "fail": "CAST({0} AS DOUBLE PRECISION)",
    }

    def identifier(self, name: str) -> str:
        return exp.to_identifier(_without_nul(name), quoted=True).sql(self.name)

    def text(self, text: str) -> str:
        return exp.Literal.string(_without_nul(text)).sql(self.name)

    def name_key(self, name: str) -> str:
        """Return what two names share if the database takes them for one."""
        return name.encode().lower().decode()

    def operand(self, number: float) -> str:
        """Return a literal that is exactly this double once it meets another double."""
        text = repr(min(max(number, -_LARGEST), _LARGEST)).removesuffix(".0")
        # DuckDB reads a literal without an exponent as a decimal, and rounds a long one twice.
        return text if "e" in text or len(text) <= _EXACT_DIGITS else f"{text}e0"

    def double(self, number: float) -> str:
        """Return a literal whose own type is double."""
        text = self.operand(number)
        return text if "e" in text else f"{text}e0"

    def one_of_many(self, number: float, column: str) -> str:
        """Return an `operand` of which the query may have a hundred thousand, beside a column."""
        return str(number) if isinstance(number, int) else self.operand(number)

    def is_in(self, value: str, texts: Sequence[str]) -> str:
        listed = ", ".join(map(self.text, texts))
        return f"{value} = {listed}" if len(texts) == 1 else f"{value} IN ({listed})"

    def as_text(self, cell: str) -> str:
        return f"TRIM(CAST({cell} AS TEXT))"

    def single_spaced(self, cell: str) -> str:
        """Return a cell's text with one space for each run of white space, and none at its ends."""
        pattern = f"([[:space:]]|{'|'.join(_WIDE_SPACES)})+"
        return f"TRIM(REGEXP_REPLACE(CAST({cell} AS TEXT), '{pattern}', ' ', 'g'))"

    def _is_blank(self, text: str, column: Column) -> str:
        return self.is_in(text, [*_BLANKS, *(one.strip().lower() for one in column.missing)])

    def _type_of(self, cell: str) -> str:
        return f"CAST(PG_TYPEOF({cell}) AS TEXT)"

    def _refuse(self, text: str, column: Column) -> str:
        """Return an expression that stops the query, with an error that names the column."""
        message = self.text(f"column {column.name} holds what is not a plain {column.kind}: ")
        return self.functions["fail"].format(f"{message} || {text}")

    def read_number(self, cell: str, text: str, column: Column, was_float32: bool) -> str:
        """Read a cell, whose `text` is in lower case. Text that is no number is an error.

        A float32 cell is the decimal that it prints as, unless training's column `was_float32`.
        """
        lines = [
            f"CASE WHEN {self._is_blank(text, column)} THEN NULL",
            f"WHEN {text} = 'true' THEN 1.0 WHEN {text} = 'false' THEN 0.0",
        ]
        if column.decimal == ",":  # The model may read the text 1.200 as 1200.
            is_text, size = f"{self._type_of(cell)} IN {_TEXT_TYPES}", f"LTRIM({text}, '+-')"
            is_grouped = f"{size} LIKE '%_.___' AND {size} NOT LIKE '0%' AND LENGTH({size}) <= 7"
            lines.append(f"WHEN {is_text} AND {is_grouped} THEN {self._refuse(text, column)}")
        if was_float32 and self.has_float32:
            exact = f"CAST(CAST({text} AS REAL) AS DOUBLE PRECISION)"
            lines.append(f"WHEN {self._type_of(cell)} IN ('real', 'float') THEN {exact}")
        return "\n      ".join([*lines, f"ELSE {self._number(cell, text, column)} END"])

    def _number(self, cell: str, text: str, column: Column) -> str:
        return f"CAST({text} AS DOUBLE PRECISION)"  # PostgreSQL has no cast from a boolean.

    def has_offset(self, text: str) -> str:
        return f"({text} LIKE '%:%+%' OR {text} LIKE '%:%-%' OR {text} LIKE '%:%z')"

    def read_date(self, cell: str, text: str, column: Column) -> str:
        """Read seconds since 1970: in UTC if cell and column have zones, and else as written.

        Text must be ISO 8601, since a database would read 03/04/21 in an order of its own.
        """
        seconds = self._seconds(cell, column, in_utc=False)
        if clock_of(column.zone):
            utc = self._seconds(cell, column, in_utc=True)
            seconds = f"CASE WHEN {self.has_offset(text)} THEN {utc} ELSE {seconds} END"
        return (
            f"CASE WHEN {self._is_blank(text, column)} THEN NULL\n"
            f"      WHEN {text} LIKE '____-__-__%' THEN {seconds}\n"
            f"      ELSE {self._refuse(text, column)} END"
        )

    def _seconds(self, cell: str, column: Column, in_utc: bool) -> str:
        moment = f"CAST({cell} AS {'TIMESTAMPTZ' if in_utc else 'TIMESTAMP'})"
        return f"CAST(EXTRACT(EPOCH FROM {moment}) AS DOUBLE PRECISION)"


class DuckDB(Dialect):
    """It keeps a vector for each term, so a network's sums would take gigabytes without lists."""

    name, title = "duckdb", "DuckDB"
    max_columns, max_characters, has_lists = 20_000, 8_000_000, True
    max_tree_columns = 10_000  # Inside a sum, its optimiser hashes a tree again at each level.

    def is_in(self, value: str, texts: Sequence[str]) -> str:
        """DuckDB makes a join of each long `IN (…)`, but not of `IN […]`."""
        if len(texts) <= 4:
            return super().is_in(value, texts)
        return f"{value} IN [{', '.join(map(self.text, texts))}]"


class PostgreSQL(Dialect):
    """It raises an error where a result underflows to zero."""

    name, title = "postgres", "PostgreSQL"
    fence = "OFFSET 0"
    max_name_bytes = 63
    functions: ClassVar = Dialect.functions | {
        "square": "POWER(GREATEST(ABS({0}), 1e-100), 2)",
        "exp": "EXP(GREATEST({0}, -708))",
        "narrow": "CASE WHEN ABS({0}) < 7.1e-46 THEN 0 ELSE CAST({0} AS REAL) END::float8",
        "finite": "{0}",
    }

    def name_key(self, name: str) -> str:
        return name.encode()[: self.max_name_bytes].decode(errors="ignore")

    def double(self, number: float) -> str:
        return f"{self.operand(number)}::float8"


class PostgreSQLInDuckDB(PostgreSQL):
    """The form in which PostgreSQL's query is checked. Only its large products differ."""

    max_columns, max_characters, has_lists = DuckDB.max_columns, DuckDB.max_characters, True


class SQLite(Dialect):
    """Its parser's stack is shallow, it has no float32, and a column may hold any type."""

    name, title = "sqlite", "SQLite"
    max_columns = 2_000
    max_characters = 32_000_000
    max_nesting = 55
    has_float32 = False
    fence = "LIMIT -1 OFFSET 0"
    functions: ClassVar = Dialect.functions | {
        "minimum": "MIN({0}, {1})",
        "maximum": "MAX({0}, {1})",
        # Veltkamp's splitting rounds to 24 bits, with ties to even.
        "narrow": "({0} * 536870913 - ({0} * 536870913 - {0}))",
        # Only a trigger may raise an error, but a bad JSON path does, and is quoted in it.
        "fail": "JSON_EXTRACT('[]', {0})",
    }

    def operand(self, number: float) -> str:
        return _sqlite_literal(min(max(number, -_LARGEST), _LARGEST)).removesuffix(".0")

    def double(self, number: float) -> str:
        return _sqlite_literal(number)

    def one_of_many(self, number: float, column: str) -> str:
        """SQLite compares each constant operand with all earlier ones, so this looks variable."""
        return f"IFNULL({super().one_of_many(number, column)}, {column})"

    def single_spaced(self, cell: str) -> str:
        text = f"CAST({cell} AS TEXT)"
        for space in f"\t\n\r{_WIDE_SPACES}":
            text = f"REPLACE({text}, CHAR({ord(space)}), ' ')"
        # Each space becomes two marks, of which a run keeps only its first and its last.
        marked = f"REPLACE(TRIM({text}), ' ', CHAR(1, 2))"
        return f"REPLACE(REPLACE({marked}, CHAR(2, 1), ''), CHAR(1, 2), ' ')"

    def _type_of(self, cell: str) -> str:
        return f"TYPEOF({cell})"

    def _number(self, cell: str, text: str, column: Column) -> str:
        # The comparison converts the text only if all of it is a number; a cast takes any prefix.
        return (
            f"CASE WHEN TYPEOF({cell}) = 'real' OR CAST({cell} AS NUMERIC) = TRIM({cell}) "
            f"THEN CAST({cell} AS REAL)\n        ELSE {self._refuse(cell, column)} END"
        )

    def _seconds(self, cell: str, column: Column, in_utc: bool) -> str:
        texts = [cell] if in_utc else [f"SUBSTR({cell}, 1, {length})" for length in (19, 16)]
        whole = ", ".join(f"STRFTIME('%s', {text})" for text in texts)
        return (
            f"COALESCE({whole}, {self._refuse(cell, column)})\n"
            f"        + CASE SUBSTR({cell}, 20, 1) WHEN '.' "
            f"THEN CAST(SUBSTR({cell}, 20) AS REAL) ELSE 0.0 END"
        )


DIALECTS = {one.name: one() for one in (DuckDB, PostgreSQL, SQLite)}


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise Unexportable(f"SQL cannot hold the NUL character in {text!r}")
    return text


@lru_cache(maxsize=1 << 16)
def _sqlite_literal(number: float) -> str:
    """SQLite may read a shortest form as the next double, but it reads 17 digits exactly."""
    if len(text := repr(number)) <= _EXACT_DIGITS:
        with closing(sqlite3.connect(":memory:")) as connection:
            if connection.execute(f"SELECT {text}").fetchone()[0] == number:
                return text
    text = f"{number:.17g}"
    return text if "." in text or "e" in text else f"{text}.0"
