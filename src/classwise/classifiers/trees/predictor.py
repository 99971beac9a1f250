"""Fitted trees as flat arrays: one layout for a single tree, a forest and boosted trees.

The nodes of all the trees lie end to end, each tree's root first. A split's children come after
it and side by side. A leaf points to a row of `values`, which leaves may share, so that a forest's
pure leaves cost no more than one row for each class.

`predict.traversal` defines the leaf that a row reaches.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.classifiers.scoring import row_argmax
from classwise.classifiers.trees.predict.interleaved import RowBlock, add_leaves, find_leaves
from classwise.classifiers.trees.predict.row_blocks import RowBlocker
from classwise.classifiers.trees.predict.traversal import LEAF, TreeArrays, add_traversed, traverse
from classwise.runtime.records import record, require, require_array, require_indices

# One row, or this many rows times trees, are done sooner than a block of rows is prepared.
_MAX_PLAIN_TRAVERSALS = 256


@record("trees")
class TreePredictor:
    """Trees, and how their leaves add up to probabilities.

    Attributes
    ----------
    n_features, n_classes : int
    link : {"mean", "logistic", "softmax"}
        A row's scores are `base` plus its leaves' values. Its probabilities are the scores over
        the number of trees, the sigmoid of its one score, or the softmax of its scores.
    base : ndarray of float64, shape (n_scores,)
    starts : ndarray of int64, shape (n_trees + 1,)
        Tree `t` is the nodes `starts[t]:starts[t + 1]`.
    feature : ndarray of int32
        The column that a node tests, or `LEAF`.
    threshold : ndarray of float64
        Values up to this go left. On a categorical column it is a row of `category_sets`.
    child : ndarray of int32
        A split's left child, counted from the tree's root; the right child is the next node.
        For a leaf, its row of `values`.
    missing_left : ndarray of bool
        Whether NaN goes left, and on a categorical column anything but a code from 0 to 255.
    cover : ndarray of float64
        The training weight that reached each node.
    values : ndarray of float64, shape (n_values, n_scores) or (n_values, 1)
        With one column, tree `t` adds to score `t % n_scores`.
    categorical : ndarray of bool, shape (n_features,), optional
    category_sets : ndarray of uint8, shape (n_sets, 32), optional
        The codes that go left, as bits, lowest first.

    Examples
    --------
    >>> stump = TreePredictor(
    ...     n_features=1, n_classes=2, link="mean", base=np.zeros(2), starts=np.array([0, 3]),
    ...     feature=np.int32([0, LEAF, LEAF]), threshold=np.array([0.5, 0, 0]),
    ...     child=np.int32([1, 0, 1]), missing_left=np.zeros(3, bool),
    ...     cover=np.array([2.0, 1, 1]), values=np.eye(2),
    ... )
    >>> stump.predict_proba(np.array([[0.0], [1.0]]))
    array([[1., 0.],
           [0., 1.]])
    """

    n_features: int
    n_classes: int
    link: str
    base: np.ndarray
    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    categorical: np.ndarray | None = None
    category_sets: np.ndarray | None = None

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.starts) - 1

    @property
    def trees_per_round(self) -> int:
        """How many trees it takes to add to every score once."""
        return len(self.base) // self.values.shape[1]

    @property
    def n_rounds(self) -> int:
        """The number of rounds, each of which adds to every score once."""
        return self.n_trees // self.trees_per_round

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Return the probability of each class for each row of a checked matrix."""
        if self._is_one_tree:
            return self.values.take(self._value_rows(X, n_jobs), axis=0)
        return self.staged_proba(X, [self.n_rounds], n_jobs)[0]

    def predict_indices(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Return the index of each row's most probable class."""
        if self._is_one_tree:
            return self._argmax_of_values.take(self._value_rows(X, n_jobs))
        predict = self.scores if self.link == "softmax" else self.predict_proba
        return row_argmax(predict(X, n_jobs))

    def scores(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Return `base` plus the values of each row's leaves, before the link."""
        return self.staged_scores(X, [self.n_rounds], n_jobs)[0]

    def staged_proba(self, X: Any, rounds: Sequence[int], n_jobs: int | None = None) -> np.ndarray:
        """Return the probabilities after each of these ascending numbers of rounds, in one pass."""
        return self._staged(X, rounds, n_jobs, self.link)

    def staged_scores(self, X: Any, rounds: Sequence[int], n_jobs: int | None = None) -> np.ndarray:
        """Return the scores after each of these ascending numbers of rounds, in one pass."""
        return self._staged(X, rounds, n_jobs, None)

    def apply(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, counted from that tree's root."""
        self._check_input(X)
        if self._is_small(X):
            return traverse(self.arrays, X)
        leaves = np.empty((X.shape[0], self.n_trees), np.int32)
        self._row_blocker.for_each(lambda rows, block: find_leaves(block, leaves[rows]), X, n_jobs)
        return leaves

    def splits(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every split and its left child, both numbered through all the trees."""
        splits = np.flatnonzero(self.feature != LEAF)
        roots = np.repeat(self.starts[:-1], np.diff(self.starts))
        return splits, roots[splits] + self.child[splits]

    def truncated(self, n_rounds: int) -> "TreePredictor":
        """Keep only the first rounds."""
        require(0 <= n_rounds <= self.n_rounds, f"at most {self.n_rounds} rounds")
        return self.subset(0, n_rounds * self.trees_per_round)

    def subset(self, first: int, stop: int) -> "TreePredictor":
        """Keep only the trees `first:stop`, and the values that they use."""
        nodes = slice(self.starts[first], self.starts[stop])
        child, is_leaf = self.child[nodes].copy(), self.feature[nodes] == LEAF
        used, child[is_leaf] = np.unique(child[is_leaf], return_inverse=True)
        return replace(
            self,
            starts=self.starts[first : stop + 1] - self.starts[first],
            feature=self.feature[nodes],
            threshold=self.threshold[nodes],
            child=child,
            missing_left=self.missing_left[nodes],
            cover=self.cover[nodes],
            values=self.values[used],
        )

    def check(self) -> None:
        """Raise `ValueError` unless every traversal ends at a leaf and stays within every array."""
        require(self.link in ("mean", "logistic", "softmax"), "a known link")
        for count in (self.n_features, self.n_classes):
            require(isinstance(count, int) and count > 0, "positive numbers of columns and classes")
        require(self.link != "logistic" or self.n_classes == 2, "two classes for a sigmoid")
        n_scores = 1 if self.link == "logistic" else self.n_classes
        require_array(self.base, "base", np.float64, (n_scores,))
        require_array(self.values, "values", np.float64, (None, None))
        require(self.values.shape[1] in (1, n_scores), "one value a leaf, or one for each score")
        require(np.isfinite(self.values).all() and np.isfinite(self.base).all(), "finite values")
        require_array(self.starts, "starts", np.int64, (None,))
        require(self.n_trees >= (1 if self.link == "mean" else 0), "a tree")
        require(self.n_trees % self.trees_per_round == 0, "whole rounds")
        self._check_nodes()
        self._check_categories()

    def _check_nodes(self) -> None:
        require_array(self.feature, "feature", np.int32, (None,))
        shape, sizes = self.feature.shape, np.diff(self.starts)
        require_array(self.threshold, "threshold", np.float64, shape)
        require_array(self.child, "child", np.int32, shape)
        require_array(self.missing_left, "missing_left", np.bool_, shape)
        require_array(self.cover, "cover", np.float64, shape)
        require_indices(self.starts, "starts", min(shape[0] + 1, 2**31))
        require(self.starts[0] == 0 and self.starts[-1] == shape[0], "trees that fill the nodes")
        require((sizes > 0).all(), "a root in every tree")
        require_indices(self.feature, "feature", self.n_features, LEAF)
        require(((self.cover > 0) & (self.cover < np.inf)).all(), "a positive cover")
        require(not np.isnan(self.threshold).any(), "thresholds that are numbers")
        require_indices(self.child[self.feature == LEAF], "leaves", len(self.values))
        splits, left = self.splits()
        stops = np.repeat(self.starts[1:], sizes)[splits]
        require(((splits < left) & (left + 1 < stops)).all(), "children after their parent")
        reached = np.concatenate([self.starts[:-1], left, left + 1])
        require((np.bincount(reached, minlength=shape[0]) == 1).all(), "one parent a node")

    def _check_categories(self) -> None:
        if self.category_sets is not None:
            require_array(self.category_sets, "category_sets", np.uint8, (None, 32))
        if self.categorical is not None:
            require_array(self.categorical, "categorical", np.bool_, (self.n_features,))
        n_sets = 0 if self.category_sets is None else len(self.category_sets)
        require_indices(self.threshold[self.splits_on_category], "category sets", n_sets)
        require(n_sets <= 2**24, "category sets that float32 can number")

    def _staged(
        self, X: Any, rounds: Sequence[int], n_jobs: int | None, link: str | None
    ) -> np.ndarray:
        self._check_input(X)
        bounds = [0, *rounds, self.n_rounds]
        require(sorted(bounds) == bounds, f"ascending numbers of rounds, up to {self.n_rounds}")
        trees = [int(bound) * self.trees_per_round for bound in bounds]
        scores = np.empty((len(rounds), X.shape[0], len(self.base)))
        result = np.empty((*scores.shape[:2], 2)) if link == "logistic" else scores

        def add_up(rows: slice, block: Any) -> None:
            """Score some rows, given as a `RowBlock` or as the leaves that they reach."""
            add = add_leaves if isinstance(block, RowBlock) else add_traversed
            for stage, totals in enumerate(scores[:, rows]):
                totals[:] = scores[stage - 1, rows] if stage else self.base
                add(block, self.arrays, trees[stage], trees[stage + 1], self._n_pure, totals)
            if link:
                _apply_link(link, scores[:, rows], rounds, result[:, rows])

        if self._is_small(X):
            add_up(slice(None), traverse(self.arrays, X))
        else:
            self._row_blocker.for_each(add_up, X, n_jobs)
        return result

    def _check_input(self, X: Any) -> None:
        require(X.shape[1] == self.n_features, f"{self.n_features} columns, not {X.shape[1]}")
        if X.dtype not in (np.float32, np.float64):  # Formatting a dtype is slow.
            require(False, f"float32 or float64, not {X.dtype}")

    def _is_small(self, X: Any) -> bool:
        return X.shape[0] == 1 or X.shape[0] * self.n_trees <= _MAX_PLAIN_TRAVERSALS

    def _value_rows(self, X: Any, n_jobs: int | None) -> np.ndarray:
        return self.child.take(self.apply(X, n_jobs)[:, 0])

    @cached_property
    def splits_on_category(self) -> np.ndarray:
        """Whether each node tests a set of categories."""
        if self.categorical is None:
            return np.zeros(len(self.feature), bool)
        return self.categorical[self.feature] & (self.feature != LEAF)

    @cached_property
    def _n_pure(self) -> int:
        """The number of rows of the identity matrix that `values` starts with: all, or 0."""
        width = self.values.shape[1]
        head = self.values[:width]
        is_identity = (head.diagonal() == 1).sum() == np.count_nonzero(head) == width
        return width if is_identity else 0

    @cached_property
    def _is_one_tree(self) -> bool:
        """Whether the probabilities are simply the rows of `values`."""
        return self.n_trees == self.n_rounds == 1 and self.link == "mean" and not self.base.any()

    @cached_property
    def _argmax_of_values(self) -> np.ndarray:
        return self.values.argmax(axis=1)

    @cached_property
    def arrays(self) -> TreeArrays:
        """The arrays in the form that kernels take."""
        arrays = {name: getattr(self, name) for name in TreeArrays._fields}
        if self.categorical is None:
            arrays["categorical"] = np.zeros(self.n_features, bool)
        if self.category_sets is None:
            arrays["category_sets"] = np.empty((0, 32), np.uint8)
        return TreeArrays._make(map(read_only, arrays.values()))

    @cached_property
    def _row_blocker(self) -> RowBlocker:
        return RowBlocker(self.arrays)


def _apply_link(link: str, scores: np.ndarray, rounds: Sequence[int], out: np.ndarray) -> None:
    """Write the probabilities for each stage's scores, which this may overwrite."""
    if link == "mean":
        np.divide(scores, np.reshape(rounds, (-1, 1, 1)), out=out)
    elif link == "logistic":
        with np.errstate(over="ignore"):
            np.divide(1, 1 + np.exp(np.concatenate([scores, -scores], axis=2)), out=out)
    else:
        scores -= scores.max(axis=2, keepdims=True)
        np.exp(scores, out=scores)
        np.divide(scores, scores.sum(axis=2, keepdims=True), out=out)
