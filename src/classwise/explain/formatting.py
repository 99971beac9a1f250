"""Values and class names as they appear in explanations."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

from classwise.columns.column import Column
from classwise.dataset.target import Target
from classwise.numerals import PRECISE, distinct_digits, format_number

_MAX_LENGTH = 60


def format_value(value: Any, column: Column | None = None, digits: int = PRECISE) -> str:
    """Return a value as short text. A number is in the unit of its `column`, if that is given.

    >>> [format_value(value) for value in (54321.0, 0.1 + 0.2, None, datetime(2024, 5, 1))]
    ['54,321', '0.3', 'missing', '2024-05-01']
    """
    if value is None:
        return "missing"
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(microsecond=0))
    if isinstance(value, float):
        if digits >= PRECISE and 1e4 <= abs(value) < 1e12:  # A large amount keeps its cents.
            digits = max(digits, len(f"{abs(value):.0f}") + 2)
        return column.show(value, digits) if column else format_number(value, digits)
    text = " ".join(str(value).split())
    return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 3] + "..."


def format_values(values: Sequence[Any], column: Column | None = None) -> list[str]:
    """Return several values of one column, rounded as far as still tells them apart.

    >>> format_values([0.809623754, 330.0]), format_values([47.60621, 47.60712])
    (['0.8096', '330'], ['47.606', '47.607'])
    """
    digits = distinct_digits(value for value in values if isinstance(value, float))
    return [format_value(value, column, digits) for value in values]


def outcome_names(target: Target) -> list[str]:
    """Return a name for each column of the probabilities."""
    if target.multilabel:
        return [f"{prefix}{name}" for name in target.class_names for prefix in ("not ", "")]
    return [str(name) for name in target.class_names]
