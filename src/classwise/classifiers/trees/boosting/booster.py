"""Gradient boosting of the log loss (Friedman, 2001), with Newton steps at the leaves.

Each round finds the gradient g and the Hessian h of every row's loss at its current scores. For
each score it then grows a tree, and adds to the rows in each leaf

    -learning_rate * sum(g) / (sum(h) + l2).

A multi-output tree does that for all the scores at once. It finds its splits from a sketch of the
gradients (Iosipoi and Vakhrushev, 2022): the classes are dealt at random into a few output groups,
and summed within each.
"""

import math

import numpy as np

from classwise.classifiers.trees.boosting.gradients import choose_scales
from classwise.classifiers.trees.boosting.grower import finish_tree, grow, start_tree
from classwise.classifiers.trees.boosting.protocol import (
    GRADIENTS,
    LEAF_SUMS,
    UPDATE_SCORES,
    ShardAnswers,
)
from classwise.classifiers.trees.boosting.scheduler import ask_shards, run_worker, set_request
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.runtime.jit import kernel, subroutine
from classwise.runtime.random import random_below, scramble, shuffle
from classwise.runtime.scalar import read
from classwise.runtime.structs import Struct, by_reference


@kernel
def run_boosting(arrays: BoostingWorkspace, thread_id: int, n_steps: int) -> bool:
    """Carry the fit on for `n_steps`, each of which has a request answered, and makes the next.

    Return True as soon as the fit is done or the buffer of finished trees is full. Worker threads
    enter here too, so that their tasks are not compiled a second time.
    """
    workspace = by_reference(arrays)
    if thread_id != 0:
        return run_worker(workspace, thread_id, n_steps)
    progress, tree, header = workspace.progress, workspace.tree, workspace.request.header
    for _ in range(n_steps):
        ask_shards(workspace)
        if header.kind == GRADIENTS:
            progress.done = _should_stop(progress, workspace.shards.answers, workspace.losses)
            if progress.done:
                return True
        elif header.kind == UPDATE_SCORES:
            header.first_class = (header.first_class + 1) % progress.trees_per_round
            if header.first_class == 0:
                progress.round += 1
                set_request(workspace, GRADIENTS)
                continue
        elif header.kind == LEAF_SUMS:
            finish_tree(workspace)
            if tree.finished.size.n_nodes + len(tree.nodes) > len(tree.finished.nodes):
                return True
            continue
        else:
            grow(workspace)
            continue
        _prepare_tree(workspace)
        start_tree(workspace)
    return False


@subroutine
def _should_stop(progress: Struct, answers: ShardAnswers, losses: np.ndarray) -> bool:
    """Record the training and validation losses so far, and return whether the fit is over."""
    for column in range(losses.shape[1]):
        loss = 0.0
        for chunk in range(len(answers.chunk_losses)):
            loss += read(answers.chunk_losses, (chunk, column))
        losses[progress.round, column] = loss
    monitored_loss = losses[progress.round, progress.monitored]
    if monitored_loss < progress.best_loss - progress.tol:
        progress.best_round, progress.best_loss = progress.round, monitored_loss
    patience = max(progress.patience, progress.patience_fraction * progress.best_round)
    stalled = progress.round - progress.best_round >= patience
    if progress.compares_with_worst and progress.round > progress.first_round + progress.patience:
        worst_loss = 0.0
        for earlier in range(progress.round - progress.patience, progress.round):
            worst_loss = max(worst_loss, losses[earlier, progress.monitored])
        stalled = monitored_loss >= worst_loss - progress.tol
    elif progress.compares_with_worst:
        stalled = False
    stops_early = stalled and progress.round >= progress.min_rounds
    return stops_early or progress.round == progress.max_rounds


@subroutine
def _prepare_tree(workspace: BoostingWorkspace) -> None:
    """Draw the next tree's rows, features and output groups, and choose how to quantise."""
    progress, tree, request = workspace.progress, workspace.tree, workspace.request
    params, header, classes = tree.params, request.header, request.classes
    # Rounding does not follow `random_state`, so a fit that samples nothing is always the same.
    tree_index = progress.round * progress.trees_per_round + header.first_class
    header.rounding_seed = scramble(np.uint64(tree_index))
    workspace.splitter.job.threshold_seed = random_below(tree.random, 1 << 32)
    if header.first_class == 0:
        header.subsample_seed = random_below(tree.random, 1 << 32)
    if params.features_per_tree < len(tree.features):
        shuffle(tree.random, tree.features, params.features_per_tree)
    if len(classes) > 1:
        shuffle(tree.random, classes, len(classes))
    else:
        classes[0] = header.first_class
    chance_gain = choose_scales(request, workspace.shards.answers.chunk_sums, params.min_hessian)
    tree.state.noise = params.random_strength * math.sqrt(chance_gain)
