import numpy as np
import pytest
from numpy.testing import assert_array_equal

from classwise.runtime.jit import kernel
from classwise.runtime.team import claim, finish, new_board, post, run_team


@kernel
def count_tasks(member, n_steps, shared, board, counts):
    """Count each task by who did it; return whether every step began with the last one whole."""
    whole, step = True, 0
    while True:
        task = claim(board, member)
        if task < 0:
            if member:
                return True
            for other in range(len(board)):
                whole &= counts[other, 0] + counts[other, 1] == step
            if step == n_steps:
                return whole
            post(board, shared)
            task, step = 0, step + 1
        counts[task, min(member, 1)] += 1
        finish(board, task)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("shared", [True, False])
def test_each_task_is_done_once_before_the_next_step(size, shared):
    board, counts, found = new_board(size), np.zeros((size, 2), np.int64), []
    run_team(
        lambda: found.append(count_tasks(0, 2000, shared, board, counts)),
        lambda member: count_tasks(member, 0, shared, board, counts),
        size,
    )
    assert found == [True]
    assert shared or not counts[:, 1].any()


def test_the_leader_needs_no_helper():
    counts = np.zeros((4, 2), np.int64)
    assert count_tasks(0, 10, True, new_board(4), counts)
    assert_array_equal(counts, [[10, 0]] * 4)


def test_the_leaders_error_dismisses_the_helpers():
    with pytest.raises(ZeroDivisionError):
        run_team(lambda: 1 / 0, lambda member: True, 3)
