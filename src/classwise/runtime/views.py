"""Matrices inside other arrays. Slicing and reshaping do the same, but are slow to compile."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from classwise.runtime.vector import address, primitive


@primitive
def matrix_at(typing: Any, array: Any, index: Any, n_rows: Any, width: Any, stride: Any) -> Any:
    """Return the view that starts at `array[index]`, and whose rows lie `stride` items apart."""
    matrix = types.Array(array.dtype, 2, "A", readonly=not array.mutable)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = address(context, builder, signature, values, 0)
        itemsize = cgutils.intp_t(context.get_abi_sizeof(data.type.pointee))
        view = context.make_array(matrix)(context, builder)
        strides = [builder.mul(values[4], itemsize), itemsize]
        populate_array(view, data, list(values[2:4]), strides, itemsize, meminfo=None)
        return view._getvalue()

    return matrix(array, index, types.intp, types.intp, types.intp), emit
