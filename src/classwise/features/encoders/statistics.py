"""Target statistics: how far each level moves the log-odds of the labels, and how common it is.

A level's class shares are smoothed towards the overall ones. The training rows are dealt into
inner folds, and each takes its statistics from the other folds alone, overall shares included. So
no row sees its own label, and a learner trusts the statistics only as far as it can on new rows.
An unknown level gets zeros.
"""

import numpy as np

from classwise.features.encoders.combinations import Levels, hash_rows
from classwise.features.encoders.part import Encoding, Feature, Fitted, Fold
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import record, require, require_array

_INNER_FOLDS = 10
_COUNT_SCALE = 0.25  # Brings the logarithm of a count to about the size of a log-odds.


@record("encoder.statistics")
class Statistics:
    """For each combination, a shift in log-odds for each target, then the level's frequency."""

    levels: Levels
    values: np.ndarray  # A row for each key, then one for an unknown level.

    @property
    def width(self) -> int:
        return len(self.levels.members) * self.values.shape[1]

    def transform(self, table: Table) -> np.ndarray:
        return self.values.take(self.levels.find(table), axis=0).reshape(table.n_rows, self.width)

    def describe(self, layout: Layout) -> list[Feature]:
        n_targets = self.values.shape[1] - 1
        rates = (
            [f"class rate {i + 1}" for i in range(n_targets)] if n_targets > 1 else ["class rate"]
        )
        return [
            Feature(f"{name} ({what})", columns)
            for name, columns in self.levels.sources(layout)
            for what in (*rates, "frequency")
        ]

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.levels, Levels), "levels")
        self.levels.check_against(shape)
        require_array(self.values, "values", np.float32, (len(self.levels.keys) + 1, None))
        require(self.values.shape[1] >= 2, "a statistic and a frequency")


@kernel
def _tally(
    level: np.ndarray, rows: np.ndarray, masses: np.ndarray, sign: float, totals: np.ndarray
) -> None:
    for row in rows:
        for j in range(masses.shape[1]):
            totals[level[row], j] += sign * masses[row, j]


@kernel
def _odds_ratios(
    totals: np.ndarray,
    level: np.ndarray,
    rows: np.ndarray,
    prior: np.ndarray,
    smoothing: float,
    min_rows: int,
    out: np.ndarray,
) -> None:
    """`totals` holds for each level the weighted targets, then the weight, then the rows."""
    n_targets = len(prior)
    for row in rows:
        at = level[row]
        is_known = totals[at, n_targets + 1] >= min_rows
        for j in range(n_targets):
            hits, misses = totals[at, j], totals[at, n_targets] - totals[at, j]
            ratio = (hits / prior[j] + smoothing) / (misses / (1 - prior[j]) + smoothing)
            out[row, j] = ratio if is_known else 1.0


class _CrossFitter:
    """The inner folds and weighted labels, which all combinations share."""

    def __init__(self, fold: Fold, encoding: Encoding) -> None:
        n_rows = fold.table.n_rows
        units = np.arange(n_rows) if fold.groups is None else np.unique_inverse(fold.groups)[1]
        inner = fold.random().permutation(units.max() + 1)[units] % _INNER_FOLDS
        self.folds = [np.flatnonzero(inner == k) for k in range(_INNER_FOLDS)]
        weight = fold.weight / (fold.weight.mean() or 1)
        self.masses = np.column_stack([fold.targets * weight[:, None], weight, weight > 0])
        sums = np.array([self.masses[rows].sum(axis=0) for rows in self.folds])
        others = np.vstack([(1 - np.eye(_INNER_FOLDS)) @ sums, sums.sum(axis=0)])
        self.priors = (others[:, :-2] + 0.5) / (others[:, -2:-1] + 1)  # The last is of all rows.
        self.settings = float(encoding.smoothing), encoding.min_level_rows

    def fit(self, row_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one combination's known keys, their values, and the training rows' values."""
        keys, level, counts = np.unique(row_keys, return_inverse=True, return_counts=True)
        totals = np.zeros((len(keys), self.masses.shape[1]))
        for rows in self.folds:
            _tally(level, rows, self.masses, 1.0, totals)
        known = np.flatnonzero(counts >= self.settings[1])
        values = np.empty((len(known), self.masses.shape[1] - 1), np.float32)
        _odds_ratios(totals, known, np.arange(len(known)), self.priors[-1], *self.settings, values)
        features = np.empty((len(level), values.shape[1]), np.float32)
        for rows, prior in zip(self.folds, self.priors, strict=False):
            _tally(level, rows, self.masses, -1.0, totals)
            _odds_ratios(totals, level, rows, prior, *self.settings, features)
            _tally(level, rows, self.masses, 1.0, totals)
        # A new row is not among those counted, so a training row does not count itself either.
        others = np.where(counts > self.settings[1], counts - 1, 0)
        return keys[known], _logs(values, counts[known]), _logs(features, others[level])


def _logs(ratios: np.ndarray, counts: np.ndarray) -> np.ndarray:
    ratios[:, -1] = counts + 1
    np.log(ratios, out=ratios)
    ratios[:, -1] *= _COUNT_SCALE
    return ratios


def fit_statistics(encoding: Encoding, fold: Fold, members: np.ndarray) -> Fitted:
    """Return the statistics of these combinations, and the cross-fitted training features."""
    fitter = _CrossFitter(fold, encoding)
    fitted = for_chunks(
        lambda a, b: fitter.fit(hash_rows(fold.table, members, slice(a, b))[0]), len(members), 1
    )
    keys, values, features = zip(*fitted, strict=True)
    unknown = np.zeros((1, values[0].shape[1]), np.float32)
    part = Statistics(Levels(members, np.concatenate(keys)), np.concatenate([*values, unknown]))
    return part, np.stack(features, axis=1).reshape(fold.table.n_rows, part.width)
