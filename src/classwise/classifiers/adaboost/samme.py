"""SAMME, the multi-class AdaBoost of Zhu, Zou, Rosset and Hastie (2009), and its weak learners."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.inputs import Labels, class_factors
from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.classifiers.trees.store import concatenate
from classwise.runtime.stopping import checkpoint

# Given the rows' weights and a seed: a fitted classifier, and which rows it gets wrong.
WeakLearner = Callable[[np.ndarray, int], tuple[Any, np.ndarray]]


class Round(NamedTuple):
    """A fitted classifier, the weight of its vote, and its weighted error."""

    estimator: Any
    weight: float
    error: float


def boost(
    learn: WeakLearner, weights: np.ndarray, n_classes: int, learning_rate: float, seeds: np.ndarray
) -> Iterator[Round]:
    """Yield a round for each seed, until a classifier is perfect or no better than chance."""
    floor = np.finfo(np.float64).eps * (weights > 0)
    for seed in seeds.tolist():
        checkpoint()
        weights = np.maximum(weights / weights.sum(), floor)
        estimator, is_wrong = learn(weights, seed)
        error = float((weights * is_wrong).sum() / weights.sum())
        if error == 0:
            yield Round(estimator, 1.0, 0.0)
        if not 0 < error < 1 - 1 / n_classes:
            return
        vote = learning_rate * np.log((1 - error) / error * (n_classes - 1))
        yield Round(estimator, vote, error)
        # Lowering the right rows' weights, unlike raising the others', cannot overflow.
        weights = weights * np.array([np.exp(-vote), 1]).take(is_wrong.view(np.uint8))


def any_learner(template: Any, X: Matrix, labels: Labels) -> WeakLearner:
    """Return a learner that fits clones of any classifier."""
    y = labels.classes[0][labels.y]
    seeded = [name for name in template.get_params() if name.endswith("random_state")]

    def learn(weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        estimator = clone(template).set_params(**dict.fromkeys(seeded, seed))
        estimator.fit(X, y, sample_weight=weights)
        return estimator, estimator.predict(X) != y

    return learn


def tree_learner(template: DecisionTreeClassifier, X: Matrix, labels: Labels) -> WeakLearner:
    """Return a learner of our own trees, for which the features are sorted and binned only once."""
    unfitted, y = clone(template), labels.y
    unfitted._check_parameters()
    binned = unfitted._bin(X)
    rows = unfitted._fit_rows(y, len(y), None, None)
    unfitted.classes_, unfitted.n_features_in_ = labels.classes[0], X.shape[1]

    def learn(weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        tree = copy(unfitted)
        tree.random_state = seed
        factors = class_factors(tree.class_weight, tree.classes_, y, weights)
        tree._grow(binned, rows._replace(weights=weights * factors.take(y)))
        return tree, tree.predictor_.predict_indices(X, tree.n_jobs) != y

    return learn


def vote_scores(n_classes: int) -> np.ndarray:
    """Return what a vote for each class adds to the scores, whose sigmoid or softmax is taken."""
    if n_classes == 2:
        return np.array([[-2.0], [2.0]])
    return (n_classes * np.eye(n_classes) - 1) / (n_classes - 1) ** 2


def voting_trees(trees: Sequence[DecisionTreeClassifier], shares: np.ndarray) -> TreePredictor:
    """Return the trees as one predictor, in which each leaf holds its tree's share of the vote."""
    forest = concatenate([tree._grown for tree in trees]).predictor
    n_classes, is_leaf = forest.n_classes, forest.feature == LEAF
    tree_of_leaf = np.repeat(np.arange(len(trees)), np.diff(forest.starts))[is_leaf]
    vote = forest.values.argmax(axis=1)[forest.child[is_leaf]]
    child = forest.child.copy()
    pairs, child[is_leaf] = np.unique(tree_of_leaf * n_classes + vote, return_inverse=True)
    values = shares[pairs // n_classes, None] * vote_scores(n_classes)[pairs % n_classes]
    link = "logistic" if n_classes == 2 else "softmax"
    return replace(forest, link=link, base=np.zeros(values.shape[1]), child=child, values=values)
