import os
import pickle
import subprocess
import sys
import time
from functools import partial

import numba
import pytest

from classwise.runtime import compiling
from classwise.runtime.claims import claimed
from classwise.runtime.compiling import compile_together, compiling_ahead, spare_compilers
from classwise.runtime.pool import thread_budget
from classwise.runtime.stopping import clock

# Jobs travel by pickle, so these are built from what a child can import.
NOTE = "import os, pathlib; print('noise'); pathlib.Path({!r}).write_text(str(os.getpid()))"
WAIT = "import os, time\nwhile not os.path.exists({!r}): time.sleep(0.01)\n"
CLAIM = "from classwise.runtime.claims import claimed\nheld = claimed('kernel'); held.__enter__()\n"


def job(code):
    return partial(exec, code, {})


@pytest.fixture(autouse=True)
def two_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("CLASSWISE_CACHE_DIR", str(tmp_path))
    with thread_budget(2):
        yield


def test_a_child_takes_the_last_job_while_the_clock_stands_still(tmp_path):
    first, last = str(tmp_path / "first"), str(tmp_path / "last")
    readings = []
    jobs = [job(WAIT.format(last) + NOTE.format(first)), job(NOTE.format(last))]
    compile_together(jobs, lambda _: readings.extend([clock(), time.sleep(0.01) or clock()]))
    assert (tmp_path / "first").read_text() == str(os.getpid()) != (tmp_path / "last").read_text()
    assert len(set(readings)) == 1


def test_the_job_of_a_child_that_dies_is_run_here(tmp_path):
    died, last = str(tmp_path / "died"), str(tmp_path / "last")
    fatal = f"import os\nif os.getpid() != {os.getpid()}: open({died!r}, 'w'); os._exit(3)\n"
    compile_together([job(WAIT.format(died)), job(fatal + NOTE.format(last))])
    assert (tmp_path / "last").read_text() == str(os.getpid())


def test_a_child_starts_with_the_first_compile_and_goes_on_to_later_jobs(tmp_path):
    ahead, first, last = (str(tmp_path / name) for name in ("ahead", "first", "last"))
    asked = []

    def jobs():
        asked.append(True)
        return [job(NOTE.format(ahead) + "\n" + WAIT.format(first))]

    with compiling_ahead("another_package", jobs), compiling_ahead(__name__, jobs):
        assert not asked
        assert numba.njit(lambda: 1)() == 1
        job(WAIT.format(ahead))()
        compile_together(
            [job(NOTE.format(first) + "\n" + WAIT.format(last)), job(NOTE.format(last))]
        )
    assert len(asked) == 1
    assert (tmp_path / "ahead").read_text() == (tmp_path / "last").read_text() != str(os.getpid())
    assert {file.name for file in tmp_path.iterdir()} == {"ahead", "first", "last"}


@pytest.mark.parametrize("end", ["held.__exit__(None, None, None)", "os._exit(3)"])
def test_a_claim_holds_others_back_until_it_ends_or_its_child_dies(tmp_path, end):
    held, done = str(tmp_path / "held"), str(tmp_path / "done")
    work = f"{NOTE.format(held)}\nimport time; time.sleep(0.2)\n{NOTE.format(done)}\n{end}"
    with compiling.Compilers() as compilers:
        compilers.start([job(CLAIM + work)], 1)
        job(WAIT.format(held))()
        with claimed("kernel"):
            assert (tmp_path / "done").exists()


def test_a_busy_child_ends_when_its_input_closes(tmp_path):
    command = [sys.executable, "-c", compiling._CHILD, str(tmp_path / "claims"), *sys.path]
    endless = pickle.dumps(partial(time.sleep, 10_000))
    assert subprocess.run(command, input=endless, timeout=300).returncode == 0


def test_no_child_without_a_cache_to_share_or_a_spare_thread(tmp_path, monkeypatch):
    assert spare_compilers() == 1
    with monkeypatch.context() as patch:
        patch.setattr(compiling, "n_threads", lambda: 1)
        assert spare_compilers() == 0
    monkeypatch.setenv("CLASSWISE_CACHE_DIR", str(tmp_path / "not" / "yet"))
    assert spare_compilers() == 1
    (tmp_path / "file").touch()
    monkeypatch.setenv("CLASSWISE_CACHE_DIR", str(tmp_path / "file"))
    assert spare_compilers() == 0


def test_only_kernels_that_nothing_has_read_for_months_are_deleted(tmp_path):
    now, old = time.time(), time.time() - 100 * 86_400
    stale, read = (f"{name}-{'0a' * 12}.bin" for name in ("stale", "read"))
    for name, last_read in ((stale, old), (read, now), ("weights-v2.bin", old)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (last_read, old))
    compile_together([job("pass")])
    assert {file.name for file in tmp_path.iterdir()} == {read, "weights-v2.bin"}
