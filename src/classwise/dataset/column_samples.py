"""Some rows of many columns as matrices, so that a wide table needs no NumPy call for each."""

from collections.abc import Iterator, Sequence

import numpy as np

from classwise.columns.format_inference import ParsedColumn

_BATCH_CELLS = 200_000
_LONG_ROWS = 20_000


def sample_keeping_rare(y: np.ndarray, size: int) -> np.ndarray:
    """Return all rows, or a seeded sample of about `size` that keeps rare classes large enough."""
    if len(y) <= size:
        return np.arange(len(y))
    sizes = np.bincount(y[:, 0])
    chance = np.maximum(size / len(y), size / 4 / len(sizes) / np.maximum(sizes, 1))
    draws = np.random.default_rng(0).random(len(y), np.float32)
    return np.flatnonzero(draws < chance.astype(np.float32)[y[:, 0]])


def numbers_of(parsed: ParsedColumn, rows: np.ndarray) -> np.ndarray:
    """Return a number, a date's ticks or a category's position in these rows; NaN if missing."""
    # Each call to Polars costs a wide table more than its rows do.
    values = parsed.values if parsed.column.kind == "number" else parsed.values.to_physical()
    is_long = len(values) > _LONG_ROWS
    return values.gather(rows).to_numpy() if is_long else values.to_numpy()[rows]


def number_batches(
    columns: Sequence[ParsedColumn], rows: np.ndarray, cells_per_column: int = 0
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield some columns' names, and their `numbers_of` as (n_columns, n_rows).

    `cells_per_column` is the size of the caller's own arrays, which makes the batches smaller.
    """
    step = 1 + _BATCH_CELLS // max(len(rows), cells_per_column, 1)
    for start in range(0, len(columns), step):
        batch = columns[start : start + step]
        numbers = np.array([numbers_of(parsed, rows) for parsed in batch], np.float64)
        yield [parsed.column.name for parsed in batch], numbers
