"""Which columns become inputs, with the reason for every decision."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.special_codes import show_code
from classwise.dataset.duplicates import group_codes
from classwise.dataset.identifiers import find_identifier
from classwise.dataset.leaks import Leak, find_leaks
from classwise.dataset.target import Target
from classwise.io.names import is_generated_name
from classwise.messages import count_of

_ROW_NUMBER = "a row number"
_UNIQUE_ID = "an ID: no two rows share a value"


@dataclass(frozen=True, eq=False)
class ColumnChecks:
    """Why each column is left out, which are leaks or IDs, and each repeating ID's groups."""

    left_out: dict[str, str]
    leaks: tuple[str, ...]
    found_leaks: dict[str, Leak]  # With those that are kept.
    repeating_ids: dict[str, np.ndarray]
    ids: tuple[str, ...] = ()


def check_columns(
    columns: Sequence[ParsedColumn], target: Target | None, y: np.ndarray, keep: Collection[str]
) -> ColumnChecks:
    """Leave out the empty and constant columns, IDs and leaks, but none that is in `keep`."""
    left_out, repeating_ids = {}, {}
    for parsed in columns:
        name, values = parsed.column.name, parsed.values
        if reason := _uninformative_reason(parsed):
            left_out[name] = reason
        elif (found := find_identifier(parsed.column, values)) == "row number":
            left_out[name] = _ROW_NUMBER
        elif found and _repeats(values):
            left_out[name] = "an ID that repeats"
            repeating_ids[name] = group_codes(values)
        elif found:
            left_out[name] = _UNIQUE_ID
    ids = (*repeating_ids, *(name for name, why in left_out.items() if why == _UNIQUE_ID))
    useful = [parsed for parsed in columns if parsed.column.name not in left_out]
    # A table's only measurement is no row number, and its only predictor no copy of the label.
    if not useful:
        left_out = {name: reason for name, reason in left_out.items() if reason != _ROW_NUMBER}
    leaks = find_leaks(useful, target, y) if target and len(useful) > 1 else {}
    left_out |= {name: leak.reason for name, leak in leaks.items()}
    left_out = {name: reason for name, reason in left_out.items() if name not in keep}
    return ColumnChecks(
        left_out, tuple(name for name in leaks if name not in keep), leaks, repeating_ids, ids
    )


def _repeats(values: pl.Series) -> bool:
    # Sorting numbers is several times as quick as counting distinct strings.
    hashes = np.sort(values.drop_nulls().to_physical().hash().to_numpy())
    return bool((hashes[1:] == hashes[:-1]).any())


def _uninformative_reason(parsed: ParsedColumn) -> str | None:
    column, values = parsed.column, parsed.values
    if not values.count():
        return "empty"
    if is_generated_name(column.name) and values.count() < 0.02 * len(values):
        return "has no name, and is almost empty"
    if column.kind in ("text", "image"):
        is_constant = values.head(20).n_unique() == 1 and values.n_unique() == 1
    else:
        has_one_number = column.low is not None and column.low == column.high
        is_constant = len(column.categories) == 1 or has_one_number
    if is_constant and not values.has_nulls() and set(column.special) <= {column.low}:
        return "constant: every row has the same value"
    return None


def describe_column(parsed: ParsedColumn) -> str:
    """Say what a used column holds."""
    column, values = parsed.column, parsed.values
    if column.kind == "category":
        what = count_of(len(column.categories), "value")
    elif column.low is not None:
        what = f"from {column.describe_range()}"
    else:
        what = "words and their parts" if column.kind == "text" else "pictures"
    if column.special:
        what += f"; special codes {', '.join(map(show_code, column.special))}"
    missing = values.null_count()
    return f"{what}; {missing:,} missing" if missing else what
