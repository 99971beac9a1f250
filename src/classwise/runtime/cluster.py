"""Running functions on a Dask cluster. Elsewhere Dask is only in `actors` and `classwise.dask`.

Every task of a job takes the same first argument: the data, or the model. That travels as a worker
plugin, which the scheduler gives once to each worker, also to one that joins later. So a lost
worker takes only its own tasks with it, and Dask runs those again elsewhere.
"""

import asyncio
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from classwise.errors import InputError, missing_extra
from classwise.runtime.interrupts import uninterrupted
from classwise.runtime.pool import serial_blas, thread_budget
from classwise.runtime.stopping import Scope, Stopped, checkpoint, ends_within, scope
from classwise.version import __version__

try:
    import distributed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
except ImportError:
    raise missing_extra("dask", "Using a cluster") from None

_CONNECT_SECONDS = 10
_CHECK_SECONDS, _NO_WORKER_SECONDS = 5, 60


class WorkerLostError(InputError):
    """A task ended every worker that tried it."""


class _Shared(distributed.WorkerPlugin):
    """A job's first argument, and its running tasks, on one worker."""

    def __init__(self, value: Any) -> None:
        self.version, self.packed = __version__, pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self.running: dict[str, Scope] = {}

    def setup(self, worker: Any) -> None:
        check_versions({worker.address: __version__}, self.version)
        self.value, self.packed = pickle.loads(self.packed), b""

    def teardown(self, worker: Any) -> None:
        for within in list(self.running.values()):
            within.cancel()


def _call(job: str, key: str, function: Callable[[Any, Any], Any], item: Any) -> Any:
    shared = distributed.get_worker().plugins[job]
    # Dask gives a worker as many tasks as it has threads, so a task takes one.
    with thread_budget(1), serial_blas(), scope() as shared.running[key]:
        try:
            return function(shared.value, item)
        except Stopped:  # Its worker may be closing, and another must then take the task.
            raise distributed.Reschedule from None
        finally:
            del shared.running[key]


def _stop(job: str, keys: list[str], dask_worker: Any) -> None:
    running = getattr(dask_worker.plugins.get(job), "running", {})
    for within in filter(None, map(running.get, keys)):
        within.cancel()


def check_versions(versions: dict[str, str | None], ours: str) -> None:
    """Refuse workers, given by address, whose classwise is not ours."""
    for address, version in versions.items():
        if version != ours:
            has = f"classwise {version}" if version else "no classwise"
            raise InputError(
                f"The worker at {address} has {has}, and this run has {ours}. "
                "Install that version on every worker, and restart them."
            )


@contextmanager
def connect(cluster: Any) -> Iterator["Cluster"]:
    """Reach a scheduler by its address, or borrow a Dask client, and check its workers."""
    if not isinstance(cluster, str | distributed.Client):
        raise InputError(f"--cluster is {cluster!r}. Give a scheduler's address, or a Dask Client.")

    def version() -> str | None:  # A local function travels whole, so it runs without classwise.
        try:
            return str(__import__("classwise").__version__)
        except ImportError:
            return None

    with ExitStack() as stack:
        client = stack.enter_context(_client_at(cluster)) if isinstance(cluster, str) else cluster
        reached = Cluster(client, stack)
        reached.require_workers(_CONNECT_SECONDS)
        check_versions(client.run(version), __version__)
        yield reached


def map_on(
    cluster: Any, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
) -> Generator[tuple[Any, Any], None, None]:
    """Yield each item and `function(shared, item)`, in order, holding about one item a thread."""
    with connect(cluster) as reached:
        reached.share(shared)
        yield from reached.map(function, items, reached.n_threads + 2)


