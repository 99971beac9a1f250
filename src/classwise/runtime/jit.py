"""The one way to compile a kernel.

Kernels are serial, release the GIL, and see only arrays, scalars and tuples of them. They neither
allocate nor count references, so passing or slicing an array costs nothing and threads share no
counter; the solver passes in any scratch space. Sums may be reordered and fused, but NaN and
infinity keep their meaning. Division by zero follows NumPy.

Define kernels at module level: the cache knows them by module and name.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from classwise.errors import InputError
from classwise.runtime.cache import KernelCache
from classwise.runtime.claims import claimed
from classwise.runtime.compiler.pipeline import HelperCompiler, KernelCompiler
from classwise.runtime.interrupts import uninterrupted

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_KERNEL_OPTIONS = {**_OPTIONS, "nogil": True, "pipeline_class": KernelCompiler}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}

if numba.config.DISABLE_JIT:
    raise InputError(
        "classwise cannot run with NUMBA_DISABLE_JIT set: its kernels use SIMD and atomic "
        "instructions that exist only in compiled code. Unset it. To find a bad index in a "
        "kernel, set NUMBA_BOUNDSCHECK=1."
    )

if hasattr(os, "register_at_fork"):
    # A child forked during another thread's compile would find the lock held for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.__init__,
    )


def kernel(function: F) -> F:
    """Compile a function that Python calls, on first use, and keep it in the disk cache."""
    dispatcher = numba.njit(**_KERNEL_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    # A Ctrl-C could leave Numba's lock held, or be lost, with the code, in a callback from LLVM.
    dispatcher.compile = uninterrupted()(dispatcher.compile)
    # Only calls from Python come this way, so no claim is held while another is awaited.
    claim = claimed(f"{function.__module__}.{function.__name__}")
    dispatcher._compile_for_args = claim(dispatcher._compile_for_args)
    return dispatcher


def inline(function: F) -> F:
    """Compile a small function that only kernels call, into the body of each caller."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


def subroutine(function: F) -> F:
    """Compile a larger function that only kernels call. It builds faster than an inlined one."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def macro(function: F) -> F:
    """Paste a function into its caller before it is typed.

    It suits a thin function that calls large ones. With `inline` or `subroutine`, Numba would
    optimise all of their code again for it.
    """
    return numba.njit(inline="always")(function)


def specialise(choose: Callable[..., Any]) -> Any:
    """Make an inlined helper whose body depends on the types of its arguments.

    `choose` is called at compile time with Numba types, and returns the Python function to compile,
    which takes the same parameters. One kernel can so serve dense and sparse rows alike.
    """

    def helper(*arguments: Any) -> None:
        raise TypeError(f"only a kernel can call {choose.__name__}")

    helper.__name__ = choose.__name__
    options = {**_HELPER_OPTIONS, "forceinline": True}
    overload(helper, jit_options=options, strict=False)(choose)
    return helper
