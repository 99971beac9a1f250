"""Found features: the arithmetic on pairs of columns that a quick boosted model lacks.

The model is cross-fitted on a sample of a fold's training rows, and `pair_search` scores the
recipes against its residuals.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from classwise.features.encoders.arithmetic import (
    DIFFERENCE,
    RATIO,
    SUM,
    Arithmetic,
    CategoryContrasts,
)
from classwise.features.encoders.crosses import padded
from classwise.features.encoders.numbers import n_distinct, robust
from classwise.features.encoders.pair_search import FIRST_ROWS, PairSearch, score_recipes
from classwise.features.encoders.part import Encoding, Part, TrainingRows
from classwise.features.encoders.scaling import make_scaler
from classwise.features.encoders.summary import SAMPLE_ROWS, ColumnSummary, summarize
from classwise.features.encoders.target_encoding import fit_target_encoder
from classwise.features.table import Table

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 40, 16_000, 600_000
_MAX_TARGETS = 4
_MAX_CLASSES = 16  # The quick model takes the rarer classes as one.
_FIRST_ROUND_CELLS = 60_000_000  # Recipes times rows times targets: about 0.05 s.
_MAX_MEANS = 64
_MAX_LEVELS = 2_000  # Each is stored with every feature that uses the category.
_MIN_LEVEL_ROWS = 5  # A smaller level takes the mean of all rows.
_MIN_EXPLAINED = 0.05  # With less of its variance between levels, a contrast is the number again.
_ROUNDS = 20
_MAX_STEPS_ALONE = 32

Found = TypeVar("Found", Arithmetic, CategoryContrasts)


def fit_found_features(
    encoding: Encoding, train: TrainingRows, summary: ColumnSummary, allowed: np.ndarray
) -> Iterator[Part]:
    """Yield the parts with the best `encoding.arithmetic` features of the `allowed` numbers."""
    layout = train.table.layout
    numbers = allowed[layout.is_plain[allowed] & (n_distinct(summary.ordered[allowed]) > 2)]
    if not len(numbers) or len(numbers) + len(layout.categories) < 2:
        return
    size = np.clip(_MAX_CELLS // (len(layout.names)), 2 * FIRST_ROWS, _MAX_ROWS)
    rows = train.sample(int(size))
    rows = rows[train.weight[rows] > 0]
    if len(rows) < _MIN_ROWS:
        return
    sample = replace(
        train,
        table=Table(layout, train.table.numbers[rows], train.table.codes[rows]),
        y=train.y[rows],
        weight=train.weight[rows] / train.weight[rows].mean(),
        groups=None if train.groups is None else train.groups[rows],
    )
    pairs, contrasts = _search(sample, summary, numbers, encoding.arithmetic)
    fill = np.nan if encoding.numbers == "raw" else 0.0
    unscaled = make_scaler(np.arange(0))
    if len(pairs):
        yield _scaled(Arithmetic(pairs, unscaled), sample.table, fill)
    if len(contrasts):
        means = [_level_means(train.table, j, np.array([i]))[0][:, 0] for _, i, j in contrasts]
        starts = np.cumsum([0, *map(len, means)], dtype=np.int64)
        part = CategoryContrasts(contrasts, starts, np.concatenate(means), unscaled)
        yield _scaled(part, sample.table, fill)


def _scaled(part: Found, sample: Table, fill: float) -> Found:
    values = part.unscaled(sample.take(slice(SAMPLE_ROWS)))
    summary = summarize(values, np.arange(len(values)))
    return replace(part, scaler=robust(summary, np.arange(part.width), fill))


def _search(
    sample: TrainingRows, summary: ColumnSummary, numbers: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the recipes of an `Arithmetic`, and those of a `CategoryContrasts`."""
    table = sample.table
    n_targets = min(_MAX_TARGETS, sample.targets.shape[1])
    numbers = _strongest(sample, numbers, (_FIRST_ROUND_CELLS / FIRST_ROWS / n_targets / 2) ** 0.5)
    mean_of, means = _category_means(table, numbers)
    operands = np.column_stack([table.numbers[:, numbers], *means])
    search = PairSearch.of(operands, *_residuals(sample, summary), sample.rng())
    # What a number explains alone would otherwise count for every recipe that uses it.
    for _ in range(2):
        search.select(search.alone(np.arange(operands.shape[1])), _MAX_STEPS_ALONE, 1_000)

    pairs = np.column_stack(np.triu_indices(len(numbers), 1))
    against = np.column_stack([mean_of[:, 0], len(numbers) + np.arange(len(means))])
    recipes = np.vstack(
        [np.insert(pairs, 0, operation, axis=1) for operation in range(SUM + 1)]
        + [np.insert(against, 0, operation, axis=1) for operation in (RATIO, DIFFERENCE)]
    )
    recipes = np.ascontiguousarray(recipes, np.int64)
    found = search.select(search.finalists(recipes), count, len(recipes))
    is_pair = found[:, 2] < len(numbers)
    found[:, 1], found[:, 2] = numbers[found[:, 1]], np.append(numbers, mean_of[:, 1])[found[:, 2]]
    return found[is_pair], found[~is_pair]


