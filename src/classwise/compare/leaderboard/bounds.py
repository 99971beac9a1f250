"""Keeping the saved model small and quick: which members stay, and how many fits of each.

A bound that the user gave is kept whatever it costs. The default bound, and the aim for one row's
time, give way where they would cost too much log loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from classwise.compare.leaderboard.latency import row_seconds
from classwise.compare.leaderboard.pruning import Pruner
from classwise.compare.leaderboard.rounding import with_rounded_leaves
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem
from classwise.compare.validation.calibrate import Calibrated
from classwise.compare.validation.ensemble_selection import EnsembleSelector, blend
from classwise.model.file import estimated_size
from classwise.runtime.pool import parallel_map

_DEFAULT_BYTES, _SMALL_TABLE_BYTES, _SMALL_TABLE_ROWS = 10_000_000, 2_000_000, 2_000
_ROW_SECONDS = 350e-6  # The rest of a millisecond is for reading the row, and for a server.
# The shares of the log loss that may go to the default size, to the time, and to neither.
SIZE_TOLERANCE, _TIME_TOLERANCE, _NEGLIGIBLE = 0.03, 0.01, 0.002
_REFERENCE_BYTES, _REFERENCE_BYTES_PER_CLASS = 1_000, 30


class Selection(NamedTuple):
    """An ensemble's members, heaviest first, and more, under the names of `RankedModel`."""

    cv_results: tuple[CVResult, ...]
    weights: np.ndarray
    predictions: Calibrated
    n_fits: tuple[int, ...]
    pruning_cost: float


@dataclass(frozen=True, eq=False)
class Bounds:
    """The most that the model file may take, the `room` of its pipelines, and their `seconds`.

    `is_strict` is whether the user gave the bound, and `skips_large` whether a candidate that does
    not fit in it alone is left out.
    """

    problem: Problem
    max_bytes: float
    room: float
    seconds: float
    is_strict: bool
    skips_large: bool
    _sizes: dict[CVResult, int] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: Problem, max_size: float | None, others: Sequence[Any]) -> "Bounds":
        """Return the bounds for a file that holds the `others` records beside its ensemble.

        A `max_size` above the default allows more time too, in proportion.
        """
        default = _SMALL_TABLE_BYTES if len(problem.y) < _SMALL_TABLE_ROWS else _DEFAULT_BYTES
        max_bytes = max_size or default
        reference = _REFERENCE_BYTES + _REFERENCE_BYTES_PER_CLASS * sum(problem.n_classes)
        room = max_bytes - estimated_size(others) - reference
        seconds = _ROW_SECONDS * max(1, max_bytes / default)
        is_strict = max_size not in (None, math.inf)
        return cls(problem, max_bytes, room, seconds, is_strict, skips_large=is_strict)

    def sizes(self, results: Sequence[CVResult]) -> np.ndarray:
        """Return about how many bytes of the file one fit of each takes."""
        if self.room == math.inf:
            return np.ones(len(results))
        unknown = [one for one in results if one not in self._sizes]
        self._sizes.update(zip(unknown, parallel_map(self._measure, unknown), strict=True))
        return np.array([self._sizes[one] for one in results], float)

    def _measure(self, result: CVResult) -> int:
        pipeline = result.final or result.member.pipelines[-1]
        if not all(hasattr(head.predictor, "record_tag") for head in pipeline.heads):
            return 1  # A user's own classifier is never in a file.
        n_rows = len(self.problem.y)
        growth = 1 if result.final else n_rows / len(self.problem.validation.folds[-1].train)
        return round(estimated_size(with_rounded_leaves(pipeline)) * growth)

    def admitted(self, results: list[CVResult]) -> list[CVResult]:
        """Return the results that may be chosen or blended. The smallest always may."""
        if not self.skips_large:
            return results
        sizes = self.sizes(results)
        largest = max(self.room, sizes.min())
        return [one for one, size in zip(results, sizes, strict=True) if size <= largest]

    def n_folds_kept(self, result: CVResult) -> int:
        """Return how many fold models stand for a single model whose refit is skipped."""
        n_folds = len(result.member.pipelines)
        if not self.is_strict:
            return n_folds
        return int(np.clip(self.room // self.sizes([result])[0], 1, n_folds))

    def select(self, results: list[CVResult]) -> Selection:
        """Select an ensemble, prune it to the bounds, and spend what is left on fold models."""
        truth = self.problem.truth
        probas = [result.predictions.proba for result in results]
        by_part = EnsembleSelector(truth, probas).weights_by_part()
        used = np.flatnonzero(by_part.any(axis=0))
        results, probas = [results[i] for i in used], [probas[i] for i in used]
        by_part = by_part[:, used]
        seconds = [row_seconds(one.final or one.member.pipelines[-1]) for one in results]
        # What one fit of each takes, as shares of the room and of the time.
        costs = np.array(
            [self.sizes(results) / max(self.room, 1), np.divide(seconds, self.seconds)]
        )
        rise = 0.0
        if self.room < math.inf:
            pruner = Pruner(truth, probas, by_part.mean(axis=0))
            pruned = self._prune(pruner, costs)
            kept, rise = pruned > 0, pruner.distance(pruned)
            # Each part's own weights are pruned, so that its predictions stay cross-fitted.
            by_part = np.array([pruner.project(weights, kept) for weights in by_part])
        weights, predictions = blend(truth, probas, by_part)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        members = tuple(results[i] for i in order)
        n_fits = self._allocate(members, weights[order], costs[:, order])
        return Selection(members, weights[order], predictions, n_fits, rise)

    def _prune(self, pruner: Pruner, costs: np.ndarray) -> np.ndarray:
        """Return the weights of the largest ensemble within the bounds that may be kept."""
        # A bound counts for as much as the whole ensemble exceeds it.
        path = list(pruner.path(costs.sum(axis=1).clip(max=10) @ costs))
        rises = np.array([pruner.distance(weights) for weights in path])
        is_small, is_quick = costs @ (np.array(path) > 0).T <= 1
        is_small &= self.is_strict | (rises <= SIZE_TOLERANCE)
        is_quick &= rises <= _TIME_TOLERANCE
        quick = is_quick.argmax() if is_quick.any() else np.count_nonzero(rises[1:] <= _NEGLIGIBLE)
        return path[max(quick, is_small.argmax())]

    def _allocate(
        self, members: Sequence[CVResult], weights: np.ndarray, costs: np.ndarray
    ) -> tuple[int, ...]:
        """Give each member one fit, and then add those that remove most variance for their cost."""
        most = np.array([self._most_fits(one) for one in members])
        counts = np.ones(len(members), int)
        while True:
            fits = (counts < most) & (costs <= 1 - (costs @ counts)[:, None]).all(axis=0)
            if not fits.any():
                return tuple(counts.tolist())
            gains = weights**2 / (counts * (counts + 1)) / (costs.max(axis=0) + 1e-12)
            counts[np.where(fits, gains, -1).argmax()] += 1

    def _most_fits(self, result: CVResult) -> int:
        """One refit on all rows does as well as all the fold models, unless each saw a sample."""
        is_sampled = result.candidate.view.max_rows is not None
        if result.final or not self.problem.validation.bagged:
            return 1
        return len(result.member.pipelines) if is_sampled or self.room == math.inf else 1
