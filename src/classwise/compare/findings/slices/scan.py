"""The search for conditions under which a model makes more mistakes than expected.

A condition is a run of one column's bins. Its statistic is the binomial log likelihood ratio, as in
Kulldorff's scan (1997), and by Hoeffding's inequality (1963) exp(-statistic) bounds its p-value.
A weighted Bonferroni correction gives each condition a penalty, the log of how many others are like
it, and a pair the sum of both. That covers every possible pair, although a beam search tries few,
and it prefers the simpler of two descriptions. The statistic less the penalty is the `evidence`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import rel_entr

from classwise.compare.findings.slices.bins import MIN_ROWS, Bins

MAX_SHARE = 0.75  # Of the rows. A larger slice is the rule, and no exception.

_MIN_PARENTS, _MAX_PARENTS, _BEAM_CELLS = 8, 40, 2e7
_CHILDREN = 3


class Totals(NamedTuple):
    """Sums over the rows of one slice, or arrays of them. The mistakes are weighted."""

    rows: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray
    mistakes: np.ndarray
    expected: np.ndarray

    def statistic(self) -> np.ndarray:
        """Return the log likelihood ratio, on Kish's effective number of rows; 0 if no worse."""
        with np.errstate(all="ignore"):
            rate = (self.mistakes / self.weight).clip(0, 1)
            usual = (self.expected / self.weight).clip(1e-9, 1 - 1e-9)
            divergence = rel_entr(rate, usual) + rel_entr(1 - rate, 1 - usual)
            size = np.minimum(self.weight**2 / self.squared_weight, self.rows)
            return np.where(rate > usual, size * divergence, 0.0)


@dataclass(frozen=True, eq=False)
class Mistakes:
    """Each row's `Totals` side by side, and their variance over that of single decisions."""

    table: np.ndarray
    dispersion: float

    @classmethod
    def of(cls, weight: np.ndarray, wrong: np.ndarray, expected: np.ndarray) -> "Mistakes":
        """Take each row's share of wrong outputs, and the share that chance would give it."""
        spread = weight @ (expected * (1 - expected))
        dispersion = weight @ (wrong - expected) ** 2 / spread if spread > 0 else 1.0
        parts = np.ones(len(weight)), weight, weight**2, weight * wrong, weight * expected
        return cls(np.column_stack(parts), max(float(dispersion), 0.01))


