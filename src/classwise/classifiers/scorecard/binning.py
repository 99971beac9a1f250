"""One feature's bins, found or set by hand, and the evidence that each gives of the event."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from classwise.classifiers.scorecard.partition import log_odds, optimal_cuts
from classwise.classifiers.scorecard.predictor import Bins

_FINE_BINS = 24
_EDGE_SLACK = 0.3  # The share of a fine bin by which an edge may move to reach a round number.
_MIN_BIN_ROWS = 20
_MIN_CATEGORY_ROWS = 10  # Rarer categories go together, and with the unseen ones.
_NONE = np.empty(0)


@dataclass(frozen=True, eq=False)
class FeatureSpec:
    """What is known of a feature. `by_hand` holds edges, or lists of categories' codes."""

    is_categorical: bool
    special_codes: np.ndarray
    direction: int
    by_hand: Any


@dataclass(frozen=True, eq=False)
class Binned:
    """A binned feature.

    Attributes
    ----------
    bin_of_row, counts
        Each row's bin, and each bin's weight of others and of events.
    woe
        Each bin's weight of evidence: the log of its share of the others over that of the events.
    evidence
        What the regression takes for each bin: `-woe`, shrunk where nothing made the bin large.
    degrees_of_freedom
        The bins but one, each counted by its credibility.
    """

    bins: Bins
    bin_of_row: np.ndarray
    counts: np.ndarray
    woe: np.ndarray
    evidence: np.ndarray
    degrees_of_freedom: float

    def evidence_apart(self) -> np.ndarray:
        """Return a copy of `evidence` for each bin of blanks or of a code, zero in all others."""
        n_apart = 1 if self.bins.is_categorical else len(self.bins.levels) + 1
        apart = np.diag(self.evidence)[-n_apart:]
        return apart[apart.any(axis=1)]

    @property
    def information_value(self) -> float:
        others, events = (self.counts / self.counts.sum(axis=0).clip(1e-300)).T
        return float((others - events) @ self.woe)


