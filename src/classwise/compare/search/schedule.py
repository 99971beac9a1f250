"""The order in which candidates are tried, and when the search stops.

Every family gets one quick candidate, so that the leaderboard is whole. The rest of the portfolio
follows in its order, with weak families delayed or dropped, until the planned work is done or the
ensemble's loss stops falling (early stopping with patience). Those rules read only the losses and
the estimated costs, so they repeat. The deadline can only make a candidate smaller or cut it out,
and the result then says so.

Families that can only be ranked, since they store rows, stay out of the ensemble and go last.
"""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from classwise.compare.budget import refit_seconds
from classwise.compare.memory.gate import MemoryGate
from classwise.compare.search.lookahead import Lookahead
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.precompile import COMPILERS_BYTES, precompile
from classwise.compare.trials.cross_validation import CVResult, cross_validate
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Executor, TrialError, ignore_convergence
from classwise.compare.validation.ensemble_selection import EnsembleSelector
from classwise.errors import InputError
from classwise.runtime.pool import n_threads
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import Stopped, clock, compile_seconds, scope

# The search ends once the budget's patience of candidates has cut the loss by less than this share.
_MIN_GAIN = 0.001
# So many later candidates are tried whatever the budget, so that a short limit is used in full.
_MIN_LATER = 10
# A family that the ensemble does not use is dropped if its loss is this many times the best.
_MAX_LOSS_RATIO = 1.6
_MEMBER_LOSS_RATIO = 1.05  # A family that the ensemble uses counts as at most this far behind.
_SMALL_LOSS = 0.01  # Ratios of losses far below this are noise.
# A family's measured time over its estimate. One not yet timed gets a chance, and one stall of the
# machine must not rule a family out.
_FIRST_TIME_RATIO, _MAX_TIME_RATIO = 0.5, 3.0
_COLD_CACHE_SECONDS = 1.5  # After this much compiling, the other families will need theirs too.


