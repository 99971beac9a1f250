"""Columns that give the answer away, and columns that are only very good at it.

A leak is left out only on evidence that an honest predictor does not give: the column is the label
under other names, or merely having a value picks out one class. Strength alone is pointed out.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.normalization import MISSING_OR_PLACEHOLDER, normalized_text
from classwise.dataset.target import Target
from classwise.runtime.outputs import first_columns

_SAMPLE_ROWS = 20_000
_STRENGTH_ROWS = 4000
_GLANCE_ROWS, _MANY_COLUMNS = 200, 100  # Of a wide table, a few rows pick the columns to measure.
_MIN_CLASS_ROWS = 10
_MIN_AMOUNTS = 8
_BINS = 24
_STRONG_SKILL = 0.5
_MAX_STRONG = 3
_PLACEHOLDERS = MISSING_OR_PLACEHOLDER | {"not applicable"}


def _sample_rows(y: np.ndarray, size: int) -> np.ndarray:
    """Return all rows, or a fixed draw of about `size` that keeps rare classes large enough."""
    if len(y) <= size:
        return np.arange(len(y))
    sizes = np.bincount(y[:, 0])
    chance = np.maximum(size / len(y), size / 4 / len(sizes) / np.maximum(sizes, 1))
    draws = np.random.default_rng(0).random(len(y), np.float32)
    return np.flatnonzero(draws < chance.astype(np.float32)[y[:, 0]])


def _take(values: pl.Series, rows: np.ndarray) -> pl.Series:
    return values if len(rows) == len(values) else values.gather(rows)


def _cross_table(codes: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    counts = np.bincount(codes * n_classes + labels, minlength=(codes.max() + 1) * n_classes)
    return counts.reshape(-1, n_classes)


def find_leaks(readings: Sequence[ParsedColumn], target: Target, y: np.ndarray) -> dict[str, str]:
    """Return the reason for each column that must have been recorded with or after the label."""
    rows = _sample_rows(y, _SAMPLE_ROWS)
    y = y[rows]
    classes = (y + first_columns(target.n_classes)).astype(np.intp)
    sizes = np.bincount(classes.ravel(), minlength=sum(target.n_classes))
    names = [f"{out.name} is {label!r}" for out in target.outputs for label in out.classes]
    leaks = {}
    for reading in readings:
        if reading.column.kind == "image":
            continue
        values = _take(reading.values, rows)
        if (copied := _copied_output(reading, values, target, y)) is not None:
            leaks[values.name] = f"a copy of {copied} under other names"
        for what, present in _signs_of_presence(reading, values).items():
            hits = np.bincount(classes[present].ravel(), minlength=len(sizes))
            if (picked := _picked_class(hits, sizes, int(present.sum()), len(y))) is not None:
                leaks.setdefault(
                    values.name,
                    f"recorded after the outcome: it is {what} in "
                    f"{hits[picked] / sizes[picked]:.0%} of the rows where {names[picked]}, "
                    "and in almost no others",
                )
    return leaks


def _copied_output(
    reading: ParsedColumn, values: pl.Series, target: Target, y: np.ndarray
) -> str | None:
    """Return the name of an output whose classes match the column's values one to one."""
    if reading.column.kind == "date" or values.count() < max(2 * _MIN_CLASS_ROWS, len(values) / 2):
        return None
    if len(set(values.head(50).to_list()) - {None}) > max(target.n_classes):
        return None
    if values.has_nulls():
        y, values = y[values.is_not_null().to_numpy()], values.drop_nulls()
    codes = values.rank("dense").to_numpy().astype(np.intp) - 1
    n_values = int(codes.max()) + 1
    candidates = np.equal(target.n_classes, n_values)
    if target.multilabel:
        # Of many labels, only one that is about as common as the column's values can match.
        gaps = np.abs(np.subtract.outer(y.sum(axis=0), np.bincount(codes)))
        candidates &= gaps.min(axis=1) <= 0.005 * len(codes)
    for index in np.flatnonzero(candidates):
        output, labels, n_classes = target.outputs[index], y[:, index], n_values
        table = _cross_table(codes, labels, n_classes)
        agreeing, sizes = table.max(axis=0), table.sum(axis=0)
        # Slips are counted against the rows outside the largest class, which any column can match.
        telling = len(codes) - sizes.max()
        is_exact = len(codes) - agreeing.sum() <= 0.005 * telling and telling >= _MIN_CLASS_ROWS
        if is_exact and len(set(table.argmax(axis=0))) == n_classes:
            return output.name
    return None


