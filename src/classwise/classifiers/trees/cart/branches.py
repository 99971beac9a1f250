"""Growing one tree on several threads.

Where a split leaves two large children, the grower hands them back. Each then grows as a *branch*:
a tree of its own over its run of the shared items, which may hand back more. The branches of one
generation grow side by side, and at the end all are grafted together. Forks and random streams
depend only on the data and the seed, so the threads change nothing.
"""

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
from classwise.runtime.pool import parallel_map
from classwise.runtime.random import stream

_MOST_TIPS = 32
# A branch whose root has fewer cells to search is not worth a hand-over.
_FEWEST_CELLS = 1 << 15


class _Bud(NamedTuple):
    """A node that was handed back, and the number of the branch that it belongs to."""

    node: Record
    parent: int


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

    def grow_branch(number: int) -> list[_Bud]:
        node = buds[number - 1].node
        features = np.arange(binned.shape[1], dtype=np.int32)
        own = sample._replace(random=stream(seed, number), features=features)
        work = grower.workspace(own, int(node["stop"] - node["start"]))
        store = restart(work, 1)
        _resume_at(node, root_cover, work)
        branches[number] = grower.run(seeds, work, store)
        return _buds(work, number)

    while waiting := list(range(len(branches), len(buds) + 1)):
        waiting.sort(key=lambda n: buds[n - 1].node["start"] - buds[n - 1].node["stop"])
        for more in parallel_map(grow_branch, waiting, n_jobs):
            buds += more
    grown = _graft(join([branches.pop(n) for n in sorted(branches)]), buds) if buds else branches[0]
    return prune(grown, growth.ccp_alpha)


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
    source[[roots[bud.parent] + bud.node["index"] for bud in buds]] = roots[1:]
    source = np.delete(source, roots[1:])
    shift = np.repeat((roots - np.arange(len(roots))).astype(np.int32), np.diff(trees.starts))
    changes: dict[str, Any] = {
        name: getattr(trees, name)[source]
        for name in ("feature", "threshold", "missing_left", "cover")
    }
    child = (trees.child + shift * (trees.feature != LEAF))[source]
    tree = replace(trees, starts=np.array([0, len(source)]), child=child, **changes)
    return GrownTrees(tree, branches.impurity[source], branches.n_samples[source])
