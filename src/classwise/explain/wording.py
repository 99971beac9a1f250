"""Values, columns and outcomes as a person names them."""

from datetime import datetime, time
from typing import Any

from classwise.errors import InputError, suggest
from classwise.features.schema import Schema
from classwise.features.target import Target
from classwise.model.ensemble import Head, Pipeline
from classwise.readers.names import name_key

_LONGEST = 60


def written(value: Any) -> str:
    """Return a value as short text.

    >>> written(54321.0), written(0.1 + 0.2), written(None), written(datetime(2024, 5, 1))
    ('54,321', '0.3', 'missing', '2024-05-01')
    """
    if value is None:
        return "missing"
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(microsecond=0))
    if isinstance(value, float):
        is_year = value.is_integer() and 1900 <= value <= 2100
        return f"{value + 0:{'' if is_year else ','}.{12 if abs(value) >= 1e4 else 6}g}"
    text = " ".join(str(value).split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def outcome_names(target: Target) -> list[str]:
    """Return a name for each column of the probabilities."""
    if target.multilabel:
        return [f"{prefix}{name}" for name in target.class_names for prefix in ("not ", "")]
    return [str(name) for name in target.class_names]


def head_of(pipeline: Pipeline, columns: range) -> Head:
    """Return the head that predicts the output with these probability columns."""
    return next(head for head in pipeline.heads if set(columns) & set(head.columns.tolist()))


def position_of(schema: Schema, name: str) -> int:
    """Return the place of a column that the user names, whatever its case and spacing."""
    if name in schema.names:
        return schema.names.index(name)
    keys = [name_key(known) for known in schema.names]
    if name_key(str(name)) not in keys:
        raise InputError(f"The model uses no column {name!r}. {suggest(str(name), schema.names)}")
    return keys.index(name_key(name))
