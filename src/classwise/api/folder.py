"""A run's folder: choosing it, and making sure that nothing in it is lost."""

import itertools
import os
import tempfile
from pathlib import Path
from typing import Any

from classwise.errors import InputError
from classwise.runtime.files import atomic_write

MODEL, REPORT, RESULTS = "model.classwise", "report.html", "results.json"


def next_run_folder(data: Any) -> Path:
    """Return the first `runs/<data name>-N` that does not exist."""
    name = Path(data).resolve().name if isinstance(data, str | os.PathLike) else "table"
    folders = (Path("runs", f"{name.split('.')[0] or 'data'}-{n}") for n in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def write_report(path: str | os.PathLike[str], page: str) -> None:
    """Write a page, which replaces `path` only once it is whole."""
    try:
        with atomic_write(Path(path).expanduser()) as file:
            file.write(page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Give another.") from error


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds a run or cannot be written, without creating it."""
    taken = [name for name in (MODEL, REPORT, RESULTS) if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {taken[0]}. Give another --out, or add --overwrite."
        )
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({error.strerror}). Give another folder with --out."
        ) from error
