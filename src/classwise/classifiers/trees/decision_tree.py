"""A single classification tree, grown by exact CART: every distinct value has its own bin."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.inputs import draw_seed
from classwise.classifiers.parameters import Rule, one_of
from classwise.classifiers.trees import structure
from classwise.classifiers.trees.base import TREE_RULES, TreeClassifier
from classwise.classifiers.trees.binning import bin_features
from classwise.classifiers.trees.cart.branches import grow_tree
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.classifiers.trees.pruning import Pruner


class DecisionTreeClassifier(TreeClassifier):
    """A decision tree that tries every threshold.

    It takes NaN and sparse input, and a 2-D `y` for several outputs. A missing value goes to the
    side that was best in training or, if the split saw none, to the side that had more rows.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}
        The impurity to reduce; the last two are the same.
    splitter : {"best", "random"}
        Whether to try every threshold of a feature, or one drawn at random.
    max_depth, max_leaf_nodes : int, optional
        Limits on size. With a limit on leaves, the splits that gain most are made first.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float
        The least share of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None
        How many features to draw for each split.
    random_state : int or RandomState, optional
        Orders the features, which settles ties between them.
    min_impurity_decrease : float
        The least fall in the whole tree's impurity that a split must bring.
    class_weight : dict, list of dict or "balanced", optional
    ccp_alpha : float
        The price of a leaf in minimal cost-complexity pruning.
    monotonic_cst : array or dict of -1, 0 and 1, optional
        For two classes: the direction in which each feature may move the second's probability.
    n_jobs : int, optional
        The number of threads, which never changes the result; all cores by default.

    Attributes
    ----------
    classes_, n_classes_, n_outputs_, max_features_, feature_importances_
        As in scikit-learn.
    tree_ : Tree
        The nodes, as arrays with scikit-learn's names.
    predictor_ : TreePredictor

    Examples
    --------
    >>> X, y = [[20], [30], [40], [50]], ["no", "no", "yes", "yes"]
    >>> tree = DecisionTreeClassifier().fit(X, y)
    >>> print(tree.rules(feature_names=["age"]))
    if age <= 35: no (100%), n = 2
    if age > 35: yes (100%), n = 2
    """

    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {"splitter": one_of("best", "random")}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` is above zero."""
        X = self._check_fit_input(X)
        targets = self._fit_targets(y, X.shape[0], sample_weight, self.class_weight)
        growth = self._growth(X.shape[0], random_cuts=self.splitter == "random")
        self.max_features_ = growth.max_features
        binned = bin_features(X, max_bins=None, n_jobs=self.n_jobs)
        self._gappy = binned.bins.has_missing
        self._keep(grow_tree(binned, targets, growth, draw_seed(self.random_state), self.n_jobs))
        self.__dict__.pop("tree_", None)
        return self

    @cached_property
    def tree_(self) -> structure.Tree:
        """The nodes, as arrays with scikit-learn's names."""
        check_is_fitted(self)
        return structure.describe(self._grown, np.atleast_1d(self.n_classes_))

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of the leaf that each row reaches."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """Return a matrix with a 1 for each node that each row passes."""
        leaves = self._leaves(X)
        return structure.paths(self.predictor_, leaves)

    def rules(self, feature_names: Sequence[str] | None = None, max_depth: int = 10) -> str:
        """Return the tree as nested conditions, each leaf with its class, share and rows."""
        tree = self.tree_
        if feature_names is None:
            numbered = [f"x{i}" for i in range(tree.n_features)]
            feature_names = getattr(self, "feature_names_in_", numbered)
        if len(feature_names) != tree.n_features:
            raise ValueError(f"Expected {tree.n_features} feature names, not {len(feature_names)}.")
        classes = self.classes_ if tree.n_outputs > 1 else [self.classes_]
        return structure.rules_text(tree, list(feature_names), classes, self._gappy, max_depth)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which a new tree loses branches, and its `impurities` then."""
        pruner = Pruner(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._grown)
        return Bunch(ccp_alphas=pruner.alphas, impurities=pruner.impurities)

    def pruned_predictors(self, alphas: Sequence[float]) -> list[TreePredictor]:
        """Return the `predictor_` that each value of `ccp_alpha` would give, without fitting again.

        Examples
        --------
        >>> tree = DecisionTreeClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 0])
        >>> [len(predictor.feature) for predictor in tree.pruned_predictors([0.0, 0.5])]
        [5, 1]
        """
        check_is_fitted(self)
        if not all(alpha >= self.ccp_alpha for alpha in alphas):
            raise ValueError(f"Each alpha must be at least this tree's own, {self.ccp_alpha}.")
        pruner = Pruner(self._grown)
        return [pruner.pruned(alpha).predictor for alpha in alphas]
