"""Fitting a scorecard: bin each feature, regress on the evidence, and round to whole points."""

from dataclasses import dataclass, replace

import numpy as np

from classwise.classifiers.scorecard.binning import Binned, Binner, FeatureSpec
from classwise.classifiers.scorecard.predictor import Characteristic, Scale, ScorecardPredictor
from classwise.classifiers.scorecard.regression import Penalty, fit_garrote, newton, usual_penalty
from classwise.runtime.pool import parallel_map, serial_blas
from classwise.runtime.stopping import checkpoint

_SCREENED = 4  # So many times `max_features` enter the regression, by their information value.
_APART_PRECISION = 3.0  # How firmly a blank's or a code's coefficient is held to its feature's.
_MIN_PARALLEL_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class ScorecardConfig:
    """The hyperparameters. A direction in `specs` is that of the second class."""

    specs: list[FeatureSpec]
    max_bins: int
    min_bin_size: float
    max_features: int
    alpha: float
    scale: Scale
    n_jobs: int | None


def fit_scorecard(
    X: np.ndarray, is_second: np.ndarray, weight: np.ndarray, event: int, config: ScorecardConfig
) -> tuple[ScorecardPredictor, np.ndarray]:
    """Return the scorecard for class `event`, 0 or 1, and every feature's information value."""
    y = (is_second == event).astype(np.int64)
    totals = np.bincount(y, weight, 2).clip(1e-9 * weight.sum())
    binner = Binner(y, weight, totals, config.max_bins, config.min_bin_size)

    def bin_feature(j: int) -> Binned:
        checkpoint()
        spec = config.specs[j]
        spec = spec if event else replace(spec, direction=-spec.direction)
        return binner.bin(np.ascontiguousarray(X[:, j], np.float64), spec)

    n_jobs = config.n_jobs if len(y) >= _MIN_PARALLEL_ROWS else 1
    binned = parallel_map(bin_feature, range(X.shape[1]), n_jobs)
    values = np.array([one.information_value for one in binned])
    by_hand = np.array([spec.by_hand is not None for spec in config.specs])
    ranked = np.lexsort((-values, ~by_hand))[: by_hand.sum() + _SCREENED * config.max_features]
    chosen = [binned[j] for j in ranked]
    penalties = np.array([config.alpha * one.degrees_of_freedom + 1e-9 for one in chosen])
    penalties[by_hand[ranked]] = 0
    with serial_blas():
        effects, mean_score = _regress(chosen, y, weight, penalties, config.max_features)

    scale = config.scale
    points = {
        int(j): np.rint(effect / scale.slope).astype(np.int64)
        for j, effect in zip(ranked, effects, strict=True)
    }
    # With nothing to tell the rows apart, one feature still carries the base points.
    used = [j for j in points if by_hand[j] or np.ptp(points[j])] or [int(ranked[0])]
    used.sort(key=lambda j: -values[j])
    # The base points make up for the rounding, and are shared out so that no row need hold them.
    mean_points = sum(points[j] @ binned[j].counts.sum(axis=1) for j in used) / weight.sum()
    base = round(float(mean_score - scale.log_odds(mean_points)) / scale.slope)
    characteristics = tuple(
        _characteristic(j, binned[j], points[j] + (base + position) // len(used))
        for position, j in enumerate(used)
    )
    return ScorecardPredictor(characteristics, scale, event, X.shape[1]), values


def _regress(
    binned: list[Binned], y: np.ndarray, weight: np.ndarray, linear: np.ndarray, max_features: int
) -> tuple[list[np.ndarray], float]:
    """Return what each feature's bins add to the log-odds, and the rows' mean log-odds.

    Blanks and special codes tend to come in several columns at once, so their evidence overlaps
    more than that of quantities. Once the features are chosen, each gets a coefficient of its own.
    """
    terms = [(j, one.evidence) for j, one in enumerate(binned)]
    evidence, penalty = _evidence_of(terms, binned), usual_penalty(linear)
    coef = fit_garrote(evidence, y, weight, penalty, max_features)
    used = np.flatnonzero(coef[1:]).tolist()
    apart = [(j, part) for j in used for part in binned[j].evidence_apart()]
    if apart:
        terms = [(j, sum(-part for k, part in apart if k == j) + terms[j][1]) for j in used] + apart
        coef = coef[[0, *(j + 1 for j, _ in terms)]]
        linear, mean, precision = usual_penalty(linear[[j for j, _ in terms]])
        own = slice(-len(apart), None)
        linear[own], mean[own], precision[own] = 0, coef[own], _APART_PRECISION
        evidence = _evidence_of(terms, binned)
        coef, _ = newton(evidence, y, weight, Penalty(linear, mean, precision), coef)
    effects = [np.zeros(one.bins.count) for one in binned]
    for (j, part), slope in zip(terms, coef[1:], strict=True):
        effects[j] += slope * part
    return effects, float(coef @ (evidence @ weight) / weight.sum())


def _evidence_of(terms: list[tuple[int, np.ndarray]], binned: list[Binned]) -> np.ndarray:
    """Return a row of ones, then a row for each feature and table of evidence in `terms`."""
    evidence = np.ones((len(terms) + 1, len(binned[0].bin_of_row)))
    for row, (j, table) in zip(evidence[1:], terms, strict=True):
        table.take(binned[j].bin_of_row, out=row, mode="clip")
    return evidence


def _characteristic(feature: int, binned: Binned, points: np.ndarray) -> Characteristic:
    sizes = binned.counts.sum(axis=1)
    rates = np.divide(binned.counts[:, 1], sizes, np.full(len(sizes), np.nan), where=sizes > 0)
    rows = np.bincount(binned.bin_of_row, minlength=len(sizes)).astype(np.int64)
    value = binned.information_value
    return Characteristic(feature, binned.bins, points, rows, rates, binned.woe, value)
