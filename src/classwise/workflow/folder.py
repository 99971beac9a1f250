"""Where results go: choosing a run's folder, and writing files without losing any."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from classwise.errors import InputError
from classwise.model.file import FILE_NAME, write_model
from classwise.model.trained import TrainedModel
from classwise.runtime.files import atomic_write, try_writing
from classwise.runtime.interrupts import uninterrupted

MODEL, REPORT, RESULTS = FILE_NAME, "report.html", "results.json"
POINTS, TOTALS = "scorecard.csv", "scorecard-totals.csv"
LABEL_ISSUES = "label-issues.csv"
TRIALS = "unfinished"


@contextmanager
def claim_run_folder(data: Any, resume: bool) -> Iterator[Path]:
    """Yield a new `runs/<data name>-N`, or to resume, the last such folder that is unfinished.

    Creating the folder claims it, so that runs which start together never share one. It is removed
    if the run leaves it empty.
    """
    name = Path(data).resolve().name if isinstance(data, str | os.PathLike) else "table"
    stem = name.split(".")[0] or "data"
    if resume:
        numbers = (path.name.removeprefix(f"{stem}-") for path in Path().glob("runs/*-*"))
        for number in sorted(filter(str.isdecimal, numbers), key=int, reverse=True):
            if has_trials(folder := Path("runs", f"{stem}-{number}")):
                yield folder
                return
    _check_writable(Path("runs"))
    with removing_empty_folders(Path("runs")):
        for count in itertools.count(1):
            with suppress(FileExistsError):
                (folder := Path("runs", f"{stem}-{count}")).mkdir(parents=True)
                break
        try:
            yield folder
        finally:
            _remove_if_empty(folder)


@contextmanager
def removing_empty_folders(folder: Path) -> Iterator[None]:
    """Remove the folders on this path that the block creates and leaves empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    finally:
        for path in missing:
            _remove_if_empty(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def has_trials(folder: Path) -> bool:
    """Whether a run was cut off in this folder, and can be resumed."""
    return any((folder / TRIALS).glob("*.trial"))


@contextmanager
def _destination(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path that the user gave, and name it if writing to it fails."""
    try:
        if (final := Path(path).expanduser()).exists() and not final.is_file():
            raise InputError(f"{path} is a folder or a device. Give the name of a file.")
        yield final
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Give another.") from error


def save_model(trained: TrainedModel, path: str | os.PathLike[str]) -> None:
    """Write a model file, which replaces `path` only once it is whole."""
    check_savable(trained)
    with _destination(path) as final:
        write_model(trained, final)


def check_savable(trained: TrainedModel) -> None:
    """Refuse a model that holds one of the user's own classifiers."""
    if names := trained.user_members:
        raise InputError(
            f"A model file holds no code, so it cannot hold your classifier {names[0]!r}. "
            "Save one of ours with run.refit(name).save(path), or pickle this model."
        )


def write_together(folder: Path, writers: Mapping[str, Callable[[BinaryIO], object]]) -> None:
    """Write files by name. None replaces an earlier one until all of them are on the disk."""
    with ExitStack() as drafts:
        for name, write in writers.items():
            final = drafts.enter_context(_destination(folder / name))
            write(file := drafts.enter_context(atomic_write(final)))
            file.flush()
            os.fsync(file.fileno())
        with uninterrupted():
            drafts.close()


def write_report(path: str | os.PathLike[str], page: str) -> None:
    """Write a page, which replaces `path` only once it is whole."""
    with _destination(path) as final, atomic_write(final) as file:
        file.write(page.encode(errors="replace"))


def check_folder(folder: Path, overwrite: bool, resume: bool) -> None:
    """Refuse a folder that holds a run or cannot be written, without creating it."""
    names = MODEL, REPORT, RESULTS, POINTS, TOTALS, LABEL_ISSUES
    taken = [name for name in names if (folder / name).exists()]
    if has_trials(folder):
        if not (overwrite or resume):
            raise InputError(
                f"{folder} holds an unfinished run. Add --resume to go on with it, or --overwrite."
            )
    elif taken and not overwrite:
        finished = ", from a run that has finished" if resume else ""
        raise InputError(
            f"{folder} already holds {taken[0]}{finished}. Give another --out, or add --overwrite."
        )
    _check_writable(folder)


def _check_writable(folder: Path) -> None:
    try:
        # On Windows even the root may be missing: a drive that is not there.
        try_writing(next(filter(Path.exists, (folder, *folder.absolute().parents)), folder))
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({error.strerror}). Give another folder with --out."
        ) from error
