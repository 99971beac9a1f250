"""Structs for kernels: mutable ones from NumPy, and named tuples that are passed by reference."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

Struct = Any
"""An item of a structured array. Its fields are `struct.name` in kernels, else `struct["name"]`."""

_FIELD_TYPES = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}


def struct_dtype(**dtypes: type) -> np.dtype:
    """Return the dtype of a struct with these fields."""
    return np.dtype(list(dtypes.items()), align=True)


def new_struct(**values: Any) -> Struct:
    """Return a struct of these values. An int where a float was before compiles a second kernel."""
    dtypes = {name: _FIELD_TYPES[np.dtype(type(value)).kind] for name, value in values.items()}
    return np.array([tuple(values.values())], struct_dtype(**dtypes))[0]


class Reference(types.Type):
    """The Numba type of a pointer to a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(
            manager, reference, manager[reference.target].get_value_type().as_pointer()
        )


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        field = reference.target[reference.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _get_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, index)
    is_nested = isinstance(reference.target[index], types.BaseNamedTuple)
    return field if is_nested else builder.load(field)


@intrinsic
def by_reference(typing: Any, struct: Any) -> Any:
    """Return a stand-in for a named tuple, with the same fields, valid until the caller returns.

    Numba copies a tuple at every use, seven words an array, which for dozens of arrays is slow to
    compile and to run. Its own `StructRef` counts references, which kernels here do not.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return Reference(struct)(struct), emit