@dataclass
class Search:
    """The state of a search, and in the end its result.

    `failures` has a status and a reason for each family with no finished candidate. `end` is the
    clock's reading by which the search and the refit after it must be done.
    """

    problem: Problem
    execute: Executor
    end: float
    memory: MemoryGate | None = None
    results: list[CVResult] = field(default_factory=list)
    ranked_only_results: list[CVResult] = field(default_factory=list)
    failures: dict[str, tuple[str, str]] = field(default_factory=dict)
    # The best quick candidate with and without the suspected leaks.
    ablation: tuple[CVResult, CVResult] | None = None
    limit_reached: bool = False
    interrupted: bool = False

    def __post_init__(self) -> None:
        self._selector = EnsembleSelector(self.problem.truth)
        self._weights = np.zeros(0)
        self._losses: list[float] = []
        self._n_later, self._work = 0, 0.0  # The core-seconds so far, by the estimates.
        self._time_ratio: dict[str, float] = {}  # Each family's measured time over its estimate.

    @property
    def all_results(self) -> list[CVResult]:
        """The `results`, which can be chosen or blended, and those that can only be ranked."""
        return self.results + self.ranked_only_results

    def run(
        self, portfolio: Portfolio, suspects: tuple[str, ...], progress: Progress, lookahead: int
    ) -> None:
        """Work through the portfolio. Ctrl-C ends the search, and keeps what has finished.

        `lookahead` candidates may run at once. The `suspects`, columns that nearly give the label
        away, are also left out once, as an ablation.
        """
        self.failures |= {family: ("skipped", why) for family, why in portfolio.skipped.items()}
        self._ranked_only, self._preferred = portfolio.ranked_only, portfolio.preferred
        self._max_work, self._patience = portfolio.max_seconds, portfolio.patience
        self._smaller = portfolio.smaller
        self._lookahead = Lookahead(self._validate, lookahead)
        try:
            with ignore_convergence(), closing(self._lookahead):
                self._try_quick(portfolio.quick, progress)
                if suspects and self.results:
                    self._ablate(suspects)
                later = portfolio.later(self.all_results)
                last = [one for one in later if one.family in self._ranked_only]
                self._refine([one for one in later if one not in last], progress)
                self._refine(last, progress)
        except KeyboardInterrupt:
            if not self.results:
                raise
            self.interrupted = True
            for candidate in portfolio.quick:
                self.failures.setdefault(candidate.family, ("skipped", "the run was interrupted"))
        finally:
            self.problem.cache.clear()
        if not self.results:
            failures = self.failures.items()
            reasons = "; ".join(f"{name} {status}: {why}" for name, (status, why) in failures)
            raise InputError(f"No model could be trained ({reasons}). Choose others with --models.")

    def _try_quick(self, quick: list[Candidate], progress: Progress) -> None:
        precompile_at = compile_seconds() + _COLD_CACHE_SECONDS
        for done, candidate in enumerate(quick):
            if compile_seconds() > precompile_at:
                if not self.memory or self.memory.budget.free() > COMPILERS_BYTES:
                    precompile(self.problem, quick[done:], progress)
                precompile_at = np.inf
            progress(f"Trying {candidate.name}", done, len(quick))
            self._prefetch(quick[done:])
            self._add(self._try(candidate))

    def _refine(self, later: list[Candidate], progress: Progress) -> None:
        waiting = dict(enumerate(later))
        n_quick = len(self.results)
        while waiting and not self._has_stalled(n_quick):
            by_family = {name: self._loss_ratio(name) for name in {one.family for one in later}}
            ratios = {i: by_family[candidate.family] for i, candidate in waiting.items()}
            # A family whose loss is a fifth above the best waits about twice as long.
            order = sorted(waiting, key=lambda i: (i + 2) * ratios[i] ** 4)
            self._prefetch(waiting[i] for i in order if ratios[i] <= _MAX_LOSS_RATIO)
            candidate = waiting.pop(order[0])
            if ratios[order[0]] <= _MAX_LOSS_RATIO and self._is_affordable(candidate):
                self._n_later += 1
                candidate = self._within_deadline(candidate)
                progress(f"Refining {candidate.name}", len(later) - len(waiting) - 1, len(later))
                self._add(self._try(candidate))

    def _is_affordable(self, candidate: Candidate) -> bool:
        work = self._work + candidate.seconds * len(self.problem.validation.folds)
        return self._n_later < _MIN_LATER or work <= self._max_work

    def _within_deadline(self, candidate: Candidate) -> Candidate:
        """Return the candidate, or a smaller form of it if only that can finish in time."""
        end = self._trials_end()
        if self._can_finish(candidate, end):
            return candidate
        self.limit_reached = True
        in_time = (one for one in self._smaller(candidate) if self._can_finish(one, end))
        return next(in_time, candidate)

    def _trials_end(self) -> float:
        """Return when trials must end. Until one model has finished, the limit does not apply."""
        if not self.results:
            return np.inf
        return self.end - refit_seconds(self.problem, self.results, self._weights)

    def _expected_seconds(self, candidate: Candidate) -> float:
        return candidate.seconds * max(1.0, len(self.problem.validation.folds) / n_threads())

    def _can_finish(self, candidate: Candidate, end: float) -> bool:
        ratio = self._time_ratio.get(candidate.family, _FIRST_TIME_RATIO)
        finish = clock() + ratio * self._expected_seconds(candidate)
        return finish <= end or self._lookahead.has_started(candidate)

    def _prefetch(self, candidates: Iterable[Candidate]) -> None:
        # The first model has no deadline, so nothing may take the workers from it.
        if self.results and not self.limit_reached:
            self._lookahead.prefetch(candidates)

    def _validate(self, candidate: Candidate) -> CVResult:
        if self.memory:
            candidate = self.memory.admit(candidate)
        return cross_validate(self.problem, candidate, self.execute)

    def _try(self, candidate: Candidate) -> CVResult | None:
        family = candidate.family
        self._work += candidate.seconds * len(self.problem.validation.folds)
        start, end = clock(), self._trials_end()
        try:
            if not self._can_finish(candidate, end):
                raise Stopped
            with scope(end):
                result = self._lookahead.take(candidate)
        except Stopped:
            self.limit_reached = True
            self.failures[family] = ("timed_out", "a higher --time-limit would reach it")
        except TrialError as error:
            self.failures[family] = (error.status, str(error))
        else:
            ratio = (clock() - start) / max(self._expected_seconds(candidate), 0.05)
            self._time_ratio[family] = min(ratio, _MAX_TIME_RATIO)
            return result
        return None

    def _add(self, result: CVResult | None) -> None:
        if result is None:
            return
        if result.member.family in self._ranked_only:
            self.ranked_only_results.append(result)
            return
        self.results.append(result)
        self._selector.add(result.predictions.proba)
        self._weights, loss = self._selector.select()
        self._losses.append(loss)

    def _ablate(self, suspects: tuple[str, ...]) -> None:
        # A streamed model has learned the suspected leaks already.
        best = min(self.results, key=lambda e: (e.candidate.streamed_rows, e.predictions.loss))
        columns = tuple(map(self.problem.table.layout.names.index, suspects))
        view = replace(best.candidate.view, without=columns)
        if without := self._try(replace(best.candidate, view=view)):
            self.ablation = best, without

    def _loss_ratio(self, family: str) -> float:
        """Return the family's best loss over the best of all, capped if the ensemble uses it."""
        if family in self._preferred:
            return 1.0
        is_own = np.array([result.member.family == family for result in self.all_results])
        losses = np.array([result.predictions.loss for result in self.all_results]) + _SMALL_LOSS
        ratio = float(losses[is_own].min() / losses.min())
        is_member = self._weights[is_own[: len(self.results)]].any()
        return min(ratio, _MEMBER_LOSS_RATIO) if is_member else ratio

    def _has_stalled(self, n_quick: int) -> bool:
        if len(self._losses) < n_quick + self._patience:
            return False
        return self._losses[-1] > self._losses[-1 - self._patience] * (1 - _MIN_GAIN)
