"""Handing work between threads inside a kernel, where a step lasts only microseconds.

Member 0, the leader, posts the tasks of a step on a board and does task 0. Helper `m` spins until
task `m` is posted, so the same thread keeps the same data in its cache. The leader then takes every
task that no helper has begun, so it never waits for one that is late, asleep or absent.

The board has a row for each member, padded so that no two share a cache line.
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
_PATIENCE = 10_000  # pauses, some tenths of a millisecond, after which a helper gives up its core
_NAP_SECONDS = 5e-5
_TRIAL_SECONDS = 0.15 if os.name == "nt" else 0.03  # Windows counts CPU time in steps of 16 ms.
# A trial slows the leader, so after a second failure in a row the next comes later.
_REST_SECONDS, _LONG_REST_SECONDS = 0.2, 1.0
_LEAST_SHARE = 0.6  # of a core, for a helper to be worth having


def new_board(size: int) -> np.ndarray:
    """Return the board for a team of `size` members."""
    return np.full((size, 16), _DONE, np.int64)


def run_team(lead: Callable[[], None], assist: Callable[[int], bool], size: int) -> None:
    """Call `lead()` in this thread, while free workers call `assist(member)` again and again.

    That should return within milliseconds, and say whether it ran out of tasks.
    """
    # Not an `Event`, whose lock a Ctrl-C can leave held. Each helper takes at most one notice.
    leader, helpers, notices = threading.get_ident(), itertools.count(1), SimpleQueue[int]()

    def join(_: int) -> None:
        if threading.get_ident() != leader:
            _keep_assisting(assist, next(helpers), notices)
        elif notices.empty():
            try:
                lead()
            finally:
                for member in range(size):
                    notices.put(member)

    parallel_map(join, range(size), size)


def _keep_assisting(assist: Callable[[int], bool], member: int, notices: SimpleQueue[int]) -> None:
    """Assist until given notice, but rest while the process gets too few cores to need this member.

    A thread that loses its core in the middle of a task holds up the whole team.
    """
    since, used, rest = time.perf_counter(), time.process_time(), _REST_SECONDS
    while notices.empty():
        idle = assist(member)
        checkpoint()
        if (elapsed := time.perf_counter() - since) > _TRIAL_SECONDS:
            crowded = (time.process_time() - used) / elapsed < member + _LEAST_SHARE
            if crowded:
                with suppress(Empty):
                    notices.get(timeout=rest)
                    return
            rest = _LONG_REST_SECONDS if crowded else _REST_SECONDS
            since, used = time.perf_counter(), time.process_time()
        elif idle:
            time.sleep(_NAP_SECONDS)


@inline
def post(board: np.ndarray, shared: bool) -> None:
    """Open a task for each member but the leader, who keeps them all unless they are `shared`."""
    for task in range(1, len(board)):
        atomic_store(board, (task, 0), _OPEN if shared else _RESERVED)


@inline
def claim(board: np.ndarray, member: int) -> int:
    """Return a task to do, or -1: for the leader once all are done, for a helper if none comes."""
    if member:
        for _ in range(_PATIENCE):
            at = (member, 0)
            if atomic_load(board, at) == _OPEN and atomic_swap_if(board, at, _OPEN, _TAKEN):
                return member
            pause()
        return -1
    for task in range(1, len(board)):
        state = atomic_load(board, (task, 0))
        if state == _RESERVED or (
            state == _OPEN and atomic_swap_if(board, (task, 0), state, _TAKEN)
        ):
            return task
    for task in range(1, len(board)):
        while atomic_load(board, (task, 0)) != _DONE:
            pause()
    return -1


@inline
def finish(board: np.ndarray, task: int) -> None:
    """Mark a task done, and show the leader all that it wrote."""
    atomic_store(board, (task, 0), _DONE)
