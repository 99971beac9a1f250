"""An object on each Dask worker, for a job that asks all of them thousands of short questions.

Each is a Dask actor, so it is never moved or spilled, it goes when its client does, and the client
is told if its worker is lost. A question passes down a tree of workers, over Dask's own
connections, and the answers are added up on the way back (a broadcast, and a tree reduction). The
scheduler takes no part, unless the client cannot reach the workers.
"""

import asyncio
import math
import pickle
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from classwise.errors import InputError
from classwise.runtime.cluster import (
    WorkerLostError,
    check_versions,
    distributed,
)
from classwise.runtime.interrupts import uninterrupted
from classwise.runtime.pool import thread_budget
from classwise.runtime.stopping import Scope, Stopped, checkpoint, ends_within, inside
from classwise.version import __version__

K = TypeVar("K")

FAN_OUT = 5
"""The most workers that the client, or a worker, passes a question on to. 155 are 3 hops away."""

_POLL_SECONDS, _CHECK_SECONDS, _REACH_SECONDS, _PATIENCE_SECONDS = 0.01, 1, 5, 60
_GONE = "The cluster went away. Start it again, and rerun."
_STALLED = (
    "For a minute the cluster has had no workers, or paused ones. Dask pauses a worker that is "
    "short of memory: give it more, or use smaller parts."
)

_Member = tuple[str, str]  # a worker's address, and the key of its actor


class NoAnswerError(Exception):
    """A worker is lost, or did not answer. The caller should `refresh`, and try again."""


class WorkerResources(NamedTuple):
    """What a worker has."""

    n_threads: int
    memory: float  # its limit in bytes, or infinity
    folder: Path


class _Host:
    """The actor. It works in a thread of its own, so that two jobs never wait for each other."""

    def __init__(self, version: str, make: Callable[[WorkerResources], Any]) -> None:
        self._worker = worker = distributed.get_worker()
        check_versions({worker.address: __version__}, version)
        memory = worker.memory_manager.memory_limit or math.inf
        self._value = make(
            WorkerResources(worker.state.nthreads, memory, Path(worker.local_directory))
        )
        self._scope, self._thread = Scope(), ThreadPoolExecutor(1, "classwise-actor")

    def run(self, function: Callable[[Any], Any]) -> Any:
        try:
            with inside(self._scope):
                checkpoint()
                return function(self._value)
        except Stopped:
            raise NoAnswerError from None

    async def add_up(self, function: bytes, others: Sequence[_Member]) -> Any:
        own = asyncio.wrap_future(self._thread.submit(lambda: self.run(pickle.loads(function))))
        passed_on = _ask_all(partial(_send, self._worker.rpc), function, others, FAN_OUT)
        return _total(await asyncio.gather(own, *passed_on))

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wrap_future(self._thread.submit(self._value.close))
        self._thread.shutdown(wait=False)


def _total(answers: Sequence[Any]) -> Any:
    return sum(answers[1:], answers[0])


async def _send(pool: Any, address: str, **message: Any) -> Any:
    return await pool(address).actor_execute(**message)


async def _call(send: Callable[..., Any], member: _Member, method: str, *arguments: Any) -> Any:
    try:
        reply = await send(member[0], actor=member[1], function=method, args=arguments)
    except Exception as error:  # Not the method's own, which come back as replies.
        raise NoAnswerError(f"{member[0]}: {error!r}") from None
    if reply["status"] != "OK":
        raise reply["exception"]
    return reply["result"]


def _ask_all(
    send: Callable[..., Any], function: bytes, members: Sequence[_Member], fan_out: int
) -> list[Awaitable[Any]]:
    """Deal the members into groups, and ask the first of each for its group's total."""
    groups = [members[first::fan_out] for first in range(min(fan_out, len(members)))]
    return [_call(send, group[0], "add_up", function, group[1:]) for group in groups]


def _run_task(key: str, function: Callable[..., Any], *arguments: Any) -> Any:
    host = distributed.get_worker().state.actors.get(key)
    if host is None:
        raise NoAnswerError
    with thread_budget(1):  # Dask gives a worker as many tasks as it has threads.
        return host.run(lambda value: function(value, *arguments))


