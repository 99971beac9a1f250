"""The boosting loop, as a sequence of steps that a team of threads shares.

    DERIVE   once a round: the losses, gradients and Hessians
    ROOT     once a tree: sample and pack the rows, and build the root's histogram
    SEARCH   finish the new histograms, and find each feature's best cut
    SPLIT    partition a leaf's rows, and build the smaller child's histogram; back to SEARCH
    REBUILD  build the histogram that a leaf gave up for lack of room; back to SEARCH
    SUM      the derivatives in each leaf
    UPDATE   add the leaves' values to the scores; on to the next tree or round

A step has a task for each member: a shard of the rows, or in SEARCH some of the groups. Between
steps the leader alone decides what comes next. All state is in arrays, so a call can end after any
step, and run many rounds without Python in between.
"""

import math

import numpy as np
from numba import int64

from classwise.classifiers.trees.boosting.codes import line_of
from classwise.classifiers.trees.boosting.gradients import derive, pack
from classwise.classifiers.trees.boosting.grower import (
    choose_splits,
    next_leaf,
    plant,
    split_leaf,
    take_slot,
    value_leaves,
)
from classwise.classifiers.trees.boosting.histograms import accumulate
from classwise.classifiers.trees.boosting.rows import (
    fill_root,
    split_rows,
    sum_leaves,
    update_scores,
)
from classwise.classifiers.trees.boosting.splits import search_groups
from classwise.classifiers.trees.boosting.state import (
    DERIVE,
    DONE,
    EVICTED,
    FITTED,
    REBUILD,
    ROOT,
    SEARCH,
    SPLIT,
    START,
    SUM,
    UPDATE,
    Record,
    Targets,
    Workspace,
)
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.random import random_below, scramble, shuffle
from classwise.runtime.scalar import read, write
from classwise.runtime.workers import claim, finish, post

_HEADROOM = 0.9  # of a word's field; the rest is for rounding up by chance
_LEAST_SUM = 1e-9
_MIN_HESSIAN_UNITS = 4  # A smaller sum is mostly rounding.


@subroutine
def _close_round(plan: Record, chunk_losses: np.ndarray, losses: np.ndarray) -> bool:
    """Record the losses so far, and return whether to stop."""
    for kind in range(2):
        loss = 0.0
        for chunk in range(len(chunk_losses)):
            loss += read(chunk_losses, (chunk, kind))
        losses[plan.round, kind] = loss
    if losses[plan.round, plan.watched] < plan.best_loss - plan.tol:
        plan.best_round, plan.best_loss = plan.round, losses[plan.round, plan.watched]
    waited = plan.round - plan.best_round
    stalled = waited >= plan.patience and waited >= plan.patience_fraction * plan.best_round
    return plan.round == plan.max_rounds or (stalled and plan.round >= plan.min_rounds)


@subroutine
def _prepare_tree(
    plan: Record, targets: Targets, n_planes: int, features: np.ndarray, random: np.ndarray
) -> None:
    """Draw the tree's features and its planes' classes, and choose the units of its words."""
    classes, sums = targets.classes, targets.chunk_sums
    # Rounding does not follow the seed, so a fit that samples nothing is always the same.
    plan.rounding_salt = scramble(np.uint64(plan.round * plan.trees_per_round + plan.first_class))
    plan.cut_salt = random_below(random, 1 << 32)
    if plan.first_class == 0:
        plan.sample_salt = random_below(random, 1 << 32)
    if plan.tree_features < len(features):
        shuffle(random, features, plan.tree_features)
    if len(classes) > 1:
        shuffle(random, classes, len(classes))
    else:
        classes[0] = plan.first_class
    most_gradient = most_hessian = all_hessians = _LEAST_SUM
    squares = 0.0
    for plane in range(n_planes):
        gradient = hessian = 0.0
        for position in range(plane, len(classes), n_planes):
            for chunk in range(len(sums)):
                gradient += read(sums, (chunk, read(classes, position), 0))
                squares += read(sums, (chunk, read(classes, position), 1))
                hessian += read(sums, (chunk, read(classes, position), 2))
        most_gradient, most_hessian = max(most_gradient, gradient), max(most_hessian, hessian)
        all_hessians += hessian
    plan.gradient_unit = most_gradient / (_HEADROOM * (1 << (plan.gradient_bits - 1)))
    plan.hessian_unit = most_hessian / (_HEADROOM * (1 << plan.hessian_bits))
    units = min(plan.min_hessian / plan.hessian_unit, 2.0**30)
    plan.min_hessian_units = max(math.ceil(units), _MIN_HESSIAN_UNITS)
    # The root of a useless split's gain is about this large, times the strength.
    plan.noise = plan.random_strength * math.sqrt(squares / all_hessians)


@inline
def _count_root(plan: Record, root: Record, shard_totals: np.ndarray, totals: np.ndarray) -> None:
    for plane in range(totals.shape[1]):
        word = 0
        for shard in range(len(shard_totals)):
            word += read(shard_totals, (shard, plane))
        totals[0, plane] = word
    root.count = totals[0, 0] & ((1 << plan.count_bits) - 1)


