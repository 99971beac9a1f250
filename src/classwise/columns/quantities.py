"""Cells that stand for a number without being one: `<5`, `90+`, `735-739`, `3 weeks`, `'-47`.

A bound is read as its limit, a range as its midpoint, and a duration in its column's unit.
"""

import math
import re
from itertools import pairwise

from classwise.columns.durations import SECONDS_IN, parse_duration
from classwise.columns.markers import UNREADABLE, Unreadable
from classwise.columns.normalization import normalized_text, trimmed_text, without_formula_guard
from classwise.columns.numbers import parse_number

# How a column writes its numbers. A "strict" one takes nothing from this module but durations.
NOTATIONS = ("strict", "plain", "duration", "range")

_BELOW = r"<=?|=<|≤|under|below|less than|up to|or less|or fewer|(?:and|or) (?:under|below)"
_ABOVE = (
    r">=?|=>|≥|\+|over|above|more than|at least|or more|plus|(?:and|or) (?:over|above|older|up)"
)
_LIMIT = re.compile(rf"(?i)(?<![a-z])(?:(?P<below>{_BELOW})|{_ABOVE})(?![a-z])")
_RANGE = re.compile(r"(?i)(.*?[0-9].*?) ?(?:[-–—]|\bto\b) ?([^0-9]{0,4}[0-9][0-9.,]*)(.*)")
_BRACKETED = re.compile(r"[\[(](.*)[\])]")
_MAX_LENGTH = 100

Interval = tuple[float, float]


def parse_quantity(
    cell: object, decimal: str, unit: str, notation: str
) -> float | Unreadable | None:
    """Return a cell's number in this `notation`, None if it is missing, or `UNREADABLE`.

    >>> [parse_quantity(cell, ".", "", "range") for cell in ("<5", "'-47", "735-739")]
    [5.0, -47.0, 737.0]
    >>> parse_quantity("3 weeks", ".", "days", "plain")
    21.0
    """
    number = _parse_exact(cell, decimal, unit)
    if number is not UNREADABLE or notation == "strict":
        return number
    low, high = parse_interval(cell, decimal, unit) or (-math.inf, math.inf)
    ends = [end for end in (low, high) if math.isfinite(end)]
    if not ends or (len(set(ends)) == 2 and notation != "range"):
        return UNREADABLE
    return sum(end / len(ends) for end in ends)


def _parse_exact(cell: object, decimal: str, unit: str) -> float | Unreadable | None:
    number = parse_number(cell, decimal, unit)
    if unit in SECONDS_IN and isinstance(cell, str) and (number is UNREADABLE or ":" in cell):
        is_short = len(cell) <= _MAX_LENGTH
        seconds = parse_duration(normalized_text(cell), decimal) if is_short else None
        if seconds is not None:
            return seconds / SECONDS_IN[unit]
    return number


def parse_interval(cell: object, decimal: str, unit: str) -> Interval | None:
    """Return the ends of a number, a bound or a range; None for any other cell.

    >>> [parse_interval(cell, ".", "") for cell in ("65 and over", "(0, 10]", "10-20%", "2-1")]
    [(65.0, inf), (0.0, 10.0), (0.1, 0.2), None]
    """

    def number(text: str) -> float | None:
        value = _parse_exact(text.strip(), decimal, unit)
        return value if isinstance(value, float) else None

    text = without_formula_guard(trimmed_text(cell))
    if len(text) > _MAX_LENGTH:
        return None
    if (value := number(text)) is not None:
        return value, value
    # In "1+2", the sign is no bound.
    if (limit := _LIMIT.search(text)) and not (limit.start() and text[limit.end() :][:1].isdigit()):
        if (value := number(text[: limit.start()] + text[limit.end() :])) is None:
            return None
        return (-math.inf, value) if limit["below"] else (value, math.inf)
    if bracketed := _BRACKETED.fullmatch(text):
        text = bracketed[1].replace(", ", " to ")
    if ends := _RANGE.fullmatch(text):
        first, second, suffix = ends.groups()
        low, high = number(first + suffix * first[-1].isdigit()), number(second + suffix)
        if low is not None and high is not None and low < high:
            return low, high
    return None


def are_bins(intervals: list[Interval]) -> bool:
    """Tell whether there are several ranges and none overlap, as scores and codes would."""
    wide = sorted({(low, high) for low, high in intervals if low < high})
    is_ordered = all(before[1] <= after[0] for before, after in pairwise(wide))
    return is_ordered and len(wide) >= 3 and any(math.isfinite(high - low) for low, high in wide)
