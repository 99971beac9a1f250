"""The thread pool, and the one owner of the cores.

Kernels release the GIL, so plain threads run them side by side. The caller of `parallel_map` works
through the items itself, and queues a request for idle workers to help. It never waits for a worker
that has not started, so nested calls cannot deadlock, as they do in a `ThreadPoolExecutor`. A
nested call shares the workers of the outermost one: folds, trees and BLAS draw on one budget.

Work is cut by the size of the input alone, and results come back in order, so a sum of them is the
same on any number of threads.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

from classwise.runtime.stopping import Scope, checkpoint, scope

T = TypeVar("T")
R = TypeVar("R")

_budget: ContextVar[int | None] = ContextVar("budget", default=None)


@cache
def usable_cores() -> int:
    """Return the cores that this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _openmp_runtimes() -> list[Any]:
    import sklearn  # noqa: F401  Another thread may be in the middle of loading it.

    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


def _allowed_threads() -> int:
    """Return the usable cores, or OpenMP's limit if that is lower.

    joblib, Dask and batch systems give each worker its share in `OMP_NUM_THREADS`. threadpoolctl
    sets its limit in every OpenMP runtime that is loaded, of which scikit-learn brings one. A limit
    in only some of them is another library's own setting.
    """
    limits = [usable_cores()]
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        limits.append(int(outermost))
    if "sklearn" in sys.modules and (runtimes := _openmp_runtimes()):
        limits.append(max(runtime.num_threads for runtime in runtimes))
    return min(limits)


def n_threads(n_jobs: int | None = None) -> int:
    """Return how many threads `n_jobs` means here: None is all allowed, and -2 all but one."""
    available = _budget.get()
    if n_jobs is None:
        return available or _allowed_threads()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    wanted = int(n_jobs) if n_jobs > 0 else max(1, _allowed_threads() + 1 + int(n_jobs))
    return min(wanted, available or wanted)


@contextmanager
def thread_budget(n_jobs: int | None) -> Iterator[None]:
    """Let all the work inside the block share `n_jobs` threads, unless a budget is already set."""
    token = _budget.set(_budget.get() or n_threads(n_jobs))
    try:
        yield
    finally:
        _budget.reset(token)


@cache
def _worker_queue(budget: int) -> SimpleQueue[Callable[[], None]]:
    """Start the workers for a budget, and return the queue on which they sleep."""
    queue: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get()()

    for _ in range(budget - 1):
        threading.Thread(target=serve, name="classwise", daemon=True).start()
    return queue


class _Job(Generic[T, R]):
    """The items of one `parallel_map`, which each thread takes one at a time."""

    def __init__(self, function: Callable[[T], R], items: list[T], within: Scope) -> None:
        self.tasks = [(i, function, item) for i, item in enumerate(items)][::-1]
        self.results: dict[int, R] = {}
        self.errors: list[BaseException] = []
        self.scope = within
        self.helper_locks: list[threading.RLock] = []

    def work(self) -> None:
        try:
            while task := self._take():
                position, function, item = task
                checkpoint()
                self.results[position] = function(item)
        except BaseException as error:  # Raised again in the caller's thread.
            self.cancel(error)

    def _take(self) -> tuple[int, Callable[[T], R], T] | None:
        try:
            return self.tasks.pop()
        except IndexError:
            return None

    def cancel(self, error: BaseException) -> None:
        self.errors.append(error)
        self.scope.cancel()
        self.tasks.clear()

    def help_request(self) -> Callable[[], None]:
        # Ctrl-C can fall just after the caller has taken the lock, so it must be able to again.
        context, busy = copy_context(), threading.RLock()
        self.helper_locks.append(busy)

        def join() -> None:
            if busy.acquire(blocking=False):  # Else the caller has finished without us.
                context.run(self.work)
                busy.release()

        return join

    def wait(self) -> None:
        for busy in self.helper_locks:
            while not busy.acquire(timeout=0.1):  # Windows delivers Ctrl-C only between waits.
                pass

    def run(self, n_helpers: int) -> list[R]:
        try:
            for _ in range(n_helpers):
                _worker_queue(n_threads()).put(self.help_request())
            self.work()
            self.wait()
        except KeyboardInterrupt as error:
            self.cancel(error)
            self.wait()
        # A help request can outlive the job in the queue, so the job drops its references.
        results, errors, self.results, self.errors = self.results, self.errors, {}, []
        if errors:
            raise next((e for e in errors if isinstance(e, KeyboardInterrupt)), errors[0])
        return [results[i] for i in range(len(results))]


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None = None
) -> list[R]:
    """Return `function` of each item, in order, computed on up to `n_jobs` threads.

    The first error stops the other threads at their next `checkpoint`, and is then raised.
    """
    items = list(items)
    if len(items) == 1:
        checkpoint()
        return [function(items[0])]
    with thread_budget(n_jobs), scope() as within:
        return _Job(function, items, within).run(min(n_threads(n_jobs), len(items)) - 1)


def for_chunks(
    function: Callable[[int, int], R], count: int, size: int, n_jobs: int | None = None
) -> list[R]:
    """Return `function(start, stop)` for each chunk of `size` in `range(count)`, in order.

    Waking a worker costs tens of microseconds, so a chunk should take at least 0.2 ms.
    """
    starts = range(0, count, size)
    return parallel_map(lambda start: function(start, min(start + size, count)), starts, n_jobs)


class _SerialBlas:
    """The threads that want BLAS on one thread, and the limit that holds while there are any."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users: set[int] = set()
        self._limit: Any = None

    def add(self, user: int) -> None:
        with self.lock:
            self.users.add(user)
            if self._limit is None:
                with _release_ownership():
                    self._limit = _blas().limit(limits=1)

    def discard(self, user: int) -> None:
        with self.lock:
            self.users.discard(user)
            if self._limit is not None and not self.users:
                with _release_ownership():
                    self._limit.restore_original_limits()
                self._limit = None


def _release_ownership() -> Any:
    """Return a block that limits nothing, and whose end lets another thread set OpenBLAS's limit.

    threadpoolctl ignores every thread but the one that first set it, until a block ends there.
    """
    return _blas().select(user_api=[]).limit()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


_serial_blas = _SerialBlas()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread while any thread is inside such a block.

    Its own threads would compete with ours, and make its sums depend on their number. Inner blocks
    keep no count, which a Ctrl-C could leave wrong.
    """
    if (user := threading.get_ident()) in _serial_blas.users:
        yield
        return
    try:
        _serial_blas.add(user)
        yield
    finally:
        _serial_blas.discard(user)


def _forget_threads() -> None:
    _worker_queue.cache_clear()
    _serial_blas.lock = threading.Lock()
    _serial_blas.users &= {threading.get_ident()}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