@inline
def _total_words(words: np.ndarray, start: int, stop: int, totals: np.ndarray) -> None:
    for plane in range(len(words)):
        word = 0
        for row in range(start, stop):
            word += read(words, (plane, row))
        totals[plane] = word


@inline
def _grow_on(plan: Record, space: Workspace, tree: np.ndarray) -> int:
    """Split the next leaf, or else end the level or the tree; return the step that does it."""
    layout, histograms, tables = space.layout, space.histograms, space.output.tables
    while plan.n_nodes < 2 * plan.max_leaves - 1:
        plan.parent = next_leaf(plan, tree)
        if plan.parent < 0:
            break
        if tree[plan.parent].slot == EVICTED:
            tree[plan.parent].slot = take_slot(plan, tree, space.free)
            plan.built, plan.sibling, plan.n_searches = plan.parent, 0, 0
            return REBUILD
        if split_leaf(plan, layout, histograms, space.search, tree, tables, space.free):
            return SPLIT
    if plan.symmetric and plan.n_searches == 0 and plan.level < plan.max_depth:
        plan.built, plan.n_searches = -1, 1
        return SEARCH
    return SUM


@inline
def _advance(plan: Record, space: Workspace) -> int:
    """Draw the conclusions of the step just done, and return the next."""
    done, output, tree = plan.step, space.output, space.output.nodes[plan.root :]
    if done == START:
        return DERIVE
    if done == DERIVE:
        return DONE if _close_round(plan, space.targets.chunk_losses, output.losses) else ROOT
    if done == ROOT:
        _count_root(plan, tree[0], space.shard_totals, space.histograms.totals)
        return SEARCH
    if done == SUM:
        value_leaves(plan, output, space.leaf_sums, space.free)
        return UPDATE
    if done == UPDATE:
        plan.first_class = (plan.first_class + 1) % plan.trees_per_round
        plan.round += plan.first_class == 0
        return ROOT if plan.first_class else DERIVE
    if done == SEARCH:
        own = space.features[: plan.tree_features]
        choose_splits(plan, space.layout.lane_of, space.search, tree, own, space.free, space.random)
    elif plan.built >= 0:
        return SEARCH
    return _grow_on(plan, space, tree)


@inline
def _do_task(plan: Record, space: Workspace, task: int, member: int) -> None:
    targets, rows, histograms, words = space.targets, space.rows, space.histograms, space.words
    step, tree = plan.step, space.output.nodes[plan.root :]
    start, stop = read(rows.shards, task), read(rows.shards, task + 1)
    if step == DERIVE:
        derive(targets, start, stop)
    elif step == SEARCH:
        search_groups(plan, space.layout, histograms, space.search, tree, task, member)
    elif step == SUM:
        sum_leaves(plan, targets, rows, tree, task, space.leaf_sums[task])
    elif step == UPDATE:
        update_scores(plan, targets.scores, rows, tree, task, space.output.values)
    else:
        if step == ROOT:
            pack(plan, targets, start, stop, words, space.sampled)
            _total_words(words, start, stop, space.shard_totals[task])
            fill_root(plan, rows, task, space.codes.lines.shape[1], space.sampled)
        elif step == SPLIT:
            line = line_of(space.codes, int64(tree[plan.parent].feature), start, stop)
            split_rows(plan, rows, task, space.codes.lines[line], space.output.tables[plan.table])
        if plan.built >= 0:
            write(histograms.helped, (task, 0), member)
            histogram = histograms.slots[member - 1 if member else tree[plan.built].slot]
            run = rows.runs[task, plan.built, FITTED]
            accumulate(space.cells, words, rows.order, run[0], run[1], histogram, task == member)


@kernel
def run_steps(member: int, n_steps: int, space: Workspace) -> bool:
    """Lead or help for at most `n_steps` steps.

    Return whether it ended sooner: for a helper because no task came, and for the leader because
    the output is full or the fit is done.
    """
    plan, task_slots, nodes = space.plans[0], space.task_slots, space.output.nodes
    while True:
        task = claim(task_slots, member) if n_steps or not member else -1
        if task < 0:
            if member or n_steps == 0:
                return n_steps > 0
            if plan.step == UPDATE and plan.n_stored + 2 * plan.max_leaves > len(nodes):
                return True
            plan.step = step = _advance(plan, space)
            if step == DONE:
                return True
            if step == ROOT:
                _prepare_tree(plan, space.targets, len(space.words), space.features, space.random)
                plant(plan, nodes, space.free)
            small = (
                SPLIT <= step <= REBUILD
                and nodes[plan.root + plan.parent].count < plan.rows_to_share
            )
            post(task_slots, plan.share_search if step == SEARCH else not small)
            task = 0
        n_steps -= task == member
        _do_task(plan, space, task, member)
        finish(task_slots, task)
