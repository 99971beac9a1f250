"""Writing a file so that a crash or a full disk never leaves half of it under the final name."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block has ended without an error.

    As with writing in place, a link is followed, and a private file stays private.
    """
    final = Path(os.path.realpath(path))
    temporary = _temporary_path_in(final.parent)
    mode = final.stat().st_mode if final.is_file() else 0o666
    try:
        temporary.touch(mode & 0o666 | 0o600, exist_ok=False)
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def try_writing(folder: Path) -> None:
    """Raise the `OSError` that a new file in this folder would meet.

    On Windows, `os.access` passes every folder, and `tempfile` may retry a refusal for hours.
    """
    (temporary := _temporary_path_in(folder)).touch(exist_ok=False)
    temporary.unlink()


def _temporary_path_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex[:12]}.part"
