"""Reading a tree: its arrays under scikit-learn's names, its paths and its rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from classwise.classifiers.trees.grown import GrownTrees, node_values, parents
from classwise.classifiers.trees.predictor import LEAF, TreePredictor

NO_CHILD, UNDEFINED = -1, -2


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree as parallel arrays, with the names and meanings of scikit-learn's `tree_`."""

    n_features: int
    n_outputs: int
    n_classes: np.ndarray
    max_n_classes: int
    node_count: int
    n_leaves: int
    max_depth: int
    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    impurity: np.ndarray
    n_node_samples: np.ndarray
    weighted_n_node_samples: np.ndarray
    value: np.ndarray


def describe(grown: GrownTrees, n_classes: np.ndarray) -> Tree:
    """Return the arrays of a single tree, whose outputs have these numbers of classes."""
    trees = grown.predictor
    is_leaf, child = trees.feature == LEAF, trees.child.astype(np.intp)
    return Tree(
        n_features=trees.n_features,
        n_outputs=len(n_classes),
        n_classes=n_classes,
        max_n_classes=int(n_classes.max()),
        node_count=len(is_leaf),
        n_leaves=int(is_leaf.sum()),
        max_depth=len(_ancestors(parents(trees), np.flatnonzero(is_leaf))) - 1,
        children_left=np.where(is_leaf, NO_CHILD, child),
        children_right=np.where(is_leaf, NO_CHILD, child + 1),
        feature=np.where(is_leaf, UNDEFINED, trees.feature).astype(np.intp),
        threshold=np.where(is_leaf, UNDEFINED, trees.threshold),
        missing_go_to_left=trees.missing_left.astype(np.uint8),
        impurity=grown.impurity.copy(),
        n_node_samples=grown.n_samples.astype(np.intp),
        weighted_n_node_samples=trees.cover.copy(),
        value=by_output(node_values(trees), n_classes),
    )


def by_output(shares: np.ndarray, n_classes: np.ndarray) -> np.ndarray:
    """Turn outputs that lie side by side into (rows, outputs, classes), padded with zeros."""
    padded = np.zeros((len(shares), len(n_classes), n_classes.max()))
    padded[:, np.arange(n_classes.max()) < n_classes[:, None]] = shares
    return padded


def _ancestors(parent: np.ndarray, nodes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """List the positions in `nodes` and their ancestors, a generation at a time from themselves."""
    generations, positions = [], np.arange(len(nodes))
    while len(nodes):
        generations.append((positions, nodes))
        goes_on = parent[nodes] >= 0
        positions, nodes = positions[goes_on], parent[nodes[goes_on]]
    return generations


def paths(trees: TreePredictor, leaves: np.ndarray) -> sparse.csr_matrix:
    """Mark the nodes that each row passed, given the leaf that it reached in each tree."""
    generations = _ancestors(parents(trees), (leaves + trees.starts[:-1]).ravel())
    positions, nodes = (np.concatenate(part) for part in zip(*generations, strict=True))
    marks = (np.ones(len(nodes), np.intp), (positions // trees.n_trees, nodes))
    return sparse.csr_matrix(marks, shape=(len(leaves), len(trees.feature)))


def rules_text(
    tree: Tree, names: Sequence[str], classes: Sequence[Any], has_nan: np.ndarray, max_depth: int
) -> str:
    """Write a tree as nested conditions.

    `classes` holds the labels of each output, and `has_nan` marks the features that had NaN.
    """
    lines, stack = [], [(0, 0, "")]
    while stack:
        node, depth, condition = stack.pop()
        indent, left = "    " * max(depth - 1, 0), tree.children_left[node]
        if left == NO_CHILD or depth == max_depth:
            shares = zip(classes, tree.value[node], strict=True)
            prediction = ", ".join(f"{c[p.argmax()]} ({p.max():.0%})" for c, p in shares)
            more = "" if left == NO_CHILD else ", split further"
            lines.append(f"{indent}{condition} {prediction}, n = {tree.n_node_samples[node]}{more}")
            continue
        if condition:
            lines.append(indent + condition)
        feature = tree.feature[node]
        missing_left = bool(tree.missing_go_to_left[node]) if has_nan[feature] else None
        below, above = _conditions(names[feature], tree.threshold[node], missing_left)
        stack += [(left + 1, depth + 1, f"if {above}:"), (left, depth + 1, f"if {below}:")]
    return "\n".join(lines).strip()


def _conditions(name: str, threshold: float, missing_left: bool | None) -> tuple[str, str]:
    if threshold == np.inf:
        return f"{name} is present", f"{name} is missing"
    digits = max(6, len(f"{abs(threshold):.0f}") + 2)
    left, right = (" or missing" if missing_left is side else "" for side in (True, False))
    return f"{name} <= {threshold:.{digits}g}{left}", f"{name} > {threshold:.{digits}g}{right}"
