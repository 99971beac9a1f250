"""What a report costs, which a run sets aside from its time limit. It imports nothing slow."""

import numpy as np

from classwise.compare.trials.problem import Problem

# Seconds: importing Matplotlib and drawing, and fitting and predicting at an effort of 1.
DRAWING_SECONDS, _FITTING_SECONDS = 1.3, 0.8
_CELLS_AN_EFFORT, _MOST_EFFORT, _SHARE_OF_LIMIT = 50_000, 3.0, 0.04


def effort(problem: Problem, time_limit: float) -> float:
    """Return how much to spend on importance and curves: 1 for a small table, more for a large."""
    table = problem.table
    cells = table.n_rows * (len(table.layout.names) + 100 * len(table.blocks))
    most = min(_MOST_EFFORT, _SHARE_OF_LIMIT * time_limit / _FITTING_SECONDS)
    return float(max(0.5, min(most, np.maximum(1, cells / _CELLS_AN_EFFORT))))


def report_seconds(problem: Problem, time_limit: float) -> float:
    """Return the seconds to set aside."""
    return DRAWING_SECONDS + _FITTING_SECONDS * effort(problem, time_limit)
