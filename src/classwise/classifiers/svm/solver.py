"""The dual of one two-class problem, solved by decomposition.

Each round takes a `working_set` of some hundred rows. `smo` optimises it on its own small kernel
matrix, and one matrix product brings the change to every row's gradient. Once most rows have
settled at a bound, the rest are solved as a problem of their own (shrinking). The solver ends only
when the gap over *all* rows, in float64, is below `tol`.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from classwise.classifiers.svm.cache import DEAR
from classwise.classifiers.svm.gram import subtract_rows
from classwise.classifiers.svm.matrix import KernelMatrix, kernel_matrix
from classwise.classifiers.svm.points import GivenPoints, Points
from classwise.classifiers.svm.slopes import MOST_SLOPE, pair_slope
from classwise.classifiers.svm.smo import Dual, optimise
from classwise.classifiers.svm.working_set import next_working_set
from classwise.runtime.stopping import checkpoint

_STEPS_A_CALL = 20_000
_STEPS_A_ROW = 8  # Of a working set; past that, a fresh set gains more.
_LOCAL_GAP = 0.05  # The part of the gap that a working set leaves.
_ROOM = 0.9  # Of `tol`, for the rounding in a working set.
_SHRINK_BELOW = 0.5
_FEW = 3000
_WHOLE_WORK = 1 << 26


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int | None  # None ends only a problem that is too badly scaled to be solved.
    shrinking: bool
    cache_bytes: float
    span: float  # See `slopes`.


@dataclass(frozen=True)
class Solution:
    beta: np.ndarray
    intercept: float
    slope: float  # Of the log-odds over the margin.
    n_iter: int
    converged: bool


def solve(points: Points, signs: np.ndarray, bounds: np.ndarray, settings: Settings) -> Solution:
    """Return the coefficients, each of its row's sign and at most its bound in size."""
    limits = signs * bounds
    dual = Dual(np.zeros(len(signs)), signs.copy(), np.minimum(limits, 0), np.maximum(limits, 0))
    if abs(balance := signs.sum()) == len(signs):  # A class has no row of any weight.
        return Solution(dual.beta, float(np.sign(balance)), MOST_SLOPE, 0, True)
    max_iter = max(10**7, 1000 * len(signs)) if settings.max_iter is None else settings.max_iter
    n_iter = _descend(points, dual, settings, settings.cache_bytes, max_iter)
    survey = dual.survey()
    converged = survey.gap < settings.tol
    if not math.isfinite(survey.intercept) or (max_iter and not n_iter and not converged):
        raise ValueError(
            "The dual coefficients or intercepts are not finite. "
            "The input data may contain large values, and need to be scaled."
        )
    slope = pair_slope(dual.gradient, survey.intercept, dual.beta, signs, settings.span)
    return Solution(dual.beta, survey.intercept, slope, n_iter, converged)


def _descend(points: Points, dual: Dual, settings: Settings, n_bytes: float, max_iter: int) -> int:
    """Close the gap of `dual` in at most `max_iter` steps, and return their number."""
    n_samples = len(points)
    size = 256 if n_samples <= _FEW else 384 if n_samples < 30_000 else 512
    # With more columns than rows, nearly every row is a support vector, and is needed anyway.
    if n_samples <= max(2 * size, min(points.cost, 2048), math.isqrt(_WHOLE_WORK // points.cost)):
        return _descend_whole(points, dual, settings, max_iter)
    # A shrunken problem computes its kernel afresh, which costs more than reading a few kept rows.
    shrinking = settings.shrinking and (n_samples > _FEW or points.cost <= DEAR)
    n_bytes /= 1 + shrinking  # The other half is for the shrunken problem.
    matrix = kernel_matrix(points, dual.gradient, n_bytes, size)
    rounds = _Rounds(matrix, dual, size, settings.tol, max_iter, shrinking)
    matrix.run(rounds.go_on)
    while rounds.can_shrink:
        part, most = dual.take(rounds.working), max_iter - rounds.n_iter
        rounds.n_iter += _descend(points.take(rounds.working), part, settings, n_bytes, most)
        matrix.run(partial(rounds.go_on, part))
    return rounds.n_iter


class _Rounds:
    """The rounds of one problem. They pause for a shrunken one, which needs the threads."""

    def __init__(
        self,
        matrix: KernelMatrix,
        dual: Dual,
        size: int,
        tol: float,
        max_iter: int,
        shrinking: bool,
    ) -> None:
        self.matrix, self.dual, self.size, self.tol = matrix, dual, size, tol
        self.max_iter, self.fewest_unsettled = max_iter, shrinking * _SHRINK_BELOW * len(dual.beta)
        self.n_iter, self.working, self.can_shrink = 0, np.zeros(0, np.intp), False

    def go_on(self, part: Dual | None = None) -> None:
        """Adopt any `part` for the `working` rows; stop at the end, or when they can shrink."""
        self.can_shrink = False
        while (part is None or self._adopt(part)) and self.n_iter < self.max_iter:
            if not (survey := self.dual.survey()).gap >= self.tol:
                return
            if np.count_nonzero(unsettled := survey.unsettled()) < self.fewest_unsettled:
                self.working, self.can_shrink = np.flatnonzero(unsettled), True
                return
            self.working = next_working_set(survey, self.working, self.size)
            part, tol = self.dual.take(self.working), max(_ROOM * self.tol, _LOCAL_GAP * survey.gap)
            most = min(_STEPS_A_ROW * self.size, self.max_iter - self.n_iter)
            self.n_iter += optimise(self.matrix.gram(self.working), part, tol, most)

    def _adopt(self, part: Dual) -> bool:
        """Return whether any row moved. If none did, rounding hides what is left of the gap."""
        steps, moved = self.dual.adopt(part, self.working)
        self.matrix.subtract(steps, moved)
        return bool(moved.size)


def _descend_whole(points: Points, dual: Dual, settings: Settings, max_iter: int) -> int:
    """Like `_descend`, for a problem so small that its whole kernel matrix is computed at once."""
    gram = block = points.gram()
    working, n_iter, most = np.arange(len(points)), 0, _STEPS_A_ROW * len(points)
    while n_iter < max_iter:
        checkpoint()
        part = dual.take(working)
        n_iter += optimise(block, part, _ROOM * settings.tol, min(most, max_iter - n_iter))
        steps, moved = dual.adopt(part, working)
        subtract_rows(gram, moved, steps, dual.gradient, 0)
        if not (moved.size and (survey := dual.survey()).gap >= settings.tol):
            break
        most = min(2 * most, _STEPS_A_CALL)
        if settings.shrinking:
            working = np.flatnonzero(survey.unsettled())
            block = GivenPoints(gram, working, gram.dtype).gram()
    return n_iter