def _signs_of_presence(reading: ParsedColumn, values: pl.Series) -> dict[str, np.ndarray]:
    """Return the rows that have a value and, for an amount, the rows where it is not zero."""
    column, signs = reading.column, {}
    if column.kind == "text":
        values = values.str.slice(0, 20).str.strip_chars().str.to_lowercase()
        values = values.set(values.is_in(_PLACEHOLDERS).fill_null(False), None)
    elif 4 < len(column.categories) <= 1000:
        gaps = [name for name in column.categories if normalized_text(name) in _PLACEHOLDERS]
        values = values.cast(pl.String).replace(gaps, None) if gaps else values
    if values.has_nulls():
        signs["filled"] = values.is_not_null().to_numpy()
    if column.kind == "number":
        numbers = values.to_numpy()
        present = np.abs(numbers) > 0
        # A flag or a grade is a symptom. Only an amount takes many values when it is not zero.
        if (numbers == 0).any() and len(np.unique(numbers[present][:500])) >= _MIN_AMOUNTS:
            signs["other than zero"] = present
    return signs


def _picked_class(hits: np.ndarray, sizes: np.ndarray, n_present: int, n: int) -> int | None:
    """Return a class that has nearly all of its rows present, and nearly all the present rows."""
    others = n_present - hits
    picked = (
        (np.minimum(sizes, n - sizes) >= _MIN_CLASS_ROWS)
        & (hits >= 0.9 * sizes)
        & (others <= 0.02 * (n - sizes))
        & (others <= 0.25 * hits)
    )
    return int(picked.argmax()) if picked.any() else None


def find_strong(readings: Sequence[ParsedColumn], target: Target, y: np.ndarray) -> tuple[str, ...]:
    """Return the few columns that alone remove over half of the label's uncertainty, best first."""
    if len(readings) < 2 or y.shape[1] > 1 or len(y) < 4 * _MIN_CLASS_ROWS:
        return ()
    ordered = [one for one in readings if one.column.kind in ("number", "date", "category")]
    if len(ordered) > _MANY_COLUMNS and len(y) > 2 * _GLANCE_ROWS:
        glance = _skills(ordered, y, target.n_classes[0], _GLANCE_ROWS)
        ordered.sort(key=lambda one: -glance[one.column.name])
        del ordered[_MANY_COLUMNS:]
    skills = _skills(ordered, y, target.n_classes[0], _STRENGTH_ROWS)
    strong = [name for name, skill in skills.items() if skill >= _STRONG_SKILL]
    return tuple(sorted(strong, key=lambda name: -skills[name])[:_MAX_STRONG])


def _skills(
    readings: list[ParsedColumn], y: np.ndarray, n_classes: int, size: int
) -> dict[str, float]:
    rows = _sample_rows(y, size)
    labels = y[rows, 0]
    return {one.column.name: _skill(_bins(one, rows), labels, n_classes) for one in readings}


def _bins(reading: ParsedColumn, rows: np.ndarray) -> np.ndarray:
    # Each call to Polars costs a wide table more than its rows do.
    values = reading.values if reading.column.kind == "number" else reading.values.to_physical()
    is_long = len(values) > _SAMPLE_ROWS
    numbers = values.gather(rows).to_numpy() if is_long else values.to_numpy()[rows]
    if reading.column.kind == "category":
        return np.unique(numbers, return_inverse=True)[1]
    n_bins = min(_BINS, len(rows) // _MIN_CLASS_ROWS)
    edges = np.sort(numbers)[np.arange(1, n_bins) * len(rows) // n_bins]
    return np.where(np.isnan(numbers), n_bins, np.searchsorted(edges, numbers))


def _skill(bins: np.ndarray, labels: np.ndarray, n_classes: int) -> float:
    """Return how far two rows of one bin agree more often than any two rows, from 0 to 1.

    This is the share of Gini impurity that the bins remove. Counting pairs of different rows keeps
    small bins from looking pure by chance.
    """
    table = _cross_table(bins, labels, n_classes)
    sizes = table.sum(axis=1)
    chance = ((table.sum(axis=0) / len(labels)) ** 2).sum()
    agreeing = (table * (table - 1)).sum(axis=1) / np.maximum(sizes - 1, 1)
    agreement = np.where(sizes > 1, agreeing, sizes * chance).sum() / len(labels)
    return float((agreement - chance) / max(1 - chance, 1e-12))
