"""Telling the caller how far a long job has come."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

from classwise.runtime.pool import parallel_map

Progress = Callable[[str, int, int], None]  # What is being done, how many are, and of how many.


def map_with_progress(
    function: Callable[[Any], Any], batches: Sequence[Any], what: str, progress: Progress | None
) -> list[Any]:
    """Return `function` of each batch, in parallel, reporting the batches' items as they end."""
    total, done, lock = sum(map(len, batches)), 0, Lock()

    def run(batch: Any) -> Any:
        nonlocal done
        result = function(batch)
        with lock:
            done += len(batch)
            if progress:
                progress(what, done, total)
        return result

    return parallel_map(run, batches)
