"""Which of a row's problems its warning names.

Where new categories were already common in training, as with user names, a warning for each would
bury the others. There one is given only if the row's decision could depend on that column.
"""

from dataclasses import dataclass

import numpy as np

from classwise.columns.schema import Problem, Schema
from classwise.features.table import Layout
from classwise.model.background import N_ROWS, Background, set_cells
from classwise.model.decision import DecisionRule
from classwise.model.ensemble import Ensemble

_MIN_RARE_SHARE, _MIN_RARE_ROWS = 2 / N_ROWS, 10
_N_EFFECTS = 16


@dataclass(frozen=True, eq=False)
class WarningFilter:
    """For each column in which new categories are common, how known ones move the probabilities."""

    effects: dict[str, np.ndarray]
    decision: DecisionRule

    def apply(self, problems: list[Problem], proba: np.ndarray) -> list[Problem]:
        """Return the problems that may change their row's decision."""
        for name, effects in self.effects.items():
            rows = np.array([p.row for p in problems if p.column == name and p.cause == "new"], int)
            if len(rows):
                settled = set(rows[~self._may_change(proba[rows], effects)].tolist())
                problems = [p for p in problems if p.column != name or p.row not in settled]
        return problems

    def _may_change(self, proba: np.ndarray, effects: np.ndarray) -> np.ndarray:
        decided = self.decision.decide(proba)
        changes = [self.decision.decide(proba + effect) != decided for effect in effects]
        return np.any(changes, axis=(0, 2))


def make_warning_filter(
    schema: Schema,
    layout: Layout,
    background: Background,
    ensemble: Ensemble,
    decision: DecisionRule,
) -> WarningFilter:
    """Measure the effects on the background rows, against the same rows with a new category."""
    effects, usual = {}, None
    for index, column in enumerate(schema.columns):
        if not column.pools_rare:
            continue
        rare_code = len(column.categories)
        is_rare = background.values[:, index] == rare_code
        n_rare_rows = is_rare.mean() * background.counts[index].sum()
        if is_rare.mean() < _MIN_RARE_SHARE or n_rare_rows < _MIN_RARE_ROWS:
            continue
        table = background.table(layout)
        usual = ensemble.predict_proba(table) if usual is None else usual
        set_cells(table, index, np.full(N_ROWS, float(rare_code)))
        moves = usual - ensemble.predict_proba(table)
        by_size = np.argsort(np.abs(moves).max(axis=1))
        # From each four of a similar size, the second largest, so that no lone extreme decides.
        effects[column.name] = moves[by_size[2 :: N_ROWS // _N_EFFECTS]]
    return WarningFilter(effects, decision)
