"""The weak slices of a model: which mistakes to count, which slices to keep, and their scores.

Where classes are about equally common, a slice is weak if the model makes more mistakes in it.
Where one class prevails, mistakes follow the rare class: a group that merely has more of it has
more mistakes, and one where all of it is missed may have few. So a slice is kept only if its ROC
AUC is clearly lower, and for a single target the search also weights the classes equally.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.compare.comparison import Comparison
from classwise.compare.findings.slices.bins import MIN_ROWS, Bins, fit_bins
from classwise.compare.findings.slices.scan import Conditions, Mistakes, Totals
from classwise.dataset.dataset import Dataset
from classwise.metrics.confidence import Interval
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, score
from classwise.runtime.sampling import sample_rows

_LEVEL = 0.05  # The chance of any slice at all, if mistakes fall at random.
_IMBALANCED_SHARE = 2 / 3
_MIN_MISTAKE_ODDS_RATIO, _MIN_AUC_ODDS_RATIO = 2.0, 1.5
_MIN_GROUPS = 5
_MAX_OVERLAP = 0.5  # The Jaccard index from which two slices are the same one.
_MAX_SLICES = 10
_MAX_ROWS, _MAX_COLUMNS = 100_000, 300
_MIN_CELLS, _MAX_CELLS, _CELLS_PER_SECOND = 1_000_000, 5_000_000, 250_000
_MAX_BINS, _MAX_RANGES = 32, 30_000


@dataclass(frozen=True)
class Slice:
    """A condition in words, its scored rows, their score, and their share of wrong decisions."""

    condition: str
    rows: int
    score: Interval
    error_rate: float


@dataclass(frozen=True)
class WeakSlices:
    """The slices, worst first; the score and error rate of all rows; and what was searched."""

    metric: str
    rows: int
    score: float
    error_rate: float
    found: tuple[Slice, ...]
    searched_rows: int
    searched_columns: int
    n_columns: int

    def to_list(self) -> list[dict[str, Any]]:
        """Return the slices as plain data."""
        return [
            {"slice": one.condition, "rows": one.rows, "score": one.score.value}
            | {"low": one.score.low, "high": one.score.high, "metric": self.metric}
            for one in self.found
        ]


def weak_slices(comparison: Comparison, dataset: Dataset) -> WeakSlices:
    """Return the chosen model's weak slices, by the used and the protected columns."""
    rows, first = comparison.problem.validation.distinct_rows
    outcome = comparison.outcome(comparison.chosen.predictions.proba).take(first)
    columns = [
        *map(_described, dataset.protected),
        *zip(dataset.schema.columns, dataset.frame, strict=True),
    ]
    columns = [pair for pair in columns if pair[0].kind != "image"]
    groups = None if dataset.groups is None else dataset.groups[rows]
    cells = np.clip(
        _CELLS_PER_SECOND * comparison.options.budget.time_limit, _MIN_CELLS, _MAX_CELLS
    )
    return find_slices(outcome, columns, rows, groups, comparison.problem.seed, int(cells))


def _described(series: pl.Series) -> tuple[Column, pl.Series]:
    """Describe a typed column that is not in the schema. Whatever holds words is a category."""
    if series.dtype in (pl.Float64, pl.Datetime):
        return Column(series.name, "number" if series.dtype == pl.Float64 else "date"), series
    words = series.cast(pl.String)
    column = Column(series.name, "category", tuple(words.drop_nulls().unique().sort()))
    return column, words.cast(column.dtype)


