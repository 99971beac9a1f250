"""Numba's compiler, less the work that our kernels do not need. It compiles nobody else's code.

`pipeline` lists the passes. Of those, `inference` has a part in typing, `lowering` emits LLVM IR,
and `libraries` optimises and links it. None changes what a kernel computes.
"""
