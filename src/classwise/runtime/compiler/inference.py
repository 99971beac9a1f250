"""Type inference that resolves each call once, and needs no compiling for `min` and `max`."""

import operator
from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils
from numba.cpython.builtins import do_minmax
from numba.extending import intrinsic


def _extremum(comparison: Any) -> Any:
    @intrinsic
    def extremum(typing: Any, *numbers: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return do_minmax(context, builder, numbers, unpacked, comparison)

        if len(numbers) < 2 or not all(
            isinstance(n, types.Number | types.Boolean) for n in numbers
        ):
            return None
        return typing.unify_types(*numbers)(types.StarArgTuple.from_types(numbers)), emit

    return extremum


# Numba's own are Python functions around the same instructions, which it compiles for each type.
_MIN, _MAX = _extremum(operator.lt), _extremum(operator.gt)


class KernelTyping:
    """Numba's typing context, with a memory.

    Inference visits every statement until no type changes, and each visit to a call or an operator
    would try all of its overloads again.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_value_type(self, value: Any) -> Any:
        value = _MIN if value is min else _MAX if value is max else value
        return self._context.resolve_value_type(value)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return _resolve_call(self._context, function, tuple(arguments), tuple(keywords.items()))

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return _resolve_attribute(self._context, owner, name)


@cache
def _resolve_call(context: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    return context.resolve_function_type(function, arguments, dict(keywords))


@cache
def _resolve_attribute(context: Any, owner: Any, name: str) -> Any:
    return context.resolve_getattr(owner, name)
