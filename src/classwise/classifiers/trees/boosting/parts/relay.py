"""Answering the grower's requests from shards that are slow to reach.

Each batch costs a round trip to the workers, or a pass over the files. So a request that needs no
answer waits for the next one that does. And when the grower asks to split a leaf, it is run on
without the answer, to learn which splits it is likeliest to ask for later, and is then rolled back
(speculative execution). Those splits join the batch, and their histograms are kept until it asks. A
split that it never asks for does no harm: both sides get the leaf's value. The tree is therefore
the one that a request at a time would grow, in about as many batches as it is deep.

Since they may hold more nodes than the grower does, the shards number theirs apart.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from classwise.classifiers.trees.boosting import protocol
from classwise.classifiers.trees.boosting.booster import run_boosting
from classwise.classifiers.trees.boosting.gradients import FIXED_POINT
from classwise.classifiers.trees.boosting.nodes import CLOSED, GrowingTree
from classwise.classifiers.trees.boosting.parts.batch import Batch
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ROOT
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace

AHEAD_BYTES = 8 << 20
"""The room for histograms that the grower has not asked for yet."""

# New leaves will outrank some of today's, so only this share of the splits left is spent ahead.
_SHARE_AHEAD = 0.5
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
        # For the nodes of the shards that were split ahead:
        self._left_child: dict[int, int] = {}
        self._histograms: dict[int, np.ndarray] = {}  # of the smaller child

    def answer(self) -> None:
        """Put the answer to the grower's request where shards of its own would have."""
        request, answers = self._workspace.request, self._workspace.shards.answers
        kind, node = int(request.header["kind"]), int(request.header["node"])
        histogram = self._workspace.splitter.pool.slots[self._workspace.schedule["slot"]]
        if kind == protocol.PARTITION:
            self._partition(self._shard_node[node], histogram)
        elif kind == protocol.START_TREE:
            self._start_tree()
            self._queue(histogram_node=ROOT)
            histogram[:] = self._send()[0]
            answers.root_totals[0] = histogram[:, 0]
        elif kind == protocol.HISTOGRAM:
            histogram[:] = 0
            for own in self._subtree(self._shard_node[node]):
                if own not in self._left_child:
                    self._queue(histogram_node=own)
                    if len(self._headers) > self._max_ahead:
                        histogram += self._send().sum(axis=0)
            if self._headers:
                histogram += self._send().sum(axis=0)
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

    def _partition(self, parent: int, histogram: np.ndarray) -> None:
        header = self._workspace.request.header
        if header["histogram_node"] == NO_NODE:
            if parent not in self._left_child:
                self._queue_split(parent)
        else:
            if parent not in self._left_child:
                parents = self._queue_ahead()
                self._histograms.update(zip(parents, map(np.copy, self._send()), strict=True))
            histogram[:] = self._histograms.pop(parent)
        left, own_left = int(header["n_nodes"]) - 2, self._left_child.pop(parent)
        for child, own in (left, own_left), (left + 1, own_left + 1):
            self._shard_node[child] = own
            for below in self._subtree(own):
                self._owners[below] = child

    def _subtree(self, own: int) -> Iterator[int]:
        """Yield a node of the shards, and those below it that were split ahead."""
        yield own
        if left := self._left_child.get(own):
            yield from self._subtree(left)
            yield from self._subtree(left + 1)

    def _queue_ahead(self) -> list[int]:
        """Queue the split that is asked for and the likeliest later ones; return their nodes."""
        workspace, shard_node, parents = self._workspace, self._shard_node.copy(), list[int]()
        tree, header = workspace.tree, workspace.request.header
        slots = workspace.splitter.pool.slots
        level, goes_deeper = tree.state["level"], _splits_ignore_order(tree)
        with _rolled_back(workspace) as keep_slot:
            for _ in range(1 + _count_splits_ahead(tree)):
                parent, left = shard_node[header["node"]], int(header["n_nodes"]) - 2
                if header["histogram_node"] == NO_NODE:
                    pass
                elif goes_deeper and parent in self._histograms:
                    own_left = self._left_child[parent]
                    shard_node[left], shard_node[left + 1] = own_left, own_left + 1
                    for slot in tree.nodes["slot"][left : left + 2].tolist():
                        keep_slot(slot)
                    slots[workspace.schedule["slot"]] = self._histograms[parent]
                else:
                    if parent not in self._left_child:
                        self._queue_split(parent)
                        parents.append(parent)
                    if len(self._histograms) + len(parents) > self._max_ahead:
                        break
                    _close_newest_leaves(tree)
                    header["histogram_node"] = NO_NODE
                run_boosting(workspace, 0, 1)
                is_next_level = tree.params["symmetric"] and tree.state["level"] > level
                if header["kind"] != protocol.PARTITION or is_next_level:
                    break
        return parents

    def _queue_split(self, parent: int) -> None:
        """Queue the split that the grower asks for, of the shards' node `parent`."""
        request = self._workspace.request
        left = self._left_child[parent] = len(self._owners)
        self._owners += [self._owners[parent]] * 2
        smaller = int(request.header["histogram_node"])
        self._queue(
            np.packbits(request.goes_left).tobytes(),
            node=parent,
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


def _count_splits_ahead(tree: GrowingTree) -> int:
    params = tree.params
    n_splits_left = int(params["max_leaves"] - (tree.state["n_nodes"] + 1) // 2)
    has_room_for_every_split = params["max_leaves"] >= 2 ** min(int(params["max_depth"]), 31)
    is_certain = params["depth_first"] or has_room_for_every_split or params["symmetric"]
    return n_splits_left if is_certain else round(_SHARE_AHEAD * n_splits_left)


def _splits_ignore_order(tree: GrowingTree) -> bool:
    """Return whether a leaf's best split is the same whichever leaves were searched before it.

    Only then can a leaf be split ahead that the grower has yet to make.
    """
    params = tree.params
    return not (
        params["features_per_split"] < params["features_per_tree"]
        or params["random_strength"]
        or params["random_thresholds"]
        or params["symmetric"]
        or len(tree.interactions)  # They reorder the features, and so break ties.
    )


def _close_newest_leaves(tree: GrowingTree) -> None:
    slots, n_nodes, n_free = tree.nodes["slot"], tree.state["n_nodes"], tree.state["n_free"]
    tree.free_slots[n_free : n_free + 2] = slots[n_nodes - 2 : n_nodes]
    tree.state["n_free"] += 2
    slots[n_nodes - 2 : n_nodes] = CLOSED


@contextmanager
def _rolled_back(workspace: BoostingWorkspace) -> Iterator[Callable[[int], None]]:
    """Undo the splits made in the block, and restore the pool's slots that it names beforehand."""
    tree, request, slots = workspace.tree, workspace.request, workspace.splitter.pool.slots
    structs = tree.state, tree.finished.size, request.header, workspace.schedule
    arrays = [struct.base.view(np.uint8) for struct in structs]
    arrays += tree.nodes[: tree.state["n_nodes"]].view(np.uint8), request.goes_left
    arrays += tree.free_slots, tree.features, tree.random
    saved, saved_slots = [array.copy() for array in arrays], dict[int, np.ndarray]()

    def keep_slot(slot: int) -> None:
        if slot not in saved_slots:
            saved_slots[slot] = slots[slot].copy()

    yield keep_slot
    for array, values in zip(arrays, saved, strict=True):
        array[:] = values
    for slot, histogram in saved_slots.items():
        slots[slot] = histogram
