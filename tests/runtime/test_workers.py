import numpy as np
import pytest
from numpy.testing import assert_array_equal

from classwise.runtime.jit import kernel
from classwise.runtime.workers import claim, finish, new_task_slots, post, run_workers


@kernel
def count_tasks(thread_id, n_steps, shared, task_slots, counts):
    """Count each task by who did it; return whether every step began with the last one whole."""
    whole, step = True, 0
    while True:
        task = claim(task_slots, thread_id)
        if task < 0:
            if thread_id:
                return True
            for other in range(len(task_slots)):
                whole &= counts[other, 0] + counts[other, 1] == step
            if step == n_steps:
                return whole
            post(task_slots, shared)
            task, step = 0, step + 1
        counts[task, min(thread_id, 1)] += 1
        finish(task_slots, task)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("shared", [True, False])
def test_each_task_is_done_once_before_the_next_step(size, shared):
    task_slots, counts, found = new_task_slots(size), np.zeros((size, 2), np.int64), []
    run_workers(
        lambda: found.append(count_tasks(0, 2000, shared, task_slots, counts)),
        lambda thread_id: count_tasks(thread_id, 0, shared, task_slots, counts),
        size,
    )
    assert found == [True]
    assert shared or not counts[:, 1].any()


def test_the_main_thread_needs_no_worker():
    counts = np.zeros((4, 2), np.int64)
    assert count_tasks(0, 10, True, new_task_slots(4), counts)
    assert_array_equal(counts, [[10, 0]] * 4)


def test_an_error_in_the_main_thread_stops_the_workers():
    with pytest.raises(ZeroDivisionError):
        run_workers(lambda: 1 / 0, lambda thread_id: True, 3)
