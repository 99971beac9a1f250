"""Optimising each kernel once, together with all that it calls.

Numba runs LLVM's whole optimiser on every function, and again on its code in each caller, and each
caller's caller. Here a function is only simplified until a kernel links it.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary

_WRAPPER_PREFIX = "_ZN7cpython"


class KernelLibrary(JITCodeLibrary):
    """The code of a kernel, with its helpers and the wrapper by which Python calls it."""

    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.is_declaration:
                continue
            builder = self._codegen._pass_builder()
            if function.name.startswith(_WRAPPER_PREFIX):
                _optimise_wrapper(function, builder)
            else:
                builder.getFunctionPassManager().run(function, builder)

    def finalize(self) -> None:
        # The linker takes only functions that are called already, so callers must come first.
        self._linking_libraries = [*_in_postorder(self._linking_libraries, set())][::-1]
        super().finalize()

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class HelperLibrary(KernelLibrary):
    """The code of one function that kernels link, and that is never loaded by itself."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True


def _optimise_wrapper(wrapper: Any, builder: Any) -> None:
    """Remove its stack slots, and bar any more passes: it has no loop, and only calls Python."""
    passes = llvm.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.run(wrapper, builder)
    wrapper.add_function_attribute("noinline")
    wrapper.add_function_attribute("optnone")


def _in_postorder(libraries: list[Any], seen: set[Any]) -> Iterator[Any]:
    """Yield each library once, after all that it calls."""
    for library in libraries:
        if library not in seen:
            seen.add(library)
            if isinstance(library, HelperLibrary):  # Any other holds its callees already.
                yield from _in_postorder(library._linking_libraries, seen)
            yield library
