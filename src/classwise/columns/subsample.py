"""How many cells of a column to look at, and which."""

import numpy as np
import polars as pl

FEW_ROWS = 16  # Up to here, a Python loop over the cells is faster than a call to Polars.


def distinct_share(values: pl.Series) -> tuple[int, float]:
    """Return how many filled cells differ, and their share, over all rows if it may be large.

    In a sample, values that each have few rows look unique. A small share only gets smaller.
    """
    cells = systematic_sample(values, 20_000)
    n_distinct = cells.n_unique()
    if n_distinct > 0.25 * len(cells) and len(cells) < values.count():
        cells = values.drop_nulls()
        # Sorting numbers is several times as quick as counting distinct strings.
        n_distinct = 1 + int(np.count_nonzero(np.diff(np.sort(cells.hash().to_numpy()))))
    return n_distinct, n_distinct / max(len(cells), 1)


def systematic_sample(values: pl.Series, size: int) -> pl.Series:
    """Return about `size` filled cells, evenly spaced over the column."""
    if values.count() <= size:
        return values.drop_nulls()
    step = values.count() // size | 1  # An odd step avoids aliasing with alternating rows.
    if values.has_nulls():
        return values.gather(values.is_not_null().arg_true().gather_every(step))
    return values.gather_every(step)
