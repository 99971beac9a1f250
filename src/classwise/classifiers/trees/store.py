"""Room for trees whose size is not known ahead, and a forest that is filled as its trees end."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.predictor import LEAF, TreePredictor

# Room for a whole forest is made once this share of its trees shows how large they are.
_SAMPLED_SHARE = 1 / 8
_DEVIATIONS, _LEAST_MARGIN = 3, 0.05  # The margin shrinks as more parts are seen.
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

    @property
    def room(self) -> tuple[int, int]:
        """How many nodes, and rows of values, it can hold."""
        return len(self.arrays["child"]), len(self.arrays["values"])

    def reserve(self, used: Sequence[int], room: Sequence[int]) -> None:
        """Enlarge the arrays that have less `room`, in nodes or in rows of values.

        The largest go first, so their passing copies fit in the room that the others have yet to
        take.
        """
        for name in sorted((*_NODE_TYPES, "values"), key=lambda name: -self.arrays[name].nbytes):
            if len(self.arrays[name]) < room[name == "values"]:
                self._move(name, used[name == "values"], room[name == "values"])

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

    A part is let go once it is copied, so the forest is never held twice. Up to `most_waiting`
    wait for their turn. Others go in early, and are moved along when an earlier part comes.
    """

    def __init__(
        self, n_trees: int, n_features: int, n_classes: int, most_waiting: int = 0
    ) -> None:
        self._store = Store(n_trees, 0, n_classes, n_classes)
        self._n_features, self._n_classes, self._most_waiting = n_features, n_classes, most_waiting
        self._n_trees, self._filled = 0, np.array([0, n_classes])
        self._sizes = np.zeros((n_trees, 2), np.int64)  # nodes, and values at a part's first tree
        self._samples: list[np.ndarray] = []  # each part's mean sizes
        self._is_foreseen = False
        self._waiting: dict[int, GrownTrees] = {}
        self._lock = threading.Lock()

    def add(self, first_tree: int, part: GrownTrees) -> None:
        """Take the trees from number `first_tree` on."""
        with self._lock:
            waiting = self._waiting
            waiting[first_tree] = part
            while waiting and (min(waiting) <= self._n_trees or len(waiting) > self._most_waiting):
                self._insert(min(waiting), waiting.pop(min(waiting)))

    def finish(self) -> GrownTrees:
        """Give the whole forest."""
        self._store.arrays["starts"][1:] = self._sizes[:, 0].cumsum()
        return self._store.finish(self._n_features, self._filled[1])

    def _insert(self, first_tree: int, part: GrownTrees) -> None:
        trees, n_pure, arrays = part.predictor, self._n_classes, self._store.arrays
        size, used = np.array([len(trees.child), len(trees.values) - n_pure]), self._filled
        at = used - self._sizes[first_tree:].sum(axis=0)
        self._sizes[first_tree : first_tree + trees.n_trees, 0] = np.diff(trees.starts)
        self._sizes[first_tree, 1] = size[1]
        self._n_trees, self._filled = self._n_trees + trees.n_trees, used + size
        self._samples.append(size / trees.n_trees)
        self._make_room(used, self._filled)
        given = vars(trees) | vars(part)
        for name in _NODE_TYPES:
            _put_in(given[name], arrays[name], at[0], used[0])
        if size[1]:
            flat = trees.values[n_pure:].ravel(), arrays["values"].ravel()
            _put_in(*flat, at[1] * n_pure, used[1] * n_pure)
            self._renumber(slice(at[0], at[0] + size[0]), at[1] - n_pure)
            self._renumber(slice(at[0] + size[0], self._filled[0]), size[1])

    def _renumber(self, nodes: slice, shift: int) -> None:
        """Shift the rows of values that these nodes' leaves have to themselves."""
        feature, child = (self._store.arrays[name][nodes] for name in ("feature", "child"))
        child += ((feature == LEAF) & (child >= self._n_classes)) * np.int32(shift)

    def _make_room(self, used: np.ndarray, needed: np.ndarray) -> None:
        """Make room for the trees so far and those to come, of whose sizes they are a sample."""
        n_left = len(self._sizes) - self._n_trees
        is_sampled = self._n_trees >= _SAMPLED_SHARE * (self._n_trees + n_left)
        is_short = np.greater(needed, self._store.room)
        if is_sampled and not self._is_foreseen:
            self._is_foreseen = is_short[:] = True
        if not is_short.any():
            return
        mean, n_parts = np.mean(self._samples, axis=0), len(self._samples)
        error = np.std(self._samples, axis=0) * np.sqrt(n_left * (n_left + self._n_trees) / n_parts)
        margin = np.maximum(_DEVIATIONS * error, _LEAST_MARGIN / n_parts * n_left * mean)
        more = n_left * mean + margin if is_sampled else n_left * mean / 2
        self._store.reserve(used.tolist(), ((needed + more) * is_short).astype(int).tolist())


def _put_in(new: np.ndarray, array: np.ndarray, at: int, used: int) -> None:
    """Insert into the first `used` items of a flat array, which NumPy moves without a copy."""
    array[at + len(new) : used + len(new)] = array[at:used]
    array[at : at + len(new)] = new


def join(parts: Sequence[GrownTrees]) -> GrownTrees:
    """Put the trees of several parts into one."""
    first, sizes = parts[0].predictor, [part.predictor.n_trees for part in parts]
    joiner = Joiner(sum(sizes), first.n_features, first.n_classes)
    for i, part in enumerate(parts):
        joiner.add(sum(sizes[:i]), part)
    return joiner.finish()
