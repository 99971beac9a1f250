"""Growing one tree on several threads.

Where a split leaves two large children, the grower defers them. Each then grows as a subtree: a
tree of its own over its range of the shared samples, which may defer more. Idle threads take the
largest that waits, and at the end all are merged. The deferred nodes and their random streams
depend only on the data and the seed, so the threads change nothing.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.cart.solver import CartGrower
from classwise.classifiers.trees.cart.state import CartWorkspace
from classwise.classifiers.trees.cart.workspace import restart
from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.predictor import LEAF
from classwise.classifiers.trees.pruning import prune
from classwise.classifiers.trees.store import concatenate
from classwise.runtime.pool import n_threads, parallel_map
from classwise.runtime.random import stream
from classwise.runtime.stopping import checkpoint
from classwise.runtime.structs import Struct

_MAX_SUBTREES = 32  # side by side
_MIN_CELLS = 1 << 15  # A subtree whose root has fewer to search is not worth a task.
_WAIT_SECONDS = 0.05


class _Subtree(NamedTuple):
    """A deferred node, and the `key` of the subtree that deferred it."""

    root: Struct
    parent: int

    @property
    def key(self) -> int:
        """A number of its own, above its parent's. The top of the tree has 0."""
        return int(self.root["depth"]) << 32 | int(self.root["start"])

    @property
    def size(self) -> int:
        return int(self.root["stop"] - self.root["start"])


def grow_tree(grower: CartGrower, seed: int) -> GrownTrees:
    """Grow and prune one tree. A limit on leaves is shared by all nodes, so none is deferred."""
    params = grower.params
    if not params["max_leaves"]:
        share = len(grower.rows.samples) // _MAX_SUBTREES
        params["min_subtree"] = max(share, _MIN_CELLS // params["max_features"], 1)
    seeds, work = np.array([seed]), grower.workspace()
    parts = {0: grower.run(seeds, work, restart(work, 1))}
    subtrees, sample, root_cover = _deferred(work, 0), work.tree, work.progress[0]["root_cover"]
    del work

    def grow_subtree(subtree: _Subtree) -> list[_Subtree]:
        features = np.arange(grower.n_features, dtype=np.int32)
        own_sample = sample._replace(random=stream(seed, subtree.key), features=features)
        work = grower.workspace(own_sample, subtree.size)
        store = restart(work, 1)
        _resume_at(subtree.root, root_cover, work)
        parts[subtree.key] = grower.run(seeds, work, store)
        return _deferred(work, subtree.key)

    if subtrees:
        subtrees = sorted(_run_queue(subtrees, grow_subtree, grower.n_jobs), key=lambda s: s.key)
        parts[0] = _merge(concatenate([parts.pop(key) for key in sorted(parts)]), subtrees)
    return prune(parts[0], params["ccp_alpha"])


def _run_queue(
    waiting: list[_Subtree], grow: Callable[[_Subtree], list[_Subtree]], n_jobs: int | None
) -> list[_Subtree]:
    """Grow these subtrees and all that they defer, and return the whole list."""
    taken: list[_Subtree] = []
    changed, n_done = threading.Condition(), 0

    def take() -> _Subtree | None:
        with changed:
            while not changed.wait_for(lambda: waiting or n_done == len(taken), _WAIT_SECONDS):
                checkpoint()  # The thread that we wait for may have failed.
            if not waiting:
                return None
            waiting.sort(key=lambda subtree: subtree.size)
            taken.append(waiting.pop())
            return taken[-1]

    def serve(_: int) -> None:
        nonlocal n_done
        while subtree := take():
            checkpoint()
            more = grow(subtree)
            with changed:
                waiting.extend(more)
                n_done += 1
                changed.notify_all()

    parallel_map(serve, range(min(n_threads(n_jobs), _MAX_SUBTREES)), n_jobs)
    return taken


def _deferred(work: CartWorkspace, parent: int) -> list[_Subtree]:
    return [_Subtree(node, parent) for node in work.open[: work.progress[0]["n_open"]]]


def _resume_at(node: Struct, root_cover: float, work: CartWorkspace) -> None:
    """Set a workspace as if a tree had just been started, with this node for its root."""
    work.pending[0] = node
    work.pending[0]["index"] = work.pending[0]["n_constant"] = 0
    progress = work.progress[0]
    progress["n_trees"] = progress["n_nodes"] = progress["n_pending"] = 1
    progress["root_cover"] = root_cover


def _merge(parts: GrownTrees, subtrees: list[_Subtree]) -> GrownTrees:
    """Make one tree: the root of each part but the first replaces the node that was deferred."""
    trees = parts.predictor
    roots, source = trees.starts[:-1], np.arange(len(trees.child))
    root_of = dict(zip([0, *(subtree.key for subtree in subtrees)], roots, strict=True))
    source[[root_of[subtree.parent] + subtree.root["index"] for subtree in subtrees]] = roots[1:]
    source = np.delete(source, roots[1:])
    shift = np.repeat((roots - np.arange(len(roots))).astype(np.int32), np.diff(trees.starts))
    tree = replace(
        trees,
        starts=np.array([0, len(source)]),
        feature=trees.feature[source],
        threshold=trees.threshold[source],
        child=(trees.child + shift * (trees.feature != LEAF))[source],
        missing_left=trees.missing_left[source],
        cover=trees.cover[source],
    )
    return GrownTrees(tree, parts.impurity[source], parts.n_samples[source])
