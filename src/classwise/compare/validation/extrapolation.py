"""Withholding absolute dates and counters, whose values in new rows lie beyond those of training.

Shuffled folds reward a model that remembers what happened when, which is of no use tomorrow. So
such a number is an input only if it lowers a quick model's loss on later rows. Its date still gives
differences, and the calendar parts whose cycle the training rows cover.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from classwise.compare.validation.folds import stratified_sample
from classwise.dataset.dataset import Dataset
from classwise.dataset.dependence.births import are_births
from classwise.dataset.dependence.rows import single_label
from classwise.features.date_parts import ELAPSED, MIN_DAYS
from classwise.features.encode import Encoding, fit_encoder
from classwise.features.table import Layout, Table
from classwise.messages import list_some
from classwise.runtime.pool import parallel_map

_MIN_ROWS = 20
_CORRELATION_ROWS = 2_000
# A number's rank correlation with time, as a share of the most that its ties allow.
_DATE_CORRELATION, _COUNTER_CORRELATION = 0.2, 0.99
_STEADY_CORRELATION = 0.995  # That of a counter's values with their places in the file.
_MAX_TESTED, _MAX_FEATURES, _MAX_CLASSES = 6, 200, 4
_N_FOLDS, _PERIODS_PER_FOLD = 4, 6
_MIN_T = 2.0


def withhold_advancing(
    dataset: Dataset, table: Table, keep: Collection[str]
) -> tuple[Layout, list[str]]:
    """Return the layout with its `withheld` numbers, none from a column in `keep`, and notes."""
    layout = table.layout
    names = [layout.names[column] for column in layout.number_columns]
    advancing = [j for j in _advancing(table, dataset.order) if names[j] not in keep]
    if not advancing or (len(layout.names) == 1 and not layout.number_parts[0]):
        return layout, []
    partial_cycles = [part for j in advancing for part in _partial_cycles(table, j)]
    blind = replace(layout, withheld=(*advancing, *partial_cycles))
    helpful = _helpful(dataset, replace(table, layout=blind), advancing[:_MAX_TESTED])
    withheld = tuple(j for j in blind.withheld if j not in helpful)
    notes = []
    if unused := [names[j] for j in advancing if j not in helpful]:
        notes.append(
            f"No model uses the trend in {list_some(list(map(repr, unused)))}, since that "
            "did not help to predict later rows. --keep overrules this."
        )
    return replace(layout, withheld=withheld), notes


def _advancing(table: Table, order: np.ndarray | None) -> list[int]:
    """Return the positions of the numbers that move on with time, if `order` gives it or not."""
    layout, found = table.layout, []
    rows = np.arange(table.n_rows) if order is None else np.argsort(order, kind="stable")
    numbers = table.numbers[rows[:: 1 + len(rows) // _CORRELATION_ROWS]]
    steps = np.diff(numbers, axis=0)
    rises_and_falls = np.any(steps > 0, axis=0) & np.any(steps < 0, axis=0)
    may_count = np.asarray(~rises_and_falls | (order is not None))
    for j, part in enumerate(layout.number_parts):
        is_candidate = part == ELAPSED or (not part and may_count[j])
        if not is_candidate or len(known := numbers[~np.isnan(numbers[:, j]), j]) < 3:
            continue
        if part and order is None:
            moves_on = not are_births(layout.names[layout.number_columns[j]], known)
        elif part:
            moves_on = _rank_correlation(known) > _DATE_CORRELATION
        elif order is None:
            moves_on = _counts_steadily(known)
        else:
            moves_on = len(np.unique(known)) > 2 and _rank_correlation(known) > _COUNTER_CORRELATION
        if moves_on and np.ptp(known) > 0 and table.n_rows >= _MIN_ROWS:
            found.append(j)
    return found


def _rank_correlation(values: np.ndarray) -> float:
    """Return Spearman's correlation of values with their sorted selves, without its sign."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2 - len(values) / 2)[level]
    ordered = np.sort(ranks)
    covariance = max(float(ranks @ ordered), float(ranks @ ordered[::-1]))
    return covariance / max(float(ranks @ ranks), 1)


