"""The records of found features: arithmetic on two numbers, or on one and its category's mean.

A feature is one IEEE operation on two float64 values, followed by a `Scaler`. A result that is not
finite is missing, and so takes the scaler's `fill`. That covers a blank or a special code in either
operand (both are NaN in a `Table`), a zero divisor and an overflow.
"""

import numpy as np

from classwise.features.encoders.part import Feature
from classwise.features.encoders.scaling import Scaler
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.records import record, require, require_array, require_indices

RATIO, DIFFERENCE, PRODUCT, SUM = range(4)
_OPERATIONS = {"÷": np.divide, "−": np.subtract, "×": np.multiply, "+": np.add}
_SYMBOLS = tuple(_OPERATIONS)
_WORDS = "{} divided by {}", "{} minus {}", "{} times {}", "{} plus {}"


def calculate(operations: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left` and `right` combined by each column's operation, NaN where that is undefined.

    >>> calculate(np.array([RATIO, DIFFERENCE]), np.array([[1.0, 1.0]]), np.array([[0.0, 3.0]]))
    array([[nan, -2.]])
    """
    out = np.empty(left.shape)
    with np.errstate(all="ignore"):
        for code, operation in enumerate(_OPERATIONS.values()):
            if len(left) == 1:  # A mask is quicker than indexing only for so few values.
                operation(left, right, out=out, where=operations == code)
            elif (chosen := operations == code).any():
                out[:, chosen] = operation(left[:, chosen], right[:, chosen])
    out[np.isinf(out)] = np.nan
    return out


def _feature(operation: int, left: str, right: str, columns: list[int]) -> Feature:
    name, words = f"{left} {_SYMBOLS[operation]} {right}", _WORDS[operation].format(left, right)
    return Feature(name, tuple(sorted(set(columns))), "found", values=(words,))


def _check_recipes(recipes: np.ndarray, scaler: Scaler, n_left: int, n_right: int) -> None:
    require_array(recipes, "recipes", np.int64, (None, 3))
    require_indices(recipes[:, 0], "operations", len(_OPERATIONS))
    require_indices(recipes[:, 1], "operands", n_left)
    require_indices(recipes[:, 2], "operands", n_right)
    require(isinstance(scaler, Scaler), "a scaler")
    scaler.check_against(len(recipes))
    require(len(scaler.sources) == len(recipes), "an output for each recipe")


@record("encoder.arithmetic")
class Arithmetic:
    """A scaled feature for each recipe: (operation, left number, right number)."""

    recipes: np.ndarray
    scaler: Scaler

    @property
    def width(self) -> int:
        return len(self.recipes)

    def unscaled(self, table: Table) -> np.ndarray:
        operations, left, right = self.recipes.T
        return calculate(operations, table.numbers[:, left], table.numbers[:, right])

    def transform(self, table: Table) -> np.ndarray:
        return self.scaler.apply(self.unscaled(table))

    def describe(self, layout: Layout) -> list[Feature]:
        name, columns = layout.number_name, layout.number_columns
        return [
            _feature(operation, name(left), name(right), columns[[left, right]].tolist())
            for operation, left, right in self.recipes.tolist()
        ]

    def check_against(self, shape: Shape) -> None:
        _check_recipes(self.recipes, self.scaler, shape.n_numbers, shape.n_numbers)


@record("encoder.category_contrasts")
class CategoryContrasts:
    """A scaled feature for each recipe: (operation, number, category).

    The right operand of recipe `j` is `means[starts[j] + 1 + code]`, where a missing category's
    code is -1.
    """

    recipes: np.ndarray
    starts: np.ndarray
    means: np.ndarray
    scaler: Scaler

    @property
    def width(self) -> int:
        return len(self.recipes)

    def unscaled(self, table: Table) -> np.ndarray:
        operations, numbers, categories = self.recipes.T
        means = self.means[table.codes[:, categories] + (self.starts[:-1] + 1)]
        return calculate(operations, table.numbers[:, numbers], means)

    def transform(self, table: Table) -> np.ndarray:
        return self.scaler.apply(self.unscaled(table))

    def describe(self, layout: Layout) -> list[Feature]:
        features = []
        for operation, number, category in self.recipes.tolist():
            columns = [int(layout.number_columns[number]), int(layout.code_columns[category])]
            mean = f"its mean for the same {layout.names[columns[1]]}"
            features.append(_feature(operation, layout.number_name(number), mean, columns))
        return features

    def check_against(self, shape: Shape) -> None:
        _check_recipes(self.recipes, self.scaler, shape.n_numbers, len(shape.n_levels))
        starts = np.cumsum([0, *(shape.n_levels[j] + 1 for j in self.recipes[:, 2])])
        require_array(self.starts, "starts", np.int64, starts.shape)
        require(np.array_equal(self.starts, starts), "a mean for each level")
        require_array(self.means, "means", np.float64, (starts[-1],))