@contextmanager
def current_client() -> Iterator[Any]:
    """Yield Dask's current client. In a task, its thread is given back for the tasks it starts."""
    with ExitStack() as stack:
        try:
            client = stack.enter_context(distributed.worker_client())
        except ValueError:
            try:
                client = distributed.Client.current()
            except ValueError:
                raise ValueError(
                    "Dask input needs a client. Start one first, with "
                    "`dask.distributed.Client()` or `Client(address)`."
                ) from None
        if client.asynchronous:
            raise ValueError("An asynchronous client cannot wait for a fit. Use an ordinary one.")
        yield client


class Actors:
    """The objects that `make` builds on the workers. They need a method `close`."""

    def __init__(self, client: Any, make: Callable[[WorkerResources], Any] | None = None) -> None:
        self._client, self._make = client, make
        self._actors: dict[str, Any] = {}  # the future of each worker's
        self._ready: set[str] = set()
        self._refused: dict[str, BaseException] = {}
        self._tasks: list[Any] = []
        self._is_direct: bool | None = None if client.direct_to_workers is not False else False
        self._checked = self._last_running = time.monotonic()
        self.threads: dict[str, int] = {}  # of each worker that can take tasks

    def refresh(self) -> set[str]:
        """Return the workers that have been lost, and put an actor on each new one."""
        workers, end = self._workers(), time.monotonic() + _PATIENCE_SECONDS
        lost = {a for a, actor in self._actors.items() if a not in workers or _has_failed(actor)}
        for address in lost:
            actor = self._actors.pop(address)
            if address in workers and address not in self._ready and actor.status == "error":
                self._refused[address] = actor.exception()
            self._ready.discard(address)
            actor.release()
        while not (usable := _running(workers) - self._refused.keys()):
            if self._refused and workers.keys() <= self._refused.keys():
                raise next(iter(self._refused.values()))
            if time.monotonic() > end:
                raise InputError(_STALLED)
            checkpoint()
            time.sleep(10 * _POLL_SECONDS)
            workers = self._workers()
        self.threads = {address: workers[address]["nthreads"] for address in sorted(usable)}
        for address in usable - self._actors.keys():
            assert self._make is not None  # Without it, only `results` is used.
            make = partial(_Host, __version__, self._make)
            with uninterrupted():
                self._actors[address] = self._client.submit(
                    make, key=_new_key(), workers=[address], actor=True
                )
        return lost

    def submit(self, address: str, function: Callable[..., Any], *futures: Any) -> Any:
        """Start a task `function(object, *results of futures)` on a worker."""
        actor = self._actors[address]
        while actor.status != "finished":
            self._check(waits_for_tasks=True)
            time.sleep(_POLL_SECONDS)
        self._ready.add(address)
        # In a `partial`, the function is safe from Dask's search of arguments for its own.
        task = partial(_run_task, actor.key, function)
        with uninterrupted():
            self._tasks.append(
                self._client.submit(task, *futures, key=_new_key(), workers=[address])
            )
        return self._tasks[-1]

    def results(self, tasks: dict[K, Any]) -> Iterator[tuple[K, Any]]:
        """Take each task out of `tasks` as it ends, and yield its key and its result."""
        while tasks:
            self._check(waits_for_tasks=True)
            done = [key for key, task in tasks.items() if task.status not in ("pending", "lost")]
            if not done:
                time.sleep(_POLL_SECONDS)
                continue
            futures = [tasks[key] for key in done]
            try:
                results = self._wait(partial(self._client.gather, futures, asynchronous=True))
            except distributed.KilledWorker as error:
                raise WorkerLostError(
                    "A task ended several workers. Give them more memory."
                ) from error
            for key, result in zip(done, results, strict=True):
                tasks.pop(key).release()
                yield key, result

    def add_up(self, addresses: Sequence[str], function: Callable[[Any], Any]) -> Any:
        """Return the sum of `function(object)` over these workers."""
        members = [(address, self._actors[address].key) for address in addresses]
        packed = pickle.dumps(function, pickle.HIGHEST_PROTOCOL)

        async def ask() -> Any:
            if self._is_direct is None:
                self._is_direct = await self._reaches(addresses)
            fan_out = FAN_OUT if self._is_direct else 1
            return _total(await asyncio.gather(*_ask_all(self._send, packed, members, fan_out)))

        return self._wait(ask)

    def close(self) -> None:
        """Stop the actors' work, and free all that they hold."""
        members = [
            (a, actor.key) for a, actor in self._actors.items() if actor.status == "finished"
        ]

        async def close_all() -> None:
            calls = [_call(self._send, member, "close") for member in members]
            await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), _REACH_SECONDS)

        with uninterrupted():
            # An actor that is not reached is dropped by its worker, once it is released.
            with suppress(TimeoutError, InputError):
                if self._client.status == "running":
                    self._start(close_all).result(2 * _REACH_SECONDS)
            for future in [*self._tasks, *self._actors.values()]:
                future.release()

    async def _reaches(self, addresses: Sequence[str]) -> bool:
        """Return whether the client can connect to any worker. A firewall may be in the way."""
        pings = [self._client.rpc(address).ping() for address in addresses[:FAN_OUT]]
        timed = [asyncio.wait_for(ping, _REACH_SECONDS) for ping in pings]
        replies = await asyncio.gather(*timed, return_exceptions=True)
        return not all(isinstance(reply, BaseException) for reply in replies)

    async def _send(self, address: str, **message: Any) -> Any:
        if self._is_direct is not False:
            return await _send(self._client.rpc, address, **message)
        message["op"] = "actor_execute"
        return await self._client.scheduler.proxy(worker=address, msg=message)

    def _workers(self) -> dict[str, Any]:
        arrival = self._start(lambda: self._client.scheduler.identity(n_workers=-1))
        while not ends_within(arrival, _CHECK_SECONDS):
            self._require_client()
        try:
            return arrival.result()["workers"]
        except (OSError, CancelledError, RuntimeError, AttributeError) as error:
            raise InputError(_GONE) from error

    def _require_client(self) -> None:
        if self._client.status in ("closing", "closed"):
            raise InputError(_GONE)

    def _check(self, waits_for_tasks: bool = False) -> None:
        """Raise `NoAnswerError` if a worker has been lost."""
        checkpoint()
        self._require_client()
        if any(map(_has_failed, self._actors.values())):
            raise NoAnswerError
        if (now := time.monotonic()) > self._checked + _CHECK_SECONDS:
            workers, was_watching = self._workers(), now < self._checked + _PATIENCE_SECONDS / 2
            self._checked = now
            if not self._actors.keys() <= workers.keys():
                raise NoAnswerError
            running = _running(workers)
            is_stalled = waits_for_tasks and not (running and self._actors.keys() <= running)
            if not (is_stalled and was_watching):
                self._last_running = now
            elif now > self._last_running + _PATIENCE_SECONDS:
                raise InputError(_STALLED)

    def _start(self, work: Callable[[], Awaitable[Any]]) -> Any:
        async def run() -> Any:
            return await work()

        self._require_client()
        return asyncio.run_coroutine_threadsafe(run(), self._client.loop.asyncio_loop)

    def _wait(self, work: Callable[[], Awaitable[Any]]) -> Any:
        with ExitStack() as stack:
            with uninterrupted():
                arrival = self._start(work)
                stack.callback(arrival.cancel)
            while not ends_within(arrival, 10 * _POLL_SECONDS):
                self._check()
            try:
                return arrival.result()
            except CancelledError as error:
                self._check()
                raise InputError(
                    "Some rows were lost, and Dask cannot compute them again, as it cannot "
                    "scattered ones. Rerun."
                ) from error


def _new_key() -> str:
    return f"classwise-{uuid.uuid4().hex}"


def _has_failed(actor: Any) -> bool:
    return actor.status not in ("pending", "finished")


def _running(workers: dict[str, Any]) -> set[str]:
    return {address for address, worker in workers.items() if worker["status"] == "running"}
