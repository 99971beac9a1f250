"""Permutation importance (Breiman, 2001): the rise in held-out log loss when a column is shuffled.

Each fold's models score that fold's own rows. The interval is over rows, or over groups if there
are any, so it says how the figure would vary on other rows, not with another training. Unlike
scikit-learn's function, this shuffles raw columns before encoding, and keeps to a budget.
"""

from dataclasses import dataclass, replace

import numpy as np

from classwise.compare.comparison import Comparison
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.trials.problem import Problem
from classwise.explain.cost import predict_seconds
from classwise.features.table import Table
from classwise.metrics.confidence import Interval
from classwise.metrics.resampling import mean_interval
from classwise.model.ensemble import Ensemble
from classwise.runtime.pool import parallel_map

_MIN_ROWS, _MAX_REPEATS, _MIN_COLUMNS = 100, 5, 30
_CELLS_PER_BATCH = 2_000_000
_SHUFFLE_SECONDS_PER_CELL = 1e-8


@dataclass(frozen=True)
class Importance:
    """The `rise` in held-out log loss when `column` is shuffled, with its 95% interval."""

    column: str
    rise: Interval


def permutation_importance(comparison: Comparison, seconds: float = 0.4) -> tuple[Importance, ...]:
    """Return the chosen model's columns, most important first, in about `seconds` of work.

    Less time means fewer rows, and so wider intervals. Where even few rows are too many, only the
    columns most correlated with the model's predictions are tested.
    """
    problem, chosen = comparison.problem, comparison.chosen
    if not chosen.cv_results:
        return ()
    names = problem.table.layout.names
    random = np.random.default_rng(problem.seed)
    members = [result.member for result in chosen.cv_results]
    cost = sum(predict_seconds(member.pipelines[0]) for member in members)
    affordable = seconds / (cost + _SHUFFLE_SECONDS_PER_CELL * len(names))
    columns = _screen_columns(problem, chosen, max(_MIN_COLUMNS, int(affordable / _MIN_ROWS)))
    scored = np.flatnonzero(problem.truth.weight > 0)
    count = np.clip(affordable / (len(columns) + 1), _MIN_ROWS, _MAX_REPEATS * len(scored))
    positions = np.sort(np.resize(random.permutation(scored), int(count)))
    donors = random.permutation(problem.validation.rows[positions])
    folds = problem.validation.fold_of[positions]

    def rises(fold: int) -> np.ndarray:
        own = folds == fold
        model = chosen.combine([replace(one, pipelines=(one.pipelines[fold],)) for one in members])
        return _rises(problem, model, positions[own], donors[own], columns)

    rise = np.hstack(parallel_map(rises, np.unique(folds).tolist()))
    units = positions if problem.scored_groups is None else problem.scored_groups[positions]
    weight = problem.truth.weight[positions]
    found = (
        Importance(names[column], mean_interval(values, weight, problem.seed, units))
        for column, values in zip(columns, rise, strict=True)
    )
    return tuple(sorted(found, key=lambda one: -one.rise.value))


def _screen_columns(problem: Problem, chosen: RankedModel, count: int) -> np.ndarray:
    """Return `count` columns: those that are not numbers, then those most correlated."""
    layout = problem.table.layout
    if len(layout.names) <= count:
        return np.arange(len(layout.names))
    some = slice(None, None, 1 + len(problem.validation.rows) // 1000)
    numbers = problem.table.numbers[problem.validation.rows[some]]
    proba = chosen.predictions.proba[some]
    known = ~np.isnan(numbers)
    centred = np.where(known, numbers - np.nansum(numbers, 0) / known.sum(0).clip(1), 0)
    covariance = np.abs(centred.T @ (proba - proba.mean(axis=0))).max(axis=1)
    strength = np.full(len(layout.names), np.inf)
    strength[layout.number_columns] = covariance / np.linalg.norm(centred, axis=0).clip(1e-300)
    return np.argsort(-strength, kind="stable")[:count]


def _rises(
    problem: Problem,
    model: Ensemble,
    positions: np.ndarray,
    donors: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """Return (n_columns, n_positions): each row's extra loss with a cell from its donor row."""
    rows, truth = problem.validation.rows[positions], problem.truth
    width = len(problem.table.layout.names)

    def losses(table: Table, copies: int) -> np.ndarray:
        likelihoods = truth.take(np.tile(positions, copies)).likelihoods(model.predict_proba(table))
        return -np.log(likelihoods).mean(axis=1).reshape(copies, -1)

    found = []
    size = max(1, _CELLS_PER_BATCH // (len(rows) * (width + sum(problem.n_classes))))
    shuffled = np.append(-1, columns)  # The first copy is left as it is.
    for start in range(0, len(shuffled), size):
        some = shuffled[start : start + size]
        found.append(losses(_shuffled_copies(problem.table, rows, donors, some), len(some)))
    loss = np.vstack(found)
    return loss[1:] - loss[0]


def _shuffled_copies(
    table: Table, rows: np.ndarray, donors: np.ndarray, columns: np.ndarray
) -> Table:
    """Return a copy of `rows` for each of `columns`, with that column's cells from `donors`."""
    layout = table.layout

    def copies(matrix: np.ndarray, sources: np.ndarray) -> np.ndarray:
        stacked = np.tile(matrix[rows], (len(columns), 1, 1))
        copy, position = np.nonzero(columns[:, None] == sources)
        stacked[copy, :, position] = matrix[np.ix_(donors, position)].T
        return stacked.reshape(len(columns) * len(rows), len(sources))

    blocks = tuple(
        block[np.where(columns[:, None] == source.column, donors, rows).ravel()]
        for block, source in zip(table.blocks, layout.blocks, strict=True)
    )
    numbers = copies(table.numbers, layout.number_columns)
    return Table(layout, numbers, copies(table.codes, layout.code_columns), blocks)
