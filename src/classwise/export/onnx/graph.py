"""The ONNX back end. A matrix's column is a tensor and a position in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from classwise.classifiers.trees.predict.traversal import LEAF
from classwise.columns.column import Column
from classwise.export.backend import Intervals, Keys, Levels, Lookup, Matrix, Trees
from classwise.export.formula.columns import spellings, unseen_cell
from classwise.export.onnx.trees import N_ORDERS, order_cells, tree_attributes

ML = "ai.onnx.ml"

_CONDITIONS = {"less": "Less", "at_least": "GreaterOrEqual", "equal": "Equal"}
_CONDITIONS |= {"is_missing": "IsNaN"}
_OPERATORS = _CONDITIONS | {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}
_OPERATORS |= {"minimum": "Min", "maximum": "Max", "power": "Pow", "where": "Where"}
_OPERATORS |= {"and": "BitwiseAnd", "xor": "BitwiseXor"}
_OPERATORS |= {name: name.title() for name in ("abs", "floor", "sqrt", "exp", "log", "sin")}


class Tensor(NamedTuple):
    """A value of shape [N, width]."""

    name: str
    width: int
    dtype: Any


def element_type(dtype: Any) -> int:
    """Return ONNX's number for a NumPy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """The nodes and constants so far, by the name of their value. Equal ones are made once."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.inputs = {
            one.name: Tensor(one.name, 1, object if one.kind == "category" else np.float64)
            for one in columns
        }
        self.nodes: dict[str, Any] = {}
        self.constants: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in self.inputs):
            self._prefix += "_"

    def _name(self, key: Any) -> str:
        return self._names.setdefault(key, f"{self._prefix}{len(self._names)}")

    def array(self, values: Any, dtype: Any = np.int64) -> str:
        """Return the name of a constant."""
        array = np.asarray(values, dtype)
        name = self._name((array.dtype, array.shape, array.tobytes()))
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def node(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Return the name of an operator's result."""
        name = self._name(object() if domain else (operator, inputs, *attributes.items()))
        self.nodes[name] = helper.make_node(operator, inputs, [name], domain=domain, **attributes)
        return name

    def _matrix(self, name: str, width: int, dtype: Any = np.float64) -> Matrix:
        tensor = Tensor(name, width, dtype)
        return Matrix(self, ((tensor, j) for j in range(width)))

    def _joined(self, columns: Sequence[Any]) -> tuple[Tensor, list[int]]:
        """Return a tensor that holds these columns, perhaps among others, and their positions."""
        tensors = list(dict.fromkeys(tensor for tensor, _ in columns))
        ends = np.cumsum([tensor.width for tensor in tensors]).tolist()
        starts = dict(zip(tensors, [0, *ends], strict=False))
        names = [tensor.name for tensor in tensors]
        name = self.node("Concat", *names, axis=1) if len(names) > 1 else names[0]
        return Tensor(name, ends[-1], tensors[0].dtype), [starts[one] + j for one, j in columns]

    def tensor(self, X: Matrix) -> str:
        """Return the name of a tensor with just these columns."""
        joined, positions = self._joined(X.columns)
        if positions == list(range(joined.width)):
            return joined.name
        return self.node("Gather", joined.name, self.array(positions), axis=1)

    def _cast(self, X: Matrix, dtype: Any) -> Matrix:
        return self._matrix(
            self.node("Cast", self.tensor(X), to=element_type(dtype)), len(X), dtype
        )

    def numbers(self, columns: Sequence[Column]) -> Matrix:
        return Matrix(self, ((self.inputs[one.name], 0) for one in columns)).apply("finite")

    def date(self, column: Column) -> tuple[Matrix, None]:
        return self.numbers([column]), None

    def category(self, column: Column) -> Matrix:
        cells = spellings(column)
        return self._encode(column.name, unseen_cell(column), cells.values(), keys_strings=[*cells])

    def _encode(self, name: str, default: int, values: Any, **keys: list) -> Matrix:
        attributes: Any = keys | {"values_int64s": list(values), "default_int64": default}
        return self._matrix(self.node("LabelEncoder", name, domain=ML, **attributes), 1, np.int64)

    def constant(self, values: np.ndarray) -> Matrix:
        shape = self.node("Shape", next(iter(self.inputs)))
        return self._matrix(self.node("Expand", self.array([values], float), shape), len(values))

    def apply(self, operation: str, *operands: Any) -> Matrix:
        x = operands[0]
        match operation:
            case "narrow":
                return self._cast(self._cast(x, np.float32), np.float64)
            case "whole" | "real":
                return self._cast(x, np.int64 if operation == "whole" else np.float64)
            case "finite":  # The remainder of a finite number by infinity is itself, and else NaN.
                infinity = self.array(np.inf, float)
                return self._matrix(self.node("Mod", self.tensor(x), infinity, fmod=1), len(x))
            case "square":
                return x * x
            case "shift_right":
                return x / 2 ** operands[1]
        matrix = next(one for one in operands if isinstance(one, Matrix))
        dtype = np.float64 if operation == "where" else matrix.columns[0][0].dtype
        names, width = [], 1
        for one in operands:
            if isinstance(one, Matrix):
                names.append(self.tensor(one))
            else:  # ONNX Runtime broadcasts one number much faster than a row.
                is_uniform = len(np.unique(one)) == 1 and np.size(one) <= len(matrix)
                names.append(self.array(np.ravel(one)[0] if is_uniform else one, dtype))
            width = max(width, len(one) if isinstance(one, Matrix) else np.size(one))
        name = self.node(_OPERATORS[operation], *names)
        return self._matrix(name, width, np.bool_ if operation in _CONDITIONS else dtype)

    def product(self, X: Matrix, weights: np.ndarray, bias: np.ndarray) -> Matrix:
        stored = self.array(weights, weights.dtype)
        if weights.dtype != np.float64:
            stored = self.node("Cast", stored, to=element_type(np.float64))
        name = self.node("Gemm", self.tensor(X), stored, self.array(bias, float))
        return self._matrix(name, len(bias))

    def total(self, X: Matrix, width: int = 1) -> Matrix:
        if len(X) == width:
            return X
        parts = self.node("Reshape", self.tensor(X), self.array([0, len(X) // width, width]))
        name = self.node("ReduceSum", parts, self.array([1]), keepdims=0)
        return self._matrix(name, width, X.columns[0][0].dtype)

    def softmax(self, scores: Matrix) -> Matrix:
        return self._matrix(self.node("Softmax", self.tensor(scores), axis=1), len(scores))

    def row_max(self, X: Matrix) -> Matrix:
        return self._matrix(self.node("ReduceMax", self.tensor(X), self.array([1])), 1)

    def argmax(self, X: Matrix) -> Matrix:
        return self._matrix(self.node("ArgMax", self.tensor(X), axis=1), 1, np.int64)

    def flat(self, X: Matrix) -> str:
        """Return the name of one column as a tensor of shape [N]."""
        source = self.nodes[name := self.tensor(X)]
        if source.op_type == "ArgMax":
            return self.node("ArgMax", source.input[0], axis=1, keepdims=0)
        return self.node("Reshape", name, self.array([-1]))

    def look_up(self, tables: Sequence[Lookup]) -> Matrix:
        """Find each axis's cell, and gather from all the tables laid end to end."""
        axes = [axis for table in tables for axis in table.axes]
        searched = [axis for axis in axes if isinstance(axis, Intervals)]
        found = iter(self._search(searched) if searched else ())
        first, last, strides, flat = [], [], [], []
        for table in tables:
            values, cells = table.values, []
            for position, axis in enumerate(table.axes):
                if isinstance(axis, Intervals):
                    column, order = next(found)
                    values = values.take(order, position)
                cells.append(column if isinstance(axis, Intervals) else self._cell(axis))
            first.append(cells[0])
            last.append(cells[-1])
            strides.append(values.shape[1] if len(cells) == 2 else 0)
            flat.append(values.reshape(-1, values.shape[-1]))
        rows = Matrix(self, last) + np.cumsum([0, *map(len, flat[:-1])])
        if any(strides):
            rows += Matrix(self, first) * np.array(strides)
        return self._rows_of(np.concatenate(flat), rows)

    def _rows_of(self, values: np.ndarray, rows: Matrix) -> Matrix:
        width = len(rows) * values.shape[1]
        gathered = self.node("Gather", self.array(values, values.dtype), self.tensor(rows))
        name = self.node("Reshape", gathered, self.array([0, width]))
        matrix = self._matrix(name, width, values.dtype.type)
        return self._cast(matrix, np.float64) if values.dtype == np.float32 else matrix

    def _cell(self, axis: Levels | Keys) -> Any:
        if isinstance(axis, Levels):
            return axis.column
        name, count = self.tensor(Matrix(self, [axis.column])), len(axis.keys)
        keys = [*axis.keys.tolist(), -1]  # The attribute may not be empty.
        return self._encode(name, count, range(count + 1), keys_int64s=keys).columns[0]

    def _search(self, axes: Sequence[Intervals]) -> list[tuple[Any, np.ndarray]]:
        """Search all axes at once. Return each one's result, and the cell that each value means."""
        points, orders = [], []
        for axis in axes:
            cuts = np.nextafter(axis.cuts, -np.inf) if axis.strict else axis.cuts
            points.append(np.unique([*cuts, *axis.codes, *np.nextafter(axis.codes, -np.inf)]))
            ends = np.append(points[-1], np.inf)
            code = len(cuts) + 1 + axis.codes.searchsorted(ends)
            cells = np.where(np.isin(ends, axis.codes), code, cuts.searchsorted(ends))
            orders.append(np.append(cells, len(cuts) + len(axis.codes) + 1))
        depth = max(1, max(map(len, points)).bit_length())
        table = np.full((len(axes), 2**depth), np.inf)
        for row, own in zip(table, points, strict=True):
            row[1 : 1 + len(own)] = own
        x, starts = Matrix(self, (axis.column for axis in axes)), np.arange(len(axes)) * 2**depth
        values, stored = self.tensor(x), self.array(table.ravel(), float)
        at = self.node("Expand", self.array(starts), self.node("Shape", values))
        for bit in reversed(range(depth)):
            ahead = self.node("Add", at, self.array(2**bit))
            is_above = self.node("Less", self.node("Gather", stored, ahead), values)
            at = self.node("Where", is_above, ahead, at)
        missing = self.array([len(order) - 1 for order in orders])
        at = self.node(
            "Where", self.node("IsNaN", values), missing, self.node("Sub", at, self.array(starts))
        )
        return list(zip(self._matrix(at, len(axes), np.int64).columns, orders, strict=True))

    def _tree_inputs(self, trees: Trees) -> tuple[str, np.ndarray, dict[int, np.ndarray]]:
        """Return the tensor that trees read, each node's column in it, and the reordered sets."""
        predictor, sets = trees.predictor, dict[int, np.ndarray]()
        columns, tables = list[Any](), list[Lookup]()
        ids = np.zeros(len(predictor.feature), np.int64)
        by_category: dict[Any, list[int]] = {}
        for node in trees.sets:
            by_category.setdefault(trees.columns[predictor.feature[node]], []).append(node)
        for column, nodes in by_category.items():
            own = np.array([trees.sets[node] for node in nodes])
            orders, chosen = order_cells(own, predictor.cover[nodes])
            sets |= zip(nodes, np.take_along_axis(own, orders[chosen], axis=1), strict=True)
            ids[nodes] = len(tables) * N_ORDERS + chosen
            tables.append(Lookup((Levels(column),), orders.argsort(axis=1).T.astype(float)))
        columns += self.look_up(tables).columns if tables else ()
        is_number = predictor.feature != LEAF
        is_number[list(sets)] = False
        if is_number.any():
            used, index = np.unique_inverse(predictor.feature[is_number])
            joined, positions = self._joined([trees.columns[j] for j in used])
            negated = self._matrix(self.node("Neg", joined.name), joined.width)
            ids[is_number] = len(columns) + index + len(used) * predictor.missing_left[is_number]
            columns += self._matrix(*joined)[positions].columns + negated[positions].columns
        joined, positions = self._joined(columns or self.constant(np.zeros(1)).columns)
        return joined.name, np.array(positions)[ids], sets

    def trees(self, trees: Trees) -> Matrix:
        predictor, (inputs, ids, sets) = trees.predictor, self._tree_inputs(trees)
        # The operator adds doubles but returns float32, which a tree's own shares must not become.
        is_single = predictor.n_trees == predictor.n_rounds == 1
        values = np.arange(len(predictor.values))[:, None] if is_single else predictor.values
        base = np.zeros(1) if is_single else predictor.base
        attributes = tree_attributes(predictor, ids, trees.cuts, sets, values, base)
        name = self.node("TreeEnsembleRegressor", inputs, domain=ML, **attributes)
        sums = self._matrix(name, attributes["n_targets"], np.float32)
        if is_single:
            return self._rows_of(predictor.values + predictor.base, self._cast(sums, np.int64))
        return self._cast(sums, np.float64)

    def named(self, X: Matrix, names: Sequence[str]) -> Matrix:
        return X

    def next_pipeline(self) -> None:
        pass
