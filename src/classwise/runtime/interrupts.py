"""Choosing where Ctrl-C lands.

Python raises `KeyboardInterrupt` between any two steps of the main thread. In a callback from C it
is then lost, and in a lock that is written in Python it can leave that lock held for ever.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def on_ctrl_c(react: Callable[[], object]) -> Iterator[None]:
    """Make the first Ctrl-C in the block call `react`, and raise nothing. A second is as usual."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def handle(*_: Any) -> None:
        signal.signal(signal.SIGINT, usual)
        react()

    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a Ctrl-C back until the block has ended."""
    held = list[signal.Signals]()
    try:
        with on_ctrl_c(lambda: held.append(signal.SIGINT)):
            yield
    finally:
        for number in held:
            signal.raise_signal(number)
