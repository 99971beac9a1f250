"""Loading the libraries without the garbage collector, which would take a quarter of a short run.

Imports make hundreds of thousands of objects that last as long as the process. The collector would
walk them again and again as they grow, and several times more at exit.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

atexit.register(gc.freeze)


@contextmanager
def loading() -> Iterator[None]:
    """Collect nothing in the block, and keep what it made out of later collections."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
