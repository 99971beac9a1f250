"""Numba's compiler, less the work that our kernels do not need."""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class KernelCompiler(Compiler):
    """Compiles with the garbage collector off, which would else walk the heap again and again."""

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimised as usual and linked into its callers, but never loaded."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _finalize_final_module(self) -> None:
        self._finalized = True


class HelperCompiler(Compiler):
    """Stops before machine code: a function that only kernels call never runs by itself."""

    def define_pipelines(self) -> Any:
        name = self.state.func_id.func_qualname
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), name)
        return super().define_pipelines()
