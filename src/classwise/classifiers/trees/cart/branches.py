"""Growing one tree on several threads.

Where a split leaves two large children, the grower hands them back. Each then grows as a *branch*:
a tree of its own over its run of the shared items, which may hand back more. Idle threads take the
largest that waits, and at the end all are grafted together. Forks and random streams depend only
on the data and the seed, so the threads change nothing.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.binning import BinnedMatrix
from classwise.classifiers.trees.cart.layout import Record, Targets, Workspace
from classwise.classifiers.trees.cart.solver import Grower, Growth
from classwise.classifiers.trees.cart.workspace import restart
from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.predictor import LEAF
from classwise.classifiers.trees.pruning import prune
from classwise.classifiers.trees.store import join
from classwise.runtime.pool import n_threads, parallel_map
from classwise.runtime.random import stream
from classwise.runtime.stopping import checkpoint

_MOST_TIPS = 32
# A branch whose root has fewer cells to search is not worth a hand-over.
_FEWEST_CELLS = 1 << 15
_SECONDS_A_WAIT = 0.05


class _Bud(NamedTuple):
    """A node that was handed back, and the name of the branch that it belongs to."""

    node: Record
    parent: int

    @property
    def name(self) -> int:
        """A number for its own branch, above its parent's. The trunk's is 0."""
        return int(self.node["depth"]) << 32 | int(self.node["start"])

    @property
    def size(self) -> int:
        return int(self.node["stop"] - self.node["start"])


def grow_tree(
    binned: BinnedMatrix, targets: Targets, growth: Growth, seed: int, n_jobs: int | None
) -> GrownTrees:
    """Grow and prune one tree. With a limit on leaves, which all branches share, none is forked."""
    size = max(len(targets.items) // _MOST_TIPS, _FEWEST_CELLS // growth.max_features, 1)
    grower = Grower(binned, targets, growth, n_jobs, 0 if growth.max_leaf_nodes else size)
    seeds, work = np.array([seed]), grower.workspace()
    branches = {0: grower.run(seeds, work, restart(work, 1))}
    buds, sample, root_cover = _buds(work, 0), work.sample, work.progress[0]["root_cover"]
    del work

    def grow_branch(bud: _Bud) -> list[_Bud]:
        features = np.arange(binned.shape[1], dtype=np.int32)
        own = sample._replace(random=stream(seed, bud.name), features=features)
        work = grower.workspace(own, bud.size)
        store = restart(work, 1)
        _resume_at(bud.node, root_cover, work)
        branches[bud.name] = grower.run(seeds, work, store)
        return _buds(work, bud.name)

    if buds:
        buds = sorted(_work_through(buds, grow_branch, n_jobs), key=lambda bud: bud.name)
        branches[0] = _graft(join([branches.pop(name) for name in sorted(branches)]), buds)
    return prune(branches[0], growth.ccp_alpha)


def _work_through(
    waiting: list[_Bud], grow: Callable[[_Bud], list[_Bud]], n_jobs: int | None
) -> list[_Bud]:
    """Grow these buds and all that come of them, and give the whole list."""
    taken: list[_Bud] = []
    changed, n_done = threading.Condition(), 0

    def take() -> _Bud | None:
        with changed:
            while not changed.wait_for(lambda: waiting or n_done == len(taken), _SECONDS_A_WAIT):
                checkpoint()  # The thread that we wait for may have failed.
            if not waiting:
                return None
            waiting.sort(key=lambda bud: bud.size)
            taken.append(waiting.pop())
            return taken[-1]

    def serve(_: int) -> None:
        nonlocal n_done
        while bud := take():
            checkpoint()
            more = grow(bud)
            with changed:
                waiting.extend(more)
                n_done += 1
                changed.notify_all()

    parallel_map(serve, range(min(n_threads(n_jobs), _MOST_TIPS)), n_jobs)
    return taken


def _buds(work: Workspace, branch: int) -> list[_Bud]:
    return [_Bud(node, branch) for node in work.open[: work.progress[0]["n_open"]]]


def _resume_at(node: Record, root_cover: float, work: Workspace) -> None:
    """Make it seem that a tree was just planted, with this node for its root."""
    progress, work.pending[0] = work.progress[0], node
    work.pending[0]["index"] = work.pending[0]["n_constant"] = 0
    progress["n_trees"] = progress["n_nodes"] = progress["n_pending"] = 1
    progress["root_cover"] = root_cover


def _graft(branches: GrownTrees, buds: list[_Bud]) -> GrownTrees:
    """Make one tree, in which the root of each branch but the first takes its bud's place."""
    trees = branches.predictor
    roots, source = trees.starts[:-1], np.arange(len(trees.child))
    root_of = dict(zip([0, *(bud.name for bud in buds)], roots, strict=True))
    source[[root_of[bud.parent] + bud.node["index"] for bud in buds]] = roots[1:]
    source = np.delete(source, roots[1:])
    shift = np.repeat((roots - np.arange(len(roots))).astype(np.int32), np.diff(trees.starts))
    changes: dict[str, Any] = {
        name: getattr(trees, name)[source]
        for name in ("feature", "threshold", "missing_left", "cover")
    }
    child = (trees.child + shift * (trees.feature != LEAF))[source]
    tree = replace(trees, starts=np.array([0, len(source)]), child=child, **changes)
    return GrownTrees(tree, branches.impurity[source], branches.n_samples[source])
