"""A pass over the rows, batch by batch, inside one kernel and on any number of threads.

A step has two phases. Blocks of the batch's rows go through the network and back; then each run of
weights gets its gradient from the whole batch, and moves. A phase's tasks are dealt out in turn to
the members of a team, and no sum depends on who did what.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix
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
from classwise.classifiers.mlp.updates import Optimiser, transpose_rows, update
from classwise.classifiers.rows import Rows, as_rows, row_length
from classwise.runtime.jit import kernel
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.views import matrix_at
from classwise.runtime.workers import claim, finish, new_task_slots, post, run_workers

# Work is counted in multiply-adds of the forward pass.
_WORK_A_CALL = 3e8
_WORK_A_THREAD = 2e6  # In a step. With less, moving data between the cores costs what they gain.
_WORK_A_TEAM = 5e7  # In an epoch, to repay gathering the threads.
_WORK_OF_UPDATE = 12  # For each weight.


class Schedule(NamedTuple):
    """An epoch: the rows' order, a row of `updates.steps` for each batch, and dropout's seed."""

    order: np.ndarray
    steps: np.ndarray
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
        wanted = max(int(work / _WORK_A_THREAD), 1)
        worthwhile = work * X.shape[0] / batch_size > _WORK_A_TEAM
        size = min(n_threads(n_jobs), usable_cores(), wanted) if worthwhile else 1
        # The phases of a huge step are cut up, so that each still fits in a call.
        longest = max(int(_WORK_A_CALL / work * len(self._tasks)), 1) * size
        cuts = range(0, self._n_blocks, longest), range(self._n_blocks, len(self._tasks), longest)
        self._phases = np.array([*cuts[0], *cuts[1], len(self._tasks)])
        self._phases_a_call = max(int(2 * _WORK_A_CALL / work), 1)
        self._rooms = [self._room() for _ in range(size)]

    def run(self, optimiser: Optimiser, schedule: Schedule) -> np.ndarray:
        """Take every step of `schedule`; return each batch's summed loss and penalty."""
        losses = np.empty((len(schedule.steps), len(self._tasks)))
        n_phases = len(losses) * (len(self._phases) - 1)
        problem = self._X, self._targets, self._network, optimiser, schedule
        plan = self._tasks, self._phases, new_task_slots(len(self._rooms)), np.zeros(1, np.int64)

        def work(member: int, first: int = 0, last: int = self._phases_a_call) -> bool:
            room = self._rooms[member]
            return _run_phases(*problem, *plan, member, first, last, losses, *room)

        def lead() -> None:
            for first in range(0, n_phases, self._phases_a_call):
                checkpoint()
                work(0, first, min(first + self._phases_a_call, n_phases))

        run_workers(lead, work, len(self._rooms))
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
def _run_phases(
    X: Rows,
    targets: Targets,
    net: Network,
    optimiser: Optimiser,
    schedule: Schedule,
    tasks: np.ndarray,
    phases: np.ndarray,
    task_slots: np.ndarray,
    current: np.ndarray,
    member: int,
    first: int,
    last: int,
    losses: np.ndarray,
    outputs: Outputs,
    room: np.ndarray,
) -> bool:
    """As member 0, lead the phases from `first` to `last`; as another, help with as many.

    Return whether a helper stopped early for want of work.
    """
    for number in range(first, last):
        if member == 0:
            current[0] = number
            post(task_slots, True)
        part = claim(task_slots, member) if member else member
        if part < 0:
            return True
        while part >= 0:
            batch, phase = divmod(current[0], len(phases) - 1)
            offset = batch * len(net.values)
            rows = schedule.order[offset : offset + len(net.values)]
            for task in range(phases[phase] + part, phases[phase + 1], len(task_slots)):
                index, start, stop = tasks[task, 0], tasks[task, 1], tasks[task, 2]
                if index == PROPAGATE:
                    seed = schedule.seed + offset + start
                    loss = propagate(X, rows[start:stop], start, net, targets, outputs, seed)
                else:
                    layer, step = net.layers[index], schedule.steps[batch]
                    gradient = matrix_at(room, 0, stop - start, layer[WIDTH], layer[WIDTH])
                    weight_gradient(X, rows, net, index, start, gradient)
                    loss = update(net.weights, layer, start, gradient, optimiser, step)
                    transpose_rows(net.weights, net.transposed, layer, start, stop if index else 0)
                losses[batch, task] = loss
            finish(task_slots, part)
            part = -1 if member else claim(task_slots, member)
    return False
