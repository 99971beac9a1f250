"""One epoch of minibatch training, run inside one kernel on any number of threads.

A step has two phases. First, row blocks of the batch go through the forward and backward passes.
Then each block of weights gets its gradient from the whole batch and is updated. A phase's tasks
are assigned round-robin to the task slots. No sum spans two tasks, so the result does not depend on
the number of threads.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.mlp.activations import ACTIVATIONS
from classwise.classifiers.mlp.hyperparameters import MLPHyperparameters
from classwise.classifiers.mlp.layout import (
    FORWARD_BACKWARD,
    INPUT_COLUMN,
    N_INPUTS,
    N_UNITS,
    T_STRIDE,
    WIDTH,
    NetworkLayout,
)
from classwise.classifiers.mlp.optimisers import (
    Optimiser,
    update,
    update_average,
    update_transposed,
)
from classwise.classifiers.mlp.propagation import (
    MLPTargets,
    Network,
    OutputBuffers,
    forward_backward,
    weight_gradient,
)
from classwise.classifiers.rows import Rows, as_rows, row_length
from classwise.runtime.jit import kernel
from classwise.runtime.pool import n_threads, usable_cores
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.views import matrix_at
from classwise.runtime.workers import claim, finish, new_task_slots, post, run_workers

# Work is counted in multiply-adds of the forward pass.
_WORK_PER_CALL = 3e8
_MIN_WORK_PER_THREAD = 2e6  # Per step. With less, cache traffic cancels the gain.
_MIN_PARALLEL_WORK = 5e7  # Per epoch, to repay starting the workers.
_WORK_PER_WEIGHT_UPDATE = 12

_EMBEDDING_RATE_FACTOR = 0.1  # The embedding's learning rate, relative to the layers'.


class EpochPlan(NamedTuple):
    """An epoch's sample order, its `optimisers.step_table`, and the seed of its dropout masks."""

    order: np.ndarray
    steps: np.ndarray
    seed: int


