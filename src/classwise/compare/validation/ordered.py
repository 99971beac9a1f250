"""Folds for rows whose order matters: forward chaining in time, and blocked cross-validation.

Both leave a gap between training and scored rows, as hv-block cross-validation does (Racine, 2000),
since the rows on either side of a cut are alike.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from classwise.compare.validation.folds import Fold, Validation, with_random_parts
from classwise.dataset.dependence.order import file_positions
from classwise.messages import count_of

_GAP = 0.02  # As a share of the rows. A block has half of it on each side.
_PERIODS_IN_TIME, _PERIODS_IN_BLOCKS, _MIN_PERIODS = 8, 24, 4


def forward_in_time(
    order: np.ndarray, groups: np.ndarray | None, k: int, fraction: float | None, seed: int
) -> Validation:
    """Score the later half in `k` folds, or the last `fraction`, from earlier rows only."""
    _, rank, counts = np.unique(order, return_inverse=True, return_counts=True)
    shares = np.linspace(0.5, 1, k + 1)[:-1] if fraction is None else [1 - fraction]
    # Cutting between distinct values keeps the rows of one moment on one side.
    starts = np.unique(np.maximum(np.quantile(rank, shares, method="higher"), 1))
    n_before = np.concatenate([[0], np.cumsum(counts)])
    folds = []
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        # The gap takes whole moments too, so there is none if the last one is longer than it.
        end = max(1, np.searchsorted(n_before, n_before[start] - _GAP * len(rank)))
        past, scored = rank < end, (rank >= start) & (rank < stop)
        if groups is not None:
            scored &= ~np.isin(groups, groups[past])
        if scored.any():
            folds.append(Fold(np.flatnonzero(past), np.flatnonzero(scored)))
    method = f"{count_of(len(folds), 'split')} in time, trained only on earlier rows"
    validation = replace(with_random_parts(folds, groups, method, seed), kind="time")
    per_fold = math.ceil(_PERIODS_IN_TIME / len(folds))
    cuts = [_cuts(rank[rank < starts[0]], _PERIODS_IN_TIME)]
    cuts += [_cuts(rank[fold.test], per_fold) for fold in folds]
    periods = np.searchsorted(np.unique(np.concatenate(cuts)), rank, side="right") - 1
    if groups is not None:  # A scored group belongs to the period of its first scored row.
        rows, first = validation.rows, np.full(groups.max() + 1, periods.max())
        np.minimum.at(first, groups[rows], periods[rows])
        periods[rows] = first[groups[rows]]
    return _with_periods(validation, periods)


def _cuts(rank: np.ndarray, count: int) -> np.ndarray:
    """Return where each of `count` periods of about equal size starts."""
    return np.quantile(rank, np.arange(count) / count, method="higher")


def _with_periods(validation: Validation, periods: np.ndarray) -> Validation:
    """Cross-fit on whole periods, if enough of them are scored."""
    parts = np.unique(periods[validation.rows], return_inverse=True)[1]
    if parts.max() + 1 < _MIN_PERIODS:
        return validation
    return replace(validation, parts=parts, periods=periods)


def in_blocks(
    y: np.ndarray, groups: np.ndarray | None, k: int, fraction: float | None, seed: int
) -> Validation:
    """Score `k` stretches of the file, each from the others, or else its last `fraction`."""
    positions = file_positions(y[:, 0]) if y.shape[1] == 1 else np.arange(len(y)) / len(y)
    if groups is not None:
        _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
        positions = positions[first][codes]
    edges = np.linspace(0, 1, k + 1) if fraction is None else np.array([1 - fraction, 1])
    folds = []
    for start, stop in pairwise(edges):
        train = (positions < start - _GAP / 2) | (positions >= stop + _GAP / 2)
        scored = (positions >= start) & (positions < stop)
        if y.shape[1] == 1:  # As in random folds, a class that only this fold has is not scored.
            unseen = ~np.isin(y[:, 0], y[train, 0])
            train, scored = train | unseen, scored & ~unseen
        if scored.any():
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(scored)))
    method = f"{len(folds)}-fold cross-validation on stretches of the file"
    if fraction is not None:
        method = f"the last {fraction:.0%} of the file"
    validation = with_random_parts(folds, groups, method, seed)
    validation = replace(validation, kind="blocks", bagged=len(folds) > 1)
    per_fold = math.ceil((_PERIODS_IN_BLOCKS if len(folds) > 1 else _PERIODS_IN_TIME) / len(folds))
    cuts = np.linspace(edges[:-1], edges[1:], per_fold, endpoint=False).ravel()
    earlier = np.linspace(0, edges[0], _PERIODS_IN_TIME, endpoint=False)
    periods = np.searchsorted(np.unique([*earlier, *cuts]), positions, side="right") - 1
    validation = _with_periods(validation, periods)
    return replace(validation, parts=validation.fold_of) if len(folds) > 2 else validation
