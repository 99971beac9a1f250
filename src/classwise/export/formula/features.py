"""An encoder's features, in the forms that predictors need: values, products and comparisons."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from classwise.export.backend import Axis, Levels, Lookup, Matrix, hstack
from classwise.export.formula.columns import Inputs
from classwise.export.formula.crosses import cross_axes
from classwise.export.formula.scaling import keeps_order, map_numbers, unscaled_cuts
from classwise.features.encode import Encoder
from classwise.features.encoders.arithmetic import DIFFERENCE, PRODUCT, RATIO, SUM


class Source(NamedTuple):
    """What to compare in place of a feature, so that a split tests the user's own column.

    For a category, `by_cell` is the feature's value in each cell of its `Levels`. For a number,
    `cuts` turns the feature's thresholds into the column's, and `number` is its place in the table.
    """

    column: Any
    by_cell: np.ndarray | None = None
    cuts: Callable[[np.ndarray], np.ndarray] = np.asarray
    number: int | None = None


@dataclass(frozen=True, eq=False)
class Dense:
    """A part's features, and a better `Source` than itself for some of them."""

    values: Matrix
    sources: dict[int, Source] = field(default_factory=dict)

    def source(self, j: int) -> Source:
        return self.sources.get(j) or Source(self.values.columns[j])


@dataclass(frozen=True, eq=False)
class Indicators:
    """A part of 0/1 features. Each axis comes with the feature that each cell sets, or -1."""

    inputs: Inputs
    axes: list[tuple[Axis, np.ndarray]]
    width: int

    @cached_property
    def _owners(self) -> np.ndarray:
        owners = np.zeros(self.width + 1, np.int64)
        for index, (_, slots) in enumerate(self.axes):
            owners[slots] = index
        return owners[:-1]

    @cached_property
    def values(self) -> Matrix:
        tables = [Lookup((axis,), slots[:, None].astype(float)) for axis, slots in self.axes]
        slots = self.inputs.numbers.backend.look_up(tables)[self._owners]
        return slots.apply("equal", np.arange(self.width)).where(1.0, 0.0)

    def source(self, j: int) -> Source:
        axis, slots = self.axes[self._owners[j]]
        if isinstance(axis, Levels):
            return Source(axis.column, (slots == j).astype(float))
        return Source(self.values.columns[j])


class Features:
    """What one encoder makes of the inputs. `thresholds` collects those that predictors use."""

    def __init__(self, encoder: Encoder, inputs: Inputs) -> None:
        self.encoder, self.inputs, self.backend = encoder, inputs, inputs.numbers.backend
        self.codes = [np.arange(-1, n_levels) for n_levels in encoder.shape.n_levels]
        if pooling := encoder.pooling:
            for j, slots in zip(pooling.sources, _split(pooling.slots, pooling), strict=True):
                self.codes[j] = slots
        self._parts = [PARTS[part.record_tag](part, self) for part in encoder.parts]  # type: ignore[attr-defined]
        self._parts = self._parts or [Dense(self.backend.constant(np.zeros(1)))]
        self._starts = np.cumsum([0, *([part.width for part in encoder.parts] or [1])])
        self.thresholds: list[tuple[int, np.ndarray]] = []

    @property
    def values(self) -> Matrix:
        return hstack([part.values for part in self._parts])

    def source(self, feature: int) -> Source:
        index = int(self._starts.searchsorted(feature, "right")) - 1
        return self._parts[index].source(feature - int(self._starts[index]))

    def cuts(self, feature: int, thresholds: np.ndarray) -> np.ndarray:
        """Return a feature's thresholds as those of its `source`."""
        distinct, inverse = np.unique_inverse(thresholds)
        self.thresholds.append((feature, distinct))
        return self.source(feature).cuts(distinct)[inverse]

    def product(self, weights: np.ndarray, bias: np.ndarray) -> Matrix:
        """Return `values @ weights + bias`, with a look-up in place of each set of indicators."""
        dense, rows, tables = [Matrix(self.backend, ())], [weights[:0]], []
        for part, own in zip(self._parts, np.split(weights, self._starts[1:-1]), strict=True):
            if isinstance(part, Indicators):
                padded = np.vstack([own, np.zeros(len(bias))])
                tables += [Lookup((axis,), padded[slots]) for axis, slots in part.axes]
            else:
                dense.append(part.values)
                rows.append(own)
        terms = [self.backend.total(self.backend.look_up(tables), len(bias))] if tables else []
        if len(dense) == 1:
            return terms[0] + bias
        return sum(terms, self.backend.product(hstack(dense), np.vstack(rows), bias))

    def by_cell(self, lookup: Any) -> list[tuple[Axis, np.ndarray]]:
        """Return the axis of each of a `LevelLookup`'s categories, and the slot of each cell."""
        return [
            (Levels(self.inputs.categories.columns[j]), slots[self.codes[j] + 1])
            for j, slots in zip(lookup.sources, _split(lookup.slots, lookup), strict=True)
        ]


