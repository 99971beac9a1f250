"""Which columns become inputs, with the reason for every decision."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.dataset.duplicates import group_codes
from classwise.dataset.identifiers import find_identifier
from classwise.dataset.leaks import find_leaks
from classwise.dataset.target import Target
from classwise.io.names import is_made_up
from classwise.messages import count_of

_ROW_NUMBER = "a row number"


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Why each left-out column is so, and the rows that share each repeating ID."""

    left_out: dict[str, str]
    leaks: tuple[str, ...]
    owners: dict[str, np.ndarray]


def check_columns(
    readings: Sequence[ParsedColumn], target: Target | None, y: np.ndarray, keep: Collection[str]
) -> Verdicts:
    """Leave out the empty and constant columns, IDs and leaks, but none that is in `keep`."""
    left_out, owners = {}, {}
    for reading in readings:
        name, values = reading.column.name, reading.values
        if reason := _says_nothing(reading):
            left_out[name] = reason
        elif (found := find_identifier(reading.column, values)) == "row number":
            left_out[name] = _ROW_NUMBER
        elif found and _repeats(values):
            left_out[name] = "an ID that repeats"
            owners[name] = group_codes(values)
        elif found:
            left_out[name] = "an ID: no two rows share a value"
    useful = [reading for reading in readings if reading.column.name not in left_out]
    # A table's only measurement is no row number, and its only predictor no copy of the label.
    if not useful:
        left_out = {name: reason for name, reason in left_out.items() if reason != _ROW_NUMBER}
    leaks = find_leaks(useful, target, y) if target and len(useful) > 1 else {}
    left_out = {name: reason for name, reason in (left_out | leaks).items() if name not in keep}
    return Verdicts(left_out, tuple(name for name in leaks if name not in keep), owners)


def _repeats(values: pl.Series) -> bool:
    # Sorting numbers is several times as quick as counting distinct strings.
    hashes = np.sort(values.drop_nulls().to_physical().hash().to_numpy())
    return bool((hashes[1:] == hashes[:-1]).any())


def _says_nothing(reading: ParsedColumn) -> str | None:
    column, values = reading.column, reading.values
    if not values.count():
        return "empty"
    if is_made_up(column.name) and values.count() < 0.02 * len(values):
        return "has no name, and is almost empty"
    if column.kind in ("text", "image"):
        is_constant = values.head(20).n_unique() == 1 and values.n_unique() == 1
    else:
        is_constant = len(column.categories) == 1 or (column.low == column.high is not None)
    return (
        "constant: every row has the same value" if is_constant and not values.has_nulls() else None
    )


def describe_column(reading: ParsedColumn) -> str:
    """Say what a used column holds."""
    column, values = reading.column, reading.values
    if column.kind == "category":
        what = f"{count_of(len(column.categories), 'value')}"
    elif column.low is not None:
        what = f"from {column.describe_range()}"
    else:
        what = "words and their parts" if column.kind == "text" else "pictures"
    missing = values.null_count()
    return f"{what}; {missing:,} missing" if missing else what
