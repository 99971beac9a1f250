"""The portable vector: loads, stores and lane operations. Its operators are in `vector_type`.

    for j in range(0, n, LANES):
        store(out, j, 2 * load(X, (i, j)) + load(bias, j))

An `index` is an integer, or a tuple with one for each dimension. It never wraps around, and the
last dimension must be contiguous. `lanes` is a module-level constant, or a vector whose length to
match; left out, it fills one register. Pad arrays to whole vectors, or end with the `_part` forms.
"""

from functools import cache, reduce
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from classwise.runtime.compiler.lowering import Fields
from classwise.runtime.vector_type import (
    Vector,
    broadcast,
    call_llvm,
    common_type,
    compare,
    int32,
    is_float,
    is_signed,
    mangle,
    shuffle,
)

Vec = Any  # A vector exists only inside a kernel, so a type checker has nothing to check.
primitive = intrinsic(prefer_literal=True)

# What Numba compiles for, which can be less than the machine has: see `NUMBA_ENABLE_AVX`, and
# x86-64 Python on Windows on Arm.
_architecture = llvmlite.binding.get_process_triple().split("-")[0]
IS_X86, IS_ARM = _architecture == "x86_64", _architecture in {"aarch64", "arm64"}
_features = numba.config.CPU_FEATURES
if _features is None:
    _features = get_host_cpu_features()
CPU_FEATURES = frozenset(name[1:] for name in _features.split(",") if name.startswith("+"))
REGISTER_BYTES = 64 if "avx512bw" in CPU_FEATURES else 32 if "avx2" in CPU_FEATURES else 16
# Every 64-bit Arm CPU has NEON, though LLVM lists no features on Apple silicon.
N_REGISTERS = 32 if IS_ARM or "avx512bw" in CPU_FEATURES else 16
LANES = REGISTER_BYTES // 4  # of float32 or int32
LANES_64 = REGISTER_BYTES // 8


