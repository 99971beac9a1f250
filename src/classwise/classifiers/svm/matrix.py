"""The two products of an outer iteration: the working set's kernel matrix, and the gradient update.

With costly kernel values a product takes milliseconds, and the thread pool shares it. With cheap
ones it can end before a sleeping thread has woken. So workers spin in a kernel through all the
iterations, and the main thread copies each product's operands to arrays that they already hold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from classwise.classifiers.svm.cache import COSTLY, READ_COST, CacheBatch, RowCache
from classwise.classifiers.svm.gram import KernelFunction, fill_dense, pack_panels, subtract_rows
from classwise.classifiers.svm.points import DensePoints, KernelPoints
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.scalar import atomic_load, atomic_swap_if
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import TILE_WIDTH, aligned_empty
from classwise.runtime.workers import claim, finish, new_task_slots, post, run_workers

_MAX_BATCH = 1020
_WORK_PER_CALL = 1 << 34
_ROWS_PER_THREAD = 2500
_PRODUCTS_PER_CALL = 32
_MIN_COLUMNS = 128
_GRAM, _UPDATE = range(2)
_NEXT_COLUMN = 16  # An index of the plan, in a cache line of its own.


class KernelMatrix:
    """The kernel matrix of some points, as their dual problem and its `gradient` need it."""

    def __init__(self, points: KernelPoints, gradient: np.ndarray, n_bytes: float) -> None:
        self.points, self.gradient, self.cache = points, gradient, RowCache(points, n_bytes)
        self.batch_size = _MAX_BATCH

    def run(self, iterate: Callable[[], None]) -> None:
        """Call `iterate`, which asks for the products."""
        iterate()

    def gram(self, rows: np.ndarray) -> np.ndarray:
        """Return `K[rows, rows]`, padded. It lasts until the next call."""
        return self.points.take(rows).gram()

    def subtract(self, steps: np.ndarray, rows: np.ndarray) -> None:
        """Subtract `steps @ K[rows]` from the gradient."""
        for batch in self.cache.batches(steps, rows, self.batch_size):
            checkpoint()
            self._subtract(batch)

    def _subtract(self, batch: CacheBatch) -> None:
        points, values = self.points, self.cache.values
        new = points.take(batch.new)
        points.prepare(new)

        def update(start: int, stop: int) -> None:
            if len(new):
                points.fill(new, values, batch.new_slots, start, stop)
            subtract_rows(values, batch.slots, batch.steps, self.gradient[start:stop], start)

        points.for_column_ranges(update, len(new) * points.cost + len(batch.slots) * READ_COST)


class _Product(NamedTuple):
    """The points along one product's columns, and the slots of `out` for its new rows."""

    panels: np.ndarray
    squared_norms: np.ndarray
    out: np.ndarray
    new_slots: np.ndarray


class _Operands(NamedTuple):
    function: KernelFunction
    values: np.ndarray  # The new rows, centred.
    squared_norms: np.ndarray
    products: tuple[_Product, _Product]
    slots: np.ndarray
    steps: np.ndarray
    gradient: np.ndarray
    plan: np.ndarray  # Which product, and the numbers of new rows, of their steps, and of `slots`.


class _FusedKernelMatrix(KernelMatrix):
    """For cheap dense kernels: computes and subtracts rows in one pass, on spinning workers."""

    points: DensePoints

    def __init__(
        self, points: DensePoints, gradient: np.ndarray, n_bytes: float, size: int
    ) -> None:
        super().__init__(points, gradient, n_bytes)
        self.batch_size = min(size, 1 + _WORK_PER_CALL // (len(points) * points.cost))
        self.task_slots = new_task_slots(
            min(n_threads(), usable_cores(), 1 + len(points) // _ROWS_PER_THREAD)
        )
        values = np.empty((size, points.X.shape[1]), points.dtype)
        squared_norms = np.empty(size, points.dtype)
        new_slots, slots = np.empty((2, size), np.intp)
        gram = aligned_empty((size, size), points.dtype)
        products = (
            _Product(points.empty_panels(size), squared_norms, gram, np.arange(size)),
            _Product(*points.as_panels, self.cache.values, new_slots),
        )
        steps, plan = np.empty(size), np.zeros(2 * _NEXT_COLUMN, np.int64)
        self.operands = _Operands(
            points.function, values, squared_norms, products, slots, steps, gradient, plan
        )

    def run(self, iterate: Callable[[], None]) -> None:
        def work(thread_id: int) -> bool:
            return _work(thread_id, self.task_slots, self.operands)

        run_workers(iterate, work, len(self.task_slots))

    def gram(self, rows: np.ndarray) -> np.ndarray:
        operands = self.operands
        self.points.centre_rows(rows, operands.values, operands.squared_norms)
        pack_panels(operands.values, operands.products[_GRAM].panels)
        self._compute(_GRAM, len(rows), 0, 0)
        return operands.products[_GRAM].out[: len(rows)]

    def _subtract(self, batch: CacheBatch) -> None:
        operands = self.operands
        n_new, n_cached = len(batch.new), len(batch.slots)
        self.points.centre_rows(batch.new, operands.values[:n_new], operands.squared_norms)
        operands.products[_UPDATE].new_slots[:n_new] = batch.new_slots
        operands.slots[:n_cached] = batch.slots
        operands.steps[: len(batch.steps)] = batch.steps
        self._compute(_UPDATE, n_new, len(batch.steps) - n_cached, n_cached)

    def _compute(self, *plan: int) -> None:
        self.operands.plan[: len(plan)], self.operands.plan[_NEXT_COLUMN] = plan, 0
        _work(0, self.task_slots, self.operands)


def kernel_matrix(
    points: KernelPoints, gradient: np.ndarray, n_bytes: float, size: int
) -> KernelMatrix:
    """Return the matrix for working sets of up to `size` rows, with a cache of `n_bytes`."""
    if isinstance(points, DensePoints) and points.cost <= COSTLY:
        return _FusedKernelMatrix(points, gradient, n_bytes, size)
    return KernelMatrix(points, gradient, n_bytes)


@inline
def _compute_columns(operands: _Operands, n_slots: int) -> None:
    """Claim and compute ranges of columns, which shorten so that all threads end together."""
    function, values, squared_norms, products, slots, steps, gradient, plan = operands
    panels, panel_norms, out, new_slots = products[plan[0]]
    new, new_steps, cached = values[: plan[1]], steps[: plan[2]], slots[: plan[3]]
    width = out.shape[1]
    while True:
        start = atomic_load(plan, _NEXT_COLUMN)
        if start == width:
            return
        size = (width - start) // (2 * n_slots * TILE_WIDTH) * TILE_WIDTH
        stop = min(start + max(size, _MIN_COLUMNS), width)
        if atomic_swap_if(plan, _NEXT_COLUMN, start, stop):
            columns = panels, panel_norms, out, new_slots
            fill_dense(function, new, squared_norms, *columns, start, stop, new_steps, gradient)
            subtract_rows(out, cached, steps, gradient[start:stop], start)


@kernel
def _work(thread_id: int, task_slots: np.ndarray, operands: _Operands) -> bool:
    """As thread 0, post and compute one product; else join in some. Return whether idle."""
    if thread_id == 0:
        post(task_slots, True)
    for turn in range(_PRODUCTS_PER_CALL + len(task_slots)):
        task = 0 if thread_id == 0 and turn == 0 else claim(task_slots, thread_id)
        if task < 0:
            return True
        _compute_columns(operands, len(task_slots))
        finish(task_slots, task)
    return False
