"""Counterfactual explanations (Wachter et al., 2017): a small change that flips a prediction.

The search needs no gradients, and checks every candidate against the whole model. Each column's
values are tried alone and in combination: all combinations if they are few, else random ones. The
distance is the total percentile shift (Ustun et al., 2019), plus a penalty per changed column. The
nearest candidate that flips is then moved back towards the row, by a line search in each column.
A special code has no distance from a quantity, and is never proposed.
"""

import math
from collections.abc import Sequence

import numpy as np

from classwise.errors import InputError
from classwise.features.table import Table
from classwise.model.background import VARIED_KINDS, set_cells
from classwise.model.marginals import DAY, round_to
from classwise.model.trained import TrainedModel

_MAX_CANDIDATES, _MAX_LEVELS, _LINE_STEPS = 2_000, 100, 50
_CATEGORY_DISTANCE = 0.4
_SPARSITY_PENALTY = 0.05  # Of two changes that are about as large, the one of fewer columns wins.


def mutable_columns(trained: TrainedModel, names: str | Sequence[str]) -> list[int]:
    """Return the indices of the columns that the user names, alone or joined by commas."""
    schema, indices = trained.schema, []
    for given in [names] if isinstance(names, str) else names:
        for name in [given] if given in schema.names else str(given).split(","):
            indices.append(trained.column_index(name.strip()))
    for column in (schema.columns[index] for index in indices):
        if column.kind not in VARIED_KINDS:
            raise InputError(
                f"--change cannot alter the {column.kind} in {column.name!r}. "
                "Name numbers, dates or categories."
            )
    return list(dict.fromkeys(indices))


class CounterfactualSearch:
    """The search for a table of one row, whose `cells` in these `columns` may change.

    A candidate is an array of one cell for each of `columns`.
    """

    def __init__(
        self, trained: TrainedModel, row: Table, columns: list[int], cells: np.ndarray
    ) -> None:
        self._trained, self._row, self.columns, self.cells = trained, row, columns, cells
        self._candidates = self._grid_candidates()
        self._predictions = self.predict(self._candidates)

    def predict(self, candidates: np.ndarray) -> np.ndarray:
        """Return (n_candidates, n_outputs) class indices."""
        table = self._row.take(np.zeros(len(candidates), np.int64))
        for column, cells in zip(self.columns, candidates.T, strict=True):
            set_cells(table, column, cells)
        return self._trained.decision.decide(self._trained.ensemble.predict_proba(table))

    def nearest(self, output: int, predicted: int) -> np.ndarray | None:
        """Return a near candidate for which an output is not class `predicted`, if any is found."""
        flipping = self._candidates[self._predictions[:, output] != predicted]
        if not len(flipping):
            return None
        distances = sum(map(self._distance, self.columns, self.cells, flipping.T))
        best = flipping[np.argmin(distances)]
        for position, (column, old) in enumerate(zip(self.columns, self.cells, strict=True)):
            line = self._line(column, old, best[position])
            candidates = np.tile(best, (len(line), 1))
            candidates[:, position] = line
            flipping = candidates[self.predict(candidates)[:, output] != predicted]
            best = flipping[0] if len(flipping) else best
        return best

    def _grid(self, index: int, old: float) -> np.ndarray:
        """Return the row's own cell, and then the others to try."""
        column = self._trained.schema.columns[index]
        choices = self._trained.background.choices[index]
        if column.kind == "category":
            return np.append(old, choices[:_MAX_LEVELS])
        inside = choices[(choices >= column.low) & (choices <= column.high)]
        return np.append(old, inside + self._offset(index, old))

    def _offset(self, index: int, old: float) -> float:
        """Return the shift of the training range that centres it on a later row's relative date."""
        trained = self._trained
        is_later = old > (trained.schema.columns[index].high or 0)
        if not (is_later and index in trained.extractor.layout.relative_dates):
            return 0.0
        return round((old - trained.background.median(index, ())) / DAY) * DAY

    def _grid_candidates(self) -> np.ndarray:
        grids = list(map(self._grid, self.columns, self.cells))
        sizes = [len(grid) for grid in grids]
        if math.prod(sizes) <= _MAX_CANDIDATES:
            picks = np.indices(sizes).reshape(len(sizes), -1).T
        else:
            axes = np.eye(len(sizes), dtype=int)
            one_column = [np.outer(np.arange(size), axes[j]) for j, size in enumerate(sizes)]
            random = np.random.default_rng(0)
            shape, last = (_MAX_CANDIDATES, len(sizes)), np.array(sizes) - 1
            # Some candidates keep most of the row. Extreme values, likeliest to flip, are favoured.
            drawn = np.minimum(1 + (random.beta(0.5, 0.5, shape) * last).astype(int), last)
            is_moved = random.random(shape) < random.uniform(0.2, 1.3, (_MAX_CANDIDATES, 1))
            picks = np.vstack([*one_column, np.where(is_moved, drawn, 0)])
        return np.column_stack([grid[pick] for grid, pick in zip(grids, picks.T, strict=True)])

    def _distance(self, index: int, old: float, new: np.ndarray) -> np.ndarray:
        choices = self._trained.background.choices[index]
        column = self._trained.schema.columns[index]
        if column.kind == "category" or np.isnan(old) or old in column.special or len(choices) < 2:
            shift = np.full(len(new), _CATEGORY_DISTANCE)
        else:
            # Percentiles alone would make a long move through an empty tail look short.
            ranks = np.interp([old, *new], choices, np.linspace(0, 1, len(choices)))
            shift = np.maximum(abs(ranks[1:] - ranks[0]), abs(new - old) / (4 * choices.std()))
        return np.where(is_changed(old, new), shift + _SPARSITY_PENALTY, 0.0)

    def _line(self, index: int, old: float, new: float) -> np.ndarray:
        """Return the row's own cell, and then round values from there to `new`."""
        column, step = self._trained.schema.columns[index], self._trained.background.steps[index]
        if np.isnan([step, old]).any() or old in (new, *column.special):
            return np.array([old])
        power_of_ten = 10 ** np.ceil(np.log10(abs(new - old) / _LINE_STEPS))
        step = max(step, DAY if column.kind == "date" else power_of_ten)
        line = round_to(np.linspace(old, new, _LINE_STEPS + 1), step)
        is_between = (line - old) * (new - line) > 0
        is_between &= ~np.isin(line, column.special)
        shifted = line - self._offset(index, old)
        return np.append(old, line[is_between & (shifted >= column.low) & (shifted <= column.high)])


def is_changed(old: float, new: np.ndarray) -> np.ndarray:
    """Return whether cells differ. Two missing cells are equal."""
    return (old != new) & ~(np.isnan(old) & np.isnan(new))