def _counts_steadily(values: np.ndarray) -> bool:
    """Tell serial numbers from a measurement that the file is sorted by, which ties and bunches."""
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    if len(values) < _MIN_ROWS or steps.min() < 1 or (values % 1).any():
        return False
    return abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > _STEADY_CORRELATION


def _partial_cycles(table: Table, position: int) -> list[int]:
    """Return the calendar parts of a date that, over so short a span, only tell how late it is."""
    layout, days = table.layout, table.numbers[:, position]
    span = np.nanmax(days) - np.nanmin(days)
    own = np.flatnonzero(layout.number_columns == layout.number_columns[position]).tolist()
    return [j for j in own if span < MIN_DAYS.get(layout.number_parts[j], 0)]


def _helpful(dataset: Dataset, table: Table, positions: list[int]) -> list[int]:
    """Return the withheld numbers that help on later rows, by the table's time or by their own."""
    y = np.minimum(single_label(dataset.y), _MAX_CLASSES - 1)[:, None]
    size = int(np.clip(len(y) // (4 * len(positions)), 3_000, 20_000))
    rows = stratified_sample(y, np.arange(len(y)), size, 0)
    sample = Table(replace(table.layout, blocks=()), table.numbers[rows], table.codes[rows])
    weight = None if dataset.weight is None else dataset.weight[rows] / dataset.weight[rows].mean()
    X = fit_encoder(Encoding("raw", "target"), sample, y[rows], (max(2, y.max() + 1),), weight)[1]
    X, y = X[:, :: 1 + X.shape[1] // _MAX_FEATURES].astype(np.float32), y[rows, 0]
    helpful, without = [], None
    for j in positions:
        values = sample.numbers[:, j]
        periods = _periods(values if dataset.order is None else dataset.order[rows])
        if without is None or dataset.order is None:
            without = _forward_losses(X, y, weight, periods)
        ranks = np.where(np.isnan(values), np.nan, np.unique(values, return_inverse=True)[1])
        with_number = np.column_stack([X, ranks.astype(X.dtype)])
        gains = without - _forward_losses(with_number, y, weight, periods)
        if _is_clearly_positive(gains[periods >= 0], periods[periods >= 0]):
            helpful.append(j)
    return helpful


def _periods(times: np.ndarray) -> np.ndarray:
    """Number the periods of the later half from 0, and the earlier from below. Ties share one."""
    known = np.isfinite(times.astype(float))
    earlier = np.sort(times[known]).searchsorted(times) / max(1, known.sum())
    return np.where(known, np.floor((2 * earlier - 1) * _N_FOLDS * _PERIODS_PER_FOLD), -1)


def _forward_losses(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray | None, periods: np.ndarray
) -> np.ndarray:
    """Return each later row's weighted Brier score, by boosting on earlier folds alone."""
    from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier

    errors, fold_of = np.eye(y.max() + 1)[y], periods // _PERIODS_PER_FOLD

    def score(fold: int) -> None:
        past, scored = fold_of < fold, fold_of == fold
        if len(classes := np.unique(y[past])) < 2 or not scored.any():
            errors[np.ix_(scored, classes)] -= 1
            return
        model = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=30,
            max_leaf_nodes=8,
            min_samples_leaf=int(np.clip(past.sum() // 30, 3, 50)),
            early_stopping=False,
            random_state=0,
        )
        model.fit(X[past], y[past], None if weight is None else weight[past])
        errors[np.ix_(scored, classes)] -= model.predict_proba(X[scored])

    parallel_map(score, range(_N_FOLDS))
    return (errors**2).sum(axis=1) * (1 if weight is None else weight)


def _is_clearly_positive(gains: np.ndarray, periods: np.ndarray) -> bool:
    """Test the mean gain, with a standard error that is clustered by period."""
    if not len(gains):
        return False
    totals = np.bincount(periods.astype(int), gains - gains.mean())
    return bool(gains.sum() > _MIN_T * np.sqrt(totals @ totals))
