"""Shorter LLVM IR for what kernels mostly do: index arrays, and loop over ranges.

To read a field of an array or a range, Numba copies it to a new stack slot, and leaves LLVM to
undo that. Emitting, printing and parsing those instructions is much of a compile. Here fields are
read from the value itself. Whatever is not handled falls through to Numba.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.np import arrayobj


class Fields:
    """The fields of a struct value, such as an array's `data` and `shape`, as attributes."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._model, self._builder, self._value = context.data_model_manager[kind], builder, value

    def __getattr__(self, name: str) -> Any:
        field = self._builder.extract_value(self._value, self._model.get_field_position(name))
        setattr(self, name, field)
        return field


class _Lower(Lower):
    def init(self) -> None:
        super().init()
        self._ranges: dict[Any, list[Any]] = {}  # The start, stop and step of each range value.

    def lower_expr(self, result_type: Any, expr: Any) -> Any:
        if expr.op in ("pair_first", "pair_second"):
            pair = self.loadvar(expr.value.name)
            return self.builder.extract_value(pair, int(expr.op == "pair_second"))
        if expr.op in ("getiter", "iternext", "getattr"):
            kind = self.typeof(expr.value.name)
            if isinstance(kind, types.Array) and expr.op == "getattr" and expr.attr == "shape":
                return self._fields(expr.value).shape
            if isinstance(kind, types.RangeIteratorType) and expr.op == "iternext":
                return self._next_in_range(self._fields(expr.value))
            if isinstance(kind, types.RangeType) and expr.op == "getiter":
                bounds = self._ranges.get(self.loadvar(expr.value.name))
                if bounds and isinstance(bounds[2], ir.Constant) and bounds[2].constant > 0:
                    return self._start_range(*bounds)
        return super().lower_expr(result_type, expr)

    def _lower_call_normal(self, function: Any, expr: Any, signature: Any) -> Any:
        builtin = None if expr.vararg else getattr(function, "typing_key", None)
        if builtin is len and isinstance(signature.args[0], types.Array):
            return self.builder.extract_value(self._fields(expr.args[0]).shape, 0)
        if builtin is range:
            given = self.fold_call_args(function, signature, expr.args, None, ())
            zero, one = given[0].type(0), given[0].type(1)
            bounds = [zero, *given, one] if len(given) == 1 else [*given, one][:3]
            value = cgutils.make_anonymous_struct(self.builder, bounds)
            self._ranges[value] = bounds
            return value
        return super()._lower_call_normal(function, expr, signature)

    def lower_getitem(self, result_type: Any, expr: Any, array: Any, index: Any, sig: Any) -> Any:
        if indices := self._integer_indices(array, index, sig):
            item = arrayobj._getitem_array_generic(
                self.context,
                self.builder,
                sig.return_type,
                sig.args[0],
                self._fields(array),
                *indices,
            )
            return self.context.cast(self.builder, item, sig.return_type, result_type)
        return super().lower_getitem(result_type, expr, array, index, sig)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        context, builder, kind = self.context, self.builder, signature.args[0]
        indices = self._integer_indices(array, index, signature)
        if not indices or len(indices[0]) < kind.ndim:
            return super().lower_setitem(array, index, value, signature)
        pointer, _, _ = arrayobj.basic_indexing(
            context, builder, kind, self._fields(array), *indices, context.enable_boundscheck
        )
        item = self._cast_var(value, signature.args[2])
        item = context.cast(builder, item, signature.args[2], kind.dtype)
        return arrayobj.store_item(context, builder, kind, item, pointer)

    def _fields(self, variable: Any) -> Any:
        kind, value = self.typeof(variable.name), self.loadvar(variable.name)
        return Fields(self.context, self.builder, kind, value)

    def _integer_indices(self, array: Any, index: Any, signature: Any) -> Any:
        """Return the types and the values of an array's indices, if all are integers."""
        kind = signature.args[1]
        is_tuple = isinstance(kind, types.BaseTuple)
        kinds = tuple(kind) if is_tuple else (kind,)
        is_array = isinstance(self.typeof(array.name), types.Array)
        if not (is_array and all(isinstance(one, types.Integer) for one in kinds)):
            return None
        value = self._cast_var(index, kind)
        return kinds, cgutils.unpack_tuple(self.builder, value) if is_tuple else (value,)

    def _start_range(self, start: Any, stop: Any, step: Any) -> Any:
        """Return Numba's iterator, which counts the steps left, for a constant, positive step."""
        builder, zero = self.builder, step.type(0)
        count = span = builder.sub(stop, start)
        if step.constant > 1:
            has_rest = builder.icmp_signed(">", builder.srem(span, step), zero)
            count = builder.add(builder.sdiv(span, step), builder.zext(has_rest, step.type))
        count = builder.select(builder.icmp_signed(">", span, zero), count, zero)
        position, remaining = (cgutils.alloca_once_value(builder, v) for v in (start, count))
        return cgutils.make_anonymous_struct(builder, [position, stop, step, remaining])

    def _next_in_range(self, iterator: Any) -> Any:
        builder = self.builder
        count, value = builder.load(iterator.count), builder.load(iterator.iter)
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), iterator.count)
        builder.store(builder.add(value, iterator.step), iterator.iter)
        is_valid = builder.icmp_signed(">", count, count.type(0))
        return cgutils.make_anonymous_struct(builder, [value, is_valid])


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(NativeLowering):
    """The pass from Numba's typed IR to LLVM's."""

    _name = "classwise_lowering"
    lowering_class = _Lower
