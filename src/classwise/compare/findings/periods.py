"""How the scores change from period to period, and intervals that allow for it.

New rows come from one new period, and not from the mean of the scored ones. So their interval is
the prediction interval of a random-effects model (Higgins, Thompson and Spiegelhalter, 2009): that
of the mean, widened by the variance between periods that their sampling error does not explain.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from classwise.metrics.catalog import find_metric
from classwise.metrics.evaluation import Evaluation
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, score

# A few periods cannot rule out a change of this share of their sampling variance.
_UNDETECTABLE = 0.25


@dataclass(frozen=True, eq=False)
class PeriodScores:
    """Each scored period's number of `rows`, and its value of each metric. Earlier ones first."""

    rows: np.ndarray
    scores: dict[str, np.ndarray]

    def to_list(self) -> list[dict[str, float | None]]:
        return [
            {"rows": int(n)}
            | {
                name: None if np.isnan(values[i]) else float(values[i])
                for name, values in self.scores.items()
            }
            for i, n in enumerate(self.rows)
        ]


def score_periods(names: list[str], outcome: Outcome, periods: np.ndarray) -> PeriodScores:
    """Return the metrics in each period, given each row's."""
    inside = np.unique(periods)[:, None] == periods
    return PeriodScores(inside.sum(axis=1), score(names, outcome, inside))


def allow_for_change(
    evaluation: Evaluation, outcome: Outcome, periods: PeriodScores, seed: int
) -> Evaluation:
    """Return the evaluation with intervals for the next period."""
    metrics = dict(evaluation.metrics)
    for name, of_rows in intervals(metrics, outcome, seed).items():
        values = periods.scores[name][~np.isnan(periods.scores[name])]
        if len(values) < 2:
            continue
        sampling_variance = len(values) * ((of_rows.high - of_rows.low) / 2 / ndtri(0.975)) ** 2
        between = max(values.var(ddof=1) - sampling_variance, _UNDETECTABLE * sampling_variance)
        change = stdtrit(len(values) - 1, 0.975) * np.sqrt(between)
        mean = metrics[name]
        # A few periods can agree by chance, but their mean is never surer than that of their rows.
        ends = np.array([min(mean.low, of_rows.low), max(mean.high, of_rows.high)])
        margins = np.hypot(ends - mean.value, change) * [-1, 1]
        low, high = (mean.value + margins).clip(*find_metric(name).bounds(outcome)).tolist()
        metrics[name] = replace(mean, low=low, high=high)
    return replace(evaluation, metrics=metrics)
