"""Columns as the user wrote them, for a model whose own tables must be in the user's units."""

import numpy as np

from classwise.features.encoders.categories import MAX_NATIVE, Codes, level_counts, make_lookup
from classwise.features.encoders.part import Feature
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.records import record, require_array, require_indices


@record("encoder.exact_numbers")
class ExactNumbers:
    """The table's numbers `sources`, in float64, with their special codes put back.

    Where the table's number `indicators[i]` is 1, feature `coded[i]` is `codes[i]`.
    """

    sources: np.ndarray
    codes: np.ndarray
    indicators: np.ndarray
    coded: np.ndarray

    @property
    def width(self) -> int:
        return len(self.sources)

    def transform(self, table: Table) -> np.ndarray:
        numbers = table.numbers[:, self.sources]
        rows, found = np.nonzero(table.numbers[:, self.indicators] == 1)
        numbers[rows, self.coded[found]] = self.codes[found]
        return numbers

    def describe(self, layout: Layout) -> list[Feature]:
        return [
            Feature(layout.number_name(j), (int(layout.number_columns[j]),), "number")
            for j in self.sources
        ]

    def check_against(self, shape: Shape) -> None:
        require_array(self.sources, "sources", np.int64, (None,))
        require_array(self.codes, "codes", np.float64, (None,))
        require_array(self.indicators, "indicators", np.int64, self.codes.shape)
        require_array(self.coded, "coded", np.int64, self.codes.shape)
        require_indices(self.sources, "sources", shape.n_numbers)
        require_indices(self.indicators, "indicators", shape.n_numbers)
        require_indices(self.coded, "coded", self.width)


def fit_exact_numbers(layout: Layout, used: np.ndarray) -> ExactNumbers:
    """Return the part for the `used` numbers, which are ascending."""
    is_used = np.isin(layout.special.quantities, used)
    codes, indicators, quantities = (part[is_used] for part in layout.special)
    return ExactNumbers(used, codes, indicators, used.searchsorted(quantities))


def fit_exact_codes(table: Table) -> Codes:
    """Number each column's commonest categories. The last number takes all others, and new ones."""
    slots = []
    for count in level_counts(table):
        named = count[1:-1]
        common = np.argsort(-named, kind="stable")[: min(np.count_nonzero(named), MAX_NATIVE - 1)]
        slots.append(slot := np.append(-1, np.full(len(count) - 1, len(common))))
        slot[1 + np.sort(common)] = np.arange(len(common))
    return Codes(make_lookup(list(range(len(slots))), slots))
