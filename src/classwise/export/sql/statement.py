"""The `SELECT` that returns a table's columns with the model's results.

The table's other columns are unknown, and must come out without the steps' own. DuckDB carries the
row through the steps as one struct. PostgreSQL joins each row laterally to its steps, and SQLite
does the same through `JSON_EACH`, its only lateral join.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlglot import exp
from sqlglot.errors import SqlglotError

from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.export.formula.model import Formula, build_formula
from classwise.export.formula.predictors import scorecard_points
from classwise.export.formula.reasons import top_reasons
from classwise.export.names import free_names
from classwise.export.sql.cases import case
from classwise.export.sql.dialects import Dialect, PostgreSQL, SQLite
from classwise.export.sql.expressions import SOURCE, Query
from classwise.export.sql.steps import write_steps
from classwise.model.prediction_columns import decision_columns
from classwise.model.scorecard import scorecard_of
from classwise.model.trained import TrainedModel
from classwise.version import __version__

_MAX_ARGUMENTS = 100  # Of a function in SQLite.


@dataclass(frozen=True, eq=False)
class Statement:
    """A model's steps, and the names of its results."""

    dialect: Dialect
    steps: list[list[str]]
    names: list[str]

    def text(self, table: str) -> str:
        """Return the query on a table, whose name is quoted already."""
        header = f"-- Scores each row with a model. Written by classwise {__version__}"
        header += f" for {self.dialect.title}.\n"
        if isinstance(self.dialect, PostgreSQL):
            header += "-- Run SET jit = off first, or compiling may take far longer than scoring.\n"
            values = self._results([f"scores.{name}" for name in self._numbered], f"{SOURCE}.*")
            steps = self._steps(self.steps, self.dialect.fence)
            lateral = (
                f"CROSS JOIN LATERAL (\n{steps}\nSELECT * FROM step_{len(self.steps)}\n) AS scores"
            )
            return f"{header}{values}\nFROM {table} AS {SOURCE}\n{lateral}\n"
        if isinstance(self.dialect, SQLite):
            return header + self._with_json(table)
        return header + self.with_struct(table)

    @property
    def _numbered(self) -> list[str]:
        return [f"result_{n + 1}" for n in range(len(self.names))]

    def _results(self, values: list[str], own: str) -> str:
        names = map(self.dialect.identifier, self.names)
        named = (f"{value} AS {name}" for value, name in zip(values, names, strict=True))
        return ",\n  ".join([f"SELECT\n  {own}", *named])

    def _steps(self, steps: list[list[str]], fence: str = "", table: str = "") -> str:
        texts = []
        for n, columns in enumerate(steps):
            source = f"step_{n}" if n else table
            ending = " ".join(filter(None, [source and f"FROM {source}", fence]))
            listed = ",\n    ".join(columns)
            texts.append(f"step_{n + 1} AS (\n  SELECT\n    {listed}\n  {ending}\n)")
        return "WITH " + ", ".join(texts)

    def with_struct(self, table: str) -> str:
        """Return the query in the form that DuckDB runs."""
        steps = [["source_row", *columns] for columns in self.steps]
        steps[0][0] = "STRUCT_PACK(*COLUMNS(*)) AS source_row"
        chain = self._steps(steps, table=f"{table} AS {SOURCE}")
        return f"{chain}\n{self._results(self._numbered, 'source_row.*')}\nFROM step_{len(steps)}\n"

    def _with_json(self, table: str) -> str:
        places = [divmod(n, _MAX_ARGUMENTS) for n in range(len(self.names))]
        values = [f"JSON_EXTRACT(scores.value, '$[{a}][{b}]')" for a, b in places]
        groups = (
            self._numbered[n : n + _MAX_ARGUMENTS] for n in range(0, len(places), _MAX_ARGUMENTS)
        )
        arrays = ", ".join(f"JSON_ARRAY({', '.join(group)})" for group in groups)
        return (
            f"{self._results(values, f'{SOURCE}.*')}\nFROM {table} AS {SOURCE}\n"
            f"CROSS JOIN JSON_EACH((\n{self._steps(self.steps, self.dialect.fence)}\n"
            f"SELECT JSON_ARRAY(JSON_ARRAY({arrays})) FROM step_{len(self.steps)}\n)) AS scores\n"
        )


