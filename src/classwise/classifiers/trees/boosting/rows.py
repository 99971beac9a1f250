"""Moving one shard's rows down the tree, and what is done with them at the leaves."""

import numpy as np

from classwise.classifiers.trees.boosting.gradients import store_derivatives
from classwise.classifiers.trees.boosting.state import FITTED, PASSENGERS, Record, Rows, Targets
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write

LEAF_PRECISION = 2.0**24
"""Leaves sum derivatives as whole numbers, so in any order, this much finer than a word's units."""

_IDENTITY = np.arange(2, dtype=np.uint8)


@subroutine
def _partition(rows: Rows, start: int, stop: int, codes: np.ndarray, table: np.ndarray) -> int:
    """Put the rows whose code goes left first, both sides still in order; return the boundary."""
    order, spare = rows.order, rows.spare
    left = right = start
    for i in range(start, stop):
        row = read(order, i)
        goes_left = read(table, read(codes, row))
        write(order, left, row)
        write(spare, right, row)
        left, right = left + goes_left, right + 1 - goes_left
    for i in range(right - start):
        write(order, left + i, read(spare, start + i))
    return left


@inline
def _set_run(runs: np.ndarray, node: int, kind: int, start: int, stop: int) -> None:
    write(runs, (node, kind, 0), start)
    write(runs, (node, kind, 1), stop)


@inline
def fill_root(plan: Record, rows: Rows, shard: int, n_rows: int, sampled: np.ndarray) -> None:
    """Give the root all the shard's rows, but for the padding past `n_rows`."""
    start, stop = rows.shards[shard], min(rows.shards[shard + 1], n_rows)
    for row in range(start, stop):
        write(rows.order, row, row)
    middle = _partition(rows, start, stop, sampled, _IDENTITY) if plan.has_passengers else stop
    _set_run(rows.runs[shard], 0, FITTED, start, middle)
    _set_run(rows.runs[shard], 0, PASSENGERS, middle, stop)


@inline
def split_rows(plan: Record, rows: Rows, shard: int, codes: np.ndarray, table: np.ndarray) -> None:
    """Share the parent's rows between the two newest nodes."""
    runs = rows.runs[shard]
    for kind in range(2):
        start, stop = read(runs, (plan.parent, kind, 0)), read(runs, (plan.parent, kind, 1))
        middle = _partition(rows, start, stop, codes, table)
        _set_run(runs, plan.n_nodes - 2, kind, start, middle)
        _set_run(runs, plan.n_nodes - 1, kind, middle, stop)


@subroutine
def sum_leaves(
    plan: Record, targets: Targets, rows: Rows, tree: np.ndarray, shard: int, sums: np.ndarray
) -> None:
    """Set `sums[node, k]` to the gradient and Hessian of each leaf, for the tree's `k`th score."""
    per_gradient = np.float32(LEAF_PRECISION / plan.gradient_unit)
    per_hessian = np.float32(LEAF_PRECISION / plan.hessian_unit)
    order, runs, derivatives = rows.order, rows.runs[shard], targets.derivatives
    for k in range(sums.shape[1]):
        store_derivatives(targets, plan.first_class + k, rows.shards[shard], rows.shards[shard + 1])
        for node in range(plan.n_nodes):
            if tree[node].child:
                continue
            gradient = hessian = np.int64(0)
            for i in range(read(runs, (node, FITTED, 0)), read(runs, (node, FITTED, 1))):
                row = read(order, i)
                gradient += np.int64(read(derivatives, (0, row)) * per_gradient)
                hessian += np.int64(read(derivatives, (1, row)) * per_hessian)
            write(sums, (node, k, 0), gradient)
            write(sums, (node, k, 1), hessian)


@subroutine
def update_scores(
    plan: Record, scores: np.ndarray, rows: Rows, tree: np.ndarray, shard: int, values: np.ndarray
) -> None:
    """Add each leaf's values to the scores of its rows."""
    order, runs = rows.order, rows.runs[shard]
    for k in range(values.shape[1]):
        own = scores[plan.first_class + k]
        for node in range(plan.n_nodes):
            if tree[node].child:
                continue
            value = np.float32(read(values, (tree[node].cut, k)))
            for kind in range(2):
                for i in range(read(runs, (node, kind, 0)), read(runs, (node, kind, 1))):
                    row = read(order, i)
                    write(own, row, read(own, row) + value)
