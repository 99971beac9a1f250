"""Values and class names as they appear in explanations."""

from datetime import datetime, time
from typing import Any

from classwise.dataset.target import Target

_MAX_LENGTH = 60


def format_value(value: Any) -> str:
    """Return a value as short text.

    >>> [format_value(value) for value in (54321.0, 0.1 + 0.2, None, datetime(2024, 5, 1))]
    ['54,321', '0.3', 'missing', '2024-05-01']
    """
    if value is None:
        return "missing"
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(microsecond=0))
    if isinstance(value, float):
        is_year = value.is_integer() and 1900 <= value <= 2100
        separator = "" if is_year else ","
        return f"{value:z{separator}.{12 if abs(value) >= 1e4 else 6}g}"
    text = " ".join(str(value).split())
    return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 3] + "..."


def outcome_names(target: Target) -> list[str]:
    """Return a name for each column of the probabilities."""
    if target.multilabel:
        return [f"{prefix}{name}" for name in target.class_names for prefix in ("not ", "")]
    return [str(name) for name in target.class_names]
