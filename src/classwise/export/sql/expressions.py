"""The SQL back end. A matrix's column is a constant or an `Expression`.

An expression's text refers to earlier ones by their numbers, between NUL characters. `steps` then
decides which are written in place and which become columns.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.columns.column import Column
from classwise.columns.declared_missing import plain_number
from classwise.columns.zones import clock_of
from classwise.export.backend import (
    NEUTRAL,
    Keys,
    Levels,
    Lookup,
    Matrix,
    Trees,
    Unexportable,
    hstack,
)
from classwise.export.formula.columns import spellings
from classwise.export.sql import cases, categories
from classwise.export.sql.dialects import Dialect

SOURCE = "source"
"""The alias of the user's table."""

REFERENCE = re.compile("\0([0-9]+)\0")

_TERMS_PER_GROUP = 40  # A database nests a sum as deeply as it is long.
_CASE_NESTING = 5  # The places on SQLite's parser stack.
_MAX_NAMED_LEVELS = 64
_MAX_EXPONENT = 708.0


@dataclass(eq=False)
class Expression:
    """Some SQL, how deeply it nests, the pipeline that first needed it, and perhaps a name."""

    number: int
    text: str
    nesting: int
    pipeline: int
    name: str | None = None
    is_column: bool = False  # Even if it has no name, and is used once.

    def __str__(self) -> str:
        return f"\0{self.number}\0"