def _vector(dtype: Any, lanes: Any) -> Vector | None:
    dtype = types.unliteral(getattr(dtype, "instance_type", dtype))
    if isinstance(lanes, Vector):
        return Vector(dtype, lanes.lanes)
    if isinstance(lanes, types.IntegerLiteral):
        return Vector(dtype, lanes.literal_value)
    if lanes is None or isinstance(lanes, types.NoneType | types.Omitted):
        return Vector(dtype, REGISTER_BYTES * 8 // dtype.bitwidth)
    return None


@cache
def _size_of(item: Any, target_data: Any) -> int:
    return item.get_abi_size(target_data)  # This parses a whole LLVM module.


def address(context: Any, builder: Any, signature: Any, values: Any, span: int = 1) -> Any:
    """Emit the pointer to `array[index]`, the first two arguments of a primitive.

    With Numba's bounds checking on, the `span` items from there must lie inside the array.
    """
    array_type, index_type = signature.args[:2]
    array = Fields(context, builder, array_type, values[0])
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        parts = [(values[1], index_type)]
    if len(parts) != array_type.ndim:
        raise TypeError(f"{array_type} needs {array_type.ndim} indices")
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    if span and numba.config.BOUNDSCHECK:
        last = builder.add(index[-1], index[-1].type(span - 1))
        for at in (index, [*index[:-1], last]):
            cgutils.get_item_pointer(context, builder, array_type, array, at, boundscheck=True)
    offsets = []
    for axis, position in enumerate(index):
        if array_type.layout == "C" and axis == len(index) - 1:
            stride = cgutils.intp_t(_size_of(array.data.type.pointee, context.target_data))
        else:
            stride = builder.extract_value(array.strides, axis)
        offsets.append(builder.mul(position, stride))
    start, offset = builder.bitcast(array.data, cgutils.voidptr_t), reduce(builder.add, offsets)
    return builder.bitcast(builder.gep(start, [offset]), array.data.type)


def _memory(context: Any, builder: Any, signature: Any, values: Any, vector: Any, span: int) -> Any:
    pointer = address(context, builder, signature, values, span)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _first_lanes(context: Any, builder: Any, count: Any, kind: Any, lanes: int) -> Any:
    counts = broadcast(context, builder, count, kind, Vector(types.int32, lanes))
    return builder.icmp_signed("<", ir.Constant(counts.type, list(range(lanes))), counts)


@primitive
def load(typing: Any, array: Any, index: Any, lanes: Any = None) -> Any:
    """Return the vector that starts at `array[index]`."""
    vector = _vector(array.dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _memory(context, builder, signature, values, vector, signature.return_type.lanes)
        return builder.load(pointer, align=1)

    return vector and (vector(array, index, lanes or types.none), emit)


@primitive
def load_part(typing: Any, array: Any, index: Any, count: Any, lanes: Any = None) -> Any:
    """Like `load`, but read at most `count` items; the other lanes are zero."""
    vector: Any = _vector(array.dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _memory(context, builder, signature, values, vector, 0)
        mask = _first_lanes(context, builder, values[2], count, vector.lanes)
        zero = ir.Constant(context.get_value_type(vector), None)
        name = f"llvm.masked.load.{mangle(vector)}.p0"
        return call_llvm(builder, name, zero.type, [pointer, int32(1), mask, zero])

    return vector and (vector(array, index, count, lanes or types.none), emit)


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector`, of the array's dtype, from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _memory(context, builder, signature, values, vector, vector.lanes)
        builder.store(values[2], pointer, align=1)

    if array.mutable and array.dtype == vector.dtype:
        return types.none(array, index, vector), emit
    return None


@primitive
def store_part(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `store`, but write at most the first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _memory(context, builder, signature, values, vector, 0)
        mask = _first_lanes(context, builder, values[3], count, vector.lanes)
        name = f"llvm.masked.store.{mangle(vector)}.p0"
        call_llvm(builder, name, ir.VoidType(), [values[2], pointer, int32(1), mask])

    if array.mutable and array.dtype == vector.dtype:
        return types.none(array, index, vector, count), emit
    return None


@primitive
def gather(typing: Any, array: Any, indices: Any) -> Any:
    """Return `array[indices]` for a contiguous 1-D array and a vector of integers."""
    vector = Vector(array.dtype, indices.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        item = types.none(array, indices.dtype)
        for i in range(vector.lanes):
            index = builder.extract_element(values[1], int32(i))
            pointer = address(context, builder, item, (values[0], index))
            result = builder.insert_element(result, builder.load(pointer), int32(i))
        return result

    return vector(array, indices), emit


@primitive
def splat(typing: Any, value: Any, lanes: Any = None) -> Any:
    """Return `value` in every lane. A vector for `lanes` gives its dtype as well as its length."""
    vector: Any = lanes if isinstance(lanes, Vector) else _vector(value, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[0], value, vector)

    return vector and (vector(value, lanes or types.none), emit)


@primitive
def iota(typing: Any, dtype: Any, lanes: Any = None) -> Any:
    """Return 0, 1, 2, … as a vector of `dtype`, such as `np.int32`."""
    vector: Any = _vector(dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), list(range(vector.lanes)))

    return vector and (vector(dtype, lanes or types.none), emit)


@primitive
def lane(typing: Any, vector: Any, position: Any) -> Any:
    """Return one lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.int32), emit


@primitive
def section(typing: Any, vector: Any, start: Any, lanes: Any) -> Any:
    """Return `lanes` lanes from the constant `start` on. Lanes outside the vector are zero."""
    part: Any = _vector(vector.dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = range(start.literal_value, start.literal_value + part.lanes)
        order = [i if 0 <= i < vector.lanes else vector.lanes for i in wanted]
        return shuffle(builder, values[0], ir.Constant(values[0].type, None), order)

    if part and isinstance(start, types.IntegerLiteral):
        return part(vector, start, lanes), emit
    return None


@primitive
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Return the lanes as `dtype` (`np.float64`, `array.dtype`), or as another vector's dtype.

    Floats are truncated towards zero, and must fit. True is 1.
    """
    target = Vector(dtype.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if is_float(vector) != is_float(target):
            sign = "s" if is_signed(vector) or is_signed(target) else "u"
            name = f"fpto{sign}i" if is_float(vector) else f"{sign}itofp"
        elif getattr(vector.dtype, "bitwidth", 1) == target.dtype.bitwidth:
            return values[0]
        elif getattr(vector.dtype, "bitwidth", 1) > target.dtype.bitwidth:
            name = "fptrunc" if is_float(vector) else "trunc"
        else:
            name = "fpext" if is_float(vector) else "sext" if is_signed(vector) else "zext"
        return getattr(builder, name)(values[0], context.get_value_type(target))

    return target(vector, dtype), emit


@primitive
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """Return the same bits as a vector of `dtype`."""
    target = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target))

    return target(vector, dtype), emit


@primitive
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `mask` is true, and `b` elsewhere. One may be a scalar."""
    vector: Any = common_type(a, b)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = broadcast(context, builder, values[1], a, vector)
        return builder.select(values[0], first, broadcast(context, builder, values[2], b, vector))

    return vector and (vector(mask, a, b), emit)


@primitive
def bits(typing: Any, mask: Any) -> Any:
    """Return a mask of up to 64 lanes as a uint64, lane 0 lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.uint64(mask), emit


def _pick(symbol: str) -> Any:
    return lambda builder, vector, a, b: builder.select(
        compare(builder, vector, symbol, a, b), a, b
    )


def _add(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=("contract",)) if is_float(vector) else builder.add(a, b)


def _pairwise(combine: Any) -> Any:
    def pairwise(typing: Any, a: Any, b: Any) -> Any:
        vector: Any = common_type(a, b)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first = broadcast(context, builder, values[0], a, vector)
            second = broadcast(context, builder, values[1], b, vector)
            return combine(builder, vector, first, second)

        return vector and (vector(a, b), emit)

    return primitive(pairwise)


def _reduction(combine: Any) -> Any:
    def reduction(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, half = values[0], vector.lanes // 2
            while half:
                low = shuffle(builder, value, value, range(half))
                high = shuffle(builder, value, value, range(half, 2 * half))
                value, half = combine(builder, vector, low, high), half // 2
            return builder.extract_element(value, int32(0))

        return (vector.dtype(vector), emit) if vector.lanes.bit_count() == 1 else None

    return primitive(reduction)


def _function(name: str) -> Any:
    def function(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.{mangle(vector)}", values[0].type, list(values))

        return vector(vector), emit

    return primitive(function)


# With a NaN on either side, `maximum` and `minimum` give their second argument.
maximum, minimum = _pairwise(_pick(">")), _pairwise(_pick("<"))
# Reductions over the lanes, whose number must be a power of two.
total, largest, smallest = _reduction(_add), _reduction(_pick(">")), _reduction(_pick("<"))
sqrt, floor, rint = _function("sqrt"), _function("floor"), _function("rint")


@primitive
def pair_products(typing: Any, a: Any, b: Any) -> Any:
    """Return `a[0::2] * b[0::2] + a[1::2] * b[1::2]` as int32, for two vectors of int16.

    CPUs have one instruction for this, which does twice the products of a float32 multiply-add.
    """
    wide = Vector(types.int32, a.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        products = builder.mul(*(builder.sext(v, context.get_value_type(wide)) for v in values))
        halves = (shuffle(builder, products, products, range(i, a.lanes, 2)) for i in (0, 1))
        return builder.add(*halves)

    return Vector(types.int32, a.lanes // 2)(a, b), emit


@primitive
def lane_count(typing: Any, vector: Any) -> Any:
    """Return the length of a vector."""
    return types.int64(vector), lambda *_: ir.Constant(ir.IntType(64), vector.lanes)


@primitive
def interleave(typing: Any, a: Any, b: Any) -> Any:
    """Return `a[0], b[0], a[1], b[1], …`, a vector twice as long."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = (i // 2 + i % 2 * a.lanes for i in range(2 * a.lanes))
        return shuffle(builder, values[0], values[1], order)

    return Vector(a.dtype, 2 * a.lanes)(a, a), emit
