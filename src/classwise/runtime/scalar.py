"""Scalar instructions that Numba lacks: bit counts, prefetch, plain reads and atomics.

An `index` is an integer or a tuple, and never wraps around.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from classwise.runtime.vector import IS_ARM, IS_X86, address, primitive
from classwise.runtime.vector_type import call_llvm, int32


@primitive
def read(typing: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.unpack_value(
            builder, array.dtype, address(context, builder, signature, values)
        )

    return array.dtype(array, index), emit


@primitive
def write(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array[index]` without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, signature, values)
        context.pack_value(builder, array.dtype, values[2], pointer)

    return (types.none(array, index, array.dtype), emit) if array.mutable else None


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(
            address(context, builder, signature, values, 0), cgutils.voidptr_t
        )
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *map(int32, (0, 3, 1))])

    return types.none(array, index), emit


def _bit_count(name: str, *flags: Any) -> Any:
    def bit_count(typing: Any, word: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.i64", ir.IntType(64), [values[0], *flags])

        return types.int64(types.uint64), emit

    return primitive(bit_count)


# Each takes a uint64. A word of zero has 64 trailing and 64 leading zeros.
trailing_zeros = _bit_count("cttz", cgutils.false_bit)
leading_zeros = _bit_count("ctlz", cgutils.false_bit)
popcount = _bit_count("ctpop")


@primitive
def atomic_swap_if(typing: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set a shared integer to `value` if it is `expected`, and return whether it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(pointer, values[2], values[3], "seq_cst"), 1)

    return types.boolean(array, index, array.dtype, array.dtype), emit


@primitive
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    """Read a shared integer, and see all that was written before it was stored."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature, values)
        return builder.load_atomic(pointer, "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, index), emit


@primitive
def atomic_store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set a shared integer, after all that this thread has written."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, signature, values)
        builder.store_atomic(values[2], pointer, "release", array.dtype.bitwidth // 8)

    return types.none(array, index, array.dtype), emit


@primitive
def pause(typing: Any) -> Any:
    """Tell the CPU that this thread is waiting in a loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])
        elif IS_ARM:
            # `isb sy` takes about as long as x86's `pause`. Arm's `yield` takes no time at all.
            call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), [int32(15)])

    return types.none(), emit
