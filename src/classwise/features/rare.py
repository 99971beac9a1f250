"""Pooling rare categories: a value that only one row has shares a level with all unseen values.

Such rows are the best guide to values that training has not met (as in the Good-Turing estimate),
and the model then holds no single row's text. The schema pools over all rows. Each encoder pools
again over its own training rows, so that a held-out row is treated as a new one would be.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from classwise.columns.column import RARE, Column
from classwise.columns.schema import Schema
from classwise.features.encoders.categories import LevelLookup, level_counts, make_lookup
from classwise.features.table import Table

_MIN_ROWS = 2


def pool_schema(schema: Schema, frame: pl.DataFrame) -> tuple[Schema, pl.DataFrame]:
    """Return the schema that a model saves, and the training frame as that schema reads it.

    >>> pet = Column("pet", "category", ("cat", "yak"))
    >>> frame = pl.DataFrame([pl.Series("pet", ["cat", "cat", "yak", None], pet.dtype)])
    >>> schema, frame = pool_schema(Schema((pet,)), frame)
    >>> schema.columns[0].categories, frame["pet"].to_list()
    (('cat',), ['cat', 'cat', 'a rare or new value', None])
    """
    pooled = {
        column.name: _pool_column(column, frame[column.name])
        for column in schema.columns
        if column.kind == "category"
    }
    columns = (pooled[one.name][0] if one.name in pooled else one for one in schema.columns)
    return Schema(tuple(columns)), frame.with_columns(values for _, values in pooled.values())


def _pool_column(column: Column, values: pl.Series) -> tuple[Column, pl.Series]:
    codes, names = values.to_physical(), column.categories
    counts = np.bincount(codes.drop_nulls().to_numpy(), minlength=len(names))
    kept = tuple(name for name in compress(names, counts >= _MIN_ROWS) if name != RARE)
    pooled = replace(column, categories=kept, pools_rare=True)
    return pooled, pooled.parse(pl.Series(names, dtype=pl.String))[0].gather(codes)


def fit_pooling(table: Table) -> LevelLookup | None:
    """Return the code that each level takes if some are rare in these rows, and otherwise None."""
    recoded = {}
    for j, count in enumerate(level_counts(table)):
        is_rare = count[1:-1] < _MIN_ROWS
        if table.layout.categories[j][-1:] == (RARE,) and is_rare.any():
            recoded[j] = codes = np.arange(-1, len(count) - 1)
            codes[1:-1][is_rare] = codes[-1]
    return make_lookup(list(recoded), list(recoded.values())) if recoded else None


def apply_pooling(pooling: LevelLookup | None, table: Table) -> Table:
    """Return the table with the codes that `fit_pooling` chose."""
    if pooling is None:
        return table
    codes = table.codes.copy()
    codes[:, pooling.sources] = pooling.apply(table)
    return replace(table, codes=codes)
