"""Finding whether rows depend on when they happened, or on their place in the file."""

from collections.abc import Sequence

import numpy as np

from classwise.columns.format_inference import ParsedColumn
from classwise.dataset.dependence.births import are_births, is_sorted, span_of
from classwise.dataset.dependence.quick_model import (
    N_FOLDS,
    gap,
    holding_out,
    random_folds,
    residuals,
)
from classwise.dataset.dependence.rows import MAX_SAMPLE_SIZE, Rows, as_numbers
from classwise.dataset.reservoir import rank_within

_MIN_DATES, _MAX_MISSING = 6, 0.1
_MIN_GAP_IN_TIME, _MIN_GAP_IN_BLOCKS = 0.05, 0.08
_MAX_P_VALUE, _MIN_VARIANCE_RATIO = 5e-4, 1.5
_NEAR_PERFECT = 0.1  # With less of the label's variance left, there is little to change.
_MIN_Z = 4.0
_WINDOWS = 42
_MAX_RUNS_IF_SORTED = 3


def find_time(columns: Sequence[ParsedColumn]) -> ParsedColumn | None:
    """Return the date that most likely says when each row happened.

    That is one that the file follows, or else the one of the shortest span: a booking's own date
    varies less than the date that it is for, or than the day on which the customer joined.
    """
    ranked: list[tuple[bool, float, int, ParsedColumn]] = []
    for parsed in columns:
        values = parsed.values
        if parsed.column.kind != "date" or values.null_count() > _MAX_MISSING * len(values):
            continue
        days = as_numbers(values.drop_nulls())
        days = days[:: 1 + len(days) // 50_000]
        if len(np.unique(days)) >= _MIN_DATES and not are_births(values.name, days):
            ranked.append((not is_sorted(days), span_of(days), len(ranked), parsed))
    return min(ranked)[-1] if ranked else None


def time_keys(time: ParsedColumn) -> np.ndarray:
    """Return keys that sort the rows. Those without a date come first, so they only train."""
    return np.nan_to_num(as_numbers(time.values), nan=-np.inf)


def evidence_for_time(rows: Rows, keys: np.ndarray, groups: np.ndarray | None) -> str | None:
    """Say how time matters, beyond any `groups`, or return None."""
    shuffled = np.random.default_rng(0).permutation(rows.index)  # Rows of one moment have no order.
    ordered = shuffled[np.argsort(keys[shuffled], kind="stable")]
    if not _has_classes_throughout(rows.y[ordered]):
        return None
    sample = _windows(ordered, MAX_SAMPLE_SIZE)  # Only a third is scored, so take the most.
    X, y = rows.matrix(sample), rows.classes[sample]
    units = groups[sample] if groups is not None and _are_local(groups[ordered]) else sample
    shared = residuals(X, y, random_folds(units))
    is_later = keys[sample] >= keys[sample[-len(sample) // N_FOLDS]]
    if is_later.mean() < 0.5:
        forward = residuals(X, y, is_later, folds=[1])
        found = gap(shared[is_later], forward[is_later], y[is_later], units[is_later])
        if found.exceeds(_MIN_GAP_IN_TIME):
            return f"On later rows, {found}."
    one_of_each = np.sort(np.unique(units, return_index=True)[1])
    if _varies_by_period(shared[one_of_each], y[one_of_each]):
        return "The labels change from period to period, more than the other columns explain."
    return None


def _has_classes_throughout(y: np.ndarray) -> bool:
    """Whether the earlier half can teach the classes of the later. If not, they were sorted."""
    earlier, later = (np.bincount(half, minlength=y.max() + 1) for half in np.array_split(y, 2))
    in_both = (earlier >= 3) & (later >= 3)
    return in_both.sum() >= 2 and later[earlier > 0].sum() > 0.8 * later.sum()


def _are_local(groups: np.ndarray) -> bool:
    """Whether most rows of the later half belong to groups that the earlier half lacks."""
    earlier, later = np.array_split(groups, 2)
    return bool(np.isin(later, earlier).mean() < 0.5)


def _windows(ordered: np.ndarray, size: int) -> np.ndarray:
    """Return about `size` rows in evenly spaced runs, which keep neighbours together."""
    return np.concatenate([part[: size // _WINDOWS] for part in np.array_split(ordered, _WINDOWS)])


def _varies_by_period(errors: np.ndarray, y: np.ndarray) -> bool:
    """Whether an analysis of variance finds that residuals differ between long or short periods."""
    from scipy.special import chdtrc

    n, sizes = len(y), np.bincount(y)
    classes = np.flatnonzero(sizes)[: 1 if len(sizes) == 2 else 3]
    for k in classes:
        centred = errors[:, k] - errors[:, k].mean()
        n_rarer = min(sizes[k], n - sizes[k])
        if centred.var() <= _NEAR_PERFECT * np.var(y == k):
            continue
        n_errors = (centred @ centred) ** 2 / (centred**4).sum()
        for n_periods in {6, _WINDOWS, n // 10}:
            # With less than two errors a period, the sums are far from normal.
            if not 2 <= n_periods <= min(n_rarer, n_errors) / 2:
                continue
            period = np.arange(n) * n_periods // n
            between = (
                np.bincount(period, centred) ** 2 / np.bincount(period)
            ).sum() / centred.var()
            is_large = between > _MIN_VARIANCE_RATIO * (n_periods - 1)
            if is_large and chdtrc(n_periods - 1, between) < _MAX_P_VALUE / len(classes):
                return True
    return False


def file_positions(y: np.ndarray) -> np.ndarray:
    """Return how far through the file each row is, from 0 to below 1.

    The rows of a class that the file keeps together are placed within that class, so that a stretch
    of a file sorted by label has every class.

    >>> file_positions(np.array([0, 0, 0, 0, 1, 1])).tolist()
    [0.0, 0.25, 0.5, 0.75, 0.0, 0.5]
    """
    positions = np.arange(len(y)) / len(y)
    return np.where(_is_sorted_class(y)[y], rank_within(y) / np.bincount(y)[y], positions)


def _is_sorted_class(y: np.ndarray) -> np.ndarray:
    return np.bincount(y[np.diff(y, prepend=-1) != 0]) <= _MAX_RUNS_IF_SORTED


def evidence_for_blocks(rows: Rows, groups: np.ndarray | None) -> str | None:
    """Say how the file's order matters, beyond any `groups`, or return None."""
    index, y = rows.index, rows.y[rows.index]
    if groups is not None and not _are_local(groups[index]):
        return None
    n_blocks = int(np.clip(len(index) // 80 // N_FOLDS * N_FOLDS, 12, _WINDOWS))
    block = (file_positions(y) * n_blocks).astype(int)
    # The start of each block; of each class in it, if the file is sorted by label.
    cell = block * (y.max() + 1) + np.where(_is_sorted_class(y)[y], y, 0)
    taken = rank_within(cell) < np.bincount(cell)[cell] * rows.sample_size / len(index)
    sample, block = index[taken], block[taken]
    sorted_by = _sort_keys(rows, sample)
    X, y = rows.matrix(sample, without=sorted_by), rows.classes[sample]
    units = sample if groups is None else groups[sample]
    _, first, codes = np.unique(units, return_index=True, return_inverse=True)
    one_of_each = np.sort(first)
    if not _neighbors_are_alike(X[one_of_each], rows.y[sample[one_of_each]]):
        return None
    found = holding_out(X, y, block[first][codes] % N_FOLDS, units)
    if not found.exceeds(_MIN_GAP_IN_BLOCKS):
        return None
    return f"Neighbouring rows are alike, and with their stretch held out {found}."


def _sort_keys(rows: Rows, sample: np.ndarray) -> list[str]:
    """Return the columns by which each class of a file sorted by label is sorted in turn.

    Holding out a range of one in a single class would make a gap that the other classes fill.
    """
    y = rows.y[sample]
    inside = (y[1:] == y[:-1]) & _is_sorted_class(y)[y[1:]]
    if inside.mean() < 0.5:
        return []
    steps = {one.column: np.diff(one.values[sample])[inside] for one in rows.features}
    return [name for name, step in steps.items() if not (step < 0).any() or not (step > 0).any()]


def _neighbors_are_alike(X: np.ndarray, y: np.ndarray) -> bool:
    """Whether some column has a clear autocorrelation at lag 1, within the classes."""
    order = np.argsort(y, kind="stable")
    X, y = X[order].astype(np.float64), y[order]
    _, starts, codes, sizes = np.unique(y, True, True, True)
    X -= (np.add.reduceat(X, starts) / sizes[:, None])[codes]
    products = X[1:] * X[:-1]
    return bool((products.sum(axis=0) > _MIN_Z * np.sqrt((products**2).sum(axis=0)) + 1e-6).any())
