"""Target leakage: columns that give the label away.

A leak is left out only on evidence that a legitimate predictor rarely gives: the column is the
label under other names, it alone gives the label among many that do not, or whether and how it is
filled identifies a class. Only the first is certain, so the others are scored both ways. A column
that is only strong is left to `strength.py`.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

from classwise.columns.format_inference import ParsedColumn
from classwise.columns.markers import MISSING_OR_PLACEHOLDER
from classwise.columns.normalization import normalized_text
from classwise.dataset.column_samples import number_batches, sample_keeping_rare
from classwise.dataset.target import Target
from classwise.runtime.outputs import first_columns

_SAMPLE_ROWS, _SCREENING_ROWS = 20_000, 200
_MIN_CLASS_ROWS = 10
_MIN_AMOUNTS = 8
_PLACEHOLDERS = MISSING_OR_PLACEHOLDER | {"not applicable"}
# In a smaller table, one column that gives the label may be the point, as a flower's petals are.
_MIN_COLUMNS, _MIN_ROWS = 6, 250
_MAX_MISMATCHES = 0.01  # As a share of the rows outside the largest class.
_MAX_DECISIVE = 3  # If more columns each give the label, the problem is only easy.
_MAX_SUBTYPES = 100


class Leak(NamedTuple):
    """Why a column is taken for a leak, and whether no honest column could look the same."""

    reason: str
    is_certain: bool = False


def _take(values: pl.Series, rows: np.ndarray) -> pl.Series:
    return values if len(rows) == len(values) else values.gather(rows)


def _contingency_table(codes: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    counts = np.bincount(codes * n_classes + labels, minlength=(codes.max() + 1) * n_classes)
    return counts.reshape(-1, n_classes)


def find_leaks(columns: Sequence[ParsedColumn], target: Target, y: np.ndarray) -> dict[str, Leak]:
    """Return the columns that seem to have been recorded with or after the label."""
    rows = sample_keeping_rare(y, _SAMPLE_ROWS)
    y = y[rows]
    classes = (y + first_columns(target.n_classes)).astype(np.intp)
    sizes = np.bincount(classes.ravel(), minlength=sum(target.n_classes))
    names = [f"{out.name} is {label!r}" for out in target.outputs for label in out.classes]
    leaks, measurements = {}, _full_measurements(columns, rows, max(target.n_classes))
    for parsed in columns:
        if parsed.column.kind == "image" or parsed.column.name in measurements:
            continue
        values = _take(parsed.values, rows)
        if (copied := _copied_output(parsed, values, target, y)) is not None:
            leaks[values.name] = Leak(f"a copy of {copied} under other names", True)
        for what, present in _presence_masks(parsed, values).items():
            counts = np.bincount(classes[present].ravel(), minlength=len(sizes))
            found = _identified_class(counts, sizes, int(present.sum()), len(y))
            if found is not None and values.name not in leaks:
                share = counts[found] / sizes[found]
                leaks[values.name] = Leak(
                    f"recorded after the outcome: it is {what} in {share:.0%} of the rows where "
                    f"{names[found]}, and in almost no others"
                )
        if values.name not in leaks and y.shape[1] == 1 and _is_subtype(parsed, values, y[:, 0]):
            leaks[values.name] = Leak(
                f"recorded with the outcome: {target.outputs[0].name} decides whether it is "
                "filled, and each of its values occurs with one class"
            )
    if y.shape[1] == 1 and len(columns) >= _MIN_COLUMNS and len(y) >= _MIN_ROWS:
        others = [parsed for parsed in columns if parsed.column.name not in leaks]
        decisive = _decisive_columns(others, rows, y, target.n_classes[0])
        if len(decisive) <= min(_MAX_DECISIVE, len(columns) / 3):
            reason = f"the label in another form: it alone gives {target.outputs[0].name}"
            leaks |= dict.fromkeys(decisive, Leak(reason))
    return leaks


def _of_numbers(columns: Sequence[ParsedColumn]) -> list[ParsedColumn]:
    return [parsed for parsed in columns if parsed.column.kind == "number"]


def _full_measurements(
    columns: Sequence[ParsedColumn], rows: np.ndarray, n_classes: int
) -> set[str]:
    """Return the numbers with too many values to be a copy, and too few blanks to mark a class."""
    found = set[str]()
    for names, numbers in number_batches(_of_numbers(columns), rows):
        first = np.sort(numbers[:, :50])
        has_many_values = (first[:, 1:] > first[:, :-1]).sum(axis=1) >= n_classes
        has_few_zeros = (numbers == 0).sum(axis=1) < _MIN_CLASS_ROWS
        found.update(compress(names, has_many_values & has_few_zeros & ~np.isnan(numbers).any(1)))
    return found


def _is_subtype(parsed: ParsedColumn, values: pl.Series, labels: np.ndarray) -> bool:
    """Tell whether blankness depends on the class, and nearly every filled cell gives the class.

    The cells of a column that is no short list of categories count as one value.
    """
    if not values.has_nulls() or values.count() < 2 * _MIN_CLASS_ROWS:
        return False
    filled = values.is_not_null().to_numpy()
    sizes = np.bincount(labels)
    counts = np.bincount(labels[filled], minlength=len(sizes))[sizes > 0]
    rate, rates = filled.mean(), counts / sizes[sizes > 0]
    chi_square = (sizes[sizes > 0] * (rates - rate) ** 2).sum() / (rate * (1 - rate))
    if rates.max() < 0.2 or not chdtrc(len(rates) - 1, chi_square) < 1e-3:
        return False
    codes = np.zeros(values.count(), np.intp)
    if parsed.column.kind != "date" and values.n_unique() <= min(_MAX_SUBTYPES, len(codes) / 5):
        codes = _dense_codes(values.drop_nulls())
    table = _contingency_table(codes, labels[filled], len(sizes))
    table = table[table.sum(axis=1) > 1]  # A value of one row is pure by necessity.
    mismatches = table.sum() - table.max(axis=1).sum()
    by_chance = table.sum(axis=1) @ (1 - sizes[table.argmax(axis=1)] / len(labels))
    return bool(by_chance >= 2 * _MIN_CLASS_ROWS and mismatches <= 0.03 * by_chance)


def _decisive_columns(
    columns: Sequence[ParsedColumn], rows: np.ndarray, y: np.ndarray, n_classes: int
) -> list[str]:
    """Return the columns whose few categories, or few thresholds, give the label of `rows`."""
    short_lists = {
        parsed.column.name
        for parsed in columns
        if 0 < len(parsed.column.categories) <= max(12, 3 * n_classes)
    }
    # Most numbers fail on a few rows, and at little cost: in their order, the label keeps changing.
    few, passed = sample_keeping_rare(y, max(_SCREENING_ROWS, 5 * n_classes)), set[str]()
    for names, numbers in number_batches(_of_numbers(columns), rows[few]):
        changes = np.diff(y[few, 0][np.argsort(numbers, kind="stable")]) != 0
        changes &= np.arange(1, len(few)) < (~np.isnan(numbers)).sum(axis=1, keepdims=True)
        passed.update(compress(names, changes.sum(axis=1) <= 2 * n_classes + len(few) / 20))
    return [
        name
        for parsed in columns
        if ((name := parsed.column.name) in short_lists or name in passed)
        and _gives_label(_take(parsed.values, rows), y[:, 0], n_classes, name not in short_lists)
    ]


def _gives_label(values: pl.Series, labels: np.ndarray, n_classes: int, is_ordered: bool) -> bool:
    labels = labels[values.is_not_null().to_numpy()]
    if len(labels) < len(values) / 2:
        return False
    codes = _dense_codes(values.drop_nulls())
    table = _contingency_table(codes, labels, n_classes)
    # Values that each fill one stretch of the file name people or batches, which are groups.
    n_stretches = np.count_nonzero(np.diff(codes)) + 1
    if 2 * n_classes < len(table) == n_stretches < len(codes) / 2:
        return False
    mismatches = len(codes) - table.max(axis=1).sum()
    if is_ordered:  # Beyond two thresholds for each class, a stray value makes two changes.
        changes = int(np.count_nonzero(np.diff(table.argmax(axis=1))))
        mismatches += max(0, changes - 2 * (n_classes - 1)) / 2
    n_minority = len(codes) - table.sum(axis=0).max()
    return bool(n_minority >= 2 * _MIN_CLASS_ROWS and mismatches <= _MAX_MISMATCHES * n_minority)


def _dense_codes(values: pl.Series) -> np.ndarray:
    return values.rank("dense").to_numpy().astype(np.intp) - 1


def leak_bins(parsed: ParsedColumn, y: np.ndarray) -> np.ndarray:
    """Return a code from 0 for each row, which keeps what a leak says about the label."""
    values = parsed.values
    if parsed.column.kind == "number":
        numbers = values.to_numpy()
        known = ~np.isnan(numbers)
        ends = [
            np.quantile(numbers[known & (y[:, 0] == label)], [0, 0.01, 0.99, 1], method="lower")
            for label in np.unique(y[known, 0])
        ]
        edges = np.unique(np.append(ends, 0.0))
        # An edge is a bin of its own, so that zero is.
        bins = np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")
        return np.where(known, bins + 1, 0)
    if values.n_unique() <= _MAX_SUBTYPES:
        return values.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    return _presence_masks(parsed, values).get("filled", np.ones(len(values))).astype(np.intp)


def _copied_output(
    parsed: ParsedColumn, values: pl.Series, target: Target, y: np.ndarray
) -> str | None:
    """Return the name of an output whose classes match the column's values one to one."""
    if parsed.column.kind == "date" or values.count() < max(2 * _MIN_CLASS_ROWS, len(values) / 2):
        return None
    if len(set(values.head(50).to_list()) - {None}) > max(target.n_classes):
        return None
    if values.has_nulls():
        y, values = y[values.is_not_null().to_numpy()], values.drop_nulls()
    codes = _dense_codes(values)
    n_values = int(codes.max()) + 1
    candidates = np.equal(target.n_classes, n_values)
    if target.multilabel:
        # Of many labels, only one that is about as common as the column's values can match.
        differences = np.abs(np.subtract.outer(y.sum(axis=0), np.bincount(codes)))
        candidates &= differences.min(axis=1) <= 0.005 * len(codes)
    for index in np.flatnonzero(candidates):
        table = _contingency_table(codes, y[:, index], n_values)
        agreeing, sizes = table.max(axis=0), table.sum(axis=0)
        # Any column can match the largest class, so mismatches are set against the other rows.
        n_minority = len(codes) - sizes.max()
        n_mismatches = len(codes) - agreeing.sum()
        is_exact = n_mismatches <= 0.005 * n_minority and n_minority >= _MIN_CLASS_ROWS
        if is_exact and len(set(table.argmax(axis=0))) == n_values:
            return target.outputs[index].name
    return None


