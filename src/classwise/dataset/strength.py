"""Columns that alone predict the label very well. They are used, and reported as possible leaks.

A column's strength is the share of the label's Gini impurity that its bins remove (Goodman and
Kruskal's tau, 1954).
"""

from collections.abc import Sequence

import numpy as np

from classwise.columns.format_inference import ParsedColumn
from classwise.dataset.column_samples import number_batches, numbers_of, sample_keeping_rare
from classwise.dataset.target import Target

_SAMPLE_ROWS = 4000
# In a wide table, a few rows screen the columns, and only the best are measured.
_SCREENING_ROWS, _MANY_COLUMNS = 200, 100
_BINS, _MIN_BIN_ROWS = 24, 10
_STRONG_GAIN = 0.5
_MAX_STRONG = 3


def find_strong(columns: Sequence[ParsedColumn], target: Target, y: np.ndarray) -> tuple[str, ...]:
    """Return the few columns that alone remove half of the label's Gini impurity, best first."""
    if len(columns) < 2 or y.shape[1] > 1 or len(y) < 4 * _MIN_BIN_ROWS:
        return ()
    candidates = [each for each in columns if each.column.kind in ("number", "date", "category")]
    if len(candidates) > _MANY_COLUMNS and len(y) > 2 * _SCREENING_ROWS:
        screening = _measure(candidates, y, target.n_classes[0], _SCREENING_ROWS)
        candidates.sort(key=lambda parsed: -screening[parsed.column.name])
        del candidates[_MANY_COLUMNS:]
    gains = _measure(candidates, y, target.n_classes[0], _SAMPLE_ROWS)
    strong = [each.column.name for each in candidates if gains[each.column.name] >= _STRONG_GAIN]
    return tuple(sorted(strong, key=lambda name: -gains[name])[:_MAX_STRONG])


def _measure(
    columns: Sequence[ParsedColumn], y: np.ndarray, n_classes: int, size: int
) -> dict[str, float]:
    """Return each column's strength on about `size` rows."""
    rows, gains = sample_keeping_rare(y, size), dict[str, float]()
    labels = y[rows, 0]
    ordered = [parsed for parsed in columns if parsed.column.kind != "category"]
    for names, numbers in number_batches(ordered, rows, _BINS * n_classes):
        gains |= zip(names, _gini_gains(_quantile_bins(numbers), labels, n_classes), strict=True)
    for parsed in columns:
        if parsed.column.kind == "category":
            bins = np.unique(numbers_of(parsed, rows), return_inverse=True)[1]
            (gains[parsed.column.name],) = _gini_gains(bins[None], labels, n_classes)
    return gains


def _quantile_bins(numbers: np.ndarray) -> np.ndarray:
    """Return the bin of each cell of (n_columns, n_rows). Missing cells have the last."""
    n_rows = numbers.shape[1]
    n_bins = min(_BINS, n_rows // _MIN_BIN_ROWS)
    bins = np.zeros(numbers.shape, np.uint8)
    for edges in np.sort(numbers)[:, np.arange(1, n_bins) * n_rows // n_bins].T:
        bins += numbers > edges[:, None]
    return np.where(np.isnan(numbers), n_bins, bins).astype(np.intp)


def _gini_gains(bins: np.ndarray, labels: np.ndarray, n_classes: int) -> list[float]:
    """Return for each column how far two rows of one bin agree more than any two, from 0 to 1.

    This is the share of Gini impurity that the bins remove. Counting pairs of different rows keeps
    small bins from looking pure by chance.
    """
    shape = len(bins), int(bins.max()) + 1, n_classes
    cells = (np.arange(len(bins))[:, None] * shape[1] + bins) * n_classes + labels
    tables = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
    sizes = np.einsum("cbk->cb", tables)
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    agreeing = np.einsum("cbk,cbk->cb", tables, tables - 1) / np.maximum(sizes - 1, 1)
    agreement = np.where(sizes > 1, agreeing, sizes * chance).sum(axis=1) / len(labels)
    return ((agreement - chance) / max(1 - chance, 1e-12)).tolist()
