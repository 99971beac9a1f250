"""Feature crosses: the joint levels of one, two or three columns, identified by a 48-bit hash.

A member of a combination is a category column, or a number column counted after the categories. A
key holds its combination's position in the top 16 bits, so the keys of all combinations make one
ascending array, and one binary search finds a row's level in each.
"""

from itertools import combinations, islice
from typing import Any

import numpy as np

from classwise.features.encoders.categories import indicators
from classwise.features.encoders.part import Feature, TrainingRows
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import record, require, require_array, require_indices

HASH_BITS = 48
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEYS_PER_CHUNK = 1 << 16
_RANKING_ROWS = 20_000
_NO_MEMBER = np.zeros((1, 1), np.uint64)


def _value_bits(table: Table, members: np.ndarray) -> np.ndarray:
    """Return (n_members, n_rows) integers, equal where the values are; zero for member -1."""
    n_codes = table.codes.shape[1]
    out = np.zeros((len(members), table.n_rows), np.uint64)
    is_code, is_number = (members >= 0) & (members < n_codes), members >= n_codes
    out[is_code] = table.codes.T[members[is_code]]
    out[is_number] = _number_bits(table.numbers.T[members[is_number] - n_codes])
    return out


def _number_bits(numbers: np.ndarray) -> np.ndarray:
    """Return the numbers' bits, in which NaN is infinity and -0.0 is 0.0."""
    return (np.fmin(numbers, np.inf) + 0.0).view(np.uint64)


def hash_rows(table: Table, members: np.ndarray, chosen: slice = slice(None)) -> np.ndarray:
    """Return a row of keys for each chosen combination. Each is padded with -1 to three members."""
    if table.n_rows == 1:  # All of a row's values cost less than finding those that are needed.
        position = members[chosen]
        parts = table.codes.T.astype(np.uint64), _number_bits(table.numbers.T), _NO_MEMBER
        values = np.concatenate(parts)
    else:
        distinct, position = np.unique(members[chosen], return_inverse=True)
        values = _value_bits(table, distinct)
    keys = np.zeros((len(position), table.n_rows), np.uint64)
    for column in position.T:
        keys ^= values[column]
        keys ^= keys >> np.uint64(32)
        keys *= HASH_MULTIPLIER
    keys >>= np.uint64(64 - HASH_BITS)
    keys |= np.arange(len(members), dtype=np.uint64)[chosen, None] << np.uint64(HASH_BITS)
    return keys


def padded(chosen: list[tuple[int, ...]]) -> np.ndarray:
    """Return combinations as the rows of a matrix."""
    return np.array([(*members, -1, -1)[:3] for members in chosen], np.int64).reshape(-1, 3)


@record("encoder.levels")
class CrossLevels:
    """The known levels of some combinations."""

    members: np.ndarray
    keys: np.ndarray

    def find(self, table: Table) -> np.ndarray:
        """Return (n_rows, n_combinations) positions in `keys`, or -1 for an unknown level."""
        found = np.full((len(self.members), table.n_rows), -1, np.int32)

        def search(start: int, stop: int) -> None:
            wanted = hash_rows(table, self.members, slice(start, stop))
            index = self.keys.searchsorted(wanted)
            np.copyto(found[start:stop], index, where=self.keys.take(index, mode="clip") == wanted)

        if len(self.keys):
            for_chunks(search, len(found), 1 + _KEYS_PER_CHUNK // max(1, table.n_rows))
        return found.T

    def sources(self, layout: Layout) -> list[tuple[str, tuple[int, ...]]]:
        """Return the name and the schema columns of each combination."""
        columns = [*layout.code_columns.tolist(), *layout.number_columns.tolist()]
        names = [layout.names[column] for column in layout.code_columns]
        names += map(layout.number_name, range(len(layout.number_columns)))
        chosen = [row[row >= 0] for row in self.members]
        return [
            (" × ".join(names[m] for m in row), tuple(sorted({columns[m] for m in row})))
            for row in chosen
        ]

    def check_against(self, shape: Shape) -> None:
        require_array(self.members, "members", np.int64, (None, 3))
        require_indices(self.members, "members", len(shape.n_levels) + shape.n_numbers, start=-1)
        require((self.members[:, 0] >= 0).all(), "a member in each combination")
        require_array(self.keys, "keys", np.uint64, (None,))
        require_indices(self.keys >> np.uint64(HASH_BITS), "keys", len(self.members))


@record("encoder.crossed_onehot")
class CrossedOneHot:
    """A sparse column for each known level of some combinations."""

    levels: CrossLevels

    @property
    def width(self) -> int:
        return len(self.levels.keys)

    def transform(self, table: Table) -> Any:
        return indicators(self.levels.find(table), self.width, sparse=True)

    def describe(self, layout: Layout) -> list[Feature]:
        features = [Feature(name, columns) for name, columns in self.levels.sources(layout)]
        return [features[i] for i in (self.levels.keys >> np.uint64(HASH_BITS)).tolist()]

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.levels, CrossLevels), "levels")
        self.levels.check_against(shape)


def fit_crossed_onehot(table: Table, members: np.ndarray, min_rows: int) -> CrossedOneHot:
    """Give a column to each level that has at least `min_rows` rows."""

    def common(start: int, stop: int) -> np.ndarray:
        keys, counts = np.unique(hash_rows(table, members, slice(start, stop)), return_counts=True)
        return keys[counts >= min_rows]

    return CrossedOneHot(CrossLevels(members, np.concatenate(for_chunks(common, len(members), 1))))


def choose_crosses(train: TrainingRows, members: list[int], count: int) -> list[tuple[int, ...]]:
    """Return `count` pairs, then triples, starting with the members most related to the label."""
    if count == 0 or len(members) < 2:
        return []
    rows = train.sample(_RANKING_ROWS)
    sample = Table(train.table.layout, train.table.numbers[rows], train.table.codes[rows])
    targets = train.targets[rows] - train.targets[rows].mean(axis=0)
    columns = _value_bits(sample, np.array(members))
    scores = [_between_level_variance(values, targets) for values in columns]
    ranked = [members[i] for i in np.argsort(np.negative(scores), kind="stable")]
    crosses = (
        (*stronger, member)
        for size in (1, 2)
        for rank, member in enumerate(ranked)
        for stronger in combinations(ranked[:rank], size)
    )
    return list(islice(crosses, count))


def _between_level_variance(values: np.ndarray, targets: np.ndarray) -> float:
    """Return the between-level sum of squares of centred targets, less its null expectation."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    between = sum((np.bincount(level, target) ** 2 / counts).sum() for target in targets.T)
    return float(between - (len(counts) - 1) * targets.var(axis=0).sum())
