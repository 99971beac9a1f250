"""Checkpoints: finished trials on disk, from which a run that was killed can resume.

A trial's file holds only what it learned, in the format of a model file. Its encoder and its
predictions are cheap to recompute, and far larger. The files are not synced: one that a crash
left incomplete fails its checksum, and that trial is run again.
"""

import hashlib
import json
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Executor, Trial, TrialResult, run_trial
from classwise.errors import InputError
from classwise.model.file import read_records, write_records
from classwise.runtime.files import atomic_write
from classwise.runtime.pool import parallel_map
from classwise.runtime.records import record
from classwise.version import __version__

TRIALS, _IDENTITY = "*.trial", "run.json"
DATA = "the data"


@record("trial")
class _SavedTrial:
    states: tuple[tuple[Any, np.ndarray], ...]
    seconds: float


@record("trial.all_rows")
class SavedFit:
    """What a fit to the whole source learned, and from how many rows."""

    states: tuple[tuple[Any, np.ndarray], ...]
    seconds: float
    n_rows: int


class Journal:
    """An executor that saves what `execute` finishes in `folder`, and reuses what it finds there.

    `identity` describes the run, under names that a message can show. Trials that were saved under
    another identity are refused.
    """

    def __init__(self, folder: Path, identity: Mapping[str, str], execute: Executor) -> None:
        self._folder, self._execute = folder, execute
        self._earlier = set(folder.glob(TRIALS))
        self.reused: set[Path] = set()
        identity = {"the version of classwise": __version__, **identity}
        if self._earlier:
            _require_same(folder, identity)
        else:
            folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(folder / _IDENTITY) as file:
                file.write(json.dumps(identity, indent=1).encode())

    def __call__(self, problem: Problem, trials: Sequence[Trial]) -> list[TrialResult]:
        results = parallel_map(lambda trial: self._restore(problem, trial), trials)
        missing = [trial for trial, result in zip(trials, results, strict=True) if not result]
        finished = dict(zip(missing, self._execute(problem, missing), strict=True))
        parallel_map(lambda trial: _save_result(finished[trial], self._path(trial)), missing)
        return [result or finished[trial] for trial, result in zip(trials, results, strict=True)]

    def keep(self, trial: Trial, fit: Callable[[], SavedFit]) -> SavedFit:
        """Return the fit that was saved for `trial`, or else run `fit` and save that."""
        if not (saved := self._read(trial, SavedFit)):
            _save(saved := fit(), self._path(trial))
        return saved

    def _path(self, trial: Trial) -> Path:
        one = trial.candidate
        key = one.name, one.estimator.get_params(), one.view, one.sweep, trial.fold, trial.pilot
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return self._folder / TRIALS.replace("*", digest)

    def _read(self, trial: Trial, kind: Any) -> Any:
        if not self._earlier or (path := self._path(trial)) not in self._earlier:
            return None
        try:
            saved = read_records(path, kind)
        except InputError:
            return None
        self.reused.add(path)
        return saved

    def _restore(self, problem: Problem, trial: Trial) -> TrialResult | None:
        if not (saved := self._read(trial, _SavedTrial)):
            return None
        return replace(run_trial(problem, trial, saved.states), seconds=saved.seconds)


def _save_result(result: TrialResult, path: Path) -> None:
    _save(_SavedTrial(result.states, result.seconds), path)


def _save(saved: Any, path: Path) -> None:
    try:
        with path.open("wb") as file:
            write_records(saved, file, compress=False)
    except OSError:  # A full disk costs only the chance to reuse this trial.
        path.unlink(missing_ok=True)


def _require_same(folder: Path, identity: Mapping[str, str]) -> None:
    try:
        before = dict(json.loads((folder / _IDENTITY).read_bytes()))
    except (OSError, ValueError, TypeError):
        before = {}
    # The data comes last, since an option that picks its rows or columns changes it too.
    for what in sorted({*identity, *before}, key=lambda what: (what == DATA, what not in before)):
        then, now = (one.get(what, "not given") for one in (before, identity))
        if then != now:
            change = "has changed" if what == DATA else f"was {then}, and is now {now}"
            raise InputError(
                f"The run in {folder.parent} cannot be resumed: {what} {change}. "
                "Put that back, or start afresh with --overwrite in place of --resume."
            )


def fingerprint(problem: Problem, *more: Any) -> str:
    """Return a checksum of all that trials take from the problem, and of `more`."""
    table, layout = problem.table, problem.table.layout
    arrays = [table.numbers, table.codes, problem.y, problem.weight, problem.groups]
    arrays += [problem.validation.rows, problem.validation.parts]
    arrays += [fold.train for fold in problem.validation.folds]
    for block in table.blocks:
        dense = isinstance(block, np.ndarray)
        arrays += [block] if dense else [block.data, block.indices, block.indptr]
    sums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays if array is not None]
    columns = layout.names, layout.categories, layout.withheld
    options = problem.seed, problem.monotone, problem.scorecard
    return hashlib.sha256(ascii((sums, columns, options, more)).encode()).hexdigest()


def discard_shards(folder: Path) -> None:
    """Remove the files that boosting on all rows left in a journal's folder, if it was killed."""
    for shards in folder.glob("shards-*"):
        shutil.rmtree(shards, ignore_errors=True)


def discard(folder: Path) -> None:
    """Remove a journal, and nothing else."""
    discard_shards(folder)
    with suppress(OSError):
        for path in (*folder.glob(TRIALS), *folder.glob(".*.part"), folder / _IDENTITY):
            path.unlink(missing_ok=True)
        folder.rmdir()