def quote_table(table: str, dialect: Dialect) -> str:
    """Return a table's name, in quotes. Dots part a schema from a table, unless they are quoted."""
    try:
        parts = [part.name for part in exp.to_table(table, dialect="postgres").parts]
    except (SqlglotError, ValueError):
        parts = []
    spelled = table.replace('""', "\0").replace('"', "").replace("\0", '"')
    if ".".join(parts) != spelled:
        parts = [table] if '"' in table else table.split(".")
    if not all(parts) or "\0" in table:
        raise InputError(f"{table!r} is no table's name. Give one like loans or bank.loans.")
    return ".".join(map(dialect.identifier, parts))


def to_sql(trained: TrainedModel, dialect: Dialect, reasons: int) -> tuple[Statement, Formula]:
    """Return a model's statement, and its formula."""
    _refuse_equal_names(trained.schema.names, dialect)
    query, target = Query(dialect, _float32_columns(trained)), trained.target
    formula = build_formula(query, trained)
    proba = formula.proba[1::2] if target.multilabel else formula.proba
    results = [*_predictions(query, formula, target), *map(query.value, proba.columns)]
    example = decision_columns(trained, np.full((1, len(formula.proba)), 0.5))
    names = [column.name for column in example[: len(results)]]
    if card := scorecard_of(trained):
        results += map(query.value, scorecard_points(card.predictor, formula.features[0]).columns)
        names.append("points")
    for n, reason in enumerate(top_reasons(trained, formula, reasons) if reasons else (), 1):
        results.append(_label(dialect, str(reason.columns[0]), (None, *trained.schema.names)))
        names.append(f"reason_{n}")
    names = _result_names(names, [*trained.schema.names, *target.columns], dialect)
    results = [str(query.expression(text, 8)) for text in results]
    return Statement(dialect, write_steps(query, results), names), formula


def _predictions(query: Query, formula: Formula, target: Target) -> list[str]:
    decided = list(map(query.value, formula.decided.columns))
    if target.multilabel:
        return [_joined_labels(query, decided, target.class_names, target.separator or ";")]
    pairs = zip(decided, target.outputs, strict=True)
    return [_label(query.dialect, index, output.classes) for index, output in pairs]


def _float32_columns(trained: TrainedModel) -> set[str]:
    """Return the columns in which training had a float32's error, as in 0.699999988079071."""
    names = set()
    for column, choices in zip(trained.schema.columns, trained.background.choices, strict=True):
        values = np.array([column.low or 0.0, column.high or 0.0, *choices])
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float32)
        if ((rounded == values) & (rounded.astype(str).astype(float) != values)).any():
            names.add(column.name)
    return names


def _result_names(names: list[str], taken: list[str], dialect: Dialect) -> list[str]:
    """Return names that the database keeps whole, and tells from each other and from `taken`."""
    if isinstance(dialect, PostgreSQL):
        room = dialect.max_name_bytes - len("_999")
        names = [
            n if dialect.name_key(n) == n else n.encode()[:room].decode(errors="ignore")
            for n in names
        ]
    return free_names(names, taken, dialect.name_key)


def _refuse_equal_names(names: Sequence[str], dialect: Dialect) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(dialect.name_key(name), name)) != name:
            raise InputError(
                f"{dialect.title} takes the columns {other!r} and {name!r} for one, so no table "
                "can have both. Rename one, or leave it out with --ignore, and train again."
            )


def _label(dialect: Dialect, index: str, labels: Sequence[Any]) -> str:
    def literal(label: Any) -> str:
        if isinstance(label, str):
            return dialect.text(label)
        if label is None or isinstance(label, int):
            return "NULL" if label is None else str(label).upper()
        return dialect.double(label)

    whens = " ".join(f"WHEN {k} THEN {literal(label)}" for k, label in enumerate(labels))
    return f"CASE {index} {whens} END"


def _joined_labels(query: Query, decided: list[str], labels: Sequence[Any], separator: str) -> str:
    pieces = [
        case([f"WHEN {one} = 1 THEN {query.dialect.text(f'{separator}{label}')}"], "''")
        for one, label in zip(decided, labels, strict=True)
    ]
    return f"SUBSTR({query.chain(pieces, ' || ')}, {len(separator) + 1})"
