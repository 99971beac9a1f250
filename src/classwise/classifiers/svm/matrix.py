"""The two products of a round: the working set's kernel matrix, and the gradient's update.

With dear values a product takes milliseconds, and the pool shares it. With cheap ones it can be
done before a sleeping thread has woken. So a team stays in a kernel for all the rounds, and the
leader copies each product's operands to arrays that the helpers already hold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from classwise.classifiers.svm.cache import DEAR, READ_COST, Batch, RowCache
from classwise.classifiers.svm.gram import KernelFunction, fill_dense, subtract_rows, transpose
from classwise.classifiers.svm.points import DensePoints, Points
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.scalar import atomic_load, atomic_swap_if
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import TILE_WIDTH, aligned_empty
from classwise.runtime.workers import claim, finish, new_task_slots, post, run_workers

_LARGEST_BATCH = 1020
_WORK_A_CALL = 1 << 34
_ROWS_A_MEMBER = 2500
_PRODUCTS_A_CALL = 32
_LEAST_RUN = 128
_GRAM, _UPDATE = range(2)
_NEXT_COLUMN = 16  # of the plan, in a cache line of its own


class KernelMatrix:
    """The kernel matrix of some points, as their dual problem and its `gradient` need it."""

    def __init__(self, points: Points, gradient: np.ndarray, n_bytes: float) -> None:
        self.points, self.gradient, self.cache = points, gradient, RowCache(points, n_bytes)
        self.batch_size = _LARGEST_BATCH

    def run(self, rounds: Callable[[], None]) -> None:
        """Call `rounds`, which asks for the products."""
        rounds()

    def gram(self, rows: np.ndarray) -> np.ndarray:
        """Return `K[rows, rows]`, padded. It lasts until the next call."""
        return self.points.take(rows).gram()

    def subtract(self, steps: np.ndarray, rows: np.ndarray) -> None:
        """Subtract `steps @ K[rows]` from the gradient."""
        for batch in self.cache.batches(steps, rows, self.batch_size):
            checkpoint()
            self._subtract(batch)

    def _subtract(self, batch: Batch) -> None:
        points, values, new = self.points, self.cache.values, self.points.take(batch.new)
        points.prepare(new)

        def update(start: int, stop: int) -> None:
            if len(new):
                points.fill(new, values, batch.new_slots, start, stop)
            subtract_rows(values, batch.slots, batch.steps, self.gradient[start:stop], start)

        points.for_runs(update, len(new) * points.cost + len(batch.slots) * READ_COST)


class _Side(NamedTuple):
    """The points along one product's columns, and the slots of `out` for its new rows."""

    panels: np.ndarray
    squares: np.ndarray
    out: np.ndarray
    new_slots: np.ndarray


class _Operands(NamedTuple):
    function: KernelFunction
    values: np.ndarray  # The new rows, centred.
    squares: np.ndarray
    sides: tuple[_Side, _Side]
    slots: np.ndarray
    steps: np.ndarray
    gradient: np.ndarray
    plan: np.ndarray  # The side, and the numbers of new rows, of their steps, and of `slots`.


class _CheapMatrix(KernelMatrix):
    points: DensePoints

    def __init__(
        self, points: DensePoints, gradient: np.ndarray, n_bytes: float, size: int
    ) -> None:
        super().__init__(points, gradient, n_bytes)
        self.batch_size = min(size, 1 + _WORK_A_CALL // (len(points) * points.cost))
        self.task_slots = new_task_slots(
            min(n_threads(), usable_cores(), 1 + len(points) // _ROWS_A_MEMBER)
        )
        values = np.empty((size, points.X.shape[1]), points.dtype)
        squares, (new_slots, slots) = np.empty(size, points.dtype), np.empty((2, size), np.intp)
        gram = aligned_empty((size, size), points.dtype)
        sides = (
            _Side(points.empty_panels(size), squares, gram, np.arange(size)),
            _Side(*points.as_panels, self.cache.values, new_slots),
        )
        rest = slots, np.empty(size), gradient, np.zeros(2 * _NEXT_COLUMN, np.int64)
        self.operands = _Operands(points.function, values, squares, sides, *rest)

    def run(self, rounds: Callable[[], None]) -> None:
        run_workers(
            rounds,
            lambda member: _work(member, self.task_slots, self.operands),
            len(self.task_slots),
        )

    def gram(self, rows: np.ndarray) -> np.ndarray:
        own = self.operands
        self.points.narrow(rows, own.values, own.squares)
        transpose(own.values, own.sides[_GRAM].panels)
        self._lead(_GRAM, len(rows), 0, 0)
        return own.sides[_GRAM].out[: len(rows)]

    def _subtract(self, batch: Batch) -> None:
        own, n_new, n_kept = self.operands, len(batch.new), len(batch.slots)
        self.points.narrow(batch.new, own.values[:n_new], own.squares)
        own.sides[_UPDATE].new_slots[:n_new], own.slots[:n_kept] = batch.new_slots, batch.slots
        own.steps[: len(batch.steps)] = batch.steps
        self._lead(_UPDATE, n_new, len(batch.steps) - n_kept, n_kept)

    def _lead(self, *plan: int) -> None:
        self.operands.plan[: len(plan)], self.operands.plan[_NEXT_COLUMN] = plan, 0
        _work(0, self.task_slots, self.operands)


def kernel_matrix(points: Points, gradient: np.ndarray, n_bytes: float, size: int) -> KernelMatrix:
    """Return the matrix for working sets of up to `size` rows, with a cache of `n_bytes`."""
    if isinstance(points, DensePoints) and points.cost <= DEAR:
        return _CheapMatrix(points, gradient, n_bytes, size)
    return KernelMatrix(points, gradient, n_bytes)


@inline
def _take_runs(operands: _Operands, n_members: int) -> None:
    """Do runs of the product's columns until none is left. They shorten, so all end together."""
    function, values, squares, sides, slots, steps, gradient, plan = operands
    panels, own_squares, out, new_slots = sides[plan[0]]
    new, fused, kept, width = values[: plan[1]], steps[: plan[2]], slots[: plan[3]], out.shape[1]
    while True:
        start = atomic_load(plan, _NEXT_COLUMN)
        if start == width:
            return
        share = (width - start) // (2 * n_members * TILE_WIDTH) * TILE_WIDTH
        stop = min(start + max(share, _LEAST_RUN), width)
        if atomic_swap_if(plan, _NEXT_COLUMN, start, stop):
            side = panels, own_squares, out, new_slots
            fill_dense(function, new, squares, *side, start, stop, fused, gradient)
            subtract_rows(out, kept, steps, gradient[start:stop], start)


@kernel
def _work(member: int, task_slots: np.ndarray, operands: _Operands) -> bool:
    """Lead one product, or help with some; return whether there was no more to do."""
    if not member:
        post(task_slots, True)
    for turn in range(_PRODUCTS_A_CALL + len(task_slots)):
        task = claim(task_slots, member) if member or turn else 0
        if task < 0:
            return True
        _take_runs(operands, len(task_slots))
        finish(task_slots, task)
    return False
