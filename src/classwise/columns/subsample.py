"""How many cells of a column to look at, and which."""

import polars as pl

FEW_ROWS = 16  # Up to here, a Python loop over the cells is faster than a call to Polars.


def systematic_sample(values: pl.Series, size: int) -> pl.Series:
    """Return about `size` filled cells, evenly spaced over the column."""
    if values.count() <= size:
        return values.drop_nulls()
    step = values.count() // size | 1  # An odd step avoids aliasing with alternating rows.
    if values.has_nulls():
        return values.gather(values.is_not_null().arg_true().gather_every(step))
    return values.gather_every(step)
