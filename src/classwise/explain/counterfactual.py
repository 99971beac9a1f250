"""A small change to some columns that turns a decision, checked against the whole model.

Every value that each column takes is tried alone, and many of them together. A change's size is the
share of the training rows that it moves past, summed over the columns. The smallest that works is
then pulled back towards the row, one column at a time.
"""

import math
from collections.abc import Sequence

import numpy as np

from classwise.errors import InputError
from classwise.explain.parts import position_of
from classwise.features.table import Table
from classwise.model.background import DAY, VARIED_KINDS, round_to, set_cells
from classwise.model.trained import Trained

_MOST_TRIALS, _MOST_LEVELS, _FINE_TRIALS = 2_000, 100, 50
_CATEGORY_SIZE = 0.4
_SIZE_OF_ANY_CHANGE = 0.05  # Of two changes that are about as large, the one of fewer columns wins.


def changeable(trained: Trained, names: str | Sequence[str]) -> list[int]:
    """Return the places of the columns that the user names, alone or joined by commas."""
    schema, places = trained.schema, []
    for given in [names] if isinstance(names, str) else names:
        for name in [given] if given in schema.names else str(given).split(","):
            places.append(position_of(schema, name.strip()))
    for column in (schema.columns[place] for place in places):
        if column.kind not in VARIED_KINDS:
            raise InputError(
                f"--change cannot alter the {column.kind} in {column.name!r}. "
                "Name numbers, dates or categories."
            )
    return list(dict.fromkeys(places))


class Changes:
    """The search for one row, a table, whose `cells` in the columns at `places` may change."""

    def __init__(self, trained: Trained, row: Table, places: list[int], cells: np.ndarray) -> None:
        self._trained, self._row, self.places, self.cells = trained, row, places, cells
        self._trials = self._coarse()
        self._decided = self.decide(self._trials)

    def decide(self, trials: np.ndarray) -> np.ndarray:
        """Return the decisions for the row with each of these rows of cells put in."""
        table = self._row.take(np.zeros(len(trials), np.int64))
        for place, cells in zip(self.places, trials.T, strict=True):
            set_cells(table, place, cells)
        return self._trained.decision.decide(self._trained.ensemble.predict_proba(table))

    def smallest(self, output: int, decided: int) -> np.ndarray | None:
        """Return the cells of a change that moves an output off a class, or None if none does."""
        working = self._trials[self._decided[:, output] != decided]
        if not len(working):
            return None
        best = working[self._sizes(working).argmin()]
        for at in range(len(best)):
            trials = np.tile(best, (len(line := self._line(at, best[at])), 1))
            trials[:, at] = line
            best = next(iter(trials[self.decide(trials)[:, output] != decided]), best)
        return best

    def _options(self, place: int) -> np.ndarray:
        column, choices = (
            self._trained.schema.columns[place],
            self._trained.background.choices[place],
        )
        if column.kind == "category":
            return choices[:_MOST_LEVELS]
        return choices[(choices >= column.low) & (choices <= column.high)]

    def _coarse(self) -> np.ndarray:
        pairs = zip(self.places, self.cells, strict=True)
        options = [np.append(cell, self._options(place)) for place, cell in pairs]
        sizes = np.array([len(values) for values in options])
        if math.prod(sizes.tolist()) <= _MOST_TRIALS:
            picks = np.indices(sizes.tolist()).reshape(len(sizes), -1).T
        else:
            alone = [
                np.outer(np.arange(size), one)
                for size, one in zip(sizes, np.eye(len(sizes), dtype=int), strict=True)
            ]
            random, shape = np.random.default_rng(0), (_MOST_TRIALS, len(sizes))
            # Some trials keep most of the row, and some take extremes, where a turn is likeliest.
            drawn = 1 + (random.beta(0.5, 0.5, shape) * (sizes - 1)).astype(int)
            moved = random.random(shape) < random.uniform(0.2, 1.3, (_MOST_TRIALS, 1))
            picks = np.vstack([*alone, np.minimum(drawn, sizes - 1) * moved])
        return np.column_stack([values[at] for values, at in zip(options, picks.T, strict=True)])

    def _sizes(self, trials: np.ndarray) -> np.ndarray:
        columns = zip(self.places, self.cells, trials.T, strict=True)
        sizes = [
            is_changed(old, new) * (self._distance(place, old, new) + _SIZE_OF_ANY_CHANGE)
            for place, old, new in columns
        ]
        return np.sum(sizes, axis=0)

    def _distance(self, place: int, old: float, new: np.ndarray) -> np.ndarray | float:
        choices = self._trained.background.choices[place]
        is_category = self._trained.schema.columns[place].kind == "category"
        if is_category or np.isnan(old) or len(choices) < 2:
            return _CATEGORY_SIZE
        # Ranks alone would make a long move through an empty tail look short.
        ranks = np.interp([old, *new], choices, np.linspace(0, 1, len(choices)))
        return np.maximum(np.abs(ranks[1:] - ranks[0]), np.abs(new - old) / (4 * choices.std()))

    def _line(self, at: int, new: float) -> np.ndarray:
        """Return the row's own cell, then round values from there to `new`."""
        place, old, background = self.places[at], self.cells[at], self._trained.background
        column, step = self._trained.schema.columns[place], background.steps[place]
        if np.isnan([step, old]).any() or old == new:
            return np.array([old])
        rough = (
            DAY if column.kind == "date" else 10 ** np.ceil(np.log10(abs(new - old) / _FINE_TRIALS))
        )
        line = round_to(np.linspace(old, new, _FINE_TRIALS + 1), max(step, rough))
        between = (line - old) * (new - line) > 0
        return np.append(old, line[between & (line >= column.low) & (line <= column.high)])


def is_changed(old: float, new: np.ndarray) -> np.ndarray:
    """Return whether cells differ, a missing one being equal to another."""
    return (old != new) & ~(np.isnan(old) & np.isnan(new))
