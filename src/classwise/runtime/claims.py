"""Keeping the processes that compile together from compiling the same kernel at once.

They share a folder, in which a claim is a subfolder named after the kernel. Whoever finds
a kernel claimed waits, and then loads it from the cache. Once the folder is gone, nobody waits.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from classwise.runtime.stopping import checkpoint, compiling

claims_folder: ContextVar[Path | None] = ContextVar("claims_folder", default=None)


@contextmanager
def claimed(name: str) -> Iterator[None]:
    """Wait until nobody else has a claim on `name`, and hold one for the block."""
    if (folder := claims_folder.get()) is None:
        yield
        return
    if _is_taken(folder / name):
        with compiling():
            while _is_taken(folder / name):
                time.sleep(0.02)
                checkpoint()
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / name).rmdir()


def _is_taken(claim: Path) -> bool:
    """Try to make the claim, and return whether another was there first."""
    try:
        claim.mkdir()
    except OSError as error:
        return isinstance(error, FileExistsError)
    return False
