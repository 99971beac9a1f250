"""Compiling on several cores.

Numba compiles one kernel at a time in a process, but processes share the disk cache. So child
processes run some of the jobs whose kernels are wanted, and this one later loads what they left.
A child is a fresh interpreter that is sent pickled jobs, one at a time. It ends when its input
closes, so it cannot outlive this process. If one fails, this process runs its job.
"""

import os
import pickle
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from classwise.runtime.cache import cache_folder
from classwise.runtime.files import try_writing
from classwise.runtime.pool import n_threads, thread_budget
from classwise.runtime.stopping import compiling, is_compiling

Job = Callable[[], object]

_MAX_CHILDREN = 3  # Each takes about half a gigabyte.
_ENTRY = re.compile(r"\w+-[0-9a-f]{24}\.bin")  # The folder may hold the user's own files too.
_UNUSED_SECONDS = 90 * 86_400
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"


def spare_compilers() -> int:
    """Return how many child processes could help: none without a core or a cache to share."""
    if is_compiling():  # Within a job of `compile_together`, the cores are taken.
        return 0
    if not Path(sys.executable or "").name.lower().startswith("python"):  # Frozen or embedded.
        return 0
    try:
        try_writing(cache_folder())
    except OSError:
        return 0
    return min(n_threads() - 1, _MAX_CHILDREN)


def compile_together(jobs: Sequence[Job], report: Callable[[int], None] = lambda _: None) -> None:
    """Run each job once, here or in a child, and `report` now and then how many have ended.

    Children start from the last job, so jobs that share kernels should be neighbours. All of the
    time counts as compiling.
    """
    waiting, ended = deque(jobs), list[Job]()
    n_children = min(spare_compilers(), len(jobs) - 1)
    with compiling(), ExitStack() as children:
        with suppress(OSError):  # The system allows no more processes.
            for _ in range(n_children):
                children.enter_context(_child(waiting, ended))
        while len(ended) < len(jobs):
            report(len(ended))
            if job := _take(waiting.popleft):
                job()
                ended.append(job)
            else:
                time.sleep(0.02)
    _prune_cache()


def _prune_cache() -> None:
    """Delete the kernels that nothing has read for months, which earlier versions left.

    Another install that still wants one compiles it again, as after any miss.
    """
    with suppress(OSError):
        for entry in cache_folder().iterdir():
            if _ENTRY.fullmatch(entry.name):
                with suppress(OSError):  # Another process may hold it, or have deleted it.
                    status = entry.stat()
                    if time.time() - max(status.st_atime, status.st_mtime) > _UNUSED_SECONDS:
                        entry.unlink()


def _take(pop: Callable[[], Job]) -> Job | None:
    try:
        return pop()
    except IndexError:
        return None


@contextmanager
def _child(waiting: deque[Job], ended: list[Job]) -> Iterator[None]:
    """Start a child, and the thread that hands it jobs."""
    command = [sys.executable, "-c", _CHILD, *map(str, sys.path)]
    with Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as child:
        feeder = threading.Thread(target=_feed, args=(child, waiting, ended), daemon=True)
        feeder.start()
        try:
            yield
        finally:
            child.kill()
            feeder.join()


def _feed(child: Any, waiting: deque[Job], ended: list[Job]) -> None:
    done = True
    while done and (job := _take(waiting.pop)):
        done = False
        try:
            with suppress(OSError):
                with open(child.stdin.fileno(), "wb", closefd=False) as pipe:
                    pickle.dump(job, pipe)
                done = bool(child.stdout.read(1))
        finally:
            (ended if done else waiting).append(job)


def _serve() -> None:
    """Run the parent's jobs, and acknowledge each with a byte."""
    requests, replies, jobs = os.fdopen(os.dup(0), "rb"), os.dup(1), SimpleQueue[Job]()
    # On Windows, loading SciPy's libraries waits for any pending read of standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a job prints must not be read as a reply.

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        with compiling(), thread_budget(2):  # Some kernels run only on several threads.
            while True:
                jobs.get()()
                os.write(replies, b".")
    finally:
        os._exit(1)
