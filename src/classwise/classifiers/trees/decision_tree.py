"""A single classification tree, grown by exact CART: every distinct value has its own bin."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.inputs import draw_seed
from classwise.classifiers.parameters import Rule, hyperparameters, one_of
from classwise.classifiers.trees import structure
from classwise.classifiers.trees.base import TreeClassifier
from classwise.classifiers.trees.binning import BinnedMatrix, bin_features
from classwise.classifiers.trees.cart.state import LabelledRows
from classwise.classifiers.trees.cart.subtrees import grow_tree
from classwise.classifiers.trees.checks import TREE_RULES, features_per_split, float64_columns
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.classifiers.trees.pruning import Pruner


@hyperparameters(kw_only=True)
class DecisionTreeClassifier(TreeClassifier):
    """A decision tree that tries every threshold.

    It takes NaN and sparse input, and a 2-D `y` for several outputs. A missing value goes to the
    side that was best in training or, if the split saw none, to the side that had more rows.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity to reduce. The last two are the same.
    splitter : {"best", "random"}, default="best"
        Whether to try every threshold of a feature, or one drawn at random.
    max_depth : int, default=None
        The most splits from the root to a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest samples in a node that is split. A float is a fraction of all samples.
    min_samples_leaf : int or float, default=1
        The fewest samples in a leaf. A float is a fraction of all samples.
    min_weight_fraction_leaf : float, default=0.0
        The least fraction of the total sample weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features to draw for each split: a number, a fraction, that function of the number
        of features, or all of them. More are drawn while all so far are constant.
    max_leaf_nodes : int, default=None
        The most leaves in a tree. With a limit, the splits that gain most are made first.
    min_impurity_decrease : float, default=0.0
        The least decrease in the whole tree's weighted impurity that a split must bring.
    random_state : int or RandomState, default=None
        Seeds the order of the features, which settles ties between them, and random thresholds.
    class_weight : dict, list of dict or "balanced", default=None
        The weight of each class, which multiplies `sample_weight`; a list has a dict for each
        output. "balanced" gives every class the same total.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For two classes: 1 if a feature may only raise the second class's probability, -1 if it may
        only lower it, and otherwise 0. A dict maps column names to these.
    n_jobs : int, default=None
        The number of threads, which never changes the result. None uses all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or list of ndarray
        The class labels; with several outputs, an array for each.
    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes of each output.
    n_outputs_ : int
        The number of columns of `y`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total decrease in impurity.
    max_features_ : int
        The number of features drawn for each split.
    tree_ : Tree
        The nodes, as arrays with scikit-learn's names.
    predictor_ : TreePredictor
        The fitted model as plain arrays.

    Examples
    --------
    >>> X, y = [[20], [30], [40], [50]], ["no", "no", "yes", "yes"]
    >>> tree = DecisionTreeClassifier().fit(X, y)
    >>> print(tree.rules(feature_names=["age"]))
    if age <= 35: no (100%), n = 2
    if age > 35: yes (100%), n = 2
    """

    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {"splitter": one_of("best", "random")}

    criterion: str = "gini"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: Any = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    class_weight: Any = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` is above zero.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. NaN marks a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample. None weights them equally.

        Returns
        -------
        self
            The fitted tree.
        """
        X = self._check_fit_input(X)
        rows = self._fit_rows(y, X.shape[0], sample_weight, self.class_weight)
        return self._grow(self._bin(X), rows)

    def _bin(self, X: Matrix) -> BinnedMatrix:
        binned = bin_features(X, max_bins=None, n_jobs=self.n_jobs)
        self._has_nan, self._float64_columns = binned.bins.has_missing, float64_columns(binned)
        return binned

    def _grow(self, binned: BinnedMatrix, rows: LabelledRows) -> Self:
        self.max_features_ = features_per_split(self.max_features, self.n_features_in_)
        grower = self._grower(binned, rows, self.splitter, n_draws=0, balance=False)
        self._keep(grow_tree(grower, draw_seed(self.random_state)))
        self.__dict__.pop("tree_", None)
        return self

    @cached_property
    def tree_(self) -> structure.Tree:
        """The nodes, as arrays with scikit-learn's names."""
        check_is_fitted(self)
        return structure.describe(self._grown, np.atleast_1d(self.n_classes_))

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The number of splits on the longest path from the root.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the size of the tree.

        Returns
        -------
        int
            The number of leaves.
        """
        return self.tree_.n_leaves

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each sample reaches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Node indices into `tree_`.
        """
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """Find the nodes that each sample passes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        csr_matrix of shape (n_samples, n_nodes)
            A 1 for each node on the path from the root to the leaf.
        """
        leaves = self._leaves(X)
        return structure.paths(self.predictor_, leaves)

    def rules(self, feature_names: Sequence[str] | None = None, max_depth: int = 10) -> str:
        """Write the tree as nested conditions.

        Parameters
        ----------
        feature_names : sequence of str, default=None
            A name for each feature. None takes those seen in `fit`, or else x0, x1 and so on.
        max_depth : int, default=10
            The most levels of conditions to write.

        Returns
        -------
        str
            A line for each condition. A leaf gives its class, its probability and its samples.
        """
        tree = self.tree_
        if feature_names is None:
            numbered = [f"x{i}" for i in range(tree.n_features)]
            feature_names = getattr(self, "feature_names_in_", numbered)
        if len(feature_names) != tree.n_features:
            raise ValueError(f"Expected {tree.n_features} feature names, not {len(feature_names)}.")
        classes = self.classes_ if tree.n_outputs > 1 else [self.classes_]
        return structure.rules_text(tree, list(feature_names), classes, self._has_nan, max_depth)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a new tree, and find each step of its minimal cost-complexity pruning.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. NaN marks a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample. None weights them equally.

        Returns
        -------
        Bunch
            `ccp_alphas`, at which branches are pruned, and the leaves' total `impurities` then.
        """
        pruner = Pruner(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._grown)
        return Bunch(ccp_alphas=pruner.alphas, impurities=pruner.impurities)

    def pruned_predictors(self, alphas: Sequence[float]) -> list[TreePredictor]:
        """Prune the fitted tree at several strengths, without fitting again.

        Parameters
        ----------
        alphas : sequence of float
            Values of `ccp_alpha`, none below the tree's own.

        Returns
        -------
        list of TreePredictor
            The `predictor_` that each value would give.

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
