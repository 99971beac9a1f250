"""Progress on standard error: a moving line on a terminal, and an occasional one in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from classwise.cli.display import escape_controls, log, messages
from classwise.runtime.stopping import compile_seconds, is_compiling

# In a log, the pause between lines grows from the first of these to the second.
_MIN_LOG_INTERVAL, _MAX_LOG_INTERVAL = 2.0, 15.0
_COMPILING = "Compiling for this processor. This happens once; later runs start at once."


class _ProgressLine:
    """The current step. The working thread sets it, and a second thread shows it."""

    def __init__(self, what: str) -> None:
        self.started = time.monotonic()
        self.step = what

    def update(self, what: str, done: int = 0, total: int = 0) -> None:
        if total:
            what += f" ({done:,} of {total:,} done)"
        elif done:
            what += f" ({done:,})"
        self.step = what

    def line(self) -> str:
        compiling = ", compiling" if is_compiling() else ""
        return f"{escape_controls(self.step)}{compiling} [{time.monotonic() - self.started:.0f} s]"

    def watch(self, finished: threading.Event, spinner: Spinner | None) -> None:
        next_log, explained = self.started + _MIN_LOG_INTERVAL, False
        while not finished.wait(0.1):
            if not explained and is_compiling() and compile_seconds() > 1:
                log(_COMPILING, "dim")
                explained = True
            if spinner is not None:
                spinner.update(text=Text(self.line()))
            elif (now := time.monotonic()) >= next_log:
                log(self.line())
                next_log = now + min(now - self.started, _MAX_LOG_INTERVAL)


@contextmanager
def progress(what: str, animate: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Show that work goes on, and yield the function by which it reports (what, done, total)."""
    status, finished = _ProgressLine(what), threading.Event()
    spinner = Spinner("line") if animate and messages.is_interactive else None
    watcher = threading.Thread(target=status.watch, args=(finished, spinner), daemon=True)
    live = Live(spinner, console=messages, transient=True, redirect_stdout=False)
    with live if spinner else nullcontext():
        watcher.start()
        try:
            yield status.update
        finally:
            finished.set()
            watcher.join()