@dataclass(frozen=True, eq=False)
class Binner:
    """Bins features against `y`, which is 1 for an event. `totals` weighs the two classes."""

    y: np.ndarray
    weight: np.ndarray
    totals: np.ndarray
    max_bins: int
    min_bin_size: float

    def bin(self, values: np.ndarray, spec: FeatureSpec) -> Binned:
        """Return a feature's bins, with their evidence."""
        if spec.is_categorical:
            fine = _each_alone(_NONE, np.unique(values[~np.isnan(values)]), True)
        elif spec.by_hand is None:
            is_quantity = ~(np.isnan(values) | np.isin(values, spec.special_codes))
            edges = _fine_edges(values[is_quantity], self.weight[is_quantity])
            fine = _each_alone(edges, spec.special_codes, False)
        else:
            fine = _each_alone(spec.by_hand, spec.special_codes, False)
        fine_of_row = fine.find(values)
        fine_counts = np.bincount(2 * fine_of_row + self.y, self.weight, 2 * fine.count)
        fine_counts = fine_counts.reshape(-1, 2)
        if spec.by_hand is not None:
            bins = _grouped(spec.by_hand) if spec.is_categorical else fine
        elif spec.is_categorical:
            bins = self._merge_categories(fine.levels, fine_counts[1:-1])
        else:
            bins = self._merge_intervals(fine, fine_counts, spec.direction)
        examples = np.concatenate([[-np.inf], fine.edges, fine.levels, [np.nan]])
        merged = bins.find(examples)
        if not spec.is_categorical:  # An edge may equal a special code.
            merged[1 : len(fine.edges) + 1] = bins.edges.searchsorted(fine.edges, "right")
        counts = np.column_stack([np.bincount(merged, part, bins.count) for part in fine_counts.T])
        odds = log_odds(counts, self.totals)
        evidence = self._evidence(odds, counts.sum(axis=1), bins, spec)
        bin_of_row = merged.astype(np.min_scalar_type(bins.count))[fine_of_row]
        freedom = max(self._credibility(counts.sum(axis=1)).sum() - 1, 0.5)
        return Binned(bins, bin_of_row, counts, 0.0 - odds, evidence, freedom)

    def _credibility(self, sizes: np.ndarray) -> np.ndarray:
        """Return the share of a bin's log-odds that is left under a standard normal prior."""
        information = sizes * (self.totals / self.totals.sum()).prod()
        return information / (information + 1)

    def _evidence(
        self, odds: np.ndarray, sizes: np.ndarray, bins: Bins, spec: FeatureSpec
    ) -> np.ndarray:
        evidence = odds * self._credibility(sizes)
        intervals = slice(len(bins.edges) + 1)
        if spec.by_hand is None and len(bins.edges):
            evidence[intervals] = odds[intervals]
        elif spec.direction:
            evidence[intervals] = isotonic_regression(
                evidence[intervals], weights=sizes[intervals] + 1e-9, increasing=spec.direction > 0
            ).x
        return evidence

    def _cuts(self, counts: np.ndarray, direction: int) -> np.ndarray:
        total = self.totals.sum()
        min_size = max(self.min_bin_size * total, min(_MIN_BIN_ROWS, total / 10))
        return optimal_cuts(counts, self.totals, self.max_bins, min_size, direction)

    def _merge_intervals(self, fine: Bins, counts: np.ndarray, direction: int) -> Bins:
        cuts = self._cuts(counts[: len(fine.edges) + 1], direction)
        return _each_alone(fine.edges[cuts - 1], fine.levels, False)

    def _merge_categories(self, levels: np.ndarray, counts: np.ndarray) -> Bins:
        """Order the categories by their odds, and merge neighbours (Fisher, 1958)."""
        is_common = counts.sum(axis=1) >= min(_MIN_CATEGORY_ROWS, self.totals.sum() / 20)
        # The first is the pool of the rare ones.
        counts = np.vstack([counts[~is_common].sum(axis=0), counts[is_common]])
        sizes = counts.sum(axis=1)
        order = np.argsort(log_odds(counts, self.totals) * self._credibility(sizes), kind="stable")
        order = order[sizes[order] > 0]
        fine = np.arange(len(order))
        if len(order) > _FINE_BINS:
            before = sizes[order].cumsum() - sizes[order]
            fine = np.unique(before * _FINE_BINS // sizes.sum(), return_inverse=True)[1]
        slots = np.zeros(len(counts), np.int64)
        if len(order):
            fine_counts = np.column_stack([np.bincount(fine, part) for part in counts[order].T])
            slots[:] = len(cuts := self._cuts(fine_counts, 1)) + 1
            slots[order] = cuts.searchsorted(fine, "right")
        return Bins(_NONE, levels[is_common], np.append(slots, slots.max() + 1), True)


def _each_alone(edges: np.ndarray, levels: np.ndarray, is_categorical: bool) -> Bins:
    slots = np.arange(len(edges) + len(levels) + 2, dtype=np.int64)
    return Bins(edges, levels, slots, is_categorical)


def _grouped(groups: list[list[float]]) -> Bins:
    """Return a bin for each group of categories, one for all others, and one for NaN."""
    bin_of = {code: index for index, group in enumerate(groups) for code in group}
    slots = [len(groups), *(bin_of[code] for code in sorted(bin_of)), len(groups) + 1]
    return Bins(_NONE, np.array(sorted(bin_of), np.float64), np.array(slots, np.int64), True)


def _fine_edges(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return round numbers near the weighted quantiles, or between all of a few values."""
    if len(values) and np.ptp(weight) > 0:
        distinct, inverse = np.unique(values, return_inverse=True)
        sizes = np.bincount(inverse, weight)
    else:
        distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) <= _FINE_BINS:
        return roundest(distinct[:-1], distinct[1:])
    cumulative = sizes.cumsum()
    steps = np.arange(1, _FINE_BINS) + np.array([[-_EDGE_SLACK], [_EDGE_SLACK]])
    low, high = cumulative.searchsorted(steps * (cumulative[-1] / _FINE_BINS))
    # A value that fills a fine bin alone gets an edge on each side.
    tied = np.flatnonzero(sizes >= cumulative[-1] / _FINE_BINS)
    low, high = (np.concatenate([ends, tied - 1, tied]) for ends in (low, high))
    low = low.clip(0, len(distinct) - 2)
    return np.unique(
        roundest(distinct[low], distinct[np.maximum(high, low + 1).clip(max=len(distinct) - 1)])
    )


def roundest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the numbers with the fewest digits that are above `low` and at most `high`.

    >>> roundest(np.array([3, 0.12, 18_700, -0.4]), np.array([4, 0.31, 21_300, 7])).tolist()
    [4.0, 0.2, 20000.0, 0.0]
    """
    found = high.copy()
    with np.errstate(all="ignore"):
        finest = np.floor(np.log10(high - low)) - 1
        for power in finest + np.arange(4)[:, None]:
            # Dividing by a power of ten gives the float that the decimal number is read as.
            up, down = 10.0 ** power.clip(min=0), 10.0 ** (-power).clip(min=0)
            middle = np.round((low / 2 + high / 2) / up * down)
            for multiple in middle + 1, middle:
                number = multiple * up / down
                found = np.where((low < number) & (number <= high), number, found)
    return found + 0.0
