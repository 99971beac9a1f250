"""95% confidence intervals by the bootstrap (Efron, 1979), of rows or of whole groups.

A resample is a weighting of the rows: how often it drew each. Percentile intervals are too narrow
near a metric's bounds, and collapse to a point on a sample without errors. So a bounded metric gets
the Wilson (1927) interval of a proportion p, at the effective sample size of Korn and Graubard
(1998), p * (1 - p) / the bootstrap variance. Its lower end never exceeds that of a perfect score on
as many rows, nor its upper end fall below that of the opposite score.

`scipy.stats.bootstrap` would recompute, and so sort again, each metric for each resample.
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
# More rows or groups than this are assigned at random to this many buckets, which are resampled
# whole. The buckets are independent, so the variance is the same, and the counts stay in cache.
_MAX_UNITS = 4096


@dataclass(frozen=True)
class Interval:
    """A value and its 95% confidence interval. All three are NaN if the value is undefined.

    Attributes
    ----------
    value : float
        The point estimate.
    low : float
        The interval's lower end.
    high : float
        The interval's upper end.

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
        """Convert the interval to plain data for JSON.

        Returns
        -------
        document : dict
            `value`, `low` and `high`, which are None if undefined.
        """
        return {key: None if isnan(number) else number for key, number in vars(self).items()}

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        if isnan(self.value):
            return "undefined"
        spec = spec or "z,.3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def resample_counts(n_units: int, n_resamples: int, seed: int) -> np.ndarray:
    """Return uint8 (n_resamples, n_units): how often each resample draws each unit."""
    rng = np.random.default_rng(seed)
    counts = np.empty((n_resamples, n_units), np.uint8)
    for resample in counts:
        resample[:] = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
    return np.asfortranarray(counts)  # Which `OutcomeStatistics` reads without a copy.


def score(
    names: Iterable[str], outcome: Outcome, counts: np.ndarray | None = None
) -> dict[str, Any]:
    """Return each metric's value, or its values under the weightings `counts` (B, n_rows)."""
    statistics = OutcomeStatistics(outcome, counts)
    values = {name: find_metric(name).compute(statistics) for name in names}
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
    statistics, n_groups = _bootstrap(outcome, seed, groups)
    values = {name: find_metric(name).compute(statistics) for name in names}
    return {name: (float(value[0]), value[1:]) for name, value in values.items()}, n_groups


def mean_interval(
    values: np.ndarray, weight: np.ndarray | None, seed: int = 0, groups: np.ndarray | None = None
) -> Interval:
    """Return the weighted mean of per-row values, with its interval. Booleans give a proportion."""
    rows = Outcome(np.zeros((len(values), 1), np.int32), None, None, (1,), weight)
    statistics, n_groups = _bootstrap(rows, seed, groups)
    means = statistics.mean(values)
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
    """Return the statistics of the sample and then of its resamples, and the number of groups."""
    n_rows = len(outcome.y)
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_groups = int(units.max(initial=-1)) + 1
    if n_groups > _MAX_UNITS:
        units = (np.random.default_rng(seed).permutation(n_groups) % _MAX_UNITS)[units]
    n_resamples = int(np.clip(2e7 / max(1, n_rows * len(outcome.scored)), 200, 1000))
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
    minimum, span = bounds[0], bounds[1] - bounds[0]
    if 0 < span < np.inf:
        proportion = min(max((value - minimum) / span, 0.0), 1.0)
        variance = proportion * (1 - proportion)
        inverse_size = resampled.var() / span**2 / variance if variance > 1e-12 else 0.0
        low, high = wilson(proportion, inverse_size)
        low = minimum + span * min(low, wilson(1.0, 1 / size)[0])
        high = minimum + span * max(high, wilson(0.0, 1 / size)[1])
    else:
        low, high = np.quantile(resampled, [0.025, 0.975])
    return Interval(value, float(min(low, value)), float(max(high, value)))


def wilson(p: float, inverse_size: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a proportion `p` of `1 / inverse_size` trials."""
    k = _Z**2 * inverse_size
    centre, half_width = p + k / 2, (k * p * (1 - p) + k**2 / 4) ** 0.5
    return max((centre - half_width) / (1 + k), 0.0), min((centre + half_width) / (1 + k), 1.0)
