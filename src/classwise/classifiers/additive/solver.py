"""The stages of a fit: bin, boost the curves, choose and boost the pairs, and average the bags."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import convolve1d

from classwise.classifiers.additive.booster import FOLDS, Booster, Grid
from classwise.classifiers.additive.pairs import CoarseAxis, choose_pairs, pair_grid
from classwise.classifiers.additive.predictor import AdditivePredictor, Axis, BinFinder, Term
from classwise.classifiers.by_feature import TrainingSet
from classwise.classifiers.losses import probabilities
from classwise.classifiers.trees.binning import bin_features

_END_ROWS = 0.3  # The least rows in a curve's first and last bins, over the root of all rows.
_BIAS_WINDOWS = 8  # The residuals around a bin are those of an eighth of its curve.
_PURIFYING_SWEEPS = 10
_MIN_CLASS_WEIGHT = 1e-6


@dataclass(frozen=True)
class AdditiveConfig:
    """The estimator's hyperparameters."""

    interactions: int
    learning_rate: float
    max_rounds: int
    max_bins: int
    seed: int
    n_jobs: int | None


def fit_additive(
    rows: TrainingSet, n_classes: int, config: AdditiveConfig
) -> tuple[AdditivePredictor, int]:
    """Return the model, with a curve for each feature and then the pairs, and its rounds."""
    rng, y, weight = np.random.default_rng(config.seed), rows.y, rows.weight / rows.weight.mean()
    axes, grids = _bin(rows, config)
    logs = np.log(np.maximum(np.bincount(y, weight, n_classes), _MIN_CLASS_WEIGHT))
    intercept = np.diff(logs) if n_classes == 2 else logs - logs.mean()
    booster = Booster(y, weight, intercept, rng)
    n_rounds = booster.fit(grids, config.learning_rate, config.max_rounds)

    shares = [_shares(grid, weight) for grid in grids]
    curves = list(map(_curve, axes, booster.tables(), shares))
    pairs = choose_pairs(curves, grids, booster.scores(), y, weight, config.interactions, rng)
    pair_grids = [pair_grid([curves[j] for j in p], [grids[j].cells for j in p]) for p in pairs]
    if pairs:
        new = [grid for grid, _ in pair_grids]
        n_rounds += booster.fit(new, config.learning_rate, config.max_rounds)

    tables = booster.tables()
    pair_terms = _purified_pairs(pair_grids, tables, axes, grids, weight)
    for table, share in zip(tables, shares, strict=False):
        intercept = intercept + share @ table.mean(axis=-1)
    residuals, variances = _residuals(booster.scores(), y, weight)
    curves = [
        _with_bias(curve, grid, residuals, variances)
        for curve, grid in zip(map(_curve, axes, tables, shares), grids, strict=True)
    ]
    return AdditivePredictor((*curves, *pair_terms), intercept, len(axes)), n_rounds


def _bin(rows: TrainingSet, config: AdditiveConfig) -> tuple[list[Axis], list[Grid]]:
    """Return each feature's axis, and the grid of its curve."""
    X = rows.X
    quantities = X.copy() if any(map(len, rows.special_codes)) else X
    for j, special in enumerate(rows.special_codes):
        if len(special):
            quantities[np.isin(X[:, j], special), j] = np.nan
    binned = bin_features(quantities, config.max_bins, rows.categorical, config.n_jobs)
    bins, min_rows = binned.bins, _END_ROWS * len(X) ** 0.5
    axes, grids = [], []
    for j, (count, codes) in enumerate(zip(bins.counts.tolist(), binned.by_column(), strict=True)):
        if rows.categorical[j]:
            axis = Axis(j, np.empty(0), np.arange(float(count)))
        else:
            cuts = _cuts(np.bincount(codes, minlength=count)[:count], min_rows)
            axis = Axis(j, bins.thresholds(np.full_like(cuts, j), cuts), rows.special_codes[j])
        cells = BinFinder([axis]).find(X)[0].astype(np.uint16)
        axes.append(axis)
        grids.append(Grid(cells, (axis.n_bins,), axis.n_intervals, rows.signs[j]))
    return axes, grids


def _cuts(counts: np.ndarray, min_rows: float) -> np.ndarray:
    """Return the bins to cut after, leaving enough rows at each end that a tail is not noise.

    A feature that is nearly constant keeps its most even cut.
    """
    below = counts.cumsum()[:-1]
    smaller = np.minimum(below, counts.sum() - below)
    return np.flatnonzero(smaller >= min(min_rows, smaller.max(initial=0)))


