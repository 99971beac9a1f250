"""Ending on SIGTERM or SIGHUP only after unfinished files are removed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_GRACE_SECONDS = 10


class _Terminated(BaseException):
    """Unlike `KeyboardInterrupt`, it does not make `train` save its best model so far."""


@contextmanager
def cleaning_up_on_termination() -> Iterator[None]:
    """Unwind the block on such a signal, and then let the signal end the process."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, SIGHUP stays ignored.
    numbers = [n for n in known if is_main and signal.getsignal(n) == signal.SIG_DFL]
    received: list[int] = []

    def terminate(number: int, _: Any) -> None:
        received.append(number)
        if len(received) > 1:  # `timeout` signals both its child and its process group.
            return
        if hasattr(signal, "alarm"):  # An exception is lost if it lands in a callback from C.
            signal.alarm(_GRACE_SECONDS)
        raise _Terminated

    try:
        for number in numbers:
            signal.signal(number, terminate)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
