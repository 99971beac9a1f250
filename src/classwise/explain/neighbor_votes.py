"""The votes of a row's nearest neighbours and, on request, the neighbours themselves.

The model stores only encoded rows, so the encoding is inverted: a number by bisection on its first
feature, which increases with it, and a category as the only level with the same features.
"""

from typing import Any

import numpy as np

from classwise.explain.formatting import format_value, outcome_names
from classwise.explain.perturbation import encode_grids
from classwise.features.encode import Encoder
from classwise.features.table import Table
from classwise.messages import count_of
from classwise.model.background import category_cells, set_cells, value_of
from classwise.model.ensemble import Pipeline
from classwise.model.marginals import round_to
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import first_columns

_MAX_SHOWN = 10
_N_BISECTIONS = 50


def has_neighbors(pipeline: Pipeline) -> bool:
    """Whether a pipeline predicts by a neighbour search."""
    return any(hasattr(head.predictor, "search") for head in pipeline.heads)


def describe_votes(
    trained: TrainedModel, pipeline: Pipeline, row: Table, columns: range, show_rows: bool
) -> list[str]:
    """Return how the neighbours vote on the output that has these probability columns."""
    head = pipeline.head_of(columns)
    knn = head.predictor
    if not hasattr(knn, "search"):  # The output had one class in training.
        return []
    (distances,), (rows,) = knn.search.nearest(pipeline.encoder.transform(row), knn.n_neighbors)
    classes = head.columns[knn.y[rows] + first_columns(knn.output_sizes)]
    classes = classes[np.isin(classes, columns)]
    names, counts = outcome_names(trained.target), np.bincount(classes)
    ranked = np.argsort(-counts, kind="stable")
    votes = ", ".join(f"{counts[k]} {names[k]}" for k in ranked if counts[k])
    if knn.weights == "distance":
        votes += "; nearer ones count for more"
    if knn.row_weights is not None:
        votes += "; each counts by its weight"
    lines = [f"Votes of the nearest {count_of(len(classes), 'training row')}: {votes}."]
    if show_rows:
        decoded = _inverse_transform(trained, pipeline.encoder, knn.search.X[rows[:_MAX_SHOWN]])
        for k, distance, values in zip(classes, distances, decoded, strict=False):
            cells = "".join(f"; {name} {format_value(value)}" for name, value in values.items())
            lines.append(f"{names[k]} at distance {distance:.3g}{cells}")
    return lines


def _inverse_transform(
    trained: TrainedModel, encoder: Encoder, X: np.ndarray
) -> list[dict[str, Any]]:
    """Return, by column name, the values that can be recovered from encoded rows."""
    rows = [dict[str, Any]() for _ in X]
    features = encoder.describe(layout := trained.extractor.layout)
    withheld = layout.number_columns[list(layout.withheld)]
    for index, column in enumerate(trained.schema.columns):
        own = [j for j, feature in enumerate(features) if feature.columns == (index,)]
        if own and column.kind == "category":
            background = trained.background
            codes = category_cells(column, background.has_rare(index), background.gaps[index])
            levels = encode_grids(trained, encoder, [(index, codes)])[:, own]
            for row, encoded in zip(rows, X[:, own], strict=True):
                if len(matches := codes[(levels == encoded).all(axis=1)]) == 1:
                    row[column.name] = value_of(column, matches[0])
        elif own and column.low is not None and index not in withheld:
            cells = _bisect(trained, encoder, index, own[0], X)
            indicators = [j for j in own if features[j].kind == "missing"]
            cells[X[:, indicators].any(axis=1)] = np.nan
            for j in (j for j in own if features[j].kind == "special"):
                cells[X[:, j] > 0] = float(str(features[j].values[0]))
            for row, cell in zip(rows, cells, strict=True):
                row[column.name] = value_of(column, cell)
    return rows


def _bisect(
    trained: TrainedModel, encoder: Encoder, index: int, feature: int, X: np.ndarray
) -> np.ndarray:
    """Return the cells of column `index` that are encoded as `X[:, feature]`."""
    column, step = trained.schema.columns[index], trained.background.steps[index]
    rows = trained.background_table().take(np.arange(len(X)))
    low, high = np.full(len(X), column.low, float), np.full(len(X), column.high, float)
    for _ in range(_N_BISECTIONS):
        middle = (low + high) / 2
        set_cells(rows, index, middle)
        is_below = encoder.transform(rows)[:, feature] < X[:, feature]
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return round_to(high, step if step > 0 else trained.background.unit(index) / 1e4)
