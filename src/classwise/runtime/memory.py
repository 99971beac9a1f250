"""How much memory a run may use, and how it divides that."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from classwise.errors import InputError

_PROGRAM_BYTES = 600_000_000  # Python, the libraries, the compiler, and a batch of a file.
_MIN_BYTES = 700_000_000
_SHARE_OF_MACHINE = 0.8
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True)
class MemoryBudget:
    """A limit in bytes. What the program itself leaves goes to the rows, and to encoded folds."""

    limit: int

    @classmethod
    def of(cls, given: Any) -> "MemoryBudget":
        """Read `--memory-limit`: bytes, a text with a unit, or None for most of what there is.

        >>> MemoryBudget.of("1.5 GB").limit, MemoryBudget.of("2GiB").limit
        (1500000000, 2147483648)
        """
        if given is None:
            return cls(max(_MIN_BYTES, int(_SHARE_OF_MACHINE * available_bytes())))
        limit = 0
        text = f"{given:f}" if isinstance(given, float) else str(given).strip()
        if size := _SIZE.fullmatch(text):
            power = " kmgt".index((size[2] or " ").lower())
            limit = int(float(size[1]) * (1024 if size[3] else 1000) ** power)
        if limit < _MIN_BYTES:
            raise InputError(
                f"--memory-limit is {given!r}. Give a size of at least 700MB, such as 2GB."
            )
        return cls(limit)

    @property
    def for_folds(self) -> int:
        return (self.limit - _PROGRAM_BYTES) // 6

    @property
    def for_rows(self) -> int:
        return self.limit - _PROGRAM_BYTES - self.for_folds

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
