"""Vectors from bits, and from short tables."""

from typing import Any

from llvmlite import ir
from numba import types

from classwise.runtime.jit import specialise
from classwise.runtime.vector import REGISTER_BYTES, Vec, gather, load, primitive
from classwise.runtime.vector_type import Vector, call_llvm, shuffle

SHORT_TABLE = 32
"""The float64 values that four AVX-512 registers hold."""

_PERMUTES = REGISTER_BYTES == 64
LOOKUP_LANES = 32 if _PERMUTES else 8


@primitive
def flags(typing: Any, words: Any) -> Any:
    """Return the bits of a vector of integers as a mask, which undoes `bits` for each."""
    mask = Vector(types.boolean, words.lanes * words.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # A plain cast to the mask is taken apart bit by bit where there are no mask registers.
        octets = builder.bitcast(values[0], ir.VectorType(ir.IntType(8), mask.lanes // 8))
        spread = shuffle(builder, octets, octets, (i // 8 for i in range(mask.lanes)))
        own = spread.type([1 << i % 8 for i in range(mask.lanes)])
        return builder.icmp_unsigned("==", builder.and_(spread, own), own)

    return mask(words), emit


@primitive
def _permute(typing: Any, table: Any, positions: Any) -> Any:
    """Return `table[positions]` for a vector of 32 float64, with AVX-512."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def registers(vector: Any) -> list[Any]:
            starts = range(0, vector.type.count, 8)
            return [shuffle(builder, vector, vector, range(i, i + 8)) for i in starts]

        def pick(at: Any) -> Any:
            name = "llvm.x86.avx512.vpermi2var.pd.512"
            low, high = (call_llvm(builder, name, a.type, [a, at, b]) for a, b in halves)
            is_high = builder.icmp_signed(">", at, at.type([15] * 8))
            return builder.select(is_high, high, low)

        quarters = registers(values[0])
        halves = quarters[:2], quarters[2:]
        parts = [
            pick(builder.zext(at, ir.VectorType(ir.IntType(64), 8))) for at in registers(values[1])
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        return parts[0]

    return Vector(types.float64, positions.lanes)(table, positions), emit


@specialise
def look_up(table: Any, count: Any, positions: Any) -> Any:
    """Return `table[positions]`, for `LOOKUP_LANES` uint8 positions below `count`.

    The table is of float64, with at least `SHORT_TABLE` items. AVX-512 picks from so few in
    registers, three times as fast as it loads each.
    """

    def by_loads(table: Any, count: Any, positions: Any) -> Vec:
        return gather(table, positions)

    def by_either(table: Any, count: Any, positions: Any) -> Vec:
        if count <= SHORT_TABLE:
            return _permute(load(table, 0, SHORT_TABLE), positions)
        return gather(table, positions)

    return by_either if _PERMUTES else by_loads
