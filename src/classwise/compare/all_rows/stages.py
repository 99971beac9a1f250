"""Which rows of the source a fit may learn from, so that the sample's scored rows stay unseen.

The fits are scored on the same rows as every other model, so that the ranking is paired. Where
those rows, their groups and their copies are a small share of the source, one fit leaves them all
out, and is the model. Otherwise each fit leaves out some of the folds, and a last one learns from
every row.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.compare.trials.problem import Problem
from classwise.dataset.dataset import Dataset
from classwise.dataset.dependence.rows import as_numbers
from classwise.dataset.duplicates import group_codes, merge_groups
from classwise.dataset.source_rows import Exclusion, row_hashes
from classwise.features.rare import pool_schema

_MAX_UNLEARNED_SHARE = 0.1  # Of the source's rows, for a fit that leaves them out to be the model.
_MAX_UNEXPLAINED_SHARE = 0.001  # Of the sample's rows, in groups that no column or copy gives.


class WouldLeakError(Exception):
    """The rows that give away scored rows cannot be told from the others. The message says why."""


@dataclass(frozen=True, eq=False)
class Stage:
    """One fit: the folds that score it, the rows of the sample that it may learn from, and not."""

    folds: tuple[int, ...]
    train: np.ndarray
    exclusion: Exclusion


def plan_stages(problem: Problem, dataset: Dataset) -> tuple[list[Stage], Stage | None]:
    """Return the fits that are scored, and the last one, or None if the only fit is the model."""
    validation = problem.validation
    if validation.kind == "blocks":
        raise WouldLeakError("some lie among the scored rows")
    relatives = _Relatives(dataset)
    numbers = np.arange(len(validation.folds))

    def stage(folds: np.ndarray) -> Stage:
        train = reduce(np.intersect1d, (validation.folds[i].train for i in folds))
        scored = np.concatenate([validation.folds[i].test for i in folds])
        after = None
        if validation.kind == "time" and (time := dataset.time_column):
            times = np.nan_to_num(as_numbers(time.values), nan=-np.inf)
            after = time.column, float(times[train].max())
        return Stage(tuple(folds.tolist()), train, relatives.of(scored, after))

    last = Stage((), np.arange(len(problem.y)), Exclusion())
    if validation.kind == "time":
        return [stage(folds) for folds in numbers[:, None]], last
    # A new row is in a group of the sample as often as one of its own is (Good, 1953).
    related = len(problem.y) / dataset.n_read + relatives.grouped_share
    if related * len(validation.rows) / len(problem.y) <= _MAX_UNLEARNED_SHARE:
        return [stage(numbers)], None
    return [stage(folds) for folds in np.array_split(numbers, min(2, len(numbers)))], last


class _Relatives:
    """Finds the rows of the source that are in a group with rows of the sample, or copies."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self.grouped_share = dataset, 0.0
        if (groups := dataset.groups) is None:
            return
        self._hashes = row_hashes(pool_schema(dataset.schema, dataset.frame)[1])
        # Equal rows that lie in several groups are a common case, and no copies.
        rows = pl.DataFrame({"hash": self._hashes, "group": groups})
        is_copy = pl.col("group").n_unique().over("hash") == 1
        self._is_copy = rows.select(is_copy).to_series().to_numpy()
        found = group_codes(rows.select(pl.when(is_copy).then("hash")).to_series())
        if dataset.group_column:
            found = np.asarray(merge_groups(found, group_codes(dataset.group_column.values)))
        if len(np.unique(found)) - len(np.unique(groups)) > _MAX_UNEXPLAINED_SHARE * len(groups):
            raise WouldLeakError(
                "no column says which are in the groups of scored rows; name one with --group"
            )
        self.grouped_share = float(np.mean(np.bincount(found)[found] > 1))

    def of(self, rows: np.ndarray, after: tuple[Column, float] | None) -> Exclusion:
        dataset, groups, copies = self._dataset, None, None
        if dataset.groups is not None:
            copies = np.unique(self._hashes[rows[self._is_copy[rows]]])
        if named := dataset.group_column:
            groups = named.column, named.values.gather(rows).to_physical().drop_nulls().unique()
        return Exclusion(np.sort(dataset.source_rows[rows]), groups, copies, after)