def _presence_masks(parsed: ParsedColumn, values: pl.Series) -> dict[str, np.ndarray]:
    """Return the rows that have a value and, for an amount, the rows where it is not zero."""
    column, masks = parsed.column, {}
    if column.kind == "text":
        values = values.str.slice(0, 20).str.strip_chars().str.to_lowercase()
        values = values.set(values.is_in(_PLACEHOLDERS).fill_null(False), None)
    elif 4 < len(column.categories) <= 1000:
        blanks = [name for name in column.categories if normalized_text(name) in _PLACEHOLDERS]
        values = values.cast(pl.String).replace(blanks, None) if blanks else values
    if values.has_nulls():
        masks["filled"] = values.is_not_null().to_numpy()
    if column.kind == "number":
        numbers = values.to_numpy()
        present = np.abs(numbers) > 0
        # Flags and grades may be real predictors, so only amounts, with many values, count.
        if (numbers == 0).any() and len(np.unique(numbers[present][:500])) >= _MIN_AMOUNTS:
            masks["other than zero"] = present
    return masks


def _identified_class(counts: np.ndarray, sizes: np.ndarray, n_present: int, n: int) -> int | None:
    """Return a class that has nearly all of its rows present, and nearly all the present rows."""
    others = n_present - counts
    identified = (
        (np.minimum(sizes, n - sizes) >= _MIN_CLASS_ROWS)
        & (counts >= 0.9 * sizes)
        & (others <= 0.02 * (n - sizes))
        & (others <= 0.25 * counts)
    )
    return int(identified.argmax()) if identified.any() else None
