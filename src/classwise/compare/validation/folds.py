"""Stratified and grouped cross-validation, and holdout.

Rows move in units: a whole group, or else a single row. Units are sorted by their rarest class and
assigned to the folds round-robin, which keeps the class shares and spreads rare labels. The only
unit of a class always trains, so that every model knows the class; it is reported as not evaluated.
scikit-learn's splitters do not do that, nor stratify several labels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from classwise.dataset.dependence.choice import Kind
from classwise.errors import InputError
from classwise.runtime.outputs import first_columns

MAX_FOLDS = 100
_PARTS_OF_ONE_SPLIT = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers to train on, and to score."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Validation:
    """The folds, and the `parts` of their scored rows.

    Whatever is chosen from out-of-fold predictions is chosen for each part on the other parts. The
    parts are the folds themselves, unless there are too few. Where order matters, `periods` gives
    every row's stretch of time or of the file, and a fold scores whole periods.
    """

    folds: tuple[Fold, ...]
    parts: np.ndarray
    method: str
    bagged: bool  # Whether the fold models together have seen all rows, and can be kept.
    kind: Kind = "shuffled"
    periods: np.ndarray | None = None

    @cached_property
    def rows(self) -> np.ndarray:
        """The scored rows, in the order of out-of-fold predictions."""
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def distinct_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each scored row once, and its first position in `rows`. A splitter may repeat a row."""
        return np.unique(self.rows, return_index=True)

    @cached_property
    def fold_of(self) -> np.ndarray:
        """The fold that scores each of `rows`."""
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    def independent_units(self, groups: np.ndarray | None) -> np.ndarray | None:
        """Return what intervals resample whole and inner folds keep whole; None for single rows."""
        if self.periods is not None and not (self.kind == "time" and are_large(groups)):
            return self.periods
        if groups is None and np.bincount(self.rows).max() > 1:  # A splitter's folds overlap.
            return np.arange(max(max(fold.train.max(), fold.test.max()) for fold in self.folds) + 1)
        return groups


def are_large(groups: np.ndarray | None) -> bool:
    """Return whether there are groups, of more than two rows on average."""
    return groups is not None and len(np.unique(groups)) < len(groups) / 2


def cross_validation(y: np.ndarray, groups: np.ndarray | None, k: int, seed: int) -> Validation:
    """Return `k` stratified folds, or as many as there are units."""
    position = _stratified_order(y, groups, seed)
    k = min(k, int(position.max()) + 1)
    fold_of = np.where(position < 0, -1, position % k)
    folds = tuple(
        Fold(np.flatnonzero(fold_of != i), np.flatnonzero(fold_of == i)) for i in range(k)
    )
    rows = np.concatenate([fold.test for fold in folds])
    parts = fold_of[rows] if k > 2 else position[rows] % _PARTS_OF_ONE_SPLIT
    grouping = "" if groups is None else ", with related rows in one fold"
    return Validation(folds, parts, f"stratified {k}-fold cross-validation{grouping}", bagged=True)


def holdout(y: np.ndarray, groups: np.ndarray | None, fraction: float, seed: int) -> Validation:
    """Return one stratified split."""
    position = _stratified_order(y, groups, seed)
    held = (position >= 0) & (np.floor((position + 1) * fraction) > np.floor(position * fraction))
    method = f"a stratified holdout of {fraction:.0%} of the rows"
    return with_random_parts(
        [Fold(np.flatnonzero(~held), np.flatnonzero(held))], groups, method, seed
    )


def with_random_parts(
    folds: list[Fold], groups: np.ndarray | None, method: str, seed: int
) -> Validation:
    """Return these folds, with their scored rows or groups dealt into parts."""
    rows = np.concatenate([np.empty(0, int), *(fold.test for fold in folds)])
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    if units.max(initial=0) < 1 or not len(folds[0].train):
        raise InputError(
            "Too few rows are left to score. --holdout must leave rows on both sides, --order-by "
            "needs several different values, and each scored group must be new."
        )
    parts = np.random.default_rng(seed).permutation(units.max() + 1)[units] % _PARTS_OF_ONE_SPLIT
    return Validation(tuple(folds), parts, method, bagged=False)


def with_scored_sample(validation: Validation, y: np.ndarray, size: int, seed: int) -> Validation:
    """Return folds that train as before, but together score only about `size` of their rows."""
    rows, fold_of = validation.rows, validation.fold_of
    if len(rows) <= size:
        return validation
    firsts = (np.unique(codes, return_index=True)[1] for codes in (fold_of, validation.parts))
    sample = stratified_sample(y[rows], np.arange(len(rows)), size, seed)
    kept = np.unique(np.concatenate([sample, *firsts]))  # No fold or part may be left empty.
    folds = tuple(
        Fold(fold.train, rows[kept[fold_of[kept] == i]]) for i, fold in enumerate(validation.folds)
    )
    method = f"{validation.method}, scored on a sample of {len(kept):,} rows"
    return replace(validation, folds=folds, parts=validation.parts[kept], method=method)


def _stratified_order(y: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Return the position of each row's unit in the stratified order, or -1 if it always trains."""
    unit_of = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(unit_of.max()) + 1
    rarity = _rarity(y)
    stratum = np.full(n_units, rarity.max())
    np.minimum.at(stratum, unit_of, rarity)
    is_scored = np.ones(n_units, bool)
    if y.shape[1] == 1:
        first, last = np.full(y.max() + 1, n_units), np.full(y.max() + 1, -1)
        np.minimum.at(first, y[:, 0], unit_of)
        np.maximum.at(last, y[:, 0], unit_of)
        is_scored[first[first == last]] = False
    if is_scored.sum() < 2 or (y.shape[1] == 1 and len(np.unique(y[is_scored[unit_of]])) < 2):
        what = "rows" if groups is None else "groups (identical rows count as one)"
        raise InputError(
            f"There are too few {what} to both train and score: "
            "at least two classes need at least two each. Add more labelled rows."
        )
    units = np.random.default_rng(seed).permutation(np.flatnonzero(is_scored))
    units = units[np.lexsort((-np.bincount(unit_of)[units], stratum[units]))]
    position = np.full(n_units, -1)
    position[units] = np.arange(len(units))
    return position[unit_of]


def _rarity(y: np.ndarray) -> np.ndarray:
    """Return the rank of each row's rarest class among the classes of all outputs."""
    classes = y + first_columns(y.max(axis=0) + 1)
    rank_by_size = np.bincount(classes.ravel()).argsort(kind="stable").argsort()
    return rank_by_size[classes].min(axis=1)


def stratified_sample(y: np.ndarray, rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Return about `size` of `rows`, in order, with the same class shares and every class."""
    if len(rows) <= size:
        return rows
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    strata = _rarity(y[rows])[shuffled]
    by_stratum = np.argsort(strata, kind="stable")
    keep = np.diff(strata[by_stratum], prepend=-1) > 0
    keep[np.linspace(0, len(rows) - 1, size).astype(int)] = True
    return np.sort(rows[shuffled[by_stratum[keep]]])
