"""Admission control: a candidate runs on as many threads, values and rows as there is memory for.

Like the `Deadline`, this reads the machine, can only cut planned work, and has the result say so.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from classwise.compare.families.size import ProblemSize, significant
from classwise.compare.memory.footprint import Footprint, footprint
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, Trial, TrialError, TrialResult
from classwise.dataset.capacity import bytes_to_finish
from classwise.runtime.memory import MemoryBudget, release_freed
from classwise.runtime.pool import n_threads

_MIN_ROWS, _MIN_ROWS_PER_CLASS, _MIN_VALUES = 1_000, 2, 3
_ROWS_IN_NAME = re.compile(r", [\d,]+ rows( a fold)?$")


class TooLargeError(TrialError):
    """A candidate would break the memory limit."""

    status = "skipped"


class MemoryGate:
    """An executor that gives `execute` no more trials at once than fit.

    Trials that are not `local` take the workers' memory, so only their results count. `reduced` and
    `left_out` have the family of each candidate that was made smaller, or did not run.
    """

    def __init__(
        self,
        budget: MemoryBudget,
        problem: Problem,
        execute: Executor,
        local: bool = True,
        is_sample: bool = False,
    ) -> None:
        self.budget, self._problem, self._execute = budget, problem, execute
        self._local, self._is_sample = local, is_sample
        folds = problem.validation.folds
        self._size = replace(
            ProblemSize.of(problem.table, problem.n_classes, 2),
            rows=max(len(fold.train) for fold in folds),
            scored_rows=max(len(fold.test) for fold in folds),
        )
        n_scored, n_columns = len(problem.validation.rows), len(problem.table.layout.names)
        self._probabilities = 8 * n_scored * sum(problem.n_classes)
        self._to_finish = bytes_to_finish(n_scored, n_columns, sum(problem.n_classes))
        self.reduced: list[str] = []
        self.left_out: list[str] = []

    def __call__(self, problem: Problem, trials: Sequence[Trial]) -> list[TrialResult]:
        if not self._local:
            return self._execute(problem, trials)
        results: list[TrialResult] = []
        while waiting := trials[len(results) :]:
            each = [self._footprint(trial.candidate, trial.fold is None) for trial in waiting]
            peak = max(one.peak for one in each)
            kept = sum(one.model + 2 * self._scored_bytes(waiting[0].candidate) for one in each)
            everything = min(len(waiting), n_threads()) * peak + kept + self._cached(each)
            if (free := self._free(everything)) >= everything:
                return results + self._execute(problem, waiting)
            if free < peak:
                raise TooLargeError(self._needs(peak, free))
            results += self._execute(problem, waiting[: int(free // peak)])
        return results

    def admit(self, candidate: Candidate) -> Candidate:
        """Return the candidate, or else the largest form of it that fits."""
        free = self._free(self._bytes_to_validate(candidate))
        for form in self._forms(candidate):
            if (needed := self._bytes_to_validate(form)) <= free:
                self.reduced += [] if form is candidate else [candidate.family]
                return form
        self.left_out.append(candidate.family)
        raise TooLargeError(self._needs(needed, free))

    def require_room_to_encode(self, candidate: Candidate, reading_bytes: int) -> None:
        """Refuse unless its encoder can be fitted to a second sample, while the source is read."""
        whole = replace(candidate, view=replace(candidate.view, max_rows=None))
        one = self._footprint(whole, is_refit=True)
        if (needed := one.peak + 2 * one.matrix + reading_bytes) > (free := self._free(needed)):
            raise TooLargeError(self._needs(needed, free))

    def has_room_to_stream(self, candidates: Sequence[Candidate], reading_bytes: int) -> bool:
        """Return whether these can all learn from one batch at once, and then be scored."""
        models = sum(self._footprint(candidate).model for candidate in candidates)
        reading = self.budget.for_batch + reading_bytes
        # A streamed network is twice as wide, and keeps its optimiser's state.
        needed = 12 * models + max(reading, *map(self._bytes_to_validate, candidates))
        return needed <= self._free(needed)

    def n_at_once(self, candidates: Sequence[Candidate]) -> int:
        """Return how many of the largest of these can be cross-validated at once."""
        largest = max(map(self._bytes_to_validate, candidates), default=1)
        return max(0, int(self.budget.free() // largest))

    def _forms(self, candidate: Candidate) -> Iterator[Candidate]:
        """Yield the candidate, then with ever fewer values in its sweep, then on fewer rows."""
        yield candidate
        while len(candidate.sweep.values) > _MIN_VALUES:
            yield (candidate := replace(candidate, sweep=candidate.sweep.thinned(2)))
        rows = min(self._size.rows, candidate.view.max_rows or self._size.rows)
        least = max(_MIN_ROWS, _MIN_ROWS_PER_CLASS * max(self._size.n_classes))
        while not candidate.streamed_rows and (rows := int(significant(rows / 2, 2))) >= least:
            name = f"{_ROWS_IN_NAME.sub('', candidate.name)}, {rows:,} rows"
            view = replace(candidate.view, max_rows=rows)
            yield replace(candidate, name=name, view=view, refit=None)

    def _footprint(self, candidate: Candidate, is_refit: bool = False) -> Footprint:
        size = self._size
        if is_refit:
            size = replace(size, rows=len(self._problem.y), scored_rows=0)
        return footprint(candidate, size, n_threads())

    def _scored_bytes(self, candidate: Candidate) -> float:
        """Return the size of one fold's probabilities."""
        n_folds = len(self._problem.validation.folds)
        return len(candidate.sweep.values) * self._probabilities / n_folds

    def _cached(self, trials: Sequence[Footprint]) -> float:
        return min(1.3 * self._problem.cache.max_bytes, sum(one.matrix for one in trials))

    def _bytes_to_validate(self, candidate: Candidate) -> float:
        """Return the most of three: its last trial, its calibration, and the end of the run."""
        one, n_values = self._footprint(candidate), len(candidate.sweep.values)
        n_folds = len(self._problem.validation.folds)
        running = one.peak + n_values * self._probabilities if self._local else 0
        calibrating = (2 * n_values + 2 * min(n_values, 4) + 2) * self._probabilities
        finishing = 2.5 * self._probabilities + self._to_finish
        return n_folds * one.model + max(running, calibrating, finishing)

    def _free(self, wanted: float) -> int:
        """Return the free memory, after giving up the cached folds if it is less than `wanted`."""
        if self.budget.free() < wanted + self._problem.cache.max_bytes:
            release_freed()
        if self.budget.free() < wanted:
            self._problem.cache.clear()
            release_freed()
        return self.budget.free()

    def _needs(self, needed: float, free: float) -> str:
        # A higher limit also takes a larger sample, which leaves less of it free.
        more = 2.5 * needed if self._is_sample else needed - free
        return f"it needs {self.budget.raised_by(more)}"
