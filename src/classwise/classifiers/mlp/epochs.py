"""A pass over the rows, batch by batch, inside one kernel and on any number of threads.

A step has two phases. Blocks of the batch's rows go through the network and back; then each run of
weights gets its gradient from the whole batch, and moves. The tasks of all steps are numbered in
order. A thread takes the next number once the phase before it is done, so no thread is waited for
unless it holds a task, and no sum depends on who did what.
"""

import time
from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.rows import Rows, as_rows, row_length
from classwise.classifiers.mlp.layout import (
    INPUTS_AT,
    N_INPUTS,
    N_UNITS,
    PROPAGATE,
    WIDTH,
    Layout,
)
from classwise.classifiers.mlp.propagation import (
    Network,
    Outputs,
    Targets,
    propagate,
    weight_gradient,
)
from classwise.classifiers.mlp.updates import Optimiser, Step, transpose_rows, update
from classwise.runtime.jit import kernel
from classwise.runtime.pool import n_threads, parallel_map, usable_cores
from classwise.runtime.scalar import atomic_add, atomic_load, atomic_swap_if, pause
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.views import matrix_at

_TAKEN, _DONE = 0, 16  # Counts of tasks, on separate cache lines.
_PATIENCE = 5_000  # Turns of waiting, after which the other thread probably needs this core.
# Work is counted in multiply-adds of the forward pass.
_WORK_A_CALL = 3e8
_WORK_A_THREAD = 2e6  # In a step. With less, moving data between the cores costs what they gain.
_WORK_OF_UPDATE = 12  # For each weight.


class Schedule(NamedTuple):
    """One epoch: the order of the rows, and for each batch the fields of its `Step`."""

    order: np.ndarray
    rates: np.ndarray
    shares: np.ndarray
    alphas: np.ndarray
    kept: np.ndarray
    seed: int


class Epochs:
    """Runs epochs on one data set, changing `weights` in place."""

    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        layout: Layout,
        weights: np.ndarray,
        activation: int,
        dropout: float,
        batch_size: int,
        n_jobs: int | None,
    ) -> None:
        layers = layout.layers
        values, slopes, deltas = aligned_zeros((3, batch_size, layout.n_columns), weights.dtype)
        if layout.dense:
            values[:, layers[0, INPUTS_AT] + layers[0, N_INPUTS]] = 1
        arrays = layers, weights, layout.transpose(weights), values, slopes, deltas
        self._network = Network(*arrays, activation, dropout)
        self._X, self._targets, self._tasks = as_rows(X), targets, layout.tasks(batch_size)
        self._n_blocks = int(np.sum(self._tasks[:, 0] == PROPAGATE))
        products = layers[1:, N_INPUTS] @ layers[1:, WIDTH] + row_length(X) * layers[0, WIDTH]
        work = batch_size * int(products) + _WORK_OF_UPDATE * layout.n_weights
        wanted = min(n_threads(n_jobs), usable_cores(), max(int(work / _WORK_A_THREAD), 1))
        self._tasks_a_call = max(int(_WORK_A_CALL / work * len(self._tasks)), 1) * wanted
        self._rooms = [self._room() for _ in range(wanted)]

    def run(self, optimiser: Optimiser, schedule: Schedule) -> np.ndarray:
        """Take every step of `schedule`; return each batch's summed loss and penalty."""
        losses = np.empty((len(schedule.rates), len(self._tasks)))
        progress = np.zeros(2 * _DONE, np.int64)
        shared = self._X, self._targets, self._network, optimiser, schedule, self._tasks

        def work(room: tuple[Outputs, np.ndarray]) -> None:
            while not _run_tasks(*shared, self._n_blocks, progress, stop, losses, *room):
                time.sleep(1e-5)

        for start in range(0, losses.size, self._tasks_a_call):
            stop = min(start + self._tasks_a_call, losses.size)
            parallel_map(work, self._rooms, len(self._rooms))
        return losses.sum(axis=1)

    def _room(self) -> tuple[Outputs, np.ndarray]:
        layers, dtype = self._network.layers, self._network.weights.dtype
        kinds, starts, stops = self._tasks[self._n_blocks :].T
        n_units, n_outputs = layers[-1, N_UNITS], self._targets.codes.shape[1]
        cells = np.zeros(self._tasks[0, 2] * n_units, dtype)
        scores = cells.reshape(-1, n_units // n_outputs)
        outputs = Outputs(cells, scores, np.zeros(len(scores), np.int32), np.zeros_like(cells))
        return outputs, aligned_zeros(int(np.max((stops - starts) * layers[kinds, WIDTH])), dtype)


@kernel
def _run_tasks(
    X: Rows,
    targets: Targets,
    net: Network,
    optimiser: Optimiser,
    schedule: Schedule,
    tasks: np.ndarray,
    n_blocks: int,
    progress: np.ndarray,
    limit: int,
    losses: np.ndarray,
    outputs: Outputs,
    room: np.ndarray,
) -> bool:
    """Do tasks until `limit` are taken. Return false instead after a long wait for a thread."""
    waited = 0
    while waited < _PATIENCE:
        ticket = atomic_load(progress, _TAKEN)
        if ticket >= limit:
            return True
        batch, task = divmod(ticket, len(tasks))
        ready = atomic_load(progress, _DONE) >= ticket - task + (task >= n_blocks) * n_blocks
        if not (ready and atomic_swap_if(progress, _TAKEN, ticket, ticket + 1)):
            waited += 1
            pause()
            continue
        index, start, stop = tasks[task, 0], tasks[task, 1], tasks[task, 2]
        first = batch * len(net.values)
        rows = schedule.order[first : first + len(net.values)]
        if index == PROPAGATE:
            seed = schedule.seed + first + start
            loss = propagate(X, rows[start:stop], start, net, targets, outputs, seed)
        else:
            width = net.layers[index, WIDTH]
            gradient = matrix_at(room, 0, stop - start, width, width)
            weight_gradient(X, rows, net, index, start, gradient)
            step = Step(
                schedule.rates[batch],
                schedule.shares[batch],
                schedule.alphas[batch],
                schedule.kept[batch],
            )
            loss = update(net.weights, net.layers[index], start, gradient, optimiser, step)
            if index > 0:
                transpose_rows(net.weights, net.transposed, net.layers[index], start, stop)
        losses[batch, task] = loss
        atomic_add(progress, _DONE, 1)
        waited = 0
    return False
