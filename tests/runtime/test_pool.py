import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from classwise.runtime.pool import for_chunks, n_threads, parallel_map, serial_blas, thread_budget
from classwise.runtime.stopping import Stopped, checkpoint, clock, scope


def _until_stopped():
    for _ in range(60_000):
        checkpoint()
        time.sleep(0.001)
    raise AssertionError("never stopped")


@pytest.mark.parametrize("n_jobs", [1, 2, 3, 7])
def test_chunks_are_the_same_and_in_order_on_any_thread_count(n_jobs):
    assert for_chunks(lambda a, b: (a, b), 10, 4, n_jobs) == [(0, 4), (4, 8), (8, 10)]
    assert parallel_map(str, [], n_jobs) == []


def test_items_run_side_by_side():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


def test_nested_work_shares_one_budget():
    def name(_):
        time.sleep(0.002)
        return threading.get_ident()

    threads = parallel_map(lambda _: parallel_map(name, range(6), 7), range(6), 2)
    assert len({thread for inner in threads for thread in inner}) <= 2
    with thread_budget(1):
        assert n_threads(None) == n_threads(4) == 1


def test_an_error_stops_the_other_threads_and_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=60)

    def task(i):
        meeting.wait()
        return _until_stopped() if i else 1 / 0

    with pytest.raises(ZeroDivisionError):
        parallel_map(task, range(2), 2)


def test_ctrl_c_ends_the_workers_before_it_is_raised():
    meeting, running = threading.Barrier(2, timeout=60), []

    def task(_):
        running.append(1)
        try:
            meeting.wait()
            if threading.current_thread() is not threading.main_thread():
                time.sleep(0.05)
                signal.raise_signal(signal.SIGINT)
                _until_stopped()
        finally:
            running.pop()

    with pytest.raises(KeyboardInterrupt):
        parallel_map(task, range(2), 2)
    assert running == []


def test_ctrl_c_at_any_line_of_the_pool_ends_the_job():
    def interrupt_at(line):
        def trace(frame, event, _):
            nonlocal line
            if event == "line" and (line := line - 1) == 0:
                raise KeyboardInterrupt
            return trace if frame.f_code.co_name in ("run", "wait", "help_request") else None

        return trace

    for line in range(1, 21):
        sys.settrace(interrupt_at(line))
        try:
            with pytest.raises(KeyboardInterrupt):
                parallel_map(abs, range(4), 3)
        finally:
            sys.settrace(None)
        assert parallel_map(abs, [-1, -2], 3) == [1, 2]


def test_a_deadline_reaches_every_thread():
    with pytest.raises(Stopped), scope(clock() + 0.02):
        parallel_map(lambda _: _until_stopped(), range(2), 2)
    checkpoint()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Only POSIX systems fork.")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_starts_its_own_workers():
    test_items_run_side_by_side()
    child = multiprocessing.get_context("fork").Process(target=test_items_run_side_by_side)
    child.start()
    child.join()
    assert child.exitcode == 0


def _blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


@pytest.mark.parametrize("last_out", ["this thread", "another thread"])
def test_blas_is_serial_inside_and_restored_after(last_out):
    import scipy.linalg  # noqa: F401

    before, theirs = _blas_threads(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        with serial_blas():
            other.submit(theirs.__enter__).result()
            if last_out == "this thread":
                other.submit(theirs.__exit__, None, None, None).result()
            assert _blas_threads() <= {1}
        if last_out == "another thread":
            assert _blas_threads() <= {1}
            other.submit(theirs.__exit__, None, None, None).result()
        assert _blas_threads() == before
