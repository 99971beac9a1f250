"""Effect curves: the mean probabilities of the background rows as one column takes each value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.explain.cost import CALL_SECONDS, fewer_folds, predict_seconds
from classwise.explain.parts import position_of
from classwise.explain.perturbation import varied
from classwise.model.background import N_ROWS, value_of
from classwise.model.trained import Trained

_MOST_NUMBERS, _MOST_CATEGORIES = 24, 12


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """How the probabilities move with one column.

    Attributes
    ----------
    column, kind : str
        The kind is "number", "date" or "category".
    values : tuple
        Ascending numbers or dates, or the commonest categories.
    probabilities : ndarray
        A row for each value, and a column for each class of each output.
    """

    column: str
    kind: str
    values: tuple[Any, ...]
    probabilities: np.ndarray


def partial_dependence(
    trained: Trained, columns: Sequence[str], seconds: float = 0.2
) -> tuple[PartialDependence, ...]:
    """Return these columns' curves, in about `seconds` of work. A text or image has none."""
    places = (position_of(trained.schema, name) for name in columns)
    grids = [(place, cells) for place in places if len(cells := _grid(trained, place))]
    sizes = [len(cells) for _, cells in grids]
    if not grids:
        return ()
    a_row = sum(sizes) * sum(predict_seconds(m.pipelines[0]) for m in trained.ensemble.members)
    n_rows = 2 ** int(np.log2(np.clip(seconds / a_row, 4, N_ROWS)))
    rows = trained.background.table(trained.extractor.layout).take(slice(n_rows))
    table = varied(rows, grids)
    ensemble = fewer_folds(
        trained.ensemble,
        seconds,
        lambda member: CALL_SECONDS + table.n_rows * predict_seconds(member.pipelines[0]),
    )
    means = ensemble.predict_proba(table).reshape(sum(sizes), n_rows, -1).mean(axis=1)
    curves = []
    for (place, cells), proba in zip(grids, np.split(means, np.cumsum(sizes)[:-1]), strict=True):
        column = trained.schema.columns[place]
        values = tuple(value_of(column, cell) for cell in cells)
        curves.append(PartialDependence(column.name, column.kind, values, proba))
    return tuple(curves)


def _grid(trained: Trained, column: int) -> np.ndarray:
    choices = trained.background.choices[column]
    if trained.schema.columns[column].kind == "category":
        return choices[:_MOST_CATEGORIES]
    if len(choices) <= _MOST_NUMBERS:
        return choices
    # The extremes would stretch the axis over values that hardly occur.
    return choices[np.linspace(1, len(choices) - 2, _MOST_NUMBERS - 1).round().astype(int)]