class Query:
    """The expressions so far. Equal ones are made once."""

    def __init__(self, dialect: Dialect, float32_columns: Collection[str]) -> None:
        self.dialect, self._float32_columns = dialect, float32_columns
        self.expressions: dict[str, Expression] = {}
        self._categories: dict[Expression, tuple[Expression, Column]] = {}
        self._pipeline = self._characters = 0

    def expression(
        self, text: str, nesting: int = _CASE_NESTING, name: str | None = None
    ) -> Expression:
        if text not in self.expressions:
            number = len(self.expressions)
            self.expressions[text] = Expression(number, text, nesting, self._pipeline, name)
            self._characters += len(text)
            if self._characters > self.dialect.max_characters:
                raise Unexportable(
                    f"its query would pass {self.dialect.max_characters // 10**6} MB, which "
                    f"{self.dialect.title} takes too long to plan"
                )
        return self.expressions[text]

    def value(self, column: Any) -> str:
        """Return a column as a result, whose type must be its own."""
        if not isinstance(column, float):
            return str(column)
        return "CAST(NULL AS FLOAT8)" if math.isnan(column) else self.dialect.double(column)

    def _operand(self, column: Any) -> str:
        is_number = isinstance(column, float) and not math.isnan(column)
        return self.dialect.operand(column) if is_number else self.value(column)

    def _cell(self, column: Column) -> str:
        stored = f"{SOURCE}.{self.dialect.identifier(column.name)}"
        return str(self.expression(stored, 0, f"{column.name} as stored"))

    def _lower_case(self, column: Column, text: str) -> str:
        return str(self.expression(f"LOWER({text})", 9, f"{column.name} in lower case"))

    def _cell_and_text(self, column: Column) -> tuple[str, str]:
        cell = self._cell(column)
        return cell, self._lower_case(column, self.dialect.as_text(cell))

    def numbers(self, columns: Sequence[Column]) -> Matrix:
        values = []
        for column in columns:
            was_float32 = column.name in self._float32_columns
            number = self.dialect.read_number(*self._cell_and_text(column), column, was_float32)
            values.append(self.expression(number, 30, column.name))
        return Matrix(self, values)

    def date(self, column: Column) -> tuple[Matrix, Matrix | None]:
        cell, text = self._cell_and_text(column)
        seconds = self.expression(self.dialect.read_date(cell, text, column), 30, column.name)
        if not clock_of(column.zone):
            return Matrix(self, [seconds]), None
        is_local = self.expression(f"(NOT {self.dialect.has_offset(text)})")
        return Matrix(self, [seconds]), Matrix(self, [is_local])

    def category(self, column: Column) -> Matrix:
        dialect, name, cells = self.dialect, column.name, spellings(column)
        spaced = dialect.single_spaced(self._cell(column))
        text = str(self.expression(spaced, 45, f"{name} as text"))
        key = self._lower_case(column, text)
        if any(plain_number(one) is not None for one in (*column.categories, *column.missing)):
            key = str(self.expression(categories.without_zeros(key), 25, f"{name} without zeros"))
        level = self.expression(categories.level(dialect, text, key, column, cells), 12, name)
        code = categories.code(dialect, str(level), column, cells)
        number = self.expression(code, 10, f"{name} as a code")
        self._categories[number] = level, column
        return Matrix(self, [number])

    def constant(self, values: np.ndarray) -> Matrix:
        return Matrix(self, values.astype(float).tolist())

    def apply(self, operation: str, *operands: Any) -> Matrix:
        rows = [o.columns if isinstance(o, Matrix) else np.ravel(o).tolist() for o in operands]
        width = max(map(len, rows))
        columns = zip(*(row * width if len(row) == 1 else row for row in rows), strict=True)
        return Matrix(self, (self._apply(operation, *one) for one in columns))

    def _apply(self, operation: str, *operands: Any) -> Any:
        first, last = operands[0], operands[-1]
        if operation in NEUTRAL and last == NEUTRAL[operation]:
            return first
        if operation == "multiply" and last == 0:  # Its callers deal with a missing value.
            return 0.0
        if operation == "subtract" and isinstance(last, float) and last < 0:
            operation, operands = "add", (first, -last)
        is_typed = operation == "where" or not any(isinstance(o, Expression) for o in operands)
        template = self.dialect.functions[operation]
        texts = map(self.value if is_typed else self._operand, operands)
        return self.expression(
            template.format(*texts), 4 * template.count("(") + 5 * template.count("CASE")
        )

    def chain(self, terms: list[str], separator: str = " + ") -> Any:
        while len(terms) > _TERMS_PER_GROUP:
            starts = range(0, len(terms), _TERMS_PER_GROUP)
            terms = [str(self.chain(terms[i : i + _TERMS_PER_GROUP], separator)) for i in starts]
        return self.expression(f"({separator.join(terms)})", 5) if terms else 0.0

    def product(self, X: Matrix, weights: np.ndarray, bias: np.ndarray) -> Matrix:
        values, sums = list(map(self.value, X.columns)), []
        is_large, many = weights.size > cases.MANY_CONSTANTS, self.dialect.one_of_many
        if self.dialect.has_lists and is_large and np.count_nonzero(weights) > weights.size / 2:
            return self._list_product(values, weights) + bias
        for own, offset in zip(weights.T.tolist(), bias.tolist(), strict=True):
            pairs = ((w, x) for w, x in zip(own, values, strict=True) if w)
            terms = [f"{many(w, x) if is_large else self._operand(w)} * {x}" for w, x in pairs]
            sums.append(self.chain([*terms, self.value(offset)] if offset else terms))
        return Matrix(self, sums)

    def _list_product(self, values: list[str], weights: np.ndarray) -> Matrix:
        row, sums = self.expression(f"[{', '.join(values)}]"), []
        for own in weights.T.tolist():
            text = f"LIST_DOT_PRODUCT({row}, CAST('{own}' AS DOUBLE[]))"
            if text not in self.expressions:
                self._characters -= len(text)  # A list costs no time to plan.
            sums.append(self.expression(text))
        return Matrix(self, sums)

    def total(self, X: Matrix, width: int = 1) -> Matrix:
        if len(X) == width:
            return X
        terms = list(map(self.value, X.columns))
        return Matrix(self, (self.chain(terms[k::width]) for k in range(width)))

    def softmax(self, scores: Matrix) -> Matrix:
        if len(scores) == 2:
            log_odds = (scores[1] - scores[0]).clip(-_MAX_EXPONENT, _MAX_EXPONENT)
            return 1.0 / ((log_odds * np.array([1.0, -1.0])).apply("exp") + 1)
        powers = (scores - self.row_max(scores)).apply("exp")
        return powers / self.total(powers)

    def row_max(self, X: Matrix) -> Matrix:
        function = self.dialect.functions["maximum"].partition("(")[0]
        columns = list(X.columns)
        while len(columns) > 1:  # SQLite takes only so many arguments.
            group = ", ".join(map(self.value, columns[:_TERMS_PER_GROUP]))
            columns = [*columns[_TERMS_PER_GROUP:], self.expression(f"{function}({group})")]
        return Matrix(self, columns)

    def argmax(self, X: Matrix) -> Matrix:
        best = self.value((X[1] if len(X) == 2 else self.row_max(X)).columns[0])
        lines = [f"WHEN {self.value(x)} >= {best} THEN {k}" for k, x in enumerate(X.columns[:-1])]
        return Matrix(self, [self.expression(cases.case(lines, str(len(X) - 1)))])

    def look_up(self, tables: Sequence[Lookup]) -> Matrix:
        columns = []
        for axes, values in tables:
            for table in np.moveaxis(values, -1, 0):
                text, depth = self._table(axes, table)
                columns.append(self.expression(text, _CASE_NESTING * depth))
        return Matrix(self, columns)

    def _table(self, axes: Sequence[Any], table: np.ndarray) -> tuple[str, int]:
        """Return a table's `CASE`, and how deeply it nests."""
        axis, depth = axes[0], 0
        if len(axes) == 2:
            inner = [self._table(axes[1:], row) for row in table]
            results = [" ".join(text.split(cases.NEW_LINE)) for text, _ in inner]
            depth = max(own for _, own in inner)
        else:
            results = list(map(self.value, table.tolist()))
        if len(set(results)) == 1 and table.dtype.kind == "f":
            return results[0], depth
        if isinstance(axis, Keys):
            text, own = cases.by_key(self.dialect, str(axis.column), axis.keys, results)
        elif not isinstance(axis, Levels):
            text, own = cases.by_interval(self.dialect, self.value(axis.column), axis, results)
        elif len(set(results)) > _MAX_NAMED_LEVELS:
            text, own = cases.by_position(str(axis.column), results)
        else:
            text, own = cases.by_level(self.dialect, *self._categories[axis.column], results)
        return text if table.dtype.kind == "f" else f"CAST({text} AS BIGINT)", depth + own + 1

    def trees(self, trees: Trees) -> Matrix:
        predictor = trees.predictor
        # One tree is for reading, so it names its categories.
        levels = self._categories if predictor.n_rounds == 1 else None
        writer = cases.TreeWriter(self.dialect, trees, list(map(self.value, trees.columns)), levels)
        is_forest = predictor.link == "mean" and predictor.n_rounds > 1
        if is_forest and len(predictor.base) == 2:  # The first class has what the second leaves.
            second = self._tree_sums(writer, predictor.values[:, 1:], predictor.base[1:])
            return hstack([(float(predictor.n_rounds) - second).apply("maximum", 0.0), second])
        return self._tree_sums(writer, predictor.values, predictor.base)

    def _tree_sums(self, writer: cases.TreeWriter, values: np.ndarray, base: np.ndarray) -> Matrix:
        terms = [[self.value(start)] if start else [] for start in base.tolist()]
        has_own_columns = 1 < writer.n_trees <= self.dialect.max_tree_columns // values.shape[1]
        for k, own in enumerate(values.T.tolist()):
            leaves = list(map(self.value, own))
            for tree in range(writer.n_trees):
                text, depth = writer.write(tree, leaves)
                term = self.expression(text, _CASE_NESTING * depth)
                term.is_column |= has_own_columns
                terms[(tree * values.shape[1] + k) % len(terms)].append(str(term))
        return Matrix(self, (self.chain(own, "\n      + ") for own in terms))

    def named(self, X: Matrix, names: Sequence[str]) -> Matrix:
        for column, name in zip(X.columns, names, strict=True):
            if isinstance(column, Expression):
                column.name = column.name or name
        return X

    def next_pipeline(self) -> None:
        self._pipeline += 1
