"""The user's own codes and wording for the reasons of a decision, as a letter needs them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from classwise.columns.column import Column
from classwise.columns.normalization import category_key, trimmed_text
from classwise.errors import InputError
from classwise.explain.formatting import format_value
from classwise.explain.results import MIN_EFFECT, Contribution, Explanation
from classwise.io.names import find_columns, name_key
from classwise.io.table import read_table
from classwise.messages import list_some, quote, suggest
from classwise.model.trained import TrainedModel

DEFAULT_REASONS = 4

_REQUIRED, _OPTIONAL = ("column", "code", "text"), ("value", "prediction")
_ANY = ...  # A blank `value` or `prediction`. It is still itself on a cluster, after pickling.


class Reason(NamedTuple):
    """A reason's wording. It has no code if the table does not cover its column."""

    code: str | None
    text: str


@dataclass(frozen=True, eq=False)
class ReasonCodes:
    """A table of reason codes, checked against one model.

    `rows` is keyed by column, value and prediction. `notes` say what the table leaves open.
    """

    rows: dict[tuple[str, Any, Any], Reason]
    predictions: frozenset[Any]
    notes: tuple[str, ...]

    def reasons(self, explanation: Explanation, count: int) -> list[Reason]:
        """Return the strongest reasons. The effects of columns that share a reason are added."""
        if self.predictions.isdisjoint([_ANY, explanation.prediction]):
            return []
        effects: dict[Reason, float] = defaultdict(float)
        for one in explanation.contributions:
            effects[self._reason(one, explanation.prediction)] += one.effect
        ranked = sorted(effects, key=effects.__getitem__, reverse=True)
        return [reason for reason in ranked[:count] if effects[reason] > MIN_EFFECT]

    def columns(self, explanations: Sequence[Explanation], count: int) -> Iterator[pl.Series]:
        """Yield `reason_1`, `reason_code_1` and so on, null where a row has fewer reasons."""
        rows = [self.reasons(one, count) for one in explanations]
        for n in range(count):
            for name, field in ("reason", "text"), ("reason_code", "code"):
                cells = [getattr(row[n], field) if n < len(row) else None for row in rows]
                yield pl.Series(f"{name}_{n + 1}", cells, pl.String)

    def _reason(self, one: Contribution, prediction: Any) -> Reason:
        for value in _key(one.value), _ANY:
            for decided in prediction, _ANY:
                if reason := self.rows.get((one.column, value, decided)):
                    return reason
        return Reason(None, one.phrase)


def read_reason_codes(source: Any, trained: TrainedModel) -> ReasonCodes:
    """Read a table of `column`, `code` and `text`, and optionally `value` and `prediction`."""
    if isinstance(source, ReasonCodes):
        return source
    if trained.target.form != "single":
        raise InputError("--reason-codes needs a model of one target. Use --reasons alone.")
    raw = read_table(source, expected=_REQUIRED)
    given = set(map(name_key, raw.frame.columns))
    fields = [*_REQUIRED, *(name for name in _OPTIONAL if name in given)]
    names = find_columns(raw, fields, "which --reason-codes needs", "Add it.")
    columns = {name_key(column.name): column for column in trained.schema.columns}
    rows: dict[tuple[str, Any, Any], Reason] = {}
    for line, cells in zip(raw.line_numbers(), raw.frame.select(names).rows(), strict=True):
        where = f"{raw.name}, {raw.unit} {line}"
        row = {f: trimmed_text(c) for f, c in zip(fields, cells, strict=True) if c is not None}
        if blank := [name for name in _REQUIRED if not row.get(name)]:
            raise InputError(f"{where} has no {blank[0]}. Fill it in.")
        if column := columns.get(name_key(row["column"])):
            value = _value(column, row.get("value"), where)
            key = column.name, value, _prediction(trained, row.get("prediction"), where)
            reason = Reason(row["code"], row["text"])
            if rows.setdefault(key, reason) != reason:
                raise InputError(f"{where} gives {column.name!r} a second reason. Keep one.")
    if not rows:
        used = list_some(list(map(repr, trained.schema.names)))
        raise InputError(f"{raw.name} names none of the model's columns, which are {used}.")
    predictions = frozenset(prediction for _, _, prediction in rows)
    covered = {column for column, value, _ in rows if value is _ANY}
    notes = list(raw.notes)
    if others := [repr(name) for name in trained.schema.names if name not in covered]:
        notes.append(f"{raw.name} does not cover {list_some(others)}: such reasons have no code.")
    if predictions == {_ANY}:
        notes.append(
            f"The wording of {raw.name} is used for every decision. If it is for refusals alone, "
            "add a column 'prediction' that holds that class."
        )
    return ReasonCodes(rows, predictions, tuple(notes))


def _key(value: Any) -> Any:
    return category_key(value) if isinstance(value, str) else value


def _value(column: Column, text: str | None, where: str) -> Any:
    """Return a `value` cell as it compares with `Contribution.value`."""
    if not text:
        return _ANY
    if text.casefold() == format_value(None):
        return None
    if column.kind not in ("number", "date"):
        return _key(text)
    if (value := column.parse(pl.Series([text]))[0][0]) is None:
        raise InputError(
            f"{where}: {quote(text)} is no {column.kind}, as the values of {column.name!r} are. "
            "Give one, or 'missing'."
        )
    return value


def _prediction(trained: TrainedModel, text: str | None, where: str) -> Any:
    classes = {category_key(label): label for label in trained.target.class_names}
    if text and category_key(text) not in classes:
        hint = suggest(text, list(map(str, classes.values())))
        raise InputError(f"{where}: the model never predicts {quote(text)}. {hint}")
    return classes[category_key(text)] if text else _ANY
