"""Fork-join parallelism inside a kernel, where a step lasts only microseconds.

Thread 0, the main thread, posts the tasks of a step and does task 0. Worker `i` spins until task
`i` is posted, so the same thread keeps the same data in its cache. The main thread then steals
every task that no worker has begun, so it never waits for one that is late, asleep or absent.

`task_slots` has a row for each thread. Its first cell is the state of that thread's task, and the
rest is padding against false sharing. Numba's `parallel=True` is not used, since it aborts under
threads and forks, and a thread pool takes longer to wake than a step lasts.
"""

import itertools
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np

from classwise.runtime.jit import inline
from classwise.runtime.pool import parallel_map
from classwise.runtime.scalar import atomic_load, atomic_store, atomic_swap_if, pause
from classwise.runtime.stopping import checkpoint

_DONE, _OPEN, _RESERVED, _TAKEN = range(4)
_MAX_SPINS = 10_000  # Some tenths of a millisecond, after which a worker gives up its core.
_IDLE_SLEEP_SECONDS = 5e-5
_SAMPLE_SECONDS = 0.15 if os.name == "nt" else 0.03  # Windows counts CPU time in steps of 16 ms.
# Each retry on a busy machine slows the main thread, so the back-off grows after the first.
_BACKOFF_SECONDS, _LONG_BACKOFF_SECONDS = 0.2, 1.0
_MIN_CORE_SHARE = 0.6  # for a worker to be worth having


def new_task_slots(n_threads: int) -> np.ndarray:
    """Return the task slots of `n_threads` threads, with no task posted."""
    return np.full((n_threads, 16), _DONE, np.int64)


def run_workers(main: Callable[[], None], work: Callable[[int], bool], n_threads: int) -> None:
    """Call `main()` in this thread, while free pool threads call `work(thread_id)` repeatedly.

    That should return within milliseconds, and say whether it ran out of tasks.
    """
    main_thread, thread_ids = threading.get_ident(), itertools.count(1)
    # Not an `Event`, whose lock a Ctrl-C can leave held. Each worker takes at most one signal.
    stop_signals = SimpleQueue[int]()

    def run(_: int) -> None:
        if threading.get_ident() != main_thread:
            _work_until_stopped(work, next(thread_ids), stop_signals)
        elif stop_signals.empty():
            try:
                main()
            finally:
                for thread_id in range(n_threads):
                    stop_signals.put(thread_id)

    parallel_map(run, range(n_threads), n_threads)


def _work_until_stopped(
    work: Callable[[int], bool], thread_id: int, stop_signals: SimpleQueue[int]
) -> None:
    """Work, but back off while the process gets too few cores to need this thread.

    A thread that is preempted in the middle of a task holds up all the others.
    """
    wall_start, cpu_start, backoff = time.perf_counter(), time.process_time(), _BACKOFF_SECONDS
    while stop_signals.empty():
        idle = work(thread_id)
        checkpoint()
        if (elapsed := time.perf_counter() - wall_start) > _SAMPLE_SECONDS:
            cores_used = (time.process_time() - cpu_start) / elapsed
            oversubscribed = cores_used < thread_id + _MIN_CORE_SHARE
            if oversubscribed:
                with suppress(Empty):
                    stop_signals.get(timeout=backoff)
                    return
            backoff = _LONG_BACKOFF_SECONDS if oversubscribed else _BACKOFF_SECONDS
            wall_start, cpu_start = time.perf_counter(), time.process_time()
        elif idle:
            time.sleep(_IDLE_SLEEP_SECONDS)


@inline
def post(task_slots: np.ndarray, shared: bool) -> None:
    """Open a task for each worker. The main thread keeps them all unless they are `shared`."""
    for task in range(1, len(task_slots)):
        atomic_store(task_slots, (task, 0), _OPEN if shared else _RESERVED)


@inline
def claim(task_slots: np.ndarray, thread_id: int) -> int:
    """Return a task to do, or -1: for thread 0 once all are done, for a worker if none comes."""
    if thread_id != 0:
        slot = (thread_id, 0)
        for _ in range(_MAX_SPINS):
            is_open = atomic_load(task_slots, slot) == _OPEN
            if is_open and atomic_swap_if(task_slots, slot, _OPEN, _TAKEN):
                return thread_id
            pause()
        return -1
    for task in range(1, len(task_slots)):
        state = atomic_load(task_slots, (task, 0))
        if state == _RESERVED or (
            state == _OPEN and atomic_swap_if(task_slots, (task, 0), state, _TAKEN)
        ):
            return task
    for task in range(1, len(task_slots)):
        while atomic_load(task_slots, (task, 0)) != _DONE:
            pause()
    return -1


@inline
def finish(task_slots: np.ndarray, task: int) -> None:
    """Mark a task done, and make all that it wrote visible to the main thread."""
    atomic_store(task_slots, (task, 0), _DONE)
