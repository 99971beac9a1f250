"""Keeping finished trials in the run's folder, so that `--resume` can reuse them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from classwise.compare.trials import journal
from classwise.compare.trials.trial import Executor
from classwise.messages import flag
from classwise.workflow.folder import TRIALS, has_trials, removing_empty_folders
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import Prepared

# No trial depends on these arguments. The data is compared by its fingerprint instead.
_MAY_CHANGE = ("data", "jobs", "max_size", "memory_limit", "sample_only", "show_rows")


@contextmanager
def keeping_trials(folder: Path) -> Iterator[None]:
    """Discard the folder's journal after the block, unless that fails with trials finished."""
    finished = False
    with removing_empty_folders(folder):
        try:
            yield
            finished = True
        finally:
            if finished or not has_trials(folder):
                journal.discard(folder / TRIALS)


def open_journal(
    prepared: Prepared, options: TrainOptions, execute: Executor
) -> journal.Journal | None:
    """Return an executor that saves the trials of `execute`, or None if the run has no folder."""
    if options.out is None:
        return None
    if not options.resume:
        journal.discard(options.out / TRIALS)
    # What must be unchanged for saved trials to be valid, under the names that a refusal shows.
    given = options.given.items()
    identity = {flag(name): _as_typed(value) for name, value in given if name not in _MAY_CHANGE}
    checksum = None
    if prepared.sample is not None:
        identity["--memory-limit"] = str(options.memory)
        test_hashes = prepared.test_hashes
        checksum = prepared.sample.checksum, None if test_hashes is None else int(test_hashes.sum())
    classes = prepared.plan.target.class_names
    identity[journal.DATA] = journal.fingerprint(prepared.problem, classes, checksum)
    return journal.Journal(options.out / TRIALS, identity, execute)


def _as_typed(value: Any) -> str:
    """Return an option's value as the user would type it."""
    if isinstance(value, list | tuple):
        return ",".join(map(_as_typed, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value) if isinstance(value, str | int | Mapping | os.PathLike) else "a table"
