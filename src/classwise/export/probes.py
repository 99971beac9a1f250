"""Made-up rows on which an export is likeliest to differ from its model.

Each column runs through its own list, in its own random order: both sides of every threshold,
every category, unseen ones, special codes, declared blanks and missing values. Further rows lie on
both sides of the thresholds of features that are computed from numbers.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.declared_missing import plain_number
from classwise.columns.zones import with_zone
from classwise.export.formula.features import Features
from classwise.export.formula.model import Formula
from classwise.features.date_parts import ELAPSED
from classwise.model.background import set_cells
from classwise.model.marginals import DAY
from classwise.model.trained import TrainedModel

_TYPICAL_ROWS = 200
_BISECTIONS = 32
_LARGEST = 1e100
_FIRST_SECOND, _LAST_SECOND = -2.2e9, 4.1e9  # About 1900 and 2100.


def probe_rows(trained: TrainedModel, formula: Formula, max_computed: int) -> pl.DataFrame:
    """Return rows of numbers, datetimes and text, the same at each call.

    If computed features have more than `max_computed` thresholds, an even sample of them is taken.
    """
    rng, columns = np.random.default_rng(0), trained.schema.columns
    typical = rng.permuted(
        np.resize(trained.background.values, (_TYPICAL_ROWS, len(columns))), axis=0
    )
    cuts: list[list[np.ndarray]] = [[] for _ in columns]
    derived, limit = [], 1 + max_computed // len(formula.features)
    for features in formula.features:
        for index, points in _column_cuts(features):
            cuts[index].append(points)
        derived += _straddling_rows(trained, features, typical, limit)
    lists = [_cells(trained, index, np.concatenate([[], *own])) for index, own in enumerate(cuts)]
    n_rows = max(_TYPICAL_ROWS, *map(len, lists))
    listed = np.column_stack([rng.permutation(np.resize(own, n_rows)) for own in lists])
    # Rows that are odd in every column saturate the probabilities, so some are odd in few.
    mixed = np.where(rng.random(typical.shape) < 0.2, listed[:_TYPICAL_ROWS], typical)
    cells = np.vstack([typical, mixed, listed, *derived, np.full(len(columns), np.nan)])
    return pl.DataFrame([_series(*pair) for pair in zip(columns, cells.T, strict=True)])


def _column_cuts(features: Features) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the schema columns that are compared as they are, with their thresholds."""
    layout = features.inputs.layout
    for feature, thresholds in features.thresholds:
        source = features.source(feature)
        if source.number is not None:
            unit = {"": 1, ELAPSED: DAY}.get(layout.number_parts[source.number])
            cuts = source.cuts(thresholds)
            if unit:
                yield int(layout.number_columns[source.number]), cuts[abs(cuts) < _LARGEST] * unit


def _cells(trained: TrainedModel, index: int, cuts: np.ndarray) -> np.ndarray:
    """Return a column's list. A category's codes run on into unseen values and declared blanks."""
    column, choices = trained.schema.columns[index], trained.background.choices[index]
    if column.kind == "category":
        return np.append(np.arange(len(column.levels) + 1 + len(column.missing)), np.nan)
    low, high = column.low or 0.0, column.high or 0.0
    usual = [*choices, low, high, low - (high - low) / 2, high + (high - low) / 2]
    if column.kind == "date":
        year = np.linspace(low, low + 400 * DAY, 97)
        seconds = np.unique(np.floor([*usual, *year, *cuts, *(cuts + 1)]))
        return np.append(seconds.clip(_FIRST_SECOND, _LAST_SECOND), np.nan)
    blanks = [number for number in map(plain_number, column.missing) if number is not None]
    # PostgreSQL raises an error for a product of the very smallest doubles.
    above = np.where(cuts == 0, 1 / _LARGEST, np.nextafter(cuts, np.inf))
    sides = cuts[(cuts == 0) | (abs(cuts) > 1 / _LARGEST)], above[abs(above) >= 1 / _LARGEST]
    points = np.unique(np.concatenate([usual, [0.0], column.special, blanks, *sides]))
    return np.append(points, [np.nan] * (1 + len(points) // 50))


def _straddling_rows(
    trained: TrainedModel, features: Features, typical: np.ndarray, limit: int
) -> list[np.ndarray]:
    """Return rows just below and above the thresholds of computed features, found by bisection.

    Each pair lies on a line between two typical rows, of which one takes the other's categories.
    """
    wanted = [(j, own) for j, own in features.thresholds if features.source(j).number is None]
    if not wanted:
        return []
    kinds = np.array([column.kind for column in trained.schema.columns])
    background = trained.background_table()

    def encode(cells: np.ndarray) -> np.ndarray:
        table = background.take(np.zeros(len(cells), int))
        for index, own in enumerate(cells.T):
            set_cells(table, index, own)
        return features.encoder.transform(table)

    typical = np.where(kinds == "category", typical[0], typical)
    X, brackets = encode(typical), []
    for feature, thresholds in wanted:
        known = np.flatnonzero(~np.isnan(X[:, feature]))
        order = known[np.argsort(X[known, feature])]
        above = X[order, feature].astype(float).searchsorted(thresholds, "right")
        brackets += [
            (feature, t, order[i - 1], order[i])
            for t, i in zip(thresholds, above, strict=True)
            if 0 < i < len(order)
        ]
    if not brackets:
        return []
    brackets = list(dict.fromkeys(brackets))
    brackets = brackets[:: 1 + (len(brackets) - 1) // limit]
    at, thresholds, below, over = map(np.array, zip(*brackets, strict=True))
    low, high = typical[below], typical[over]
    for _ in range(_BISECTIONS):
        middle = np.where(np.isnan(low + high), low, (low + high) / 2)
        middle[:, kinds == "date"] = np.floor(middle[:, kinds == "date"])
        passes = (encode(middle)[np.arange(len(at)), at] <= thresholds)[:, None]
        low, high = np.where(passes, middle, low), np.where(passes, high, middle)
    return [low, high]


def _series(column: Column, cells: np.ndarray) -> pl.Series:
    values = pl.Series(column.name, cells, nan_to_null=True)
    if column.kind == "category":
        unseen = ["an unseen value"] * (len(column.levels) - len(column.categories) + 1)
        texts = pl.Series(column.name, [*column.categories, *unseen, *column.missing], pl.String)
        return texts.gather(values.cast(pl.Int64))
    if column.kind == "date":
        return with_zone((values.cast(pl.Int64) * 10**6).cast(pl.Datetime("us")), column.zone)
    return values
