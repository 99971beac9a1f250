"""Timing a call, and running the command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

_LEAST_SECONDS = 0.02


def timed(call: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    """Return the shortest time of a call, and its value.

    Quick calls repeat more often, as the first few find the processor idle and its caches cold.
    """
    times: list[float] = []
    while len(times) < repeats or sum(times) < _LEAST_SECONDS:
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return min(times), value


def best_seconds(call: Callable[[], Any], repeats: int = 2) -> float:
    """Return the shortest time of a call."""
    return timed(call, repeats)[0]


def run_command(*arguments: Any, **environment: str) -> None:
    """Run `classwise` in a process of its own."""
    command = [sys.executable, "-m", "classwise", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
