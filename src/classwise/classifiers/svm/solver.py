"""The dual of one two-class problem, solved by decomposition (Joachims, 1999; Wen et al., 2018).

Each outer iteration selects a `working_set` of some hundred rows. `smo` optimises it on its own
small kernel matrix, and one matrix product updates every row's gradient. Once most rows have
settled at a bound, the rest are solved as a problem of their own (shrinking). The solver ends only
when the KKT gap over *all* rows, in float64, is below `tol`.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from classwise.classifiers.svm.cache import COSTLY
from classwise.classifiers.svm.gram import subtract_rows
from classwise.classifiers.svm.matrix import KernelMatrix, kernel_matrix
from classwise.classifiers.svm.platt import MAX_SLOPE, fit_slope
from classwise.classifiers.svm.points import KernelPoints, PrecomputedPoints
from classwise.classifiers.svm.smo import DualProblem, optimise
from classwise.classifiers.svm.working_set import next_working_set
from classwise.runtime.stopping import checkpoint

_STEPS_PER_CALL = 20_000
_STEPS_PER_ROW = 8  # Of a working set; past that, a fresh set gains more.
_LOCAL_GAP = 0.05  # A working set is solved to this fraction of the whole gap.
_TOL_MARGIN = 0.9  # Of `tol`, for the rounding in a working set.
_SHRINK_BELOW = 0.5
_SMALL_PROBLEM = 3000
_FULL_GRAM_WORK = 1 << 26


@dataclass(frozen=True)
class SolverOptions:
    tol: float
    max_iter: int | None  # None ends only a problem that is too badly scaled to be solved.
    shrinking: bool
    cache_bytes: float
    span: float  # See `platt`.


@dataclass(frozen=True)
class BinarySolution:
    beta: np.ndarray
    intercept: float
    slope: float  # Of the log-odds over the margin.
    n_iter: int
    converged: bool


def solve(
    points: KernelPoints, signs: np.ndarray, bounds: np.ndarray, options: SolverOptions
) -> BinarySolution:
    """Return the coefficients, each of its row's sign and at most its bound in size."""
    low, high = np.minimum(signs * bounds, 0), np.maximum(signs * bounds, 0)
    dual = DualProblem(np.zeros(len(signs)), signs.copy(), low, high)
    if abs(balance := signs.sum()) == len(signs):  # A class has no row of any weight.
        return BinarySolution(dual.beta, float(np.sign(balance)), MAX_SLOPE, 0, True)
    max_iter = max(10**7, 1000 * len(signs)) if options.max_iter is None else options.max_iter
    n_iter = _decompose(points, dual, options, options.cache_bytes, max_iter)
    status = dual.kkt_status()
    converged = status.gap < options.tol
    could_not_step = max_iter > 0 and n_iter == 0 and not converged
    if could_not_step or not math.isfinite(status.intercept):
        raise ValueError(
            "The dual coefficients or intercepts are not finite. "
            "The input data may contain large values, and need to be scaled."
        )
    slope = fit_slope(dual.gradient, status.intercept, dual.beta, signs, options.span)
    return BinarySolution(dual.beta, status.intercept, slope, n_iter, converged)


def _decompose(
    points: KernelPoints, dual: DualProblem, options: SolverOptions, n_bytes: float, max_iter: int
) -> int:
    """Close the gap of `dual` in at most `max_iter` steps, and return their number."""
    n_samples = len(points)
    size = 384 if n_samples < 30_000 else 512
    if n_samples <= _SMALL_PROBLEM:
        size = 256
    # With more columns than rows, nearly every row is a support vector, and is needed anyway.
    affordable = math.isqrt(_FULL_GRAM_WORK // points.cost)
    if n_samples <= max(2 * size, min(points.cost, 2048), affordable):
        return _solve_full_gram(points, dual, options, max_iter)
    # A shrunken problem recomputes its kernel, which costs more than reading a few cached rows.
    shrinking = options.shrinking and (n_samples > _SMALL_PROBLEM or points.cost <= COSTLY)
    n_bytes = n_bytes / 2 if shrinking else n_bytes  # The other half is for the shrunken problem.
    matrix = kernel_matrix(points, dual.gradient, n_bytes, size)
    loop = _OuterLoop(matrix, dual, size, options.tol, max_iter, shrinking)
    matrix.run(loop.run)
    while loop.can_shrink:
        part, budget = dual.take(loop.working), max_iter - loop.n_iter
        loop.n_iter += _decompose(points.take(loop.working), part, options, n_bytes, budget)
        matrix.run(partial(loop.run, part))
    return loop.n_iter


class _OuterLoop:
    """The outer iterations of one problem. They pause while a shrunken one uses the threads."""

    def __init__(
        self,
        matrix: KernelMatrix,
        dual: DualProblem,
        size: int,
        tol: float,
        max_iter: int,
        shrinking: bool,
    ) -> None:
        self.matrix, self.dual, self.size = matrix, dual, size
        self.tol, self.max_iter = tol, max_iter
        self.shrink_threshold = _SHRINK_BELOW * len(dual.beta) if shrinking else 0
        self.n_iter, self.working, self.can_shrink = 0, np.zeros(0, np.intp), False

    def run(self, part: DualProblem | None = None) -> None:
        """Merge any solved `part`, and iterate until the end or until the problem can shrink."""
        self.can_shrink = False
        while (part is None or self._merge(part)) and self.n_iter < self.max_iter:
            status = self.dual.kkt_status()
            if not status.gap >= self.tol:  # Converged, or NaN.
                return
            active = status.active()
            if np.count_nonzero(active) < self.shrink_threshold:
                self.working, self.can_shrink = np.flatnonzero(active), True
                return
            self.working = next_working_set(status, self.working, self.size)
            part = self.dual.take(self.working)
            tol = max(_TOL_MARGIN * self.tol, _LOCAL_GAP * status.gap)
            budget = min(_STEPS_PER_ROW * self.size, self.max_iter - self.n_iter)
            self.n_iter += optimise(self.matrix.gram(self.working), part, tol, budget)

    def _merge(self, part: DualProblem) -> bool:
        """Return whether any row moved. If none did, rounding hides what is left of the gap."""
        steps, moved = self.dual.merge(part, self.working)
        self.matrix.subtract(steps, moved)
        return bool(moved.size)


def _solve_full_gram(
    points: KernelPoints, dual: DualProblem, options: SolverOptions, max_iter: int
) -> int:
    """Like `_decompose`, for a problem small enough to compute its whole kernel matrix."""
    gram = block = points.gram()
    working = np.arange(len(points))
    n_iter, budget = 0, _STEPS_PER_ROW * len(points)
    while n_iter < max_iter:
        checkpoint()
        part = dual.take(working)
        n_iter += optimise(block, part, _TOL_MARGIN * options.tol, min(budget, max_iter - n_iter))
        steps, moved = dual.merge(part, working)
        subtract_rows(gram, moved, steps, dual.gradient, 0)
        status = dual.kkt_status()
        if not (moved.size and status.gap >= options.tol):
            break
        budget = min(2 * budget, _STEPS_PER_CALL)
        if options.shrinking:
            working = np.flatnonzero(status.active())
            block = PrecomputedPoints(gram, working, gram.dtype).gram()
    return n_iter
