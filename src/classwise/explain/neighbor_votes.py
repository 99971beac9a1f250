"""KNN in its own terms: the neighbours' votes and, on request, the neighbours themselves.

The model keeps its rows only as encoded, so their values are found again: a number by bisection on
its first feature, which rises with it, and a category as the one level that encodes alike.
"""

from typing import Any

import numpy as np

from classwise.explain.formatting import format_value, outcome_names
from classwise.explain.parts import head_of
from classwise.explain.perturbation import encoded_cells
from classwise.features.encode import Encoder
from classwise.features.table import Table
from classwise.messages import count_of
from classwise.model.background import round_to, set_cells, value_of
from classwise.model.trained import Trained
from classwise.runtime.outputs import first_columns

_MOST_SHOWN = 10
_BISECTIONS = 50


def describe_votes(trained: Trained, row: Table, columns: range, show_rows: bool) -> list[str]:
    """Return how the model's first KNN votes on the output that has these probability columns."""
    pipeline = next(m.pipelines[0] for m in trained.ensemble.members if m.family == "knn")
    head = head_of(pipeline, columns)
    knn, names = head.predictor, outcome_names(trained.target)
    if not hasattr(knn, "search"):
        return []
    distances, rows = knn.search.nearest(pipeline.encoder.transform(row), knn.n_neighbors)
    classes = head.columns[knn.y[rows[0]] + first_columns(knn.output_sizes)]
    classes = classes[np.isin(classes, columns)]
    counts = np.bincount(classes)
    votes = [f"{counts[k]} {names[k]}" for k in np.argsort(-counts, kind="stable") if counts[k]]
    nearer = "; nearer ones count for more" * (knn.weights == "distance")
    nearer += "; each counts by its weight" * (knn.row_weights is not None)
    nearest = count_of(len(classes), "training row")
    lines = [f"Votes of the nearest {nearest}: {', '.join(votes)}{nearer}."]
    if show_rows:
        shown = _decode(trained, pipeline.encoder, knn.search.X[rows[0, :_MOST_SHOWN]])
        for k, distance, cells in zip(classes, distances[0], shown, strict=False):
            values = "".join(f"; {name} {format_value(value)}" for name, value in cells.items())
            lines.append(f"{names[k]} at distance {distance:.3g}{values}")
    return lines


def _decode(trained: Trained, encoder: Encoder, X: np.ndarray) -> list[dict[str, Any]]:
    """Return the values that encoded rows still tell."""
    layout, rows = trained.extractor.layout, [dict[str, Any]() for _ in X]
    features, background = encoder.describe(layout), trained.background.table(layout)
    for place, column in enumerate(trained.schema.columns):
        own = [j for j, feature in enumerate(features) if feature.columns == (place,)]
        if own and column.kind == "category":
            cells = np.append(
                np.arange(len(column.categories)), [np.nan] * int(trained.background.gaps[place])
            )
            levels = encoded_cells(trained, encoder, [(place, cells)])[:, own]
            for row, encoded in zip(rows, X[:, own], strict=True):
                if len(alike := cells[(levels == encoded).all(axis=1)]) == 1:
                    row[column.name] = value_of(column, alike[0])
        elif own and column.low is not None:
            cells = _bisect(trained, encoder, background.take(np.arange(len(X))), place, own[0], X)
            cells[X[:, [j for j in own if features[j].kind == "missing"]].any(axis=1)] = np.nan
            for row, cell in zip(rows, cells, strict=True):
                row[column.name] = value_of(column, cell)
    return rows


def _bisect(
    trained: Trained, encoder: Encoder, rows: Table, place: int, feature: int, X: np.ndarray
) -> np.ndarray:
    column, step = trained.schema.columns[place], trained.background.steps[place]
    low, high = np.full(len(X), column.low, float), np.full(len(X), column.high, float)
    for _ in range(_BISECTIONS):
        set_cells(rows, place, middle := (low + high) / 2)
        short = encoder.transform(rows)[:, feature] < X[:, feature]
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return round_to(high, step if step > 0 else trained.background.unit(place) / 1e4)
