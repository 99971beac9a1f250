"""Growable arrays for trees whose size is not known ahead, and a forest filled as its trees end.

Sizes come in pairs: a number of nodes, and a number of rows of leaf values.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.predictor import LEAF, TreePredictor

# A whole forest is allocated once this share of its trees shows how large they are.
_SAMPLED_SHARE = 1 / 8
_DEVIATIONS, _MIN_MARGIN = 3, 0.05  # The margin shrinks as more parts are seen.
_MAX_SLACK = 1.3


class NodeArrays(NamedTuple):
    """The arrays of `GrownTrees`, filled from the front."""

    starts: np.ndarray
    values: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    impurity: np.ndarray
    n_samples: np.ndarray


_DTYPES = dict(zip(NodeArrays._fields[2:], ["i4", "f8", "i4", "?", "f8", "f8", "i4"], strict=True))


class NodeStore:
    """Owns some trees' `NodeArrays`. `n_values` includes the pure leaves' rows, which it fills."""

    def __init__(self, n_trees: int, n_nodes: int, n_values: int, n_classes: int) -> None:
        self.arrays = {name: np.empty(n_nodes, dtype) for name, dtype in _DTYPES.items()}
        self.arrays["starts"] = np.zeros(n_trees + 1, np.int64)
        self.arrays["values"] = np.empty((n_values, n_classes))
        self.arrays["values"][:n_classes] = np.eye(n_classes)

    @property
    def capacity(self) -> tuple[int, int]:
        """How many nodes, and rows of values, it can hold."""
        return len(self.arrays["child"]), len(self.arrays["values"])

    def reserve(self, used: np.ndarray, capacity: np.ndarray) -> None:
        """Enlarge the arrays that have less than this capacity.

        Each is released before its successor is made, so only its filled part is held twice. The
        largest go first, so that this copy fits in the memory that the others have yet to take.
        """
        for name in sorted((*_DTYPES, "values"), key=lambda name: -self.arrays[name].nbytes):
            which = 1 if name == "values" else 0
            if len(self.arrays[name]) < capacity[which]:
                kept = self.arrays.pop(name)[: used[which]].copy()
                self.arrays[name] = np.empty((int(capacity[which]), *kept.shape[1:]), kept.dtype)
                self.arrays[name][: len(kept)] = kept
                del kept

    def finish(self, n_features: int, n_values: int) -> GrownTrees:
        """Hand over the part that was filled."""
        arrays = self.arrays
        for name in (*_DTYPES, "values"):
            used = n_values if name == "values" else arrays["starts"][-1]
            if len(arrays[name]) > used * _MAX_SLACK:
                arrays[name] = arrays[name][:used].copy()
            arrays[name] = arrays[name][:used]
        impurity, n_samples = arrays.pop("impurity"), arrays.pop("n_samples")
        n_classes = len(arrays["values"][0])
        predictor = TreePredictor(n_features, n_classes, "mean", np.zeros(n_classes), **arrays)
        return GrownTrees(predictor, impurity, n_samples)


class ForestBuilder:
    """Puts the parts of a forest end to end, in the order of their trees, from any thread.

    A part waits until all earlier ones have come. It is released once it is copied, so the forest
    is not held twice.
    """

    def __init__(self, n_trees: int, n_features: int, n_classes: int) -> None:
        self._store = NodeStore(n_trees, 0, n_classes, n_classes)
        self._n_trees, self._n_features, self._n_classes = n_trees, n_features, n_classes
        self._n_added, self._used = 0, np.array([0, n_classes])
        self._mean_sizes: list[np.ndarray] = []  # of a tree, in each part
        self._is_allocated = False
        self._waiting: dict[int, GrownTrees] = {}
        self._lock = threading.Lock()

    def add(self, first_tree: int, part: GrownTrees) -> None:
        """Take the trees from number `first_tree` on."""
        with self._lock:
            self._waiting[first_tree] = part
            while self._n_added in self._waiting:
                self._append(self._waiting.pop(self._n_added))

    def finish(self) -> GrownTrees:
        """Return the whole forest."""
        return self._store.finish(self._n_features, self._used[1])

    def _append(self, part: GrownTrees) -> None:
        trees, arrays, n_pure = part.predictor, self._store.arrays, self._n_classes
        first_node, first_value = self._used
        arrays["starts"][self._n_added :][: len(trees.starts)] = first_node + trees.starts
        self._n_added += trees.n_trees
        size = np.array([len(trees.child), len(trees.values) - n_pure])
        self._mean_sizes.append(size / trees.n_trees)
        self._reserve(self._used + size)
        self._used += size
        nodes, given = slice(first_node, self._used[0]), vars(trees) | vars(part)
        for name in _DTYPES:
            arrays[name][nodes] = given[name]
        if size[1]:
            arrays["values"][first_value : self._used[1]] = trees.values[n_pure:]
            is_mixed_leaf = (trees.feature == LEAF) & (trees.child >= n_pure)
            arrays["child"][nodes] += is_mixed_leaf * np.int32(first_value - n_pure)

    def _reserve(self, needed: np.ndarray) -> None:
        """Allocate for the trees so far and those to come, of whose sizes they are a sample."""
        is_sampled = self._n_added >= _SAMPLED_SHARE * self._n_trees
        is_short = needed > self._store.capacity
        if is_sampled and not self._is_allocated:
            self._is_allocated = is_short[:] = True
        if not is_short.any():
            return
        n_left, n_parts = self._n_trees - self._n_added, len(self._mean_sizes)
        expected = n_left * np.mean(self._mean_sizes, axis=0)
        error = np.std(self._mean_sizes, axis=0) * np.sqrt(n_left * self._n_trees / n_parts)
        margin = np.maximum(_DEVIATIONS * error, _MIN_MARGIN / n_parts * expected)
        more = expected + margin if is_sampled else expected / 2
        self._store.reserve(self._used, np.where(is_short, needed + more, 0).astype(int))


def concatenate(parts: Sequence[GrownTrees]) -> GrownTrees:
    """Put the trees of several parts into one."""
    first, sizes = parts[0].predictor, [part.predictor.n_trees for part in parts]
    builder = ForestBuilder(sum(sizes), first.n_features, first.n_classes)
    for i, part in enumerate(parts):
        builder.add(sum(sizes[:i]), part)
    return builder.finish()