def _split(values: np.ndarray, record: Any) -> list[np.ndarray]:
    return np.split(values, record.starts[1:-1])


def _mapped(mapping: Any, numbers: Matrix, in_table: bool) -> Dense:
    sources = {}
    for j in np.flatnonzero(keeps_order(mapping)).tolist():
        number, cuts = int(mapping.sources[j]), partial(unscaled_cuts, mapping, j)
        sources[j] = Source(numbers.columns[number], None, cuts, number if in_table else None)
    return Dense(map_numbers(mapping, numbers), sources)


def _numbers(part: Any, features: Features) -> Dense:
    return _mapped(part.mapping, features.inputs.numbers, in_table=True)


def _exact_numbers(part: Any, features: Features) -> Dense:
    values = features.inputs.written[part.sources]
    pairs = zip(values.columns, part.sources.tolist(), strict=True)
    return Dense(values, {j: Source(column, number=i) for j, (column, i) in enumerate(pairs)})


def _date_differences(part: Any, features: Features) -> Dense:
    numbers = features.inputs.numbers
    days = numbers[part.pairs[:, 1]] - numbers[part.pairs[:, 0]]
    return _mapped(part.features.mapping, days, in_table=False)


def _calculate(part: Any, left: Matrix, right: Matrix) -> Dense:
    operations = {RATIO: "divide", DIFFERENCE: "subtract", PRODUCT: "multiply", SUM: "add"}
    results = left
    for code, operation in operations.items():
        at = np.flatnonzero(part.recipes[:, 0] == code)
        operand = right[at]
        if code == RATIO:
            operand = operand.apply("equal", 0.0).where(np.nan, operand)
        results = results.replace(at, left[at].apply(operation, operand))
    return Dense(map_numbers(part.scaler, results.apply("finite")))


def _arithmetic(part: Any, features: Features) -> Dense:
    numbers = features.inputs.numbers
    return _calculate(part, numbers[part.recipes[:, 1]], numbers[part.recipes[:, 2]])


def _category_contrasts(part: Any, features: Features) -> Dense:
    tables = [
        Lookup((Levels(features.inputs.categories.columns[j]),), means[features.codes[j] + 1, None])
        for j, means in zip(part.recipes[:, 2], _split(part.means, part), strict=True)
    ]
    numbers = features.inputs.numbers[part.recipes[:, 1]]
    return _calculate(part, numbers, features.backend.look_up(tables))


def _rotation(part: Any, features: Features) -> Dense:
    scaled = map_numbers(part.scaler, features.inputs.numbers)
    sums = features.backend.product(scaled, part.directions, np.zeros(part.width))
    return Dense(sums.apply("narrow"))


def _codes(part: Any, features: Features) -> Dense:
    tables = [
        Lookup((axis,), np.where(slots < 0, np.nan, slots)[:, None])
        for axis, slots in features.by_cell(part.lookup)
    ]
    sources = (Source(table.axes[0].column, table.values[:, 0]) for table in tables)
    return Dense(features.backend.look_up(tables), dict(enumerate(sources)))


def _onehot(part: Any, features: Features) -> Indicators:
    return Indicators(features.inputs, features.by_cell(part.lookup), part.width)


def _crossed_onehot(part: Any, features: Features) -> Indicators:
    axes = cross_axes(part.levels, features.inputs, features.codes)
    return Indicators(features.inputs, axes, part.width)


def _target_statistics(part: Any, features: Features) -> Dense:
    axes = cross_axes(part.levels, features.inputs, features.codes)
    return Dense(features.backend.look_up([Lookup((axis,), part.values[at]) for axis, at in axes]))


PARTS: dict[str, Callable[[Any, Features], Dense | Indicators]] = {
    "encoder.numbers": _numbers,
    "encoder.exact_numbers": _exact_numbers,
    "encoder.date_differences": _date_differences,
    "encoder.arithmetic": _arithmetic,
    "encoder.category_contrasts": _category_contrasts,
    "encoder.rotation": _rotation,
    "encoder.codes": _codes,
    "encoder.onehot": _onehot,
    "encoder.crossed_onehot": _crossed_onehot,
    "encoder.statistics": _target_statistics,
}
"""The exporter of each kind of encoder part, by its record's tag."""