def find_slices(
    outcome: Outcome,
    columns: Sequence[tuple[Column, pl.Series]],
    rows: np.ndarray,
    groups: np.ndarray | None = None,
    seed: int = 0,
    max_cells: int = _MAX_CELLS,
) -> WeakSlices:
    """Search a sample of `outcome`, which is of these `rows` of the columns, and score all of it.

    The rows of one of `groups` depend on each other.
    """
    outcome, n_columns = replace(outcome, folds=None), len(columns)
    shares = _class_shares(outcome)
    is_imbalanced = np.mean([one.max() for one in shares]) > _IMBALANCED_SHARE
    metric = "roc_auc" if is_imbalanced else "accuracy"
    overall = score([metric, "hamming_loss"], outcome)
    columns = _some_columns(columns, seed)
    size = min(len(rows), _MAX_ROWS, max_cells // max(1, len(columns)))
    found = []
    if columns and size >= 2 * MIN_ROWS:
        sample = sample_rows(len(rows), size, seed)
        n_bins = min(
            _MAX_BINS, size // (MIN_ROWS // 2), int((2 * _MAX_RANGES / len(columns)) ** 0.5)
        )
        bins = [fit_bins(column, series, rows[sample], n_bins) for column, series in columns]
        conditions, sampled = Conditions(bins, rows[sample]), outcome.take(sample)
        if is_imbalanced and len(shares) == 1:
            counted = _imbalanced_mistakes(sampled, shares[0])
        else:
            counted = _plain_mistakes(sampled)
        for chosen in _select(conditions, counted, None if groups is None else groups[sample]):
            words, inside = _apply(chosen, conditions, bins, rows)
            own, units = outcome.take(inside), None if groups is None else groups[inside]
            interval = intervals([metric], own, seed, units)[metric]
            if _is_clearly_below(interval, overall[metric], is_imbalanced):
                error_rate = score(["hamming_loss"], own)["hamming_loss"]
                found.append(Slice(words, len(inside), interval, error_rate))
    found.sort(key=lambda one: one.score.value)
    scores = overall[metric], overall["hamming_loss"]
    return WeakSlices(metric, len(rows), *scores, tuple(found), size, len(columns), n_columns)


def _some_columns(
    columns: Sequence[tuple[Column, pl.Series]], seed: int
) -> list[tuple[Column, pl.Series]]:
    """Return the columns to search, in order. Of too many, numbers are the first to be left out."""
    is_number = np.array([column.kind == "number" for column, _ in columns])
    order = np.lexsort((np.random.default_rng(seed).random(len(columns)), is_number))
    return [columns[index] for index in np.sort(order[:_MAX_COLUMNS])]


def _class_shares(outcome: Outcome) -> list[np.ndarray]:
    weight = outcome.row_weights / outcome.row_weights.sum()
    return [np.bincount(y, weight, k) for y, k in zip(outcome.y.T, outcome.n_classes, strict=True)]


def _plain_mistakes(outcome: Outcome) -> list[Mistakes]:
    """Count the model's wrong decisions, against its overall error rate."""
    weight = outcome.row_weights
    wrong = np.not_equal(np.asarray(outcome.predicted), outcome.y).mean(axis=1)
    return [Mistakes.of(weight, wrong, np.full(len(wrong), np.average(wrong, weights=weight)))]


def _imbalanced_mistakes(outcome: Outcome, shares: np.ndarray) -> list[Mistakes]:
    """Count its wrong decisions, and those that it would make if the classes were equally common.

    Each is compared with the other decisions for the same class. Labels that are wrong at random
    would else seem to gather wherever one class is predicted.
    """
    y, class_weights = outcome.y[:, 0], 1 / np.maximum(shares, MIN_ROWS / len(outcome.y))
    balanced = (np.asarray(outcome.proba) * class_weights).argmax(axis=1)
    counted = []
    for decided, weight in (
        (np.ravel(np.asarray(outcome.predicted)), outcome.row_weights),
        (balanced, outcome.row_weights * class_weights[y]),
    ):
        wrong = decided != y
        missed, made = (np.bincount(decided, part)[decided] for part in (weight * wrong, weight))
        counted.append(Mistakes.of(weight, wrong, missed / made))
    return counted


def _select(
    conditions: Conditions, counted: Sequence[Mistakes], groups: np.ndarray | None
) -> Iterator[tuple[int, ...]]:
    """Yield slices by forward selection: each has mistakes that the earlier ones do not explain."""
    enough = log(2 * len(counted) / _LEVEL)  # The level is shared by single conditions and pairs.
    candidates = sorted(set().union(*(conditions.search(one, enough) for one in counted)))
    members = {one: conditions.rows(*one) for one in candidates}
    correlations = [_intraclass_correlation(one, groups) for one in counted]
    sizes = dict.fromkeys(members, 1.0)  # The size of a typical row's group within the slice.
    if groups is not None:
        counts = {one: np.unique(groups[r], return_counts=True)[1] for one, r in members.items()}
        sizes = {one: n @ n / n.sum() for one, n in counts.items() if len(n) >= _MIN_GROUPS}

    def evidence(candidate: tuple[int, ...], wholes: list[np.ndarray]) -> float:
        statistics = [0.0]
        for mistakes, whole, correlation in zip(counted, wholes, correlations, strict=True):
            inside = _total(mistakes.table.take(members[candidate], 0))
            if _is_large_excess(Totals(*inside), Totals(*(whole - inside))):
                design_effect = 1 + correlation * (sizes[candidate] - 1)
                statistics.append(Totals(*inside).statistic() / mistakes.dispersion / design_effect)
        return max(statistics) - conditions.penalty[list(candidate)].sum()

    candidates = list(sizes)
    for _ in range(_MAX_SLICES):
        wholes = [_total(one.table) for one in counted]
        strong = {one: value for one in candidates if (value := evidence(one, wholes)) > enough}
        if not strong:
            return
        yield (best := max(strong, key=strong.__getitem__))
        inside = np.zeros(conditions.codes.shape[1], bool)
        inside[members[best]] = True
        counted = [_allow_for(one, inside) for one in counted]
        candidates = [one for one in strong if _overlap(inside, members[one]) < _MAX_OVERLAP]


def _total(table: np.ndarray) -> np.ndarray:
    return np.einsum("ij->j", table)  # On so few columns, quicker than `sum`.


def _overlap(inside: np.ndarray, rows: np.ndarray) -> float:
    shared = np.count_nonzero(inside[rows])
    return shared / (np.count_nonzero(inside) + len(rows) - shared)


def _allow_for(mistakes: Mistakes, inside: np.ndarray) -> Mistakes:
    """Scale the expected mistakes to those that were made, both in a slice and outside it."""
    rows = Totals(*mistakes.table.T)
    made, expected = (np.bincount(inside, part, 2) for part in (rows.mistakes, rows.expected))
    scaled = rows.expected * (made / np.maximum(expected, 1e-300))[inside.view(np.uint8)]
    rows = rows._replace(expected=np.minimum(scaled, rows.weight))
    return replace(mistakes, table=np.column_stack(rows))


def _intraclass_correlation(mistakes: Mistakes, groups: np.ndarray | None) -> float:
    """Return how alike the mistakes of two rows of one group are, from 0 to 1."""
    if groups is None:
        return 0.0
    rows = Totals(*mistakes.table.T)
    products, squares = [], []
    for values in rows.mistakes - rows.expected, rows.weight:
        squares.append(values @ values)
        products.append(np.square(np.bincount(groups, values)).sum() - squares[-1])
    if products[1] <= 1e-9 * squares[1] or not squares[0]:
        return 0.0
    return float(np.clip(products[0] / products[1] / (squares[0] / squares[1]), 0, 1))


def _odds(share: Any) -> Any:
    return (share + 1e-9) / (1 - share + 1e-9)


def _is_large_excess(inside: Totals, outside: Totals) -> bool:
    own, rest = (
        _odds(part.mistakes / part.weight) / _odds(part.expected / part.weight)
        for part in (inside, outside)
    )
    return bool(own >= _MIN_MISTAKE_ODDS_RATIO * rest)


def _is_clearly_below(interval: Interval, overall: float, is_auc: bool) -> bool:
    """Tell whether a slice's score is defined, and below that of all rows by more than noise."""
    is_large = not is_auc or _odds(overall) >= _MIN_AUC_ODDS_RATIO * _odds(interval.value)
    return bool(is_large and interval.high < overall)


def _apply(
    chosen: tuple[int, ...], conditions: Conditions, columns: Sequence[Bins], rows: np.ndarray
) -> tuple[str, np.ndarray]:
    """Return a slice in words, and the positions among all `rows` of those in it."""
    words, inside = [], np.ones(len(rows), bool)
    for index in chosen:
        bins = columns[conditions.column[index]]
        start, stop = int(conditions.start[index]), int(conditions.stop[index])
        meets = ((codes := bins.codes(rows)) >= start) & (codes < stop)
        words.append(bins.describe(start, stop, rows[meets]))
        inside &= meets
    return " and ".join(words), np.flatnonzero(inside)
