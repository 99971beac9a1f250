"""Typed frames and their tables, for the tests of extractors and encoders."""

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.features.encode import Encoding, fit_encoder
from classwise.features.extract import fit_extractor
from classwise.features.rare import pool_schema

KINDS = {pl.Float64: "number", pl.Datetime: "date", pl.Enum: "category", pl.String: "text"}


def category(values):
    values = [None if value is None else str(value) for value in values]
    return pl.Series(values, dtype=pl.Enum(sorted(set(values) - {None})))


def extracted(embed=None, progress=None, **columns):
    """Return the extractor, table and frame of these columns. One named `image` holds images."""
    frame = pl.DataFrame(columns)
    schema = Schema(
        tuple(
            Column(
                name,
                "image" if name == "image" else KINDS[dtype.base_type()],
                tuple(getattr(dtype, "categories", ())),
            )
            for name, dtype in frame.schema.items()
        )
    )
    schema, frame = pool_schema(schema, frame)
    return *fit_extractor(schema, frame, embed, progress), frame


def table_of(**columns):
    return extracted(**columns)[1]


def encode(table, y=None, weight=None, groups=None, **settings):
    y = np.arange(table.n_rows) % 2 if y is None else np.asarray(y)
    y = y.astype(np.int32).reshape(table.n_rows, -1)
    n_classes = tuple(np.maximum(2, y.max(axis=0) + 1).tolist())
    return fit_encoder(Encoding(**settings), table, y, n_classes, weight, 0, groups)


def dense(X):
    return X if isinstance(X, np.ndarray) else X.toarray()


def names(encoder, table):
    return [feature.name for feature in encoder.describe(table.layout)]
