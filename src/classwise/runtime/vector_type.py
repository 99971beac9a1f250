"""A Numba type over LLVM's generic vectors, and its operators.

LLVM lowers a vector of any length to the CPU's registers (AVX-512, AVX2, NEON or none), so a kernel
is written once. Numba has no such type, and its auto-vectoriser misses most of our loops.
A vector longer than a register is simply several, which unrolls a loop.

Operators work lane by lane: `+ - * /`, unary `-`, `abs`, `& | ^ ~ << >>`, and comparisons, which
give a vector of booleans. A scalar operand is cast to the vector's dtype; two vectors must have
the same type. Nothing is promoted: integers wrap. `a * b + c` is fused where the CPU can.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.imputils import lower_builtin
from numba.extending import register_model, type_callable


class Vector(types.Type):
    """`lanes` values of one `dtype`, held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def int32(value: int) -> Any:
    return ir.Constant(ir.IntType(32), value)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """Emit the vector of the lanes at the positions `order` in both vectors, end to end."""
    positions = list(order)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(positions)), positions)
    return builder.shuffle_vector(first, second, mask)


def broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """Emit `value`, of the type `source`, as a `vector`: a scalar is cast and fills every lane."""
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    lane = context.cast(builder, value, source, vector.dtype)
    first = builder.insert_element(empty, lane, int32(0))
    return shuffle(builder, first, empty, [0] * vector.lanes)


def call_llvm(builder: Any, name: str, result: Any, values: list[Any]) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def mangle(vector: Vector) -> str:
    """Return the suffix that names this vector type in an LLVM intrinsic."""
    return f"v{vector.lanes}{'f' if is_float(vector) else 'i'}{vector.dtype.bitwidth}"


def is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def is_signed(vector: Vector) -> bool:
    return bool(getattr(vector.dtype, "signed", False))


def common_type(*operands: Any) -> Vector | None:
    """Return the one vector type among `operands`, if the others are scalars."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    allowed = all(isinstance(o, Vector | types.Number | types.Boolean) for o in operands)
    return vectors.pop() if len(vectors) == 1 and allowed else None


def compare(builder: Any, vector: Vector, symbol: str, a: Any, b: Any) -> Any:
    """Emit a comparison. As in Python, only `!=` is true of NaN."""
    if is_float(vector):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if is_signed(vector) else builder.icmp_unsigned)(symbol, a, b)


def define(function: Any, arity: int, emit: Callable[..., Any], mask: bool = False) -> None:
    """Define `function` on vectors and scalars; `emit(builder, vector, *values)` gives its code."""

    def result(*operands: Any) -> Vector | None:
        vector = common_type(*operands)
        return Vector(types.boolean, vector.lanes) if vector and mask else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(operand for operand in signature.args if isinstance(operand, Vector))
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, vector, *(broadcast(context, builder, v, t, vector) for v, t in pairs))

    if arity == 1:
        type_callable(function)(lambda context: lambda a: result(a))
        lower_builtin(function, Vector)(lower)
    else:
        type_callable(function)(lambda context: lambda a, b: result(a, b))
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, Vector, scalar)(lower)
            lower_builtin(function, scalar, Vector)(lower)
        lower_builtin(function, Vector, Vector)(lower)


def _instruction(floating: str, signed: str, unsigned: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        if is_float(vector):
            # Numba adds its fast-math flags to every float instruction that has none. Naming one
            # here keeps vector sums in the order written, which the polynomials rely on.
            return getattr(builder, floating)(a, b, flags=("contract",))
        return getattr(builder, signed if is_signed(vector) else unsigned)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: compare(builder, vector, symbol, a, b)


def _negate(builder: Any, vector: Vector, a: Any) -> Any:
    return builder.fneg(a) if is_float(vector) else builder.sub(ir.Constant(a.type, None), a)


def _absolute(builder: Any, vector: Vector, a: Any) -> Any:
    if is_float(vector):
        return call_llvm(builder, f"llvm.fabs.{mangle(vector)}", a.type, [a])
    negative = compare(builder, vector, "<", a, ir.Constant(a.type, None))
    return builder.select(negative, _negate(builder, vector, a), a)


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    define(getattr(operator, f"__{_name}__"), 2, _instruction(*_instructions))
    define(getattr(operator, f"__i{_name}__"), 2, _instruction(*_instructions))
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    define(getattr(operator, _name), 2, _comparison(_symbol), mask=True)
define(operator.neg, 1, _negate)
define(operator.invert, 1, lambda builder, vector, a: builder.not_(a))
define(abs, 1, _absolute)
