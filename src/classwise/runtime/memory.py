"""How much memory a run may use, and how it divides that."""

import ctypes
import math
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from classwise.errors import InputError

_PROGRAM_BYTES = 600_000_000  # Python, the libraries, the compiler, and a batch of a file.
_IMPORTED_BYTES = 350_000_000  # Of which so much is taken before a run starts.
_HEADROOM = 60_000_000  # For what no estimate covers, such as compiling a kernel.
_MIN_BYTES = 700_000_000
_SHARE_OF_MACHINE = 0.8
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(given: Any) -> int:
    """Return the bytes of a number or a text with a unit, or 0 for anything else.

    >>> parse_size("4.1 MB"), parse_size("2KiB"), parse_size(1e3), parse_size("small")
    (4100000, 2048, 1000, 0)
    """
    text = f"{given:f}" if isinstance(given, float) else str(given).strip()
    if not (size := _SIZE.fullmatch(text)):
        return 0
    power = " kmgt".index((size[2] or " ").lower())
    return round(float(size[1]) * (1024 if size[3] else 1000) ** power)


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def release_freed() -> None:
    """Return freed memory to the system. The allocators of glibc and Arrow hold on to much."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()


@dataclass(frozen=True)
class MemoryBudget:
    """A limit in bytes. What the program itself leaves goes to the rows, and to encoded folds.

    What the caller's own program `held_before` the run does not count.
    """

    limit: int
    held_before: int = field(default_factory=lambda: max(0, _resident_bytes() - _IMPORTED_BYTES))

    @classmethod
    def of(cls, given: Any) -> "MemoryBudget":
        """Read `--memory-limit`: bytes, a text with a unit, or None for most of what there is.

        >>> MemoryBudget.of("1.5 GB").limit, MemoryBudget.of("2GiB").limit
        (1500000000, 2147483648)
        """
        if given is None:
            return cls(max(_MIN_BYTES, int(_SHARE_OF_MACHINE * available_bytes())))
        if (limit := parse_size(given)) < _MIN_BYTES:
            raise InputError(
                f"--memory-limit is {given!r}. Give a size of at least 700MB, such as 2GB."
            )
        return cls(limit)

    @property
    def room(self) -> int:
        return self.limit - _PROGRAM_BYTES

    @property
    def for_folds(self) -> int:
        return self.room // 6

    @property
    def for_rows(self) -> int:
        return self.room - self.for_folds

    @property
    def for_batch(self) -> int:
        """The share of a batch of rows in a pass over the source, when no folds are cached."""
        return self.room // 4

    def free(self) -> int:
        """Return how much more the process may take now."""
        return self.limit - _HEADROOM - (_resident_bytes() - self.held_before)

    def raised_by(self, more: float) -> str:
        """Return the option that gives so many more bytes, and a twentieth to spare.

        >>> MemoryBudget(10**9).raised_by(3e8)
        '--memory-limit 1.4GB'
        """
        return f"--memory-limit {math.ceil(1.05 * (self.limit + more) / 1e8) / 10:g}GB"

    def __str__(self) -> str:
        return f"{self.limit / 1e9:.3g} GB"


def available_bytes(root: Path = Path("/")) -> int:
    """Return the machine's memory, or less where a container or a batch system sets a limit."""
    limits = [psutil.virtual_memory().total]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            # Every enclosing group binds too, and a container sees its own as the outermost.
            for folder in (inner := Path(group.lstrip("/")), *inner.parents):
                text = _read(root / "sys/fs/cgroup" / controllers / folder / name).strip()
                limits += [int(text)] if text.isdigit() else []
    return int(min(limits))


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
