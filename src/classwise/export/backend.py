"""The operations that a format must implement.

A `Matrix` has a row for each scored row. It holds no values, only a back end's handle for each
column, so choosing and joining columns costs nothing. A back end leaves out what no output needs.

A missing number is NaN in ONNX and NULL in SQL. In both it passes through arithmetic and fails
every comparison; what `minimum` and `maximum` make of it is undefined.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.columns.column import Column

NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
NEUTRAL |= {"minimum": np.inf, "maximum": -np.inf}  # type: ignore[dict-item]
"""The second operand with which an operation changes nothing."""


class Unexportable(Exception):
    """A member that a format cannot hold. The message is a clause that gives the cause."""


def _operator(operation: str, reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: self.backend.apply(operation, other, self)
    return lambda self, other: self.apply(operation, other)


class Matrix:
    """Columns of doubles, of whole numbers or of conditions.

    The other operand is a matrix or a constant, either as wide or of one column.
    """

    __array_ufunc__ = None  # So that NumPy leaves `array * matrix` to this class.

    def __init__(self, backend: "Backend", columns: Iterable[Any]) -> None:
        self.backend, self.columns = backend, tuple(columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, index: Any) -> "Matrix":
        if isinstance(index, slice):
            return Matrix(self.backend, self.columns[index])
        return Matrix(self.backend, (self.columns[j] for j in np.atleast_1d(index).tolist()))

    def replace(self, positions: np.ndarray, other: "Matrix") -> "Matrix":
        """Return the matrix with the columns of `other` at these positions."""
        new = dict(zip(positions.tolist(), other.columns, strict=True))
        return Matrix(self.backend, (new.get(j, old) for j, old in enumerate(self.columns)))

    def apply(self, operation: str, *others: Any) -> "Matrix":
        """Return an element-wise operation, of those that `Backend.apply` lists."""
        is_constant = operation in NEUTRAL and not isinstance(others[0], Matrix)
        if is_constant and np.all(others[0] == NEUTRAL[operation]):
            return self
        return self.backend.apply(operation, self, *others) if self.columns else self

    def clip(self, low: Any, high: Any) -> "Matrix":
        return self.apply("maximum", low).apply("minimum", high)

    def floor(self) -> "Matrix":
        return self.apply("floor")

    def where(self, chosen: Any, otherwise: Any) -> "Matrix":
        """Choose between doubles by these conditions."""
        return self.apply("where", chosen, otherwise)

    def fill(self, missing: Any, otherwise: Any = None) -> "Matrix":
        """Return `missing` where this is missing, and elsewhere this or `otherwise`."""
        return self.apply("is_missing").where(missing, self if otherwise is None else otherwise)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __ge__ = _operator("less"), _operator("at_least")
    __and__, __xor__, __rshift__ = _operator("and"), _operator("xor"), _operator("shift_right")


def hstack(matrices: Sequence[Matrix]) -> Matrix:
    """Return matrices side by side."""
    return Matrix(matrices[0].backend, (one for matrix in matrices for one in matrix.columns))


class Levels(NamedTuple):
    """An axis of a table over a category. Its cells are missing, and then each level."""

    column: Any


@dataclass(frozen=True, eq=False)
class Intervals:
    """An axis over a number. Its cells are the intervals, the exact `codes`, and missing.

    A number that equals one of the ascending `cuts` is in the interval below, or if `strict` above.
    """

    column: Any
    cuts: np.ndarray
    strict: bool = False
    codes: np.ndarray = field(default_factory=lambda: np.empty(0))


class Keys(NamedTuple):
    """An axis over a whole number. Its cells are the ascending `keys`, and then any other."""

    column: Any
    keys: np.ndarray


Axis = Levels | Intervals | Keys


class Lookup(NamedTuple):
    """A table with a dimension for each of one or two axes, and a last for the columns it gives."""

    axes: tuple[Axis, ...]
    values: np.ndarray


class Trees(NamedTuple):
    """Trees whose feature `j` is `columns[j]`.

    A node that is in `sets` tests a category, and has for each cell of its `Levels` whether it goes
    left. Any other split sends left the values up to its entry in `cuts`.
    """

    predictor: TreePredictor
    columns: list[Any]
    cuts: np.ndarray
    sets: dict[int, np.ndarray]


class Backend(Protocol):
    """A graph or a query that is being built."""

    def numbers(self, columns: Sequence[Column]) -> Matrix:
        """Read columns of numbers."""

    def date(self, column: Column) -> tuple[Matrix, Matrix | None]:
        """Read a date as seconds since 1970.

        In a column with a zone they are UTC, except where the condition, if there is one, says
        that they are on the column's clock already.
        """

    def category(self, column: Column) -> Matrix:
        """Read a category as its cell among `Levels`, a whole number."""

    def constant(self, values: np.ndarray) -> Matrix:
        """Return the same doubles in every row."""

    def apply(self, operation: str, *operands: Any) -> Matrix:
        """Apply an element-wise operation.

        On doubles: add, subtract, multiply, divide, minimum, maximum, power, abs, floor, sqrt,
        square, exp, log, sin, `narrow` (round to float32), `finite` (infinity is missing) and
        `whole` (convert). Conditions: less, at_least, equal, is_missing; and where. On whole
        numbers from 0 to 2**63: add, multiply, and, xor, shift_right and `real` (convert).
        """

    def product(self, X: Matrix, weights: np.ndarray, bias: np.ndarray) -> Matrix:
        """Return `X @ weights + bias`."""

    def total(self, X: Matrix, width: int = 1) -> Matrix:
        """Return the sum of the matrices of this width that lie side by side in `X`."""

    def softmax(self, scores: Matrix) -> Matrix: ...

    def row_max(self, X: Matrix) -> Matrix: ...

    def argmax(self, X: Matrix) -> Matrix:
        """Return the position of each row's first maximum, a whole number."""

    def look_up(self, tables: Sequence[Lookup]) -> Matrix:
        """Return each table's columns in turn. The tables give equally many, of one type."""

    def trees(self, trees: Trees) -> Matrix:
        """Return the base scores plus the values of each row's leaves."""

    def named(self, X: Matrix, names: Sequence[str]) -> Matrix:
        """Return `X`, with names for a person who reads the export."""

    def next_pipeline(self) -> None:
        """Note that what follows does not need the last pipeline's intermediate values."""
