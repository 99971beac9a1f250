"""Scores on bootstrap resamples, and the 95% intervals that come from them.

A resample is a weighting of the rows: how often it drew each. Percentiles of the resampled scores
are too narrow near a metric's bounds, and collapse to a point on a sample without mistakes. So a
bounded metric gets the Wilson interval of a proportion with the bootstrap's variance (Korn and
Graubard's effective sample size), and never one that promises more than a flawless sample could.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isnan
from typing import Any

import numpy as np

from classwise.metrics.catalog import find_metric
from classwise.metrics.outcome import Outcome
from classwise.metrics.statistics import OutcomeStatistics

_Z = 1.959963984540054
# More rows or groups than this are dealt at random into this many bundles, which are resampled
# whole. The bundles are independent, so the variance is the same, and the counts stay in cache.
_MAX_UNITS = 4096


@dataclass(frozen=True)
class Interval:
    """A value and its 95% interval. All three are NaN if the value is undefined.

    Examples
    --------
    >>> print(Interval(0.8125, 0.75, 0.86))
    0.812 (0.750 to 0.860)
    >>> f"{Interval(0.8125, 0.75, 0.86):.0%}"
    '81% (75% to 86%)'
    """

    value: float
    low: float
    high: float

    def to_dict(self) -> dict[str, float | None]:
        """Return the three numbers for JSON, where undefined is None."""
        return {key: None if isnan(number) else number for key, number in vars(self).items()}

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        if isnan(self.value):
            return "undefined"
        spec = spec or "z,.3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def resample_counts(
    n_rows: int, n_resamples: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return uint8 (n_resamples, n_rows): how often each resample draws each row, or its group.

    The array is in Fortran order, which `score` reads without a copy.
    """
    units = _units(n_rows, groups)
    n_units = int(units.max(initial=-1)) + 1
    rng = np.random.default_rng(seed)
    counts = np.empty((n_resamples, n_units), np.uint8)
    for resample in counts:
        resample[:] = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
    by_unit = np.ascontiguousarray(counts.T)
    return (by_unit if groups is None else by_unit[units]).T


def score(
    names: Iterable[str], outcome: Outcome, counts: np.ndarray | None = None
) -> dict[str, Any]:
    """Return each metric's value, or its values under the weightings `counts` (B, n_rows)."""
    tally = OutcomeStatistics(outcome, counts)
    values = {name: find_metric(name).compute(tally) for name in names}
    return {name: float(value[0]) for name, value in values.items()} if counts is None else values


def intervals(
    names: Iterable[str], outcome: Outcome, seed: int = 0, groups: np.ndarray | None = None
) -> dict[str, Interval]:
    """Return each metric's value and interval. The rows of a group are resampled together."""
    estimates, n_groups = resample_scores(names, outcome, seed, groups)
    return intervals_around(estimates, outcome, n_groups)


def resample_scores(
    names: Iterable[str], outcome: Outcome, seed: int = 0, groups: np.ndarray | None = None
) -> tuple[dict[str, tuple[float, np.ndarray]], int]:
    """Return each metric's value and resampled values, and the number of groups or rows.

    Outcomes on the same rows get the same resamples from one seed, so differences are paired.
    """
    tally, n_groups = _bootstrap(outcome, seed, groups)
    values = {name: find_metric(name).compute(tally) for name in names}
    return {name: (float(value[0]), value[1:]) for name, value in values.items()}, n_groups


def mean_interval(
    values: np.ndarray, weight: np.ndarray | None, seed: int = 0, groups: np.ndarray | None = None
) -> Interval:
    """Return the weighted mean of one value a row, with its interval. Booleans make a share."""
    rows = Outcome(np.zeros((len(values), 1), np.int32), None, None, (1,), weight)
    tally, n_groups = _bootstrap(rows, seed, groups)
    means = tally.mean(values)
    bounds = (0.0, 1.0) if values.dtype == bool else (-np.inf, np.inf)
    return _interval(float(means[0]), means[1:], bounds, n_groups)


def intervals_around(
    estimates: dict[str, tuple[float, np.ndarray]], outcome: Outcome, n_groups: int | None = None
) -> dict[str, Interval]:
    """Return intervals from each metric's value and its values on resamples of `outcome`."""
    unweighted = OutcomeStatistics(replace(outcome, weight=outcome.row_weights > 0))
    # Groups are the independent cases, so the rows of one count as a single trial.
    cases_per_row = 1.0 if n_groups is None else n_groups / max(1, len(outcome.y))
    result = {}
    for name, (value, resampled) in estimates.items():
        metric = find_metric(name)
        size = metric.sample_size(unweighted)[0] * cases_per_row
        result[name] = _interval(value, resampled, metric.bounds(outcome), size)
    return result


def _bootstrap(
    outcome: Outcome, seed: int, groups: np.ndarray | None
) -> tuple[OutcomeStatistics, int]:
    """Return a tally of the sample itself and then its resamples, and the number of groups."""
    units = _units(len(outcome.y), groups)
    n_groups = int(units.max(initial=-1)) + 1
    if n_groups > _MAX_UNITS:
        units = (np.random.default_rng(seed).permutation(n_groups) % _MAX_UNITS)[units]
    n_resamples = int(np.clip(2e7 / max(1, len(units) * len(outcome.scored)), 200, 1000))
    counts = resample_counts(min(n_groups, _MAX_UNITS), n_resamples, seed)
    return OutcomeStatistics(
        outcome, np.vstack([np.ones_like(counts[:1]), counts]), units
    ), n_groups


def _interval(
    value: float, resampled: np.ndarray, bounds: tuple[float, float], size: float
) -> Interval:
    if isnan(value):
        return Interval(value, value, value)
    resampled = np.append(resampled[~np.isnan(resampled)], value)
    least, span = bounds[0], bounds[1] - bounds[0]
    if 0 < span < np.inf:
        share = min(max((value - least) / span, 0.0), 1.0)
        spread = share * (1 - share)
        low, high = wilson(share, resampled.var() / span**2 / spread if spread > 1e-12 else 0.0)
        low = least + span * min(low, wilson(1.0, 1 / size)[0])
        high = least + span * max(high, wilson(0.0, 1 / size)[1])
    else:
        low, high = np.quantile(resampled, [0.025, 0.975])
    return Interval(value, float(min(low, value)), float(max(high, value)))


def wilson(share: float, inverse_size: float) -> tuple[float, float]:
    """Return the ends of Wilson's 95% interval for a share."""
    pull = _Z**2 * inverse_size
    centre, reach = share + pull / 2, (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max((centre - reach) / (1 + pull), 0.0), min((centre + reach) / (1 + pull), 1.0)


def _units(n_rows: int, groups: np.ndarray | None) -> np.ndarray:
    return np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
