"""The distinct rows of a table as the tests for dependence see them: some numbers and one label."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn

MAX_SAMPLE_SIZE = 20_000

_MAX_COLUMNS, _MAX_CLASSES = 48, 12
_MAX_PLAIN_LEVELS = 30
_MIN_GROUPS_OF_CLASS = 3
_LARGEST = 1e100  # Its square can be summed.
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's numbers, NaN if missing. A category's are the positions of its values."""

    column: str
    values: np.ndarray
    n_levels: int = 0

    @property
    def is_code(self) -> bool:
        return self.n_levels > _MAX_PLAIN_LEVELS

    @cached_property
    def _sample(self) -> np.ndarray:
        sample = self.values[:: 1 + len(self.values) // 2_000]
        return sample[np.isfinite(sample)]

    @cached_property
    def is_measurement(self) -> bool:
        return not self.n_levels and len(np.unique(self._sample)) > 12

    @cached_property
    def _location_and_scale(self) -> tuple[float, float]:
        sample = self._sample
        return (sample.mean(), sample.std() or 1.0) if len(sample) else (0.0, 1.0)

    def standardized(self, rows: np.ndarray) -> np.ndarray:
        """Return z-scores, with outliers drawn in and a missing value below most others."""
        mean, deviation = self._location_and_scale
        scores = np.arcsinh((self.values[rows] - mean) / deviation)
        return np.where(np.isfinite(scores), scores, -2.0)


@dataclass(frozen=True, eq=False)
class Rows:
    """`index` has one row of each set of exact copies. All arrays cover the whole table."""

    features: tuple[Feature, ...]
    y: np.ndarray
    index: np.ndarray

    @staticmethod
    def of(
        used: Sequence[ParsedColumn], y: np.ndarray, copies: np.ndarray | None, time: str | None
    ) -> "Rows":
        """Take a spread of the columns, and one label."""
        dates = [parsed.values for parsed in used if parsed.column.name == time]
        used = [parsed for parsed in used if parsed.column.kind not in ("text", "image")]
        used = used[:: 1 + len(used) // (_MAX_COLUMNS + 1)]
        features = tuple(_features(used, dates[0] if dates else None))
        index = np.arange(len(y)) if copies is None else np.unique(copies, return_index=True)[1]
        return Rows(features, single_label(y), np.sort(index))

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels from the commonest, with the rarest of many as one."""
        return np.minimum(self.y, _MAX_CLASSES - 1)

    @property
    def sample_size(self) -> int:
        """How many rows the quick model gets, so that it takes a small share of any run."""
        return int(np.clip(len(self.index) // 6, 2_400, MAX_SAMPLE_SIZE))

    def can_hold_out(self, groups: np.ndarray) -> bool:
        """Whether most rows' classes have several groups. If not, the groups are the classes."""
        y, k = self.y[self.index], self.y.max() + 1
        groups_of_class = np.bincount(np.unique(groups[self.index] * k + y) % k, minlength=k)
        has_several = groups_of_class >= _MIN_GROUPS_OF_CLASS
        return bool(has_several.sum() >= 2 and has_several[y].mean() > 0.8)

    def matrix(self, rows: np.ndarray, without: Collection[str] = ()) -> np.ndarray:
        """Return the standardized features, or a constant if there are none."""
        columns = [one.standardized(rows) for one in self.features if one.column not in without]
        return np.stack(columns or [np.zeros(len(rows))], axis=1, dtype=np.float32)


def single_label(y: np.ndarray) -> np.ndarray:
    """Return the output whose classes are most even, numbered from the commonest class."""
    labels = min(y.T, key=lambda output: np.bincount(output).max())
    return (-np.bincount(labels)).argsort(kind="stable").argsort()[labels]


def as_numbers(values: pl.Series) -> np.ndarray:
    """Return a number, a category's position or a date's days since 1970, with NaN if missing."""
    numbers = values.to_physical().cast(pl.Float64).clip(-_LARGEST, _LARGEST).to_numpy()
    return numbers / (1e6 * _SECONDS_PER_DAY) if values.dtype == pl.Datetime else numbers


def _features(columns: Sequence[ParsedColumn], time: pl.Series | None) -> Iterator[Feature]:
    """Yield the columns. Of `time` only the cycles are given, and other dates relative to it."""
    for parsed in columns:
        column, values = parsed.column, as_numbers(parsed.values)
        if time is None or column.kind != "date":
            yield Feature(column.name, values, len(column.categories))
        elif column.name != time.name:
            yield Feature(column.name, values - as_numbers(time))
        else:
            span = np.nanmax(values) - np.nanmin(values)
            cycles = (1, values % 1), (7, np.floor(values) % 7), (365, values % 365.25 // 30.5)
            yield from (Feature(column.name, part) for days, part in cycles if span > 3 * days)


def whole_groups(rows: np.ndarray, groups: np.ndarray, size: int, min_groups: int) -> np.ndarray:
    """Return about `size` of `rows`: random groups, thinned only to make room for `min_groups`."""
    rng = np.random.default_rng(0)
    _, codes, counts = np.unique(groups[rows], return_inverse=True, return_counts=True)
    kept = np.minimum(counts, max(2, size // min(min_groups, len(counts))))
    order = rng.permutation(len(counts))
    kept[order[np.cumsum(kept[order]) > size]] = 0
    return rows[rng.random(len(rows)) < (kept / counts)[codes]]
