import os
import subprocess
import sys

import pytest

from classwise.runtime.jit import kernel
from classwise.runtime.scalar import pause
from classwise.runtime.vector import IS_ARM, IS_X86

_REGISTERS = "from classwise.runtime.vector import *; print(REGISTER_BYTES, N_REGISTERS)"


def _output(program, **settings):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")} | settings
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


@pytest.mark.skipif(not IS_X86, reason="Only x86 has AVX.")
def test_vectors_are_narrow_with_avx_turned_off():
    assert _output(_REGISTERS, NUMBA_ENABLE_AVX="0").split() == ["16", "16"]


def test_apple_silicon_has_32_registers_though_it_lists_no_features():
    apple = "import numba, llvmlite.binding as b; b.get_process_triple = lambda: 'arm64-apple'; "
    assert _output(apple + _REGISTERS, NUMBA_CPU_FEATURES="").split() == ["16", "32"]


def test_pause_is_an_instruction(monkeypatch, tmp_path):
    monkeypatch.setenv("CLASSWISE_CACHE_DIR", str(tmp_path))  # Cached code cannot be inspected.

    @kernel
    def wait():
        pause()

    wait()
    assert f"\t{'isb' if IS_ARM else 'pause'}" in wait.inspect_asm(())