@contextmanager
def _client_at(address: str) -> Iterator[Any]:
    """Yield a client that a thread of ours opens, serves and closes.

    Dask's own thread for a client would run for good after a failed start, or after a Ctrl-C in it.
    """
    opened, released = Future[Any](), Future[None]()

    def run() -> None:
        # Dask cannot use Windows' default loop.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(_hold(address, opened, released))

    thread = threading.Thread(target=run, name="classwise-dask", daemon=True)
    try:
        with uninterrupted():
            thread.start()
        ends_within(opened)
        if isinstance(error := opened.exception(), OSError | ValueError):
            raise InputError(
                f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask "
                "scheduler`, and give --cluster its address, such as tcp://127.0.0.1:8786."
            ) from error
        yield opened.result()
    finally:
        with uninterrupted():
            released.set_result(None)
            if opened.done():
                thread.join()


async def _hold(address: str, opened: Future[Any], released: Future[None]) -> None:
    """Keep a client until it is `released`. Called from other threads, its methods block."""
    try:
        client = await distributed.Client(
            address, timeout=_CONNECT_SECONDS, set_as_default=False, asynchronous=True
        )
    except Exception as error:  # Raised again in the caller's thread.
        opened.set_exception(error)
        return
    opened.set_result(client)
    await asyncio.wrap_future(released)
    await client.close()


class Cluster:
    """The workers of one job. `share` comes first; `map` may then be called from any thread."""

    def __init__(self, client: Any, cleanup: ExitStack) -> None:
        self.client, self._cleanup = client, cleanup
        self._job = f"classwise-{uuid.uuid4().hex}"

    @property
    def n_threads(self) -> int:
        return sum(self.client.nthreads().values())

    def require_workers(self, seconds: float) -> None:
        """Wait so long for there to be a worker."""
        end = time.monotonic() + seconds
        while not self.n_threads:
            checkpoint()
            if time.monotonic() > end:
                address = self.client.scheduler.address
                raise InputError(
                    f"The cluster has no workers. Start some with: dask worker {address}"
                )
            time.sleep(0.1)

    def share(self, value: Any) -> None:
        """Give every worker the first argument of all tasks, until the job ends."""
        plugin, unregister = _Shared(value), self.client.unregister_worker_plugin
        with uninterrupted():  # Or the scheduler would keep the rows for good.
            self.client.register_plugin(plugin, name=self._job)
            self._cleanup.callback(self._if_connected, unregister, self._job)

    def map(
        self, function: Callable[[Any, Any], Any], items: Iterable[Any], window: int
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each item and `function(shared, item)`, in order, `window` of them at a time."""
        pending: deque[tuple[Any, Any]] = deque()
        try:
            for item in items:
                key = f"classwise-{uuid.uuid4().hex}"
                # In a `partial`, the item is safe from Dask's search of arguments for its own.
                task = partial(_call, self._job, key, function, item)
                pending.append((item, self.client.submit(task, key=key)))
                if len(pending) >= window:
                    yield self._first(pending)
            while pending:
                yield self._first(pending)
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise InputError("The cluster went away. Start it again, and rerun.") from error
        finally:
            if pending:
                self._if_connected(self._cancel, [future for _, future in pending])

    def _first(self, pending: deque[tuple[Any, Any]]) -> tuple[Any, Any]:
        item, future = pending[0]
        try:
            result = self._fetch(future)
        except distributed.KilledWorker as error:
            raise WorkerLostError("A task ended several workers. Give them more memory.") from error
        pending.popleft()
        return item, result

    def _fetch(self, future: Any) -> Any:
        """Wait for a result. `Future.result` would block for good if the last worker were lost."""
        with uninterrupted():
            gathering = self.client.gather(future, asynchronous=True)
            arrival = asyncio.run_coroutine_threadsafe(gathering, self.client.loop.asyncio_loop)
        while not ends_within(arrival, _CHECK_SECONDS):
            self.require_workers(_NO_WORKER_SECONDS)
        return arrival.result()

    def _cancel(self, futures: Sequence[Any]) -> None:
        """Dask cannot end a task that has started, so those are told to stop themselves."""
        self.client.cancel(futures)
        keys = [future.key for future in futures]
        self.client.run(_stop, self._job, keys, on_error="ignore")

    def _if_connected(self, clean_up: Callable[[Any], Any], what: Any) -> None:
        if self.client.status == "running":
            with uninterrupted(), suppress(OSError, CancelledError):
                clean_up(what)
