"""The disk cache of compiled kernels.

Numba's own cache misses an edit to a callee in another file, needs a writable place at import, and
shares one index file between processes. Here each compiled signature is one file, named by a hash
of everything that shaped it: the source of its module and of each module of ours that this imports,
the argument types, the CPU and the compiler. Entries are never updated, so none can be stale. Where
the folder cannot be written, kernels are compiled in memory.
"""

import errno
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from classwise.runtime.files import atomic_write

_IMPORT = re.compile(rb"^from (classwise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    """Return `CLASSWISE_CACHE_DIR`, or else our folder in the user's cache.

    Raises `OSError` for a user with no home, such as a container's bare user ID.
    """
    try:
        given = os.environ.get("CLASSWISE_CACHE_DIR")
        return Path(given or user_cache_path("classwise", appauthor=False)).expanduser()
    except RuntimeError as error:
        raise OSError(errno.ENOENT, "No home folder", "~") from error


@cache
def _read_module(name: str) -> tuple[bytes, frozenset[str]]:
    """Return the hash of a loaded module's source, and the modules of ours that it imports."""
    source = Path(str(sys.modules[name].__file__)).read_bytes()
    imported = set()
    for package, members in _IMPORT.findall(source):
        imported.add(package.decode())
        imported.update(f"{package.decode()}.{m}" for m in re.findall(r"\w+", members.decode()))
    return hashlib.sha256(source).digest(), frozenset(imported & sys.modules.keys())


@cache
def _source_hash(name: str) -> str:
    found, pending = {name}, [name]
    while pending:
        fresh = _read_module(pending.pop())[1] - found - {"classwise"}
        found |= fresh
        pending += fresh
    return hashlib.sha256(b"".join(_read_module(m)[0] for m in sorted(found))).hexdigest()


class KernelCache(NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__
        self._name = function.__name__
        # By the first call, an edit or an upgrade may have replaced the source that was imported.
        with suppress(OSError):
            _source_hash(self._module)

    def _path(self, arguments: Any, codegen: Any) -> Path:
        compiler = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        key = repr((_source_hash(self._module), self._module, str(arguments), compiler))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            entry = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        # Machine code needs at most Numba's allocator. Its own cache loads the whole compiler here.
        if b"NRT_" in payload:
            rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        payload = dumps(cres._reduce())
        with suppress(OSError):
            path = self._path(sig, cres.codegen)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