def _strongest(sample: TrainingRows, numbers: np.ndarray, count: float) -> np.ndarray:
    """Return the `count` numbers that say most about the labels alone."""
    if len(numbers) <= count:
        return numbers
    targets = sample.targets[:, :_MAX_TARGETS] - sample.targets[:, :_MAX_TARGETS].mean(axis=0)
    search = PairSearch.of(sample.table.numbers[:, numbers], targets, targets, sample.rng())
    scores = score_recipes(search.operands, search.alone(np.arange(len(numbers))), search.residuals)
    return np.sort(numbers[np.argsort(-scores, kind="stable")[: int(count)]])


def _level_means(table: Table, category: int, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (1 + n_levels, n_numbers) means, missing first, and the variance that they explain."""
    n_levels, levels = table.layout.shape.n_levels[category] + 1, table.codes[:, category] + 1
    means, explained = np.empty((n_levels, len(numbers))), np.zeros(len(numbers))
    with np.errstate(all="ignore"):
        for j, values in enumerate(table.numbers.T[numbers]):
            is_known = ~np.isnan(values)
            known, counts = values[is_known], np.bincount(levels[is_known], minlength=n_levels)
            overall = known.sum() / len(known)
            sums = np.bincount(levels[is_known], known, n_levels)
            means[:, j] = np.where(counts >= _MIN_LEVEL_ROWS, sums / counts, overall)
            between = counts @ (means[:, j] - overall) ** 2 / np.square(known - overall).sum()
            by_chance = np.count_nonzero(counts >= _MIN_LEVEL_ROWS) / counts.sum()
            explained[j] = between - by_chance
    return means, explained


def _category_means(table: Table, numbers: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return (position in `numbers`, category) for the means that vary most, and each row's."""
    n_levels, few = table.layout.shape.n_levels, table.take(slice(SAMPLE_ROWS // 2))
    categories = [j for j, n in enumerate(n_levels) if n <= _MAX_LEVELS][: 1 + 1000 // len(numbers)]
    explained = np.array([_level_means(few, j, numbers)[1] for j in categories]).ravel()
    best = np.argsort(-explained, kind="stable")[:_MAX_MEANS]
    which, positions = np.divmod(best[explained[best] > _MIN_EXPLAINED], len(numbers))
    chosen = np.column_stack([positions, np.array(categories, np.int64)[which]])
    return chosen, [
        _level_means(table, j, numbers[[i]])[0][table.codes[:, j] + 1, 0] for i, j in chosen
    ]


def _residuals(sample: TrainingRows, summary: ColumnSummary) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted residuals and Hessians of the classes that the model gets most wrong."""
    table = sample.table
    varies = summary.deviation > 0  # A number that was screened out has none.
    varies[list(table.layout.withheld)] = False
    X = table.numbers.compress(varies, axis=1)
    X = np.clip(X - np.nan_to_num(X[0]), -1e38, 1e38).astype(np.float32)
    if table.layout.categories:
        members = padded([(j,) for j in range(len(table.layout.categories))])
        X = np.hstack([X, fit_target_encoder(sample, members, 2)[1]])
    units = np.arange(len(X)) if sample.groups is None else np.unique_inverse(sample.groups)[1]
    residuals, hessians = [], []
    balance = [np.bincount(y).max() for y in sample.y.T]
    for output in np.argsort(balance, kind="stable")[:_MAX_TARGETS]:
        _, y, counts = np.unique(sample.y[:, output], return_inverse=True, return_counts=True)
        y = np.argsort(np.argsort(-counts, kind="stable"))[y].clip(max=_MAX_CLASSES - 1)
        proba = _cross_fitted(X, y, sample.weight, units % 2 == 0, sample.seed)
        first = int(proba.shape[1] == 2)
        residuals.append(((y[:, None] == np.arange(proba.shape[1])) - proba)[:, first:])
        hessians.append((proba * (1 - proba))[:, first:])
    residual, hessian = (np.hstack(one) * sample.weight[:, None] for one in (residuals, hessians))
    worst = np.argsort(-np.square(residual).sum(axis=0), kind="stable")[:_MAX_TARGETS]
    return residual[:, worst], hessian[:, worst]


def _cross_fitted(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, half: np.ndarray, seed: int
) -> np.ndarray:
    """Return each row's probabilities from a boosted model of the other half of the rows."""
    from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier

    proba = np.tile(np.bincount(y, weight) / weight.sum(), (len(y), 1))
    for rows in (half, ~half):
        if len(classes := np.unique(y[rows])) < 2 or rows.all():
            continue
        model = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=_ROUNDS,
            max_leaf_nodes=int(np.clip(rows.sum() ** 0.5 / 5, 4, 24)),
            min_samples_leaf=10,
            l2_regularization=5.0,
            colsample_bytree=0.5,
            max_bins=63,
            multi_strategy="multi_output_tree",
            early_stopping=False,
            random_state=seed % 2**32,
        ).fit(X[rows], y[rows], weight[rows])
        proba[~rows] = 0
        proba[np.ix_(~rows, classes)] = model.predictor_.predict_proba(X[~rows])
    return proba