class EpochRunner:
    """Runs epochs on one data set, changing `weights` in place."""

    def __init__(
        self,
        X: Matrix,
        targets: MLPTargets,
        layout: NetworkLayout,
        weights: np.ndarray,
        embedded: np.ndarray,
        params: MLPHyperparameters,
        batch_size: int,
    ) -> None:
        layers = layout.layers
        activation, dropout = ACTIVATIONS.index(params.activation), float(params.dropout)
        shape = batch_size, layout.n_columns
        values, derivatives, deltas = aligned_zeros((3, *shape), weights.dtype)
        arrays = weights, layout.transpose(weights), values, derivatives, deltas
        self._network = Network(layout.table, embedded.copy(), *arrays, activation, dropout)
        self.average = weights.copy() if params.average else weights
        if layout.dense:  # The column of ones.
            values[:, layers[0, INPUT_COLUMN] + layers[0, N_INPUTS]] = 1
        self._X, self._targets = as_rows(X), targets
        self._tasks = layout.tasks(batch_size)
        self._n_blocks = int(np.sum(self._tasks[:, 0] == FORWARD_BACKWARD))
        n_inputs = layers[0, N_INPUTS] if layout.dense else row_length(X)
        products = layers[1:, N_INPUTS] @ layers[1:, WIDTH] + n_inputs * layers[0, WIDTH]
        work = batch_size * int(products) + _WORK_PER_WEIGHT_UPDATE * layout.n_weights
        max_threads = max(int(work / _MIN_WORK_PER_THREAD), 1)
        is_parallel = work * X.shape[0] / batch_size > _MIN_PARALLEL_WORK
        n_slots = min(n_threads(params.n_jobs), usable_cores(), max_threads) if is_parallel else 1
        # The phases of a huge step are split, so that Ctrl-C is still checked often.
        max_tasks = max(int(_WORK_PER_CALL / work * len(self._tasks)), 1) * n_slots
        pass_starts = range(0, self._n_blocks, max_tasks)
        update_starts = range(self._n_blocks, len(self._tasks), max_tasks)
        self._phases = np.array([*pass_starts, *update_starts, len(self._tasks)])
        self._phases_per_call = max(int(2 * _WORK_PER_CALL / work), 1)
        self._buffers = [self._thread_buffers() for _ in range(n_slots)]

    def run(self, optimiser: Optimiser, plan: EpochPlan) -> np.ndarray:
        """Take every step of `plan`; return each batch's summed loss and penalty."""
        losses = np.empty((len(plan.steps), len(self._tasks)))
        n_phases = len(losses) * (len(self._phases) - 1)
        problem = self._X, self._targets, self._network, optimiser, plan, self.average
        task_slots, current_phase = new_task_slots(len(self._buffers)), np.zeros(1, np.int64)
        scheduling = self._tasks, self._phases, task_slots, current_phase

        def work(thread_id: int, first: int = 0, last: int = self._phases_per_call) -> bool:
            buffers = self._buffers[thread_id]
            return _run_phases(*problem, *scheduling, thread_id, first, last, losses, *buffers)

        def main() -> None:
            for first in range(0, n_phases, self._phases_per_call):
                checkpoint()
                work(0, first, min(first + self._phases_per_call, n_phases))

        run_workers(main, work, len(self._buffers))
        return losses.sum(axis=1)

    def _thread_buffers(self) -> tuple[OutputBuffers, np.ndarray]:
        layers, dtype = self._network.layers, self._network.weights.dtype
        task_layers, starts, stops = self._tasks[self._n_blocks :].T
        n_units, n_outputs = layers[-2, N_UNITS], self._targets.codes.shape[1]
        values = np.zeros(self._tasks[0, 2] * n_units, dtype)
        scores = values.reshape(-1, n_units // n_outputs)
        labels, weights = np.zeros(len(scores), np.int32), np.zeros_like(values)
        largest_block = int(np.max((stops - starts) * layers[task_layers, WIDTH]))
        return OutputBuffers(values, scores, labels, weights), aligned_zeros(largest_block, dtype)


@kernel
def _run_phases(
    X: Rows,
    targets: MLPTargets,
    net: Network,
    optimiser: Optimiser,
    plan: EpochPlan,
    average: np.ndarray,
    tasks: np.ndarray,
    phases: np.ndarray,
    task_slots: np.ndarray,
    current_phase: np.ndarray,
    thread_id: int,
    first: int,
    last: int,
    losses: np.ndarray,
    outputs: OutputBuffers,
    buffer: np.ndarray,
) -> bool:
    """Post and run the phases from `first` to `last`. A worker joins in that many phases.

    Phases are numbered through the whole epoch. Return whether a worker ran out of tasks.
    """
    for number in range(first, last):
        if thread_id == 0:
            current_phase[0] = number
            post(task_slots, True)
        slot = thread_id if thread_id == 0 else claim(task_slots, thread_id)
        if slot < 0:
            return True
        while slot >= 0:
            batch, phase = divmod(current_phase[0], len(phases) - 1)
            offset = batch * len(net.values)
            rows = plan.order[offset : offset + len(net.values)]
            for task in range(phases[phase] + slot, phases[phase + 1], len(task_slots)):
                index, start, stop = tasks[task, 0], tasks[task, 1], tasks[task, 2]
                if index == FORWARD_BACKWARD:
                    seed = plan.seed + offset + start
                    loss = forward_backward(X, rows[start:stop], start, net, targets, outputs, seed)
                else:
                    layer, step = net.layers[index], plan.steps[batch]
                    gradient = matrix_at(buffer, 0, stop - start, layer[WIDTH], layer[WIDTH])
                    weight_gradient(X, rows, net, index, start, gradient)
                    factor = _EMBEDDING_RATE_FACTOR if index == len(net.layers) - 1 else 1.0
                    loss = update(net.weights, layer, start, gradient, optimiser, step, factor)
                    if layer[T_STRIDE]:
                        update_transposed(net.weights, net.transposed, layer, start, stop)
                    if step[4] > 0:
                        update_average(net.weights, average, layer, start, stop, step[4])
                losses[batch, task] = loss
            finish(task_slots, slot)
            slot = claim(task_slots, thread_id) if thread_id == 0 else -1  # Only thread 0 steals.
    return False
