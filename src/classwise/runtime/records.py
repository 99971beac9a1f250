"""Fitted things as plain data.

A record is a frozen dataclass with a stable tag. Its fields hold only None, booleans, numbers,
strings, NumPy arrays of numbers, CSR arrays, tuples of those, dicts with string keys, and other
records. The model file stores the tag and the fields, so it survives the renaming of any module
or class; renaming a tag or a field changes the file format.

A record that feeds a kernel defines `check(self)`, which raises `ValueError` unless every dtype,
shape and index is one that the kernel can use. Loading calls it, before any kernel runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")

RECORD_TYPES: dict[str, type] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(tag: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that a model file can hold under `tag`."""

    def register(cls: type[T]) -> type[T]:
        cls = dataclass(frozen=True, eq=False)(cls)
        setattr(cls, "record_tag", tag)  # noqa: B010
        setattr(cls, "__getstate__", _field_values)  # noqa: B010
        RECORD_TYPES[tag] = cls
        return cls

    return register


def _field_values(instance: Any) -> dict[str, Any]:
    """Return what to pickle: the fields, without anything that was cached from them."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def require(condition: Any, what: str) -> None:
    """Raise `ValueError`, naming `what` should have held, unless `condition` does."""
    if not condition:
        raise ValueError(f"expected {what}")


def require_array(array: Any, name: str, dtype: Any, shape: tuple[int | None, ...]) -> None:
    """Require an array of this dtype (or tuple of dtypes) and shape; None allows any length."""
    dtypes = dtype if isinstance(dtype, tuple) else (dtype,)
    if not (
        isinstance(array, np.ndarray)
        and array.dtype in dtypes
        and array.ndim == len(shape)
        and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True))
    ):  # Naming a dtype takes longer than the test, which runs at each prediction.
        require(False, f"{name} to be an array of {np.dtype(dtypes[0])} with shape {shape}")


def require_indices(array: np.ndarray, name: str, stop: int, start: int = 0) -> None:
    """Require every value to lie in `range(start, stop)`."""
    require(
        array.size == 0 or (start <= array.min() and array.max() < stop),
        f"{name} to lie between {start} and {stop - 1}",
    )
