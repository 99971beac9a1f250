"""Compiling on several cores.

Numba compiles one kernel at a time in a process, but processes share the disk cache. So child
processes run some of the jobs whose kernels are wanted, and this one later loads what they left.
A child is a fresh interpreter that is sent pickled jobs, one at a time. It ends when its input
closes, so it cannot outlive this process. If one fails, this process runs its job.
"""

import os
import pickle
import re
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Self
from uuid import uuid4

from numba.core import event

from classwise.runtime.cache import cache_folder
from classwise.runtime.claims import claims_folder
from classwise.runtime.files import try_writing
from classwise.runtime.pool import n_threads, thread_budget
from classwise.runtime.stopping import compiling, is_compiling

Job = Callable[[], object]

_MAX_CHILDREN = 3  # Each takes about half a gigabyte.
_ENTRY = re.compile(r"\w+-[0-9a-f]{24}\.bin")  # The folder may hold the user's own files too.
_UNUSED_SECONDS = 90 * 86_400
_CHILD = (
    f"import sys; _, claims, *sys.path = sys.argv; from {__name__} import _serve; _serve(claims)"
)


def spare_compilers() -> int:
    """Return how many child processes could help: none without a core or a cache to share."""
    if is_compiling():  # Within a job of `compile_together`, the cores are taken.
        return 0
    if not Path(sys.executable or "").name.lower().startswith("python"):  # Frozen or embedded.
        return 0
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        try_writing(cache_folder())
    except OSError:
        return 0
    return min(n_threads() - 1, _MAX_CHILDREN)


class Compilers:
    """Child processes, and the jobs that wait for them. A child ends when no job is left."""

    def __init__(self) -> None:
        self.waiting, self.ended = deque[Job](), list[Job]()
        self._max_children = spare_compilers()
        self._feeders: list[threading.Thread] = []
        self._cleanup = ExitStack()
        self._claims: Any = cache_folder() / f"claims-{uuid4().hex}" if self._max_children else None

    def __enter__(self) -> Self:
        self._tokens = _compilers.set(self), claims_folder.set(self._claims or claims_folder.get())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        _compilers.reset(self._tokens[0])
        claims_folder.reset(self._tokens[1])

    def start(self, jobs: Sequence[Job], n_children: int) -> None:
        """Put `jobs` in place of those that wait, and have up to so many children work on them."""
        self.waiting.clear()
        self.waiting += jobs
        n_running = sum(feeder.is_alive() for feeder in self._feeders)
        with suppress(OSError):  # The system allows no more processes.
            for _ in range(min(n_children, self._max_children) - n_running):
                self._start_child()

    def close(self) -> None:
        """End the children, and start no more."""
        self._max_children = 0
        self._cleanup.close()

    def _start_child(self) -> None:
        self._claims.mkdir(exist_ok=True)
        self._cleanup.callback(shutil.rmtree, self._claims, ignore_errors=True)
        command = [sys.executable, "-c", _CHILD, str(self._claims), *map(str, sys.path)]
        child = Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        feeder = threading.Thread(target=self._feed, args=(child,), daemon=True)
        feeder.start()
        self._feeders.append(feeder)
        self._cleanup.callback(feeder.join)
        self._cleanup.callback(child.kill)

    def _feed(self, child: Any) -> None:
        done = True
        with child:
            while done and (job := _take(self.waiting.pop)):
                done = False
                try:
                    with suppress(OSError):
                        with open(child.stdin.fileno(), "wb", closefd=False) as pipe:
                            pickle.dump(job, pipe)
                        done = bool(child.stdout.read(1))
                finally:
                    if not done:  # The child may have died with a claim.
                        shutil.rmtree(self._claims, ignore_errors=True)
                    (self.ended if done else self.waiting).append(job)
            child.kill()


_compilers: ContextVar[Compilers | None] = ContextVar("compilers", default=None)


def compile_together(jobs: Sequence[Job], report: Callable[[int], None] = lambda _: None) -> None:
    """Run each job once, here or in a child, and `report` now and then how many have ended.

    Children start from the last job, so jobs that share kernels should be neighbours. Those that
    `compiling_ahead` has started join in. All of the time counts as compiling.
    """
    with ExitStack() as stack:
        compilers = _compilers.get() or stack.enter_context(Compilers())
        stack.enter_context(compiling())
        stack.callback(compilers.close)
        compilers.start(jobs, len(jobs) - 1)
        while (n_ended := sum(job in compilers.ended for job in jobs)) < len(jobs):
            report(n_ended)
            if job := _take(compilers.waiting.popleft):
                job()
                compilers.ended.append(job)
            else:
                time.sleep(0.02)
    _prune_cache()


class _FirstCompile(event.Listener):
    """Calls `react` when Numba first compiles a function of `package`."""

    def __init__(self, package: str, react: Callable[[], None]) -> None:
        self._package, self._react, self._has_reacted = package, react, False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self._has_reacted and str(module).startswith(self._package):
            self._has_reacted = True
            self._react()

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compiling_ahead(package: str, jobs: Callable[[], Sequence[Job]]) -> Iterator[Compilers]:
    """Have children run the `jobs`, from the last, once a kernel of `package` has to be compiled.

    The block goes on meanwhile, and does not wait for them at its end.
    """

    def start() -> None:
        wanted = jobs()
        compilers.start(wanted, len(wanted))

    listener = _FirstCompile(package, start)
    with Compilers() as compilers, event.install_listener("numba:compile", listener):
        yield compilers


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


def _serve(claims: str) -> None:
    """Run the parent's jobs, and acknowledge each with a byte."""
    claims_folder.set(Path(claims))
    requests, replies, jobs = os.fdopen(os.dup(0), "rb"), os.dup(1), SimpleQueue[Job]()
    # On Windows, loading SciPy's libraries waits for any pending read of standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a job prints must not be read as a reply.

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(requests))
        finally:
            shutil.rmtree(claims, ignore_errors=True)  # The parent may have been killed.
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        with compiling(), thread_budget(2):  # Some kernels run only on several threads.
            while True:
                jobs.get()()
                os.write(replies, b".")
    finally:
        os._exit(1)
