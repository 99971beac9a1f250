"""Serialise records to JSON and flat arrays, and back. Unlike pickle, loading runs no code.

Records are listed once each, children first, and refer to earlier ones by position, so a shared
encoder is stored once and no cycle can be written. The arrays of one dtype lie end to end in one
pool, because an ensemble has thousands of small ones. `docs/model-file.md` describes the result.
"""

import dataclasses
import math
import pkgutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import classwise.classifiers
from classwise.runtime.records import RECORD_TYPES, require

_PLAIN = frozenset([type(None), bool, int, str])


@cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


@cache
def _pool_name(dtype: np.dtype) -> str:
    return dtype.name  # NumPy works this out anew each time, in Python.


class Packer:
    """Collects the records and arrays that a value refers to."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.pools: dict[str, list[np.ndarray]] = {}
        self._sizes: dict[str, int] = {}
        self._seen: dict[int, tuple[Any, Any]] = {}  # Kept alive, so that no id is reused.

    def pack(self, value: Any) -> Any:
        """Return `value` as JSON data."""
        if type(value) in _PLAIN or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) is tuple and _PLAIN.issuperset(map(type, value)):
            return list(value)
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple | list):
            return [self.pack(item) for item in value]
        if isinstance(value, dict):
            return {"dict": {key: self.pack(item) for key, item in value.items()}}
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, self._pack_shared(value))
        return self._seen[id(value)][1]

    def _pack_shared(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            pool = _pool_name(value.dtype)
            start = self._sizes.get(pool, 0)
            self.pools.setdefault(pool, []).append(value)
            self._sizes[pool] = start + value.size
            # An empty array has no position, and loading does not keep which ones were shared.
            return {"array": [pool, start if value.size else 0, value.shape]}
        if getattr(value, "format", None) == "csr":
            return {"csr": self.pack((value.data, value.indices, value.indptr, value.shape))}
        if not hasattr(value, "record_tag"):
            raise TypeError(f"a model file cannot hold a {type(value).__name__}")
        kind: type = type(value)
        fields = {name: getattr(value, name) for name in _field_names(kind)}
        # A wide model has a record for each column, and most of their fields need no call.
        fields |= {name: self.pack(one) for name, one in fields.items() if type(one) not in _PLAIN}
        self.records.append({"tag": value.record_tag, "fields": fields})
        return {"record": len(self.records) - 1}


class Unpacker:
    """Builds records, and checks each before anything can use it."""

    def __init__(self, pools: dict[str, np.ndarray]) -> None:
        self._pools = pools
        self._records: list[Any] = []
        self._arrays: dict[tuple[Any, ...], np.ndarray] = {}

    def build(self, records: list[dict[str, Any]]) -> Any:
        """Return the last record, which holds the others."""
        for entry in records:
            if entry["tag"] not in RECORD_TYPES:
                _import_predictors()
                require(entry["tag"] in RECORD_TYPES, f"a known record tag, not {entry['tag']!r}")
            fields = {name: self._unpack(value) for name, value in entry["fields"].items()}
            built = RECORD_TYPES[entry["tag"]](**fields)
            if hasattr(built, "check"):
                built.check()
            self._records.append(built)
        return self._records[-1]

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self._unpack, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "float":
                return float(content)
            case "dict":
                return {key: self._unpack(item) for key, item in content.items()}
            case "array":
                return self._array(*content)
            case "csr":
                return _csr(*self._unpack(content))
            case "record":
                return self._records[content]
        raise ValueError(f"unknown kind of value {kind!r}")

    def _array(self, pool: str, start: int, shape: list[int]) -> np.ndarray:
        require(min([start, *shape]) >= 0, "an array inside its pool")
        array = self._pools[pool][start : start + math.prod(shape)].reshape(shape)
        # Arrays that were shared are shared again. Empty ones have no position of their own.
        return self._arrays.setdefault((pool, start, *shape), array) if array.size else array


def _csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


@cache
def _import_predictors() -> None:
    """Register every family's records, which live in its `predictor` module."""
    for family in pkgutil.iter_modules(classwise.classifiers.__path__, "classwise.classifiers."):
        if family.ispkg and find_spec(f"{family.name}.predictor"):
            import_module(f"{family.name}.predictor")
