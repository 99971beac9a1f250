"""Partial dependence by weighted tree traversal (Friedman, 2001, section 8.2)."""

import numpy as np

from classwise.classifiers.trees.predictor import LEAF, TreePredictor


def partial_dependence(trees: TreePredictor, grid: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the mean sum of the leaves with `features` set to each row of `grid`: (scores, rows).

    At a split on any other feature, a row goes both ways, in the shares that the training rows did.
    """
    columns = dict(zip(features.tolist(), grid.T, strict=True))
    width = trees.values.shape[1]
    result = np.zeros((trees.trees_per_round, width, len(grid)))
    for index, root in enumerate(trees.starts[:-1]):
        stack = [(root, np.ones(len(grid)))]
        while stack:
            node, share = stack.pop()
            if trees.feature[node] == LEAF:
                result[index % len(result)] += trees.values[trees.child[node], :, None] * share
                continue
            left = root + trees.child[node]
            if trees.feature[node] in columns:
                to_left = share * _goes_left(trees, node, columns[trees.feature[node]])
            else:
                to_left = share * (trees.cover[left] / trees.cover[left : left + 2].sum())
            stack += [(left, to_left), (left + 1, share - to_left)]
    return result.reshape(-1, len(grid))


def _goes_left(trees: TreePredictor, node: int, values: np.ndarray) -> np.ndarray:
    if not trees.splits_on_category[node]:
        return np.where(np.isnan(values), trees.missing_left[node], values <= trees.threshold[node])
    bits = np.unpackbits(trees.arrays.category_sets[int(trees.threshold[node])], bitorder="little")
    is_code = np.isin(values, np.arange(len(bits)))
    return np.where(is_code, np.isin(values, np.flatnonzero(bits)), trees.missing_left[node])
