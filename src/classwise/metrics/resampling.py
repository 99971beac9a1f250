"""Scores with confidence intervals, by the jackknife of rows or of whole groups.

Leaving a unit out is a weighting of the rows, and all weightings are scored in one pass. With few
groups, or few rows of a class, the bootstrap's variance is too small, and the jackknife's is not
(MacKinnon, Nielsen and Webb, 2023).
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval, Jackknife
from classwise.metrics.outcome import Outcome
from classwise.metrics.statistics import OutcomeStatistics, ratio

# More rows or groups than this are assigned at random to buckets, which are left out whole (the
# delete-a-group jackknife; Kott, 2001). Large outcomes get the fewest.
_MIN_BUCKETS, _MAX_BUCKETS, _CELLS = 200, 1000, 2e7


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
    """Return each metric's value and interval. The rows of a group count as one unit."""
    return {name: one.interval() for name, one in jackknife(names, outcome, seed, groups).items()}


def jackknife(
    names: Iterable[str], outcome: Outcome, seed: int = 0, groups: np.ndarray | None = None
) -> dict[str, Jackknife]:
    """Return each metric's value, and its values without each unit.

    Outcomes on the same rows get the same units from one seed, so their differences are paired.
    """
    return jackknife_of(names, *leave_each_out(outcome, seed, groups))


def jackknife_of(
    names: Iterable[str], statistics: OutcomeStatistics, cases_per_row: float
) -> dict[str, Jackknife]:
    """Return `jackknife` from the result of `leave_each_out`."""
    outcome = statistics.outcome
    unweighted = OutcomeStatistics(replace(outcome, weight=outcome.row_weights > 0))
    result = {}
    for name in names:
        metric = find_metric(name)
        values = metric.compute(statistics)
        size = float(metric.sample_size(unweighted)[0]) * cases_per_row
        allowance = metric.allowance(unweighted, cases_per_row)
        result[name] = Jackknife(
            float(values[0]), values[1:], metric.bounds(outcome), size, allowance
        )
    return result


def mean_interval(
    values: np.ndarray, weight: np.ndarray | None, seed: int = 0, groups: np.ndarray | None = None
) -> Interval:
    """Return the weighted mean of per-row values, with its interval. Booleans give a proportion."""
    is_proportion = values.dtype == bool
    labels = (values if is_proportion else np.zeros(len(values))).astype(np.int32)
    rows = Outcome(labels[:, None], None, None, (2,), weight)
    statistics, cases_per_row = leave_each_out(rows, seed, groups)
    means = statistics.mean(values)
    bounds = (0.0, 1.0) if is_proportion else (-np.inf, np.inf)
    return Jackknife(float(means[0]), means[1:], bounds, len(values) * cases_per_row).interval()


def leave_each_out(
    outcome: Outcome, seed: int, groups: np.ndarray | None
) -> tuple[OutcomeStatistics, float]:
    """Return the statistics of all rows and then without each unit, and `_cases_per_row`."""
    n_rows = len(outcome.y)
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_groups = int(units.max(initial=-1)) + 1
    affordable = _CELLS / max(1, n_rows * len(outcome.scored))
    n_units = min(n_groups, int(np.clip(affordable, _MIN_BUCKETS, _MAX_BUCKETS)))
    if n_groups > n_units:
        units = (np.random.default_rng(seed).permutation(n_groups) % n_units)[units]
    counts = 1 - np.eye(n_units, n_units + 1, k=1, dtype=np.uint8)
    statistics = OutcomeStatistics(outcome, counts.T, units)
    return statistics, 1.0 if n_groups == n_rows else _cases_per_row(statistics, n_groups)


def _cases_per_row(statistics: OutcomeStatistics, n_groups: int) -> float:
    """Return what a row is worth as an independent case: one over the labels' design effect.

    A group whose rows share a label is one case (Kish, 1965), and so is any group if the labels
    cannot tell.
    """
    n_rows = len(statistics.outcome.y)
    shares = ratio(statistics.actual, statistics.total)
    variance = ((shares[:, 1:] - shares[:, :1]) ** 2).sum()
    row_variance = (shares[:, 0] * (1 - shares[:, 0])).sum()
    if np.isnan(variance) or row_variance < 1e-12:
        return n_groups / n_rows
    return float(np.clip(row_variance / max(variance, 1e-300), n_groups, n_rows)) / n_rows
