"""Partial dependence (Friedman, 2001): the background's mean probabilities as a column varies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.errors import InputError
from classwise.explain.cost import SECONDS_PER_CALL, affordable_folds, predict_seconds
from classwise.explain.perturbation import repeat_over_grids, split_grids
from classwise.model.background import N_ROWS, value_of
from classwise.model.trained import TrainedModel

_MAX_NUMBERS, _MAX_CATEGORIES = 24, 12
_COPY_SECONDS_PER_CELL = 1e-8


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """How the probabilities move with one column.

    Attributes
    ----------
    column, kind : str
        The kind is "number", "date" or "category".
    values : tuple
        Ascending numbers or dates, or the commonest categories; and then any special codes.
    probabilities : ndarray
        A row for each value, and a column for each class of each output.
    n_special : int
        How many of the last values are special codes, which are no part of the curve.
    """

    column: str
    kind: str
    values: tuple[Any, ...]
    probabilities: np.ndarray
    n_special: int = 0


def partial_dependence(
    trained: TrainedModel, columns: Sequence[str], seconds: float = 0.2
) -> tuple[PartialDependence, ...]:
    """Return these columns' curves, in about `seconds` of work. A text or image has none."""
    indices = map(trained.column_index, columns)
    grids = [(index, cells) for index in indices if len(cells := _grid(trained, index))]
    sizes = [len(cells) for _, cells in grids]
    if not grids:
        return ()
    model_seconds = sum(predict_seconds(member.pipelines[0]) for member in trained.ensemble.members)
    model_seconds += _COPY_SECONDS_PER_CELL * len(trained.schema.columns)
    n_rows = 2 ** int(np.log2(np.clip(seconds / (sum(sizes) * model_seconds), 4, N_ROWS)))
    rows = trained.background_table().take(slice(n_rows))
    ensemble = affordable_folds(
        trained.ensemble,
        seconds,
        lambda member: (
            SECONDS_PER_CALL + n_rows * sum(sizes) * predict_seconds(member.pipelines[0])
        ),
    )
    batches = split_grids(grids, n_rows * (len(trained.schema.columns) + ensemble.width))
    probas = [ensemble.predict_proba(repeat_over_grids(rows, batch)) for batch in batches]
    means = np.concatenate(probas).reshape(sum(sizes), n_rows, -1).mean(axis=1)
    curves = []
    for (index, cells), proba in zip(grids, np.split(means, np.cumsum(sizes)[:-1]), strict=True):
        column = trained.schema.columns[index]
        values = tuple(value_of(column, cell) for cell in cells)
        n_special = len(column.special)
        curves.append(PartialDependence(column.name, column.kind, values, proba, n_special))
    return tuple(curves)


def effect_curve(trained: TrainedModel, column: str | int) -> PartialDependence:
    """Return the curve of one column that a user has asked for, with more work than a report's."""
    if not (curves := partial_dependence(trained, [str(column)], seconds=2.0)):
        raise InputError(f"{column!r} has no curve. Name a number, a date or a category.")
    return curves[0]


def _grid(trained: TrainedModel, column: int) -> np.ndarray:
    choices = trained.background.choices[column]
    if trained.schema.columns[column].kind == "category":
        return choices[:_MAX_CATEGORIES]
    if len(choices) > _MAX_NUMBERS:
        # The extremes would stretch the axis over values that hardly occur.
        choices = choices[np.linspace(1, len(choices) - 2, _MAX_NUMBERS - 1).round().astype(int)]
    return np.append(choices, trained.schema.columns[column].special)
