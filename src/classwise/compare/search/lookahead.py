"""Speculative execution: starting candidates early, so that more workers than folds are busy.

The search still takes its candidates one at a time, by its own rules. It only finds some of them
under way, or done. A result is a pure function of its candidate, so the outcome is the same.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import islice

from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.trial import Candidate
from classwise.runtime.interrupts import uninterrupted
from classwise.runtime.stopping import Scope, ends_within, scope

Validate = Callable[[Candidate], CVResult]


class Lookahead:
    """Cross-validates up to `depth` candidates at once, each waiting in a thread of its own."""

    def __init__(self, validate: Validate, depth: int) -> None:
        self._validate, self._depth = validate, depth
        self._started: dict[Candidate, tuple[Future[CVResult], Scope]] = {}

    def prefetch(self, candidates: Iterable[Candidate]) -> None:
        """Start the first of these, which are the likeliest to be asked for next."""
        for candidate in islice(candidates, self._depth):
            if candidate not in self._started:
                thread = ThreadPoolExecutor(1, "classwise-ahead")
                with uninterrupted(), scope() as cancellation:  # Or `close` might not find it.
                    future = thread.submit(copy_context().run, self._validate, candidate)
                    self._started[candidate] = future, cancellation
                thread.shutdown(wait=False)

    def has_started(self, candidate: Candidate) -> bool:
        return candidate in self._started

    def take(self, candidate: Candidate) -> CVResult:
        """Return a candidate's result, whether or not it was prefetched."""
        if candidate not in self._started:
            return self._validate(candidate)
        ends_within(self._started[candidate][0])
        return self._started.pop(candidate)[0].result()

    def close(self) -> None:
        """Cancel whatever was not taken, and wait until it has stopped."""
        with uninterrupted():
            for _, cancellation in self._started.values():
                cancellation.cancel()
            wait([future for future, _ in self._started.values()])
            self._started.clear()
