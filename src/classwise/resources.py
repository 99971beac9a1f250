"""What a run has to work with: its memory, its cluster, and the trials that it has kept."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from classwise.api.folder import TRIALS, has_trials, leaving_nothing_empty
from classwise.compare.options import CompareOptions
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.streaming import incremental, stream, why_not_streamed
from classwise.compare.trials import journal
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, run_on_threads
from classwise.features.dataset import DataOptions, Dataset, build_dataset
from classwise.features.extract import Extractor
from classwise.features.sample import Sample, read_within
from classwise.features.spill import rows_left_out, spill
from classwise.features.table import Progress
from classwise.features.target import Target
from classwise.readers.raw import count_of
from classwise.readers.table import RawTable, ReadOptions, read_pieces
from classwise.runtime.memory import MemoryBudget
from classwise.runtime.stopping import clock

_PIECE_ROWS = 100_000
# A resumed run may change these, since no trial depends on them. The data has a check of its own.
_FREE = ("data", "jobs", "memory_limit", "show_rows")


class Resources:
    """Serves one run, which calls `read`, `executor` and `stream` in that order.

    `seconds_aside` is the time spent passing over a file larger than memory, which the time limit
    leaves out. `ahead` is how many candidates it takes to keep the cluster busy.
    """

    def __init__(
        self, arguments: Mapping[str, Any], budget: MemoryBudget, cluster: Any, progress: Progress
    ) -> None:
        self._arguments, self._budget, self._cluster = arguments, budget, cluster
        self._progress = progress
        self._folder = None if arguments["out"] is None else Path(arguments["out"]).expanduser()
        self._sample: Sample | None = None
        self._journal: journal.Journal | None = None
        self._notes: list[str] = []
        self.seconds_aside = 0.0
        self.ahead = 0 if cluster is None else cluster.n_threads // 2 + 2

    @property
    def reused_trials(self) -> int:
        return len(self._journal.reused) if self._journal else 0

    def notes(self) -> list[str]:
        """Return what to know about the rows that the models saw, and about resuming."""
        aside = f"Reading the whole file took {self.seconds_aside:.0f} s, beside the time limit."
        reused = f"Reused {count_of(self.reused_trials, 'trial')} of an earlier run."
        return self._notes + [aside] * bool(self._sample) + [reused] * self._arguments["resume"]

    def read(self, reading: ReadOptions, options: DataOptions) -> Dataset:
        """Return the dataset of all rows, or of as many as there is memory for."""
        wanted, start = options.target, clock()
        self._reading = reading, [wanted] if isinstance(wanted, str) else wanted or ()
        raw, self._sample = read_within(self._pieces(), options, self._budget, self._progress)
        if self._sample is None:
            return build_dataset(raw, options)
        self.seconds_aside += clock() - start
        return self._sample.locate(build_dataset(raw, options), self._budget)

    def _pieces(self) -> Iterator[RawTable]:
        return read_pieces(self._arguments["data"], *self._reading, _PIECE_ROWS)

    def executor(self, problem: Problem, target: Target, given: Mapping[str, Any]) -> Executor:
        """Return what runs the trials, and keeps them if the run has a folder."""
        problem.shelf.max_bytes = min(problem.shelf.max_bytes, self._budget.for_folds)
        execute: Executor = run_on_threads
        if self._cluster is not None:
            from classwise.compare.trials.remote import Remote

            execute = Remote(self._cluster, problem)
        if self._folder is None:
            return execute
        if not self._arguments["resume"]:
            journal.discard(self._folder / TRIALS)
        identity = {
            f"--{name.replace('_', '-')}": _spell(value)
            for name, value in given.items()
            if name not in _FREE
        }
        if self._sample:
            identity["--memory-limit"] = str(self._budget)
        whole = self._sample and self._sample.checksum
        identity[journal.DATA] = journal.fingerprint(problem, target.class_names, whole)
        self._journal = journal.Journal(self._folder / TRIALS, identity, execute)
        return self._journal

    def stream(
        self, problem: Problem, options: CompareOptions, dataset: Dataset, extractor: Extractor
    ) -> list[Candidate]:
        """Return the candidates that have learned from the rows outside the sample, if any."""
        if self._sample is None or not (able := incremental(Portfolio(problem, options).quick)):
            return []
        if why := why_not_streamed(problem, dataset.order is not None):
            self._notes.append(f"No model learned from the rows outside the sample, since {why}.")
            return []
        start, weight = clock(), self._arguments["weight"]
        rows = rows_left_out(self._pieces(), self._sample, dataset, weight, self._progress)
        with spill(rows, self._sample, self._folder) as spilled:
            if not spilled.n_rows:
                return []
            chunks = spilled.chunks(extractor, problem.seed)
            streamed, failures = stream(able, problem, chunks, spilled.n_rows, self._progress)
        self.seconds_aside += clock() - start
        self._notes += [f"Streaming failed for {family}: {why}" for family, why in failures.items()]
        if not streamed:
            return []
        self._notes.append(
            f"All {spilled.n_rows + len(problem.y):,} labelled rows were streamed through "
            f"{', '.join(one.family for one in streamed)}. A model whose name gives no number of "
            "rows learned from the whole sample."
        )
        return streamed


def _spell(value: Any) -> str:
    """Return an option as the user would type it."""
    if isinstance(value, list | tuple):
        return ",".join(map(_spell, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value) if isinstance(value, str | int | Mapping | os.PathLike) else "a table"


@contextmanager
def resources_for(arguments: Mapping[str, Any], progress: Progress) -> Iterator[Resources]:
    """Reach the cluster, if there is one. The kept trials outlive only a run that fails."""
    budget, cluster = MemoryBudget.of(arguments["memory_limit"]), arguments["cluster"]
    with ExitStack() as stack:
        if arguments["out"] is not None:
            stack.enter_context(_keeping_trials(Path(arguments["out"]).expanduser()))
        if cluster is not None:
            from classwise.runtime.cluster import connect

            progress("Reaching the cluster", 0, 0)
            cluster = stack.enter_context(connect(cluster))
        yield Resources(arguments, budget, cluster, progress)


@contextmanager
def _keeping_trials(folder: Path) -> Iterator[None]:
    finished = False
    with leaving_nothing_empty(folder):
        try:
            yield
            finished = True
        finally:
            if finished or not has_trials(folder):
                journal.discard(folder / TRIALS)
