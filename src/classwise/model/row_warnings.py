"""Which of a row's problems its warning names.

Two kinds would otherwise be on most rows, and bury the rest. Where new categories were common in
training, as with user names, one is named only if the row's decision depends on that column. A date
beyond the training range is named only if the model uses how late it is, or the row's other dates
do not go with it. Both are measured on the model's background rows.
"""

from functools import cached_property

import numpy as np

from classwise.columns.schema import Problem, Schema
from classwise.features.date_parts import ELAPSED
from classwise.features.table import Layout, Table
from classwise.model.background import N_ROWS, Background, set_cells
from classwise.model.decision import DecisionRule
from classwise.model.ensemble import Ensemble
from classwise.model.marginals import DAY

_MIN_RARE_SHARE, _MIN_RARE_ROWS = 2 / N_ROWS, 10
_N_EFFECTS = 15
_CHANGING_SHARE = 1 / 3  # Of a column's known values, those that must give another decision.
_CALENDAR_CYCLE = 146_097 * DAY  # After 400 years, every day has the same weekday again.


class WarningFilter:
    """Leaves out the problems that do not bear on their row's answer."""

    def __init__(
        self,
        schema: Schema,
        layout: Layout,
        background: Background,
        ensemble: Ensemble,
        decision: DecisionRule,
    ) -> None:
        self._schema, self._layout, self._background = schema, layout, background
        self._ensemble, self._decision = ensemble, decision
        self._index = {name: index for index, name in enumerate(schema.names)}
        self._dates = [i for i, column in enumerate(schema.columns) if column.kind == "date"]
        self._effects: dict[int, np.ndarray | None] = {}

    def apply(self, problems: list[Problem], table: Table, proba: np.ndarray) -> list[Problem]:
        """Return the problems to name, given their rows' table and probabilities."""
        groups: dict[tuple[str, str], list[int]] = {}
        for position, problem in enumerate(problems):
            groups.setdefault((problem.column, problem.cause), []).append(position)
        keep = np.ones(len(problems), bool)
        for (name, cause), positions in groups.items():
            rows = [problems[position].row for position in positions]
            if cause == "new":
                keep[positions] = self._new_value_matters(self._index[name], proba[rows])
            elif cause == "far" and self._is_relative_date(self._index[name]):
                keep[positions] = self._dates_disagree(table.numbers[rows])
        return [problem for problem, kept in zip(problems, keep, strict=True) if kept]

    def _new_value_matters(self, index: int, proba: np.ndarray) -> np.ndarray | bool:
        if index not in self._effects:
            self._effects[index] = self._effects_of_known_values(index)
        if (effects := self._effects[index]) is None:
            return True
        decided, n_changes = self._decision.decide(proba), np.zeros(len(proba), int)
        for effect in effects:
            n_changes += (self._decision.decide(proba + effect) != decided).any(axis=1)
        return n_changes >= max(1, _CHANGING_SHARE * len(effects))

    def _effects_of_known_values(self, index: int) -> np.ndarray | None:
        """Return how known values move the probabilities, or None if new ones were not common."""
        column, background = self._schema.columns[index], self._background
        rare_code = len(column.categories)
        is_rare = background.values[:, index] == rare_code
        n_rare_rows = is_rare.mean() * background.counts[index].sum()
        if is_rare.mean() < _MIN_RARE_SHARE or n_rare_rows < _MIN_RARE_ROWS:
            return None
        moves = self._moves({index: np.full(N_ROWS, float(rare_code))})[~is_rare]
        by_size = np.argsort(np.abs(moves).max(axis=1))
        return moves[by_size[:: 1 + len(moves) // _N_EFFECTS]]

    def _is_relative_date(self, index: int) -> bool:
        is_withheld = index in self._layout.relative_dates
        return is_withheld or (index in self._dates and self._ignores_the_year)

    @cached_property
    def _ignores_the_year(self) -> bool:
        values = self._background.values
        later = {index: values[:, index] + _CALENDAR_CYCLE for index in self._dates}
        return bool(np.abs(self._moves(later)).max() < 1e-6)

    def _dates_disagree(self, numbers: np.ndarray) -> np.ndarray:
        """Tell whether one of a row's dates has moved further than another, by a whole range."""
        is_elapsed = np.array([part == ELAPSED for part in self._layout.number_parts])
        columns = [self._schema.columns[i] for i in self._layout.number_columns[is_elapsed]]
        lows, highs = np.array([(column.low, column.high) for column in columns], float).T
        moved = numbers[:, is_elapsed] * DAY - (lows + highs) / 2
        spread = np.fmax.reduce(moved, axis=1) - np.fmin.reduce(moved, axis=1)
        return spread > np.fmax.reduce(highs - lows)

    def _moves(self, cells: dict[int, np.ndarray]) -> np.ndarray:
        """Return the background's probabilities, less those with other cells in some columns."""
        table = self._background.table(self._layout)
        for index, column_cells in cells.items():
            set_cells(table, index, column_cells)
        return self._usual - self._ensemble.predict_proba(table)

    @cached_property
    def _usual(self) -> np.ndarray:
        return self._ensemble.predict_proba(self._background.table(self._layout))
