"""Room for trees whose size is not known ahead, and a forest that is filled as its trees end."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.predictor import LEAF, TreePredictor

# Room for a whole forest is made once this share of its trees shows how large they are.
_SAMPLED_SHARE = 1 / 8
_DEVIATIONS, _LEAST_MARGIN = 3, 0.01
_MOST_SLACK = 1.3


class Nodes(NamedTuple):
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


_NODE_TYPES = dict(zip(Nodes._fields[2:], ["i4", "f8", "i4", "?", "f8", "f8", "i4"], strict=True))


class Store:
    """Owns the `Nodes` of some trees. `n_values` includes the pure leaves' rows, which it fills."""

    def __init__(self, n_trees: int, n_nodes: int, n_values: int, n_classes: int) -> None:
        self.arrays = {name: np.empty(n_nodes, kind) for name, kind in _NODE_TYPES.items()}
        self.arrays["starts"] = np.zeros(n_trees + 1, np.int64)
        self.arrays["values"] = np.empty((n_values, n_classes))
        self.arrays["values"][:n_classes] = np.eye(n_classes)

    def reserve(self, used: tuple[int, int], needed: tuple[int, int], factor: float) -> None:
        """Give `factor` times the `needed` nodes, or rows of values, to arrays that have fewer."""
        for names, filled, size in zip((_NODE_TYPES, ["values"]), used, needed, strict=True):
            for name in names:
                if len(self.arrays[name]) < size:
                    self._move(name, filled, int(size * factor))

    def finish(self, n_features: int, n_values: int) -> GrownTrees:
        """Hand over the part that was filled."""
        arrays = self.arrays
        for name in (*_NODE_TYPES, "values"):
            used = n_values if name == "values" else arrays["starts"][-1]
            if len(arrays[name]) > used * _MOST_SLACK:
                arrays[name] = arrays[name][:used].copy()
            arrays[name] = arrays[name][:used]
        impurity, n_samples = arrays.pop("impurity"), arrays.pop("n_samples")
        n_classes = len(arrays["values"][0])
        predictor = TreePredictor(n_features, n_classes, "mean", np.zeros(n_classes), **arrays)
        return GrownTrees(predictor, impurity, n_samples)

    def _move(self, name: str, used: int, size: int) -> None:
        """Let go of the old array before making the new, so only its filled part is held twice."""
        kept = self.arrays.pop(name)[:used].copy()
        self.arrays[name] = np.empty((size, *kept.shape[1:]), kept.dtype)
        self.arrays[name][:used] = kept


class Joiner:
    """Puts parts of a forest end to end, in the order of their trees, from any thread.

    A part is let go once it is copied, so the forest is never held twice.
    """

    def __init__(self, n_trees: int, n_features: int, n_classes: int) -> None:
        self._store = Store(n_trees, 0, n_classes, n_classes)
        self._n_features, self._n_trees, self._n_values = n_features, 0, n_classes
        self._waiting: dict[int, GrownTrees] = {}
        self._lock = threading.Lock()

    def add(self, first_tree: int, part: GrownTrees) -> None:
        """Take the trees from number `first_tree` on."""
        with self._lock:
            self._waiting[first_tree] = part
            while self._n_trees in self._waiting:
                self._append(self._waiting.pop(self._n_trees))

    def finish(self) -> GrownTrees:
        """Give the whole forest."""
        return self._store.finish(self._n_features, self._n_values)

    def _append(self, part: GrownTrees) -> None:
        trees, n_pure, arrays = part.predictor, part.predictor.n_classes, self._store.arrays
        starts = arrays["starts"][self._n_trees :][: len(trees.starts)]
        starts[:] = starts[0] + trees.starts
        nodes = slice(starts[0], starts[-1])
        values = slice(self._n_values, self._n_values + len(trees.values) - n_pure)
        self._n_trees, self._n_values = self._n_trees + trees.n_trees, values.stop
        if nodes.stop > len(arrays["child"]) or values.stop > len(arrays["values"]):
            used, needed = (nodes.start, values.start), (nodes.stop, values.stop)
            self._store.reserve(used, needed, self._foresee())
        given = vars(trees) | vars(part)
        for name in _NODE_TYPES:
            arrays[name][nodes] = given[name]
        if len(trees.values) > n_pure:
            arrays["values"][values] = trees.values[n_pure:]
            has_own_row = (trees.feature == LEAF) & (trees.child >= n_pure)
            arrays["child"][nodes] += has_own_row * np.int32(values.start - n_pure)

    def _foresee(self) -> float:
        """Give the room to make, as a multiple of the trees so far, whose sizes are a sample."""
        starts, n_done = self._store.arrays["starts"], self._n_trees
        n_left, sizes = len(starts) - 1 - n_done, np.diff(starts[: n_done + 1])
        if n_done < _SAMPLED_SHARE * (n_done + n_left):
            return 1 + _SAMPLED_SHARE * n_left / n_done
        error = sizes.std() / sizes.mean() * np.sqrt(1 / n_done + 1 / max(n_left, 1))
        return 1 + n_left / n_done * (1 + max(_DEVIATIONS * error, _LEAST_MARGIN))


def join(parts: Sequence[GrownTrees]) -> GrownTrees:
    """Put the trees of several parts into one."""
    first, sizes = parts[0].predictor, [part.predictor.n_trees for part in parts]
    joiner = Joiner(sum(sizes), first.n_features, first.n_classes)
    for i, part in enumerate(parts):
        joiner.add(sum(sizes[:i]), part)
    return joiner.finish()
