"""Answering the grower's requests from shards that are slow to reach.

Each batch costs a round trip to the workers, or a pass over the files. So a request that needs no
answer waits for the next one that does. And when the grower asks to split a leaf, the leaves that
it is likeliest to split later are split too (speculative execution), and their children's
histograms are kept until it asks. A split that it never asks for does no harm: both sides get the
leaf's value. The tree is therefore the one that a request at a time would grow.

Since they may hold more nodes than the grower does, the shards number theirs apart.
"""

from collections.abc import Callable

import numpy as np

from classwise.classifiers.trees.boosting import protocol
from classwise.classifiers.trees.boosting.gradients import FIXED_POINT
from classwise.classifiers.trees.boosting.nodes import (
    CLOSED,
    GrowingTree,
    add_children,
    assign_histograms,
)
from classwise.classifiers.trees.boosting.parts.batch import Batch
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ROOT
from classwise.classifiers.trees.boosting.splits import Splitter
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.runtime.jit import kernel
from classwise.runtime.structs import by_reference

AHEAD_BYTES = 8 << 20
"""The room for histograms that the grower has not asked for yet."""

# New leaves will outrank some of today's, so only this share of the splits left is spent ahead.
_SHARE_AHEAD = 0.3
_NO_CODES = bytes(32)


class Relay:
    """Stands between a grower that has no rows, and `ask`, which returns a batch's answer."""

    def __init__(self, workspace: BoostingWorkspace, ask: Callable[[Batch], np.ndarray]) -> None:
        self._workspace, self._ask = workspace, ask
        self._max_ahead = AHEAD_BYTES // workspace.splitter.pool.slots[0].nbytes
        self._headers: list[bytes] = []
        self._goes_left: list[bytes] = []
        self._leaf_values = b""
        self._start_tree()

    def _start_tree(self) -> None:
        self._owners = [ROOT]  # for each node of the shards, the grower's node that holds its rows
        self._shard_node = {ROOT: ROOT}  # for each node of the grower
        self._left_child: dict[int, int] = {}  # among the shards' nodes, of a leaf split ahead
        self._histograms: dict[int, np.ndarray] = {}  # of such a leaf's smaller child

    def answer(self) -> None:
        """Put the answer to the grower's request where shards of its own would have."""
        request, answers = self._workspace.request, self._workspace.shards.answers
        kind, node = int(request.header["kind"]), int(request.header["node"])
        histogram = self._workspace.splitter.pool.slots[self._workspace.schedule["slot"]]
        if kind == protocol.PARTITION:
            self._partition(node, histogram)
        elif kind == protocol.START_TREE:
            self._start_tree()
            self._queue(histogram_node=ROOT)
            histogram[:] = self._send()[0]
            answers.root_totals[0] = histogram[:, 0]
        elif kind == protocol.HISTOGRAM:
            left = self._left_child.get(node)
            for own in [self._shard_node[node]] if left is None else [left, left + 1]:
                self._queue(histogram_node=own)
            histogram[:] = self._send().sum(axis=0)
        elif kind == protocol.GRADIENTS:
            self._queue()
            sums = self._send() / FIXED_POINT
            answers.chunk_losses[0], answers.chunk_sums[0] = sums[:4], sums[4:].reshape(-1, 3)
        elif kind == protocol.LEAF_SUMS:
            self._queue()
            answers.leaf_sums[0, : request.header["n_nodes"]] = 0
            np.add.at(answers.leaf_sums[0], self._owners, self._send())
        else:
            self._queue()
            self._leaf_values = request.leaf_values[self._owners].tobytes()

    def _partition(self, leaf: int, histogram: np.ndarray) -> None:
        request = self._workspace.request
        left, smaller = int(request.header["n_nodes"]) - 2, int(request.header["histogram_node"])
        if leaf not in self._left_child:
            self._queue_split(leaf, request.goes_left, smaller)
            if smaller != NO_NODE:
                ahead = self._split_ahead()
                histograms = self._send()
                histogram[:] = histograms[0]
                self._histograms.update(zip(ahead, map(np.copy, histograms[1:]), strict=True))
        elif smaller != NO_NODE:
            histogram[:] = self._histograms.pop(leaf)
        own = self._left_child.pop(leaf)
        self._shard_node[left], self._shard_node[left + 1] = own, own + 1
        self._owners[own : own + 2] = left, left + 1

    def _split_ahead(self) -> list[int]:
        """Queue the splits of the leaves that are likeliest to be split, and return those."""
        tree = self._workspace.tree
        nodes = tree.nodes[: tree.state["n_nodes"]]
        leaves = np.flatnonzero((nodes["slot"] != CLOSED) & (nodes["gain"] > 0))
        leaves = leaves[np.argsort(-nodes["gain"][leaves], kind="stable")]
        if not (tree.params["symmetric"] or tree.params["depth_first"]):
            n_splits_left = tree.params["max_leaves"] - (len(nodes) + 1) // 2
            leaves = leaves[: round(_SHARE_AHEAD * n_splits_left)]
        ahead, goes_left = list[int](), np.empty(256, np.uint8)
        for leaf in leaves[nodes["slot"][leaves] >= 0].tolist():
            if len(self._histograms) + len(ahead) >= self._max_ahead:
                break
            if leaf not in self._left_child:
                smaller = _preview_split(tree, self._workspace.splitter, leaf, goes_left)
                if smaller != NO_NODE:
                    self._queue_split(leaf, goes_left, smaller)
                    ahead.append(leaf)
        return ahead

    def _queue_split(self, leaf: int, goes_left: np.ndarray, smaller: int) -> None:
        left = self._left_child[leaf] = len(self._owners)
        self._owners += [leaf, leaf]
        self._queue(
            np.packbits(goes_left).tobytes(),
            node=self._shard_node[leaf],
            feature=self._workspace.tree.nodes["feature"][leaf],
            # Left children are odd.
            histogram_node=NO_NODE if smaller == NO_NODE else left + 1 - smaller % 2,
        )

    def _queue(self, goes_left: bytes = _NO_CODES, **fields: int) -> None:
        header = self._workspace.request.header.copy()
        for name, value in (fields | {"n_nodes": len(self._owners)}).items():
            header[name] = value
        self._headers.append(header.tobytes())
        self._goes_left.append(goes_left)

    def _send(self) -> np.ndarray:
        request = self._workspace.request
        batch = Batch(
            headers=b"".join(self._headers),
            goes_left=b"".join(self._goes_left),
            quantization=request.quantization.tobytes(),
            classes=request.classes.tolist(),
            leaf_values=self._leaf_values,
        )
        self._headers, self._goes_left, self._leaf_values = [], [], b""
        return self._ask(batch)


def _preview_split(tree: GrowingTree, splitter: Splitter, leaf: int, goes_left: np.ndarray) -> int:
    """Split a leaf as the grower would, and undo it. Return the child to build, or NO_NODE."""
    state, size = tree.state, tree.finished.size
    nodes = tree.nodes[: state["n_nodes"]].view(np.uint8)
    saved = nodes.copy(), tree.free_slots.copy()
    counters = state["n_nodes"], state["n_free"], size["n_sets"]
    smaller = _split(tree, splitter, leaf, goes_left)
    nodes[:], tree.free_slots[:] = saved
    state["n_nodes"], state["n_free"], size["n_sets"] = counters
    return smaller


@kernel
def _split(tree: GrowingTree, splitter: Splitter, leaf: int, goes_left: np.ndarray) -> int:
    growing = by_reference(tree)
    if add_children(growing, by_reference(splitter), leaf, goes_left):
        return assign_histograms(growing, leaf)
    return NO_NODE