def _shares(grid: Grid, weight: np.ndarray) -> np.ndarray:
    totals = np.bincount(grid.cells, weight, int(np.prod(grid.shape)))
    return totals.reshape(grid.shape) / totals.sum()


def _average(axes: tuple[Axis, ...], table: np.ndarray, shares: np.ndarray) -> Term:
    """Return the mean of the bags, with the standard errors of the grouped jackknife."""
    return Term(axes, table.mean(axis=-1), table.std(axis=-1) * np.sqrt(FOLDS - 1), shares)


def _curve(axis: Axis, table: np.ndarray, shares: np.ndarray) -> Term:
    centred = table - (shares[:, None, None] * table).sum(axis=0)
    return _average((axis,), centred * (shares > 0)[:, None, None], shares)


def _residuals(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each score's weighted residuals and their variances."""
    proba = probabilities(scores)
    is_class = y[:, None] == np.arange(proba.shape[1])
    if scores.shape[1] == 1:
        proba, is_class = proba[:, 1:], is_class[:, 1:]
    return weight[:, None] * (is_class - proba), weight[:, None] * proba * (1 - proba)


def _with_bias(curve: Term, grid: Grid, residuals: np.ndarray, variances: np.ndarray) -> Term:
    """Add to a curve's errors its shrinkage, which the bags share and so cannot show.

    That is estimated by the Newton step that the residuals around each bin still ask for.
    """
    n, radius = grid.n_ordered, grid.n_ordered // _BIAS_WINDOWS // 2
    sums = np.array(
        [
            [np.bincount(grid.cells, one, grid.shape[0]) for one in values.T]
            for values in (residuals, variances)
        ]
    )
    sums[..., :n] = convolve1d(sums[..., :n], np.ones(2 * radius + 1), mode="constant")
    bias = (sums[0] / (sums[1] + 1)).T
    return replace(curve, errors=np.hypot(curve.errors, bias))


def _coarse_bins(fine: Axis, coarse: Axis) -> np.ndarray:
    """Return the bin of `coarse` that holds each bin of `fine`."""
    intervals = coarse.thresholds.searchsorted(np.append(fine.thresholds, np.inf))
    return np.append(intervals, np.arange(coarse.n_intervals, coarse.n_bins))


def _purified_pairs(
    pair_grids: list[tuple[Grid, list[CoarseAxis]]],
    tables: list[np.ndarray],
    axes: list[Axis],
    grids: list[Grid],
    weight: np.ndarray,
) -> list[Term]:
    """Return the pairs' terms. Their main effects are added to the curves' `tables`."""
    terms = []
    for (grid, coarse), table in zip(pair_grids, tables[len(axes) :], strict=True):
        means = _purify(table, _shares(grid, weight))
        for (axis, positions, _), mean in zip(coarse, means, strict=True):
            tables[axis.feature] += mean[positions[_coarse_bins(axes[axis.feature], axis)]]
        if table.any():
            terms.append(_pair(coarse, table, axes, grids, weight))
    return terms


def _pair(
    coarse: list[CoarseAxis],
    table: np.ndarray,
    fine: list[Axis],
    grids: list[Grid],
    weight: np.ndarray,
) -> Term:
    """Return a pair's term, with its bins back in the order of their axes."""
    axes = tuple(one.axis for one in coarse)
    shape = axes[0].n_bins, axes[1].n_bins
    bins = [_coarse_bins(fine[one.feature], one)[grids[one.feature].cells] for one in axes]
    shares = _shares(Grid(np.ravel_multi_index(bins, shape), shape, 0), weight)
    padded = np.pad(table, ((0, 1), (0, 1), (0, 0), (0, 0)))  # Empty bins, at -1, get zeros.
    return _average(axes, padded[np.ix_(*(one.positions for one in coarse))], shares)


def _purify(table: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Take out of a pair, in place, and return, the part that depends on each feature alone.

    The curves get those parts, so the model is unchanged, and a curve is its feature's whole main
    effect (Lengerich and others, 2020).
    """
    parts = [np.zeros((size, *table.shape[2:])) for size in shares.shape]
    sides = (table, shares), (table.swapaxes(0, 1), shares.T)
    for _ in range(_PURIFYING_SWEEPS):
        for part, (view, share) in zip(parts, sides, strict=True):
            means = np.einsum("ab,abkl->akl", share / share.sum(axis=1, keepdims=True), view)
            part += means
            view -= means[:, None]
    return parts