class Conditions:
    """Every condition on some columns, each known by its index in these arrays.

    Attributes
    ----------
    column, start, stop : ndarray
        The condition holds in that column's bins from `start` up to `stop`.
    penalty : ndarray
        Minus the log of its share of the significance level.
    family : ndarray
        Shared by the conditions that differ only in their edges.
    """

    def __init__(self, columns: Sequence[Bins], rows: np.ndarray) -> None:
        self.codes = np.array([bins.codes(rows) for bins in columns])
        self._offsets = np.cumsum([0, *(bins.size for bins in columns)], dtype=np.int32)
        self._cells = np.ascontiguousarray(self.codes.T) + self._offsets[:-1]
        self._ones = np.ones(self._cells.size)
        parts = [_column_conditions(bins) for bins in columns]
        self.start, self.stop, family, penalty = map(np.concatenate, zip(*parts, strict=True))
        self.column = np.repeat(np.arange(len(columns)), [len(part[0]) for part in parts])
        self.family = family + self.column * (family.max() + 1)
        self.penalty = penalty + np.log(len(columns))

    def rows(self, *conditions: int) -> np.ndarray:
        """Return the positions of the rows that meet all of these."""
        inside = np.ones(self.codes.shape[1], bool)
        for index in conditions:
            codes = self.codes[self.column[index]]
            inside &= (codes >= int(self.start[index])) & (codes < int(self.stop[index]))
        return np.flatnonzero(inside)

    def search(self, mistakes: Mistakes, enough: float) -> set[tuple[int, ...]]:
        """Return the best single conditions and pairs whose evidence is more than `enough`."""
        evidence = self._evidence(mistakes)
        singles = _best_of_each(self.family, evidence)
        found: set[tuple[int, ...]] = {(one,) for one in singles if evidence[one] > enough}
        # Each column's best condition comes before any column's second.
        parents = list(dict.fromkeys([*_best_of_each(self.column, evidence), *singles]))
        width = int(np.clip(_BEAM_CELLS / self.codes.size, _MIN_PARENTS, _MAX_PARENTS))
        for parent in parents[:width]:
            evidence = self._evidence(mistakes, parent)
            for child in _best_of_each(self.column, evidence)[:_CHILDREN]:
                if evidence[child] < 0:
                    break
                # The parent's edges were placed without the child, so both are placed again.
                first = int(self._evidence(mistakes, child, self.column[parent]).argmax())
                refined = self._evidence(mistakes, first, self.column[child])
                if refined.max() > enough:
                    found.add(tuple(sorted([first, int(refined.argmax())])))
        return found

    def _evidence(
        self, mistakes: Mistakes, parent: int | None = None, column: int | None = None
    ) -> np.ndarray:
        """Return the evidence of each condition, or each of one `column`, joined to a `parent`."""
        cells, own = self._cells, mistakes.table
        if column is not None:
            cells = self.codes[column, :, None] + self._offsets[column]
        if parent is not None:
            rows = self.rows(parent)
            cells, own = cells.take(rows, 0), own.take(rows, 0)
        starts = np.arange(len(cells) + 1, dtype=np.int32) * cells.shape[1]
        shape = self._offsets[-1], len(cells)
        one_hot = csc_array((self._ones[: cells.size], cells.ravel(), starts), shape)
        sums = np.vstack([np.zeros(len(Totals._fields)), one_hot @ own]).cumsum(0)
        is_tried = np.ones(len(self.column), bool) if column is None else self.column == column
        if parent is not None:
            is_tried &= self.column != self.column[parent]
        tried = np.flatnonzero(is_tried)
        offsets = self._offsets[self.column[tried]]
        table = sums.take(offsets + self.stop[tried], 0) - sums.take(offsets + self.start[tried], 0)
        totals = Totals(*table.T)
        is_valid = (totals.rows >= MIN_ROWS) & (totals.rows <= MAX_SHARE * len(mistakes.table))
        is_valid &= totals.mistakes > totals.expected
        evidence, valid = np.full(len(self.column), -np.inf), tried[is_valid]
        statistic = Totals(*table.compress(is_valid, 0).T).statistic() / mistakes.dispersion
        evidence[valid] = statistic - self.penalty[valid]
        return evidence if parent is None else evidence - self.penalty[parent]


def _column_conditions(bins: Bins) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the start, stop, family and penalty of each condition on one column.

    Its share of the significance level is divided equally among low tails, high tails, inner
    ranges and single cases, and then within each.
    """
    start, stop = np.triu_indices(bins.n_ordered + 1, 1)
    if bins.column.kind == "category":
        start, stop = start[:0], stop[:0]
    cases = np.arange(bins.n_ordered, bins.size - 1)
    tails = np.where(start == 0, 0, np.where(stop == bins.n_ordered, 1, 2))
    kind = np.append(tails, np.full(len(cases), 3))
    counts = np.bincount(kind)
    penalty = np.log(counts[kind] * np.count_nonzero(counts))
    return np.append(start, cases), np.append(stop, cases + 1), np.append(tails, cases + 3), penalty


def _best_of_each(group: np.ndarray, evidence: np.ndarray) -> list[int]:
    """Return the index of each group's greatest finite evidence, greatest first."""
    most = np.full(group.max() + 1, -np.inf)
    np.maximum.at(most, group, evidence)
    ties = np.flatnonzero((evidence == most[group]) & np.isfinite(evidence))
    best = ties[np.unique(group[ties], return_index=True)[1]]
    return best[np.argsort(-evidence[best], kind="stable")].tolist()
