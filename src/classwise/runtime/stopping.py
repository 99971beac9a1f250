"""Cooperative cancellation: on Ctrl-C, on an error in another thread, or at a deadline.

A kernel cannot be interrupted, so each call is short and solvers call `checkpoint` between calls.
The scopes that it checks follow the work into the pool's threads.
"""

import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from classwise.runtime.interrupts import uninterrupted


class Stopped(BaseException):
    """The work was cancelled. Like `KeyboardInterrupt`, it passes through `except Exception`."""


@dataclass
class Scope:
    """A cancellation scope: its work stops when `clock()` passes its `deadline`."""

    deadline: float = math.inf

    def cancel(self) -> None:
        self.deadline = -math.inf

    @property
    def is_cancelled(self) -> bool:
        return self.deadline == -math.inf


class _CompileTimer(event.Listener):
    """Counts the time in which Numba compiles. It holds one lock to do so, so spans only nest."""

    def __init__(self) -> None:
        self.depth = 0
        self.times: tuple[float, float | None] = (0.0, None)  # Finished seconds; the open start.

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.times = (self.times[0], time.perf_counter())

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.times = (compile_seconds(), None)


_timer = _CompileTimer()
event.register("numba:compile", _timer)
_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("scopes", default=())


@contextmanager
def compiling() -> Iterator[None]:
    """Count all the time in the block as compiling."""
    with uninterrupted(), global_compiler_lock:
        _timer.on_start(None)
    try:
        yield
    finally:
        with uninterrupted(), global_compiler_lock:
            _timer.on_end(None)


def is_compiling() -> bool:
    """Return whether a kernel is being compiled now, as opposed to read from the cache."""
    return _timer.depth > 0


def compile_seconds() -> float:
    """Return the time that this process has spent compiling."""
    finished, start = _timer.times
    return finished if start is None else finished + time.perf_counter() - start


def clock() -> float:
    """Return seconds on a clock that stands still while a kernel compiles."""
    finished, start = _timer.times
    return (time.perf_counter() if start is None else start) - finished


def scope(deadline: float = math.inf) -> AbstractContextManager[Scope]:
    """Make `checkpoint` raise `Stopped` inside the block, once it is cancelled or out of time."""
    return inside(Scope(deadline))


@contextmanager
def inside(inner: Scope) -> Iterator[Scope]:
    """Put the block in a scope that was made earlier."""
    token = _scopes.set((*_scopes.get(), inner))
    try:
        yield inner
    finally:
        _scopes.reset(token)


def checkpoint() -> None:
    """Raise `Stopped` if an enclosing scope is cancelled or past its deadline."""
    if scopes := _scopes.get():
        now = clock()
        for active in scopes:
            if now > active.deadline:
                raise Stopped


def ends_within(future: Future[Any], seconds: float = math.inf) -> bool:
    """Wait so long for another thread's work, in a way that Ctrl-C and the scopes can stop."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with uninterrupted():  # Waiting takes locks that the other thread needs in order to end.
            if wait([future], timeout=0.05).done:
                return True
        checkpoint()
    return False
