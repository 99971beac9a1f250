"""Telling dates of birth, which new rows will share, from dates that move on with the calendar."""

import re

import numpy as np

from classwise.columns.numeric_codes import name_words

_BIRTH_NAME = re.compile(r"birth|\bborn\b|\bdob\b|gebur|naiss|naci|nasci|geboorte|рожд|出生|生年")
_MAX_UNSORTED_DAYS = 20 * 365
_SORTED = 0.9


def is_sorted(values: np.ndarray) -> bool:
    """Tell whether nearly every step from one value to the next goes the same way."""
    steps = np.diff(values)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > _SORTED)


def span_of(days: np.ndarray) -> float:
    """Return the range of dates, without the outermost."""
    return float(np.ptp(np.quantile(days, [0.02, 0.98])))


def are_births(name: str, days: np.ndarray) -> bool:
    """Tell whether two or more known dates are named as births, or span decades in no order."""
    if _BIRTH_NAME.search(name_words(name)):
        return True
    return span_of(days) >= _MAX_UNSORTED_DAYS and not is_sorted(days)
