"""Sharing the grower's work among threads, by fork and join (see `runtime.workers`).

Thread 0 runs the grower, which needs two kinds of parallel work: a request to the shards, with a
task for each shard, and a search of histograms, with a task for each share of the feature groups.
Shards answer with integers, so who does which task never changes the model.

Every function between the kernel and the tasks is a `macro`, so that the tasks are optimised once.
"""

import numpy as np
from numba import int64

from classwise.classifiers.trees.boosting.protocol import HISTOGRAM, NO_NODE, PARTITION, ROOT
from classwise.classifiers.trees.boosting.shard import answer
from classwise.classifiers.trees.boosting.splits import search_groups
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.runtime.jit import macro, subroutine
from classwise.runtime.workers import claim, finish, post


@macro
def set_request(
    workspace: BoostingWorkspace, kind: int, node: int = ROOT, histogram_node: int = NO_NODE
) -> None:
    """Write down the next request, which is about the rows of `node`."""
    _set_request(workspace, int64(kind), int64(node), int64(histogram_node))


@macro
def ask_shards(workspace: BoostingWorkspace) -> None:
    """Have every shard answer the request, and wait for them all.

    If the rows are elsewhere, the caller of the kernel has already filled in their answer.
    """
    shard = main_thread = int64(0)
    if workspace.schedule.has_rows:
        workspace.schedule.is_search = False
        post(workspace.task_slots, workspace.schedule.share_request)
    else:
        shard = -1
    while shard >= 0:
        _answer_request(workspace, shard, main_thread)
        shard = _next_task(workspace.task_slots, shard)


@macro
def search_histograms(
    workspace: BoostingWorkspace, built: int, sibling: int, n_searches: int
) -> None:
    """Run `search_groups` over all the feature groups, and wait for it.

    It finds the splits of the newest `n_searches` leaves. With 0 it only completes the histograms.
    """
    job = workspace.splitter.job
    job.built, job.sibling, job.n_searches = built, sibling, n_searches
    job.n_nodes = workspace.tree.state.n_nodes
    workspace.schedule.is_search = True
    post(workspace.task_slots, workspace.schedule.share_search)
    task = main_thread = int64(0)
    while task >= 0:
        search_groups(workspace.splitter, workspace.tree.nodes, task, main_thread)
        task = _next_task(workspace.task_slots, task)


@macro
def run_worker(workspace: BoostingWorkspace, thread_id: int, n_tasks: int) -> bool:
    """Do up to `n_tasks` of this thread's tasks, and return whether it ran out of them."""
    for _ in range(n_tasks):
        task = claim(workspace.task_slots, thread_id)
        if task < 0:
            return True
        if workspace.schedule.is_search:
            search_groups(workspace.splitter, workspace.tree.nodes, task, thread_id)
        else:
            _answer_request(workspace, task, thread_id)
        finish(workspace.task_slots, task)
    return False


@subroutine
def _set_request(workspace: BoostingWorkspace, kind: int, node: int, histogram_node: int) -> None:
    header, schedule, nodes = workspace.request.header, workspace.schedule, workspace.tree.nodes
    header.kind, header.node, header.histogram_node = kind, node, histogram_node
    header.feature, header.n_nodes = nodes[node].feature, workspace.tree.state.n_nodes
    schedule.slot = 0 if histogram_node == NO_NODE else nodes[histogram_node].slot
    is_one_leaf = (kind == PARTITION) | (kind == HISTOGRAM)
    is_small = is_one_leaf and nodes[node].count < schedule.min_shared_rows
    schedule.share_request = not is_small


@macro
def _answer_request(workspace: BoostingWorkspace, shard: int, thread_id: int) -> None:
    """Thread 0 adds all the shards that it takes to the node's histogram, a worker to its own."""
    pool = workspace.splitter.pool
    pool.has_partial[shard, 0] = thread_id != 0
    histogram = pool.slots[workspace.schedule.slot if thread_id == 0 else thread_id - 1]
    is_first_shard = shard == thread_id
    answer(workspace.shards, workspace.request, shard, histogram, is_first_shard)


@subroutine
def _next_task(task_slots: np.ndarray, done: int) -> int:
    finish(task_slots, done)
    return claim(task_slots, int64(0))
