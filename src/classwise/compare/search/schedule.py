"""Spending the time.

Every family gets one quick trial, so that the leaderboard is whole. The rest of the portfolio
follows in its order, with the families that lag put back or dropped, until it is done, the ensemble
stops gaining, or the time is up. Those rules read only the losses. The clock can only cut a
candidate out, and the result then says so.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from classwise.compare.search.lookahead import Lookahead
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.rehearsal import rehearse
from classwise.compare.trials.cross_validation import CVResult, cross_validate
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, TrialError
from classwise.compare.validation.ensemble_selection import EnsembleSelector
from classwise.runtime.pool import n_threads
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import Stopped, clock, compile_seconds, scope

# The search ends once this many candidates together have cut the loss by less than this share.
_PATIENCE, _LEAST_GAIN = 12, 0.001
# A family that the ensemble does not use is dropped if its loss is this many times the best.
_HOPELESS = 1.6
_SMALL_LOSS = 0.01  # Ratios of losses far below this are noise.
_COLD_SECONDS = 1.5  # After this much compiling, the other families will need theirs too.


@dataclass
class Search:
    """The state of a search, and in the end its result.

    `setbacks` has a status and a reason for each family that has no entry. `reserve` gives the
    seconds that must be left for the work after the search, given each entry's weight.
    """

    problem: Problem
    execute: Executor
    deadline: float
    reserve: Callable[[list[CVResult], np.ndarray], float]
    entries: list[CVResult] = field(default_factory=list)
    setbacks: dict[str, tuple[str, str]] = field(default_factory=dict)
    ablation: tuple[CVResult, CVResult] | None = (
        None  # One candidate with and without strong columns.
    )
    limit_reached: bool = False
    interrupted: bool = False

    def __post_init__(self) -> None:
        self.selector = EnsembleSelector(self.problem.truth)
        self._weights = np.zeros(0)
        self._losses: list[float] = []
        self._slowness: dict[str, float] = {}  # Each family's measured time over its estimate.

    def run(
        self, portfolio: Portfolio, strong: tuple[int, ...], progress: Progress, ahead: int = 0
    ) -> None:
        """Work through the portfolio. Ctrl-C ends the search, and keeps what has finished."""
        self._ahead = Lookahead(self._validate, ahead)
        try:
            with closing(self._ahead):
                self._try_each(portfolio.quick, progress)
                if strong and self.entries:
                    self._ablate(strong)
                self._refine(portfolio.later(self.entries), progress)
        except KeyboardInterrupt:
            if not self.entries:
                raise
            self.interrupted = True
            self.selector = EnsembleSelector.of(
                self.problem.truth, [e.predictions.proba for e in self.entries]
            )
            for candidate in portfolio.quick:
                self.setbacks.setdefault(candidate.family, ("skipped", "the run was interrupted"))
        finally:
            self.problem.cache.clear()

    def _try_each(self, quick: list[Candidate], progress: Progress) -> None:
        cold_from = compile_seconds() + _COLD_SECONDS
        for done, candidate in enumerate(quick):
            if compile_seconds() > cold_from:
                rehearse(self.problem, quick[done:], progress)
                cold_from = np.inf
            progress(f"Trying {candidate.name}", done, len(quick))
            self._expect(quick[done:])
            self._add(self._try(candidate))

    def _refine(self, later: list[Candidate], progress: Progress) -> None:
        waiting, n_quick = dict(enumerate(later)), len(self.entries)
        while waiting and not self._has_stalled(n_quick):
            order = sorted(waiting, key=lambda i: (i + 2) * self._lag(waiting[i].family) ** 4)
            self._expect(waiting[i] for i in order if self._lag(waiting[i].family) <= _HOPELESS)
            candidate = waiting.pop(order[0])
            if self._lag(candidate.family) <= _HOPELESS:
                progress(f"Refining {candidate.name}", len(later) - len(waiting) - 1, len(later))
                self._add(self._try(candidate))

    def _expect(self, candidates: Iterable[Candidate]) -> None:
        # The first model has no deadline, so nothing may take the workers from it.
        if self.entries and not self.limit_reached:
            self._ahead.expect(candidates)

    def _validate(self, candidate: Candidate) -> CVResult:
        return cross_validate(self.problem, candidate, self.execute)

    def _try(self, candidate: Candidate) -> CVResult | None:
        n_folds, family = len(self.problem.validation.folds), candidate.family
        expected = candidate.seconds * max(1.0, n_folds / n_threads())
        # Until one model has finished, the limit does not apply.
        end = self.deadline - self.reserve(self.entries, self._weights) if self.entries else np.inf
        start = clock()
        try:
            too_slow = start + expected * self._slowness.get(family, 0.5) > end
            if too_slow and not self._ahead.has_started(candidate):
                raise Stopped
            with scope(end):
                entry = self._ahead.take(candidate)
        except Stopped:
            self.limit_reached = True
            self.setbacks[family] = ("timed_out", "it did not fit in the time limit")
        except TrialError as error:
            self.setbacks[family] = ("failed", str(error))
        else:
            self._slowness[family] = min(2.0, (clock() - start) / max(expected, 0.05))
            return entry
        return None

    def _add(self, entry: CVResult | None) -> None:
        if entry is None:
            return
        self.entries.append(entry)
        self.selector.add(entry.predictions.proba)
        self._weights, loss = self.selector.select()
        self._losses.append(loss)

    def _ablate(self, strong: tuple[int, ...]) -> None:
        # A streamed model has learned the strong columns already.
        best = min(self.entries, key=lambda e: (e.candidate.streamed_rows, e.predictions.loss))
        view = replace(best.candidate.view, without=strong)
        if without := self._try(replace(best.candidate, view=view)):
            self.ablation = best, without

    def _lag(self, family: str) -> float:
        """Return the family's best loss over the best of all; little if the ensemble uses it."""
        own = [i for i, entry in enumerate(self.entries) if entry.member.family == family]
        losses = np.array([entry.predictions.loss for entry in self.entries]) + _SMALL_LOSS
        lag = float(losses[own].min() / losses.min())
        return min(lag, 1.05) if self._weights[own].any() else lag

    def _has_stalled(self, n_quick: int) -> bool:
        if len(self._losses) < n_quick + _PATIENCE:
            return False
        return self._losses[-1] > self._losses[-1 - _PATIENCE] * (1 - _LEAST_GAIN)
