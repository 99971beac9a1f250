"""What a run has to work with: its time, its memory, its cluster and its kept trials."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from classwise.api.folder import TRIALS, has_trials, leaving_nothing_empty
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.streaming import incremental, stream, why_not_streamed
from classwise.compare.trials import journal
from classwise.compare.trials.trial import Candidate, Executor, run_on_threads
from classwise.dataset.dataset import Dataset, build_dataset
from classwise.dataset.sampling import Sample, read_within
from classwise.dataset.spill import rows_left_out, spill
from classwise.io.table import RawTable, read_pieces
from classwise.messages import count_of, flag
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import clock
from classwise.workflow.preparing import Prepared
from classwise.workflow.request import Request

_PIECE_ROWS = 100_000
# A resumed run may change these, since no trial depends on them. The data has a check of its own.
_FREE = ("data", "jobs", "memory_limit", "show_rows")


class Resources:
    """Serves one run, which calls `read`, `executor` and `stream` in that order.

    `deadline` is when the time limit ends. Passes over a file larger than memory put it back.
    `ahead` is how many candidates it takes to keep the cluster busy.
    """

    def __init__(self, request: Request, start: float, cluster: Any, progress: Progress) -> None:
        self._request, self._cluster, self._progress = request, cluster, progress
        self._start, self._seconds_aside = start, 0.0
        self._sample: Sample | None = None
        self._journal: journal.Journal | None = None
        self._notes: list[str] = []
        self.ahead = 0 if cluster is None else cluster.n_threads // 2 + 2

    @property
    def deadline(self) -> float:
        return self._start + self._seconds_aside + self._request.comparing.time_limit

    @property
    def seconds_used(self) -> float:
        return clock() - self._start - self._seconds_aside

    @property
    def reused_trials(self) -> int:
        return len(self._journal.reused) if self._journal else 0

    def notes(self) -> list[str]:
        """Return what to know about the rows that the models saw, and about resuming."""
        aside = f"Reading the whole file took {self._seconds_aside:.0f} s, beside the time limit."
        reused = f"Reused {count_of(self.reused_trials, 'trial')} of an earlier run."
        return self._notes + [aside] * bool(self._sample) + [reused] * self._request.resume

    def read(self) -> Dataset:
        """Return the dataset of all rows, or of as many as there is memory for."""
        self._progress("Reading", 0, 0)
        options, budget, start = self._request.columns, self._request.memory_limit, clock()
        raw, self._sample = read_within(self._pieces(), options, budget, self._progress)
        if self._sample is None:
            return build_dataset(raw, options)
        self._seconds_aside += clock() - start
        return self._sample.locate(build_dataset(raw, options), budget)

    def _pieces(self) -> Iterator[RawTable]:
        request, target = self._request, self._request.columns.target
        expected = [target] if isinstance(target, str) else target or ()
        return read_pieces(request.data, request.reading, expected, _PIECE_ROWS)

    def executor(self, rows: Prepared) -> Executor:
        """Return what runs the trials, and keeps them if the run has a folder."""
        request, problem = self._request, rows.problem
        problem.cache.max_bytes = min(problem.cache.max_bytes, request.memory_limit.for_folds)
        execute: Executor = run_on_threads
        if self._cluster is not None:
            from classwise.compare.trials.remote import ClusterExecutor

            execute = ClusterExecutor(self._cluster, problem)
        if request.out is None:
            return execute
        if not request.resume:
            journal.discard(request.out / TRIALS)
        self._journal = journal.Journal(request.out / TRIALS, self._identity(rows), execute)
        return self._journal

    def _identity(self, rows: Prepared) -> dict[str, str]:
        """Return what must stay the same for kept trials to serve, by the names that users know."""
        given = self._request.given.items()
        identity = {flag(name): _spell(value) for name, value in given if name not in _FREE}
        if self._sample:
            identity["--memory-limit"] = str(self._request.memory_limit)
        classes, whole = rows.plan.target.class_names, self._sample and self._sample.checksum
        return identity | {journal.DATA: journal.fingerprint(rows.problem, classes, whole)}

    def stream(self, rows: Prepared) -> list[Candidate]:
        """Return the candidates that have learned from the rows outside the sample, if any."""
        problem, dataset, options = rows.problem, rows.dataset, self._request.comparing
        if self._sample is None or not (able := incremental(Portfolio(problem, options).quick)):
            return []
        if why := why_not_streamed(problem, dataset.order is not None, rows.repeats_test):
            self._notes.append(f"No model learned from the rows outside the sample, since {why}.")
            return []
        start, weight = clock(), dataset.weight_column
        others = rows_left_out(self._pieces(), self._sample, dataset, weight, self._progress)
        with spill(others, self._sample, self._request.out) as spilled:
            if not spilled.n_rows:
                return []
            chunks = (
                (rows.extractor.extract(frame), y, weights)
                for frame, y, weights in spilled.chunks(problem.seed)
            )
            streamed, failures = stream(able, problem, chunks, spilled.n_rows, self._progress)
        self._seconds_aside += clock() - start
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
def resources_for(request: Request, progress: Progress) -> Iterator[Resources]:
    """Reach the cluster, if there is one. The kept trials outlive only a run that fails."""
    start, cluster = clock(), request.cluster
    with ExitStack() as stack:
        if request.out is not None:
            stack.enter_context(_keeping_trials(request.out))
        if cluster is not None:
            from classwise.runtime.cluster import connect

            progress("Reaching the cluster", 0, 0)
            cluster = stack.enter_context(connect(cluster))
        yield Resources(request, start, cluster, progress)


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
