"""Target encoding (Micci-Barreca, 2001) as smoothed log odds ratios, with each level's frequency.

For a level with weighted counts `pos` and `neg` of a target whose prior is `p`, the feature is

    log((pos / p + m) / (neg / (1 - p) + m)),    m = 4.

The training features are cross-fitted: the rows are split into inner folds, and each takes its
counts and its prior from the other folds alone. So no row sees its own label, and a learner trusts
the encoding only as far as it can on new rows. An unknown level gets zeros. scikit-learn's
`TargetEncoder` takes no row weights.
"""

import numpy as np

from classwise.features.encoders.crosses import CrossLevels, hash_rows
from classwise.features.encoders.part import Feature, FittedPart, TrainingRows
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.jit import kernel
from classwise.runtime.pool import parallel_map
from classwise.runtime.records import record, require, require_array

_INNER_FOLDS = 10
_SMOOTHING = 4.0  # The weight of the prior, in rows.
_COUNT_SCALE = 0.25  # Brings the logarithm of a count to about the size of a log-odds.


@record("encoder.statistics")
class TargetEncoder:
    """For each combination, a shift in log-odds for each target, then the level's frequency."""

    levels: CrossLevels
    values: np.ndarray  # A row for each key, then one for an unknown level.

    @property
    def width(self) -> int:
        return len(self.levels.members) * self.values.shape[1]

    def transform(self, table: Table) -> np.ndarray:
        return self.values.take(self.levels.find(table), axis=0).reshape(table.n_rows, self.width)

    def describe(self, layout: Layout) -> list[Feature]:
        n_targets = self.values.shape[1] - 1
        numbered = [f"class rate {i + 1}" for i in range(n_targets)]
        rates = numbered if n_targets > 1 else ["class rate"]
        return [
            Feature(f"{name} ({what})", columns)
            for name, columns in self.levels.sources(layout)
            for what in (*rates, "frequency")
        ]

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.levels, CrossLevels), "levels")
        self.levels.check_against(shape)
        require_array(self.values, "values", np.float32, (len(self.levels.keys) + 1, None))
        require(self.values.shape[1] >= 2, "a statistic and a frequency")


@kernel
def _accumulate(
    level: np.ndarray, rows: np.ndarray, row_totals: np.ndarray, sign: float, totals: np.ndarray
) -> None:
    for row in rows:
        for j in range(row_totals.shape[1]):
            totals[level[row], j] += sign * row_totals[row, j]


@kernel
def _odds_ratios(
    totals: np.ndarray,
    level: np.ndarray,
    rows: np.ndarray,
    prior: np.ndarray,
    min_rows: int,
    out: np.ndarray,
) -> None:
    """`totals` holds for each level the weighted targets, then the weight, then the rows."""
    n_targets = len(prior)
    for row in rows:
        index = level[row]
        is_known = totals[index, n_targets + 1] >= min_rows
        for j in range(n_targets):
            positive, negative = totals[index, j], totals[index, n_targets] - totals[index, j]
            ratio = (positive / prior[j] + _SMOOTHING) / (negative / (1 - prior[j]) + _SMOOTHING)
            out[row, j] = ratio if is_known else 1.0


class _CrossFitter:
    """The inner folds and weighted labels, which all combinations share."""

    def __init__(self, train: TrainingRows, min_rows: int) -> None:
        n_rows = train.table.n_rows
        groups = np.arange(n_rows) if train.groups is None else np.unique_inverse(train.groups)[1]
        inner = train.rng().permutation(groups.max() + 1)[groups] % _INNER_FOLDS
        self.folds = [np.flatnonzero(inner == k) for k in range(_INNER_FOLDS)]
        weight = train.weight / (train.weight.mean() or 1)
        self.row_totals = np.column_stack([train.targets * weight[:, None], weight, weight > 0])
        sums = np.array([self.row_totals[rows].sum(axis=0) for rows in self.folds])
        others = np.vstack([(1 - np.eye(_INNER_FOLDS)) @ sums, sums.sum(axis=0)])
        self.priors = (others[:, :-2] + 0.5) / (others[:, -2:-1] + 1)  # The last is of all rows.
        self.min_rows = min_rows

    def fit(self, row_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one combination's known keys, their values, and the training rows' values."""
        keys, level, counts = np.unique(row_keys, return_inverse=True, return_counts=True)
        totals = np.zeros((len(keys), self.row_totals.shape[1]))
        for rows in self.folds:
            _accumulate(level, rows, self.row_totals, 1.0, totals)
        known = np.flatnonzero(counts >= self.min_rows)
        values = np.empty((len(known), self.row_totals.shape[1] - 1), np.float32)
        _odds_ratios(totals, known, np.arange(len(known)), self.priors[-1], self.min_rows, values)
        features = np.empty((len(level), values.shape[1]), np.float32)
        for rows, prior in zip(self.folds, self.priors, strict=False):
            _accumulate(level, rows, self.row_totals, -1.0, totals)
            _odds_ratios(totals, level, rows, prior, self.min_rows, features)
            _accumulate(level, rows, self.row_totals, 1.0, totals)
        # A new row is not among those counted, so a training row does not count itself either.
        others = np.where(counts > self.min_rows, counts - 1, 0)
        values = _log_features(values, counts[known])
        return keys[known], values, _log_features(features, others[level])


def _log_features(ratios: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Turn odds ratios into their logarithms in place, with the log count in the last column."""
    ratios[:, -1] = counts + 1
    np.log(ratios, out=ratios)
    ratios[:, -1] *= _COUNT_SCALE
    return ratios


def fit_target_encoder(train: TrainingRows, members: np.ndarray, min_rows: int) -> FittedPart:
    """Return the target encoder of these combinations, and the cross-fitted training features."""
    fitter = _CrossFitter(train, min_rows)

    def fit_one(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return fitter.fit(hash_rows(train.table, members, slice(index, index + 1))[0])

    fitted = parallel_map(fit_one, range(len(members)))
    keys, values, features = zip(*fitted, strict=True)
    unknown = np.zeros((1, values[0].shape[1]), np.float32)
    levels = CrossLevels(members, np.concatenate(keys))
    part = TargetEncoder(levels, np.concatenate([*values, unknown]))
    return part, np.stack(features, axis=1).reshape(train.table.n_rows, part.width)
