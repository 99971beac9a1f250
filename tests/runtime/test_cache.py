import os
import subprocess
import sys

import pytest

# The two modules pose as part of the package, whose imports are the ones that the cache follows.
MAIN = """
import sys, classwise
classwise.__path__.append(sys.argv[1])
from classwise.caller import run
from classwise.runtime.stopping import compile_seconds
{}
print(run(1), "compiled" if compile_seconds() else "loaded")
"""
CALLER = """
from classwise.callee import step
from classwise.runtime.jit import kernel
@kernel
def run(x):
    return step(x)
"""
CALLEE = "from classwise.runtime.jit import inline\n@inline\ndef step(x):\n    return x + {}\n"


def _run(folder, cache, increment, first=""):
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(increment))
    environment = {**os.environ, "CLASSWISE_CACHE_DIR": str(cache)}
    command = [sys.executable, "-B", "-c", MAIN.format(first), str(folder)]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def test_the_cache_sees_an_edit_to_a_callee_and_a_damaged_entry(tmp_path):
    cache = tmp_path / "cache"
    assert _run(tmp_path, cache, 1) == "2 compiled"
    (entry,) = cache.iterdir()
    assert _run(tmp_path, cache, 1) == "2 loaded"
    assert _run(tmp_path, cache, 5) == "6 compiled"
    entry.write_bytes(entry.read_bytes()[:-9])
    assert _run(tmp_path, cache, 1) == "2 compiled"


def test_kernels_run_where_nothing_can_be_written(tmp_path):
    assert _run(tmp_path, tmp_path / "caller.py" / "cache", 1) == "2 compiled"


@pytest.mark.skipif(os.name == "nt", reason="Windows guesses a home for any user.")
def test_kernels_run_for_a_user_with_no_home(tmp_path):
    assert _run(tmp_path, "~nobody-at-all/cache", 1) == "2 compiled"
    assert {path.name for path in tmp_path.iterdir()} == {"callee.py", "caller.py"}


def test_a_file_that_is_replaced_after_import_does_not_take_the_old_code(tmp_path):
    edit = f"open('callee.py', 'w').write({CALLEE.format(5)!r})\n"
    assert _run(tmp_path, tmp_path / "cache", 1, edit) == "2 compiled"
    assert _run(tmp_path, tmp_path / "cache", 5) == "6 compiled"


CTRL_C_IN_CALLBACKS = """
import signal
def press(frame, *_):
    in_hook = frame.f_code.co_name.endswith("_hook")
    if in_hook and getattr(frame.f_locals.get("ll_module"), "name", "") == "run":
        sys.settrace(None)
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.settrace(press)
try:
    run(1)
except KeyboardInterrupt:
    print("stopped")
"""


def test_ctrl_c_inside_the_compiler_is_raised_and_spoils_nothing(tmp_path):
    assert _run(tmp_path, tmp_path, 1, CTRL_C_IN_CALLBACKS).split() == ["stopped", "2", "compiled"]
    assert _run(tmp_path, tmp_path, 1, CTRL_C_IN_CALLBACKS).split() == ["stopped", "2", "loaded"]


CTRL_C_WITH_THE_LOCK_JUST_TAKEN = """
import signal
from numba.core.compiler_lock import global_compiler_lock as lock
def press(frame, event, _):
    if event == "return" and frame.f_code is type(lock).acquire.__code__:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(press)
try:
    run(1)
except KeyboardInterrupt:
    print("held" if lock.is_locked() else "free")
"""


def test_ctrl_c_leaves_the_compiler_free_for_other_threads(tmp_path):
    assert _run(tmp_path, tmp_path, 1, CTRL_C_WITH_THE_LOCK_JUST_TAKEN).split()[0] == "free"
