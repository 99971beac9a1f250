"""Columns so alike that a linear model cannot tell their effects apart."""

import numpy as np

from classwise.features.table import Table

_MIN_CORRELATION = 0.95
_MAX_ROWS, _MAX_COLUMNS = 2000, 1000


def collinear_columns(table: Table, rows: np.ndarray) -> tuple[str, ...]:
    """Return for each column the one that it nearly repeats in these shuffled rows, or ""."""
    layout = table.layout
    found = [""] * len(layout.names)
    if not 1 < len(layout.number_columns) <= _MAX_COLUMNS:
        return tuple(found)
    numbers = table.numbers[rows[:_MAX_ROWS]]
    known = ~np.isnan(numbers)
    numbers = np.where(known, numbers, 0)
    numbers /= np.abs(numbers).max(axis=0).clip(1e-300)
    centred = known * (numbers - numbers.sum(axis=0) / known.sum(axis=0).clip(1))
    unit = centred / np.linalg.norm(centred, axis=0).clip(1e-12)
    columns = np.asarray(layout.number_columns)
    correlation = np.abs(unit.T @ unit) * (columns[:, None] != columns)
    for column, row in zip(columns, correlation, strict=True):
        if row.max() >= _MIN_CORRELATION:
            found[column] = layout.names[columns[row.argmax()]]
    return tuple(found)
