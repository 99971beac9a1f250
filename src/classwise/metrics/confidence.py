"""From a statistic's jackknife values to its 95% confidence interval.

The jackknife (Tukey, 1958) gives the variance. The multiplier is Student's t with Satterthwaite's
(1946) degrees of freedom, which are few when a few groups, or a few rows of a rare class, make most
of that variance. The variance of a score changes with the score itself, so its interval is a score
interval: Wilson's (1927) between two bounds, at the effective sample size of Korn and Graubard
(1998), and otherwise the same construction with a variance that is linear in the mean.

`benchmarks/coverage.py` measures how often these intervals hold the truth.
"""

from dataclasses import dataclass, field
from math import inf, isnan
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from classwise.numerals import format_score

_Z = 1.959963984540054
_ROUNDING = 1e-12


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
        numbers = self.value, self.low, self.high
        return "{} ({} to {})".format(
            *(format(x, spec) if spec else format_score(x) for x in numbers)
        )


class Allowance(NamedTuple):
    """What the jackknife cannot see: a metric's upward `bias`, and errors that no row has shown.

    An interval reaches at least `below` under the value and `above` over it. `bias` is in
    standard errors.
    """

    below: float = 0.0
    above: float = 0.0
    bias: float = 0.0


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A statistic's `value`, and its `replicates`: its values without each unit in turn.

    `size` is the effective number of independent rows behind it.
    """

    value: float
    replicates: np.ndarray
    bounds: tuple[float, float] = (-inf, inf)
    size: float = inf
    allowance: Allowance = field(default_factory=Allowance)

    def interval(self) -> Interval:
        """Return the value with its interval, which is symmetric if it has no bounds."""
        value, (least, most) = self.value, self.bounds
        if isnan(value):
            return Interval(value, value, value)
        if least == -inf:
            return self._symmetric_interval(0.0)
        low, high = self._skewed_ends() if most == inf else self._wilson_ends()
        low = min(max(min(low, value - self.allowance.below), least), value)
        high = max(min(max(high, value + self.allowance.above), most), value)
        return Interval(value, float(low), float(high))

    def minus(self, other: "Jackknife") -> Interval:
        """Return the difference from `other`, whose units are the same, with its interval."""
        span = self.bounds[1] - self.bounds[0]
        difference = Jackknife(self.value - other.value, self.replicates - other.replicates)
        return difference._symmetric_interval(span * unseen_share(self.size) if span < inf else 0.0)

    def _symmetric_interval(self, margin_if_constant: float) -> Interval:
        variance, _, t = _spread(self.value, self.replicates, allow_for_skew=False)
        margin = t * variance**0.5 or margin_if_constant
        return Interval(self.value, self.value - margin, self.value + margin)

    def _skewed_ends(self) -> tuple[float, float]:
        """Solve (mean - value)^2 = t^2 (variance + slope (mean - value)) for the mean."""
        variance, slope, t = _spread(self.value, self.replicates, allow_for_skew=True)
        # A score that is bounded below does not vary less as it grows.
        shift = t**2 * max(slope, 0.0) / 2
        margin = (t**2 * variance + shift**2) ** 0.5
        # The slope is itself an estimate, so the lower end relies on only half of it.
        low = self.value + shift / 2 - (t**2 * variance + shift**2 / 4) ** 0.5
        return low if len(self.replicates) > 1 else -inf, self.value + shift + margin

    def _wilson_ends(self) -> tuple[float, float]:
        """Return ends that are never closer to a bound than a flawless sample of `size` earns."""
        least, span = self.bounds[0], self.bounds[1] - self.bounds[0]
        if not span:
            return least, least
        variance, _, t = _spread(self.value, self.replicates, allow_for_skew=True)
        p = min(max((self.value - least) / span, 0.0), 1.0)
        inverse_size = (t / _Z / span) ** 2 * variance / max(p * (1 - p), _ROUNDING)
        if np.isnan(self.replicates).any():  # One unit alone defines the value.
            inverse_size = max(inverse_size, 1 / self.size)
        low, high = wilson(p, inverse_size)
        bias = self.allowance.bias * variance**0.5 / span
        unseen = unseen_share(self.size)
        low, high = min(low - bias, 1 - unseen), max(high - bias, unseen)
        if high - low < unseen / 2:  # The rows hardly differ, and others might be at either bound.
            low, high = p * (1 - unseen), p + unseen * (1 - p)
        return least + span * low, least + span * high


def _spread(
    value: float, replicates: np.ndarray, allow_for_skew: bool
) -> tuple[float, float, float]:
    """Return the variance, its slope against the mean, and the quantile of Student's t.

    The degrees of freedom follow from how much the variance itself varies, which is the kurtosis
    of the units' influence. Skew explains part of that, and for a proportion all of it; a symmetric
    interval gets half the credit. They are halved, since a sample understates its own kurtosis.
    """
    influence = value - replicates[~np.isnan(replicates)]
    n_units, n_influential = len(influence), int((np.abs(influence) > _ROUNDING).sum())
    if n_units < 2 or np.ptp(influence) <= _ROUNDING:
        return 0.0, 0.0, _Z
    influence = influence - influence.mean()
    squares = float(influence @ influence)
    standardized = influence / squares**0.5
    skew, kurtosis = float((standardized**3).sum()), float((standardized**4).sum())
    unexplained = kurtosis - 1 / max(n_influential, 1) - skew**2 / (1 if allow_for_skew else 2)
    t = float(stdtrit(1 / max(unexplained, 1 / (n_units - 1)), 0.975))
    return squares * (n_units - 1) / n_units, skew * squares**0.5, t


def unseen_share(size: float) -> float:
    """Return the greatest share, at 95%, of a kind of row that none of `size` rows has shown."""
    return _Z**2 / (size + _Z**2)


def wilson(p: float, inverse_size: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a proportion `p` of `1 / inverse_size` trials."""
    k = _Z**2 * inverse_size
    centre, half_width = p + k / 2, (k * p * (1 - p) + k**2 / 4) ** 0.5
    return max((centre - half_width) / (1 + k), 0.0), min((centre + half_width) / (1 + k), 1.0)
