"""One-hot encoding, and ordinal codes for a learner that splits on sets of categories.

Both are one table look-up. The levels of the chosen columns lie end to end in `slots`, each
column's preceded by an entry for missing. scikit-learn's encoders are not used because a
fitted encoder must be plain data that predicts without scikit-learn.
"""

from functools import cached_property
from typing import Any

import numpy as np

from classwise.features.encoders.part import Feature
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.records import record, require, require_array, require_indices

MAX_NATIVE = 254

_RARE_ROWS = 3


def level_counts(table: Table) -> list[np.ndarray]:
    """Return for each category column the rows of each level, with missing first."""
    columns = zip(table.codes.T, table.layout.categories, strict=True)
    return [np.bincount(codes + 1, minlength=len(levels) + 1) for codes, levels in columns]


def indicators(positions: np.ndarray, width: int, sparse: bool) -> Any:
    """Return a float32 matrix with a 1 at each of a row's ascending `positions`, but for -1."""
    if not sparse:
        out = np.zeros((len(positions), width + 1), np.float32)
        out[np.arange(len(out))[:, None], positions] = 1
        return out[:, :width]
    from scipy.sparse import csr_array, get_index_dtype

    present = positions >= 0
    indptr = np.zeros(len(positions) + 1, get_index_dtype(maxval=positions.size))
    np.cumsum(np.count_nonzero(present, axis=1), out=indptr[1:])
    parts = np.ones(indptr[-1], np.float32), positions[present], indptr
    return csr_array(parts, shape=(len(positions), width))


@record("encoder.lookup")
class LevelLookup:
    """A whole number, or -1, for each level of the category columns `sources`."""

    sources: np.ndarray
    starts: np.ndarray
    slots: np.ndarray

    def apply(self, table: Table) -> np.ndarray:
        return self.slots[table.codes[:, self.sources] + (self.starts[:-1] + 1)]

    def levels(self, layout: Layout, j: int) -> dict[int, list[str | None]]:
        """Return the levels of the `j`th source that lead to each slot, in order of slot."""
        found: dict[int, list[str | None]] = {}
        slots = self.slots[self.starts[j] : self.starts[j + 1]].tolist()
        for slot, level in zip(slots, (None, *layout.categories[self.sources[j]]), strict=True):
            found.setdefault(slot, []).append(level)
        return {slot: found[slot] for slot in sorted(found) if slot >= 0}

    def check_against(self, shape: Shape, stop: int) -> None:
        require_array(self.sources, "sources", np.int64, (None,))
        require_indices(self.sources, "sources", len(shape.n_levels))
        starts = np.cumsum([0, *(shape.n_levels[j] + 1 for j in self.sources)])
        require_array(self.starts, "starts", np.int64, starts.shape)
        require(np.array_equal(self.starts, starts), "a slot for each level")
        require_array(self.slots, "slots", np.int32, (starts[-1],))
        require_indices(self.slots, "slots", stop, start=-1)


def make_lookup(sources: list[int], slots: list[np.ndarray]) -> LevelLookup:
    """Return the look-up with these slots for each source: missing first, then its levels."""
    starts = np.cumsum([0, *map(len, slots)], dtype=np.int64)
    return LevelLookup(np.array(sources, np.int64), starts, np.concatenate(slots, dtype=np.int32))


@record("encoder.onehot")
class OneHot:
    """A column for each common level, and one that the rare levels of a category share."""

    lookup: LevelLookup
    sparse: bool

    @cached_property
    def width(self) -> int:
        return int(self.lookup.slots.max(initial=-1)) + 1

    def transform(self, table: Table) -> Any:
        return indicators(self.lookup.apply(table), self.width, self.sparse)

    def describe(self, layout: Layout) -> list[Feature]:
        features = []
        for j, column in enumerate(layout.code_columns[self.lookup.sources].tolist()):
            for levels in self.lookup.levels(layout, j).values():
                shown = "a rare value" if len(levels) > 1 else levels[0]
                name = f"{layout.names[column]} is {'missing' if shown is None else shown}"
                features.append(Feature(name, (column,), "level", values=tuple(levels)))
        return features

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.lookup, LevelLookup), "a look-up")
        self.lookup.check_against(shape, len(self.lookup.slots))


def fit_onehot(
    counts: dict[int, np.ndarray], sparse: bool, limit: int, drop_if_binary: bool
) -> OneHot:
    """Give columns to the `limit` most frequent levels of each category.

    With `drop_if_binary`, a category of two levels gets a column for the rarer alone, or for
    missing if that is one of them, so that an unseen value is not taken for a blank.
    """
    slots, width = [], 0
    for count in counts.values():
        common = np.argsort(-count, kind="stable")[: min(limit, np.count_nonzero(count))]
        if drop_if_binary and len(common) == 2:
            common, pooled = common[[int(common[0] != 0)]], np.zeros(len(count), bool)
        else:
            common = common if sparse else common[count[common] >= _RARE_ROWS]
            pooled = ~np.isin(np.arange(len(count)), common)
        has_pool = bool(count[pooled].any())
        slot = np.where(pooled & has_pool, width + len(common), -1)
        slot[np.sort(common)] = width + np.arange(len(common))
        slots.append(slot)
        width += len(common) + int(has_pool)
    return OneHot(make_lookup(list(counts), slots), sparse)


@record("encoder.codes")
class Codes:
    """The levels seen in training, numbered from zero; NaN for missing."""

    lookup: LevelLookup

    @property
    def width(self) -> int:
        return len(self.lookup.sources)

    def transform(self, table: Table) -> np.ndarray:
        slots = self.lookup.apply(table)
        return np.where(slots < 0, np.float32(np.nan), slots.astype(np.float32))

    def describe(self, layout: Layout) -> list[Feature]:
        features = []
        for j, column in enumerate(layout.code_columns[self.lookup.sources].tolist()):
            values = tuple(levels[0] for levels in self.lookup.levels(layout, j).values())
            features.append(Feature(layout.names[column], (column,), "code", values=values))
        return features

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.lookup, LevelLookup), "a look-up")
        self.lookup.check_against(shape, MAX_NATIVE)


def fit_codes(counts: dict[int, np.ndarray]) -> Codes:
    """Number the levels of categories that have at most `MAX_NATIVE` in the training rows.

    The last level is that of unseen values. If no row has it, it takes the rarest level's number.
    """
    slots = []
    for count in counts.values():
        seen = np.append(False, count[1:] > 0)
        slots.append(slot := np.where(seen, np.cumsum(seen) - 1, -1))
        if not seen[-1]:
            slot[-1] = slot[np.where(seen, count, np.inf).argmin()]
    return Codes(make_lookup(list(counts), slots))
