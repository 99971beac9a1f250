"""The passes that compile a kernel.

Numba's own list also serves closures, comprehensions, generators, `with`, `raise`, array
expressions and reference counts. Kernels have none of these, so nothing here analyses liveness
in order to free a variable, or keeps the annotated source that `inspect_types` would print.
"""

import gc
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager

from classwise.runtime.compiler.inference import KernelTyping
from classwise.runtime.compiler.libraries import HelperLibrary, KernelLibrary
from classwise.runtime.compiler.lowering import KernelLowering

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.InlineInlinables,
    untyped_passes.ReconstructSSA,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
    KernelLowering,
    typed_passes.NoPythonBackend,
)


class KernelCompiler(CompilerBase):
    """Compiles a function that Python calls."""

    library_class = KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        """Compile with the garbage collector off, which would else keep walking the heap."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.typingctx = KernelTyping(state.typingctx)
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        passes = PassManager("kernel")
        for compiler_pass in _PASSES:
            passes.add_pass(compiler_pass, compiler_pass.name())
        passes.finalize()
        return [passes]


class HelperCompiler(KernelCompiler):
    """Stops before optimising: a function that only kernels call never runs by itself."""

    library_class = HelperLibrary
