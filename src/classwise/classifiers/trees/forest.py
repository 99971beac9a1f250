"""Random forests (Breiman, 2001) and extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).

Both average the probabilities of many trees, each grown by one thread from the same binned matrix.
"""

import logging
from dataclasses import KW_ONLY
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import draw_seed
from classwise.classifiers.parameters import (
    BOOLEAN,
    CALLABLE,
    NONE,
    Rule,
    hyperparameters,
    integer,
    number,
    one_of,
)
from classwise.classifiers.trees import structure
from classwise.classifiers.trees.base import TreeClassifier
from classwise.classifiers.trees.binning import BinnedMatrix, bin_features
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.cart.sampling import Bag
from classwise.classifiers.trees.cart.solver import grow_trees
from classwise.classifiers.trees.checks import (
    TREE_RULES,
    check_warm_start,
    features_per_split,
    float64_columns,
)
from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.out_of_bag import out_of_bag_proba
from classwise.classifiers.trees.store import concatenate
from classwise.runtime.outputs import first_columns

# With so few features, many rows would share all their bins, and no tree could separate them.
_FEW_FEATURES = 4


@hyperparameters()
class RandomForestClassifier(TreeClassifier):
    """Trees grown on bootstrap samples, each split chosen among a few random features.

    It takes NaN and sparse input, and a 2-D `y` for several outputs.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity to reduce. The last two are the same.
    max_depth : int, default=None
        The most splits from the root to a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest samples in a node that is split. A float is a fraction of all samples.
    min_samples_leaf : int or float, default=1
        The fewest samples in a leaf. A float is a fraction of all samples.
    min_weight_fraction_leaf : float, default=0.0
        The least fraction of the total sample weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many features to draw for each split: a number, a fraction, that function of the number
        of features, or all of them. More are drawn while all so far are constant.
    max_leaf_nodes : int, default=None
        The most leaves in a tree. With a limit, the splits that gain most are made first.
    min_impurity_decrease : float, default=0.0
        The least decrease in the whole tree's weighted impurity that a split must bring.
    bootstrap : bool, default=True
        Whether each tree draws its samples with replacement, in proportion to their weights.
    oob_score : bool or callable, default=False
        Whether to score each sample by the trees that did not draw it: by accuracy, or by a
        function of the true and the predicted class indices. It needs `bootstrap=True`.
    n_jobs : int, default=None
        The number of threads, which never changes the result. None uses all cores.
    random_state : int or RandomState, default=None
        Seeds all that the trees draw. An int makes the fit repeatable.
    verbose : int, default=0
        Above 0, log the forest's size at level INFO.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds the rest.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        The weight of each class, which multiplies `sample_weight`; a list has a dict for each
        output. "balanced" gives every class the same total. "balanced_subsample" does so within
        each bootstrap.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    max_samples : int or float, default=None
        The size of each bootstrap. A float is a fraction of the total sample weight, and None is
        the number of samples.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For two classes: 1 if a feature may only raise the second class's probability, -1 if it may
        only lower it, and otherwise 0. A dict maps column names to these.
    max_bins : int, "auto" or None, default="auto"
        The most bins for a feature, up to 255. None gives each distinct value a bin. "auto" is 255,
        or None for up to four features.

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
    estimators_ : list of DecisionTreeClassifier
        Copies of the trees, made on first use. They predict class indices.
    estimators_samples_ : list of ndarray
        The indices of the samples that each tree drew, with repeats.
    oob_score_ : float
        The out-of-bag score, if `oob_score` is set.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        The out-of-bag probabilities, if `oob_score` is set. A sample that every tree drew has
        zeros.
    predictor_ : TreePredictor
        The fitted model as plain arrays.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.9
    True
    """

    _splitter: ClassVar[str] = "best"
    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": integer(at_least=1),
        "bootstrap": BOOLEAN,
        "oob_score": BOOLEAN | CALLABLE,
        "max_samples": number(above=0, below=2**31) | NONE,
        "max_bins": integer(at_least=2, at_most=MAX_BINS) | one_of("auto", None),
    }

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    class_weight: Any = None
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    max_bins: Any = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. NaN marks a missing value. A `BinnedMatrix` keeps its bins.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample. None weights them equally.

        Returns
        -------
        self
            The fitted forest.
        """
        binned = X if isinstance(X, BinnedMatrix) else None
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        X = self._check_fit_input(binned.X if binned else X, reset=not resumes)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        n_kept = self._trees_to_keep(y, X.shape[0]) if resumes else 0
        class_weight, balance = self.class_weight, False
        if class_weight == "balanced_subsample":
            class_weight, balance = (None, True) if self.bootstrap else ("balanced", False)
        rows = self._fit_rows(y, X.shape[0], sample_weight, class_weight)
        n_draws = self._n_draws(rows.weights)
        if n_kept < self.n_estimators:
            sequence = np.random.SeedSequence(draw_seed(self.random_state))
            seeds = sequence.generate_state(self.n_estimators)[n_kept:].astype(np.int64)
            binned = binned or bin_features(X, self._bin_limit(), n_jobs=self.n_jobs)
            self._float64_columns = float64_columns(binned)
            grown = grow_trees(self._grower(binned, rows, self._splitter, n_draws, balance), seeds)
            bags = [Bag(rows.table, X.shape[0], n_draws, seed) for seed in seeds.tolist()]
            self._bags: list[Bag] = self._bags + bags if n_kept else bags
            self._keep(concatenate([self._grown, grown]) if n_kept else grown)
        for stale in ("estimators_", "oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(X, rows.labels)
        if self.verbose:
            sizes = self.n_estimators, len(self.predictor_.feature)
            logging.getLogger(__name__).info("The forest has %d trees and %d nodes.", *sizes)
        return self

    def _trees_to_keep(self, y: Any, n_samples: int) -> int:
        check_warm_start(self, y, n_samples)
        n_trees = self.predictor_.n_trees
        if self.n_estimators == n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return n_trees

    def _bin_limit(self) -> int | None:
        if self.max_bins != "auto":
            return self.max_bins
        return MAX_BINS if self.n_features_in_ > _FEW_FEATURES else None

    def _n_draws(self, weights: np.ndarray) -> int:
        if self.max_samples is None:
            return len(weights) if self.bootstrap else 0
        if isinstance(self.max_samples, Integral):
            return int(self.max_samples)
        n_draws = max(1, int(self.max_samples * weights.sum()))
        if n_draws >= 2**31:
            raise ValueError(
                f"max_samples={self.max_samples} of a total weight of {weights.sum():g} is too "
                "many draws; give max_samples as a whole number."
            )
        if n_draws < max(10, len(weights) ** (1 / 3)):
            warn(
                f"max_samples={self.max_samples} of a total weight of {weights.sum():g} gives each "
                f"tree only {n_draws} rows; give max_samples as a whole number."
            )
        return n_draws

    def _score_out_of_bag(self, X: Any, labels: np.ndarray) -> None:
        if any(bag.n_rows != X.shape[0] or not bag.n_draws for bag in self._bags):
            raise ValueError("oob_score needs every tree to have drawn from these same rows.")
        proba = out_of_bag_proba(self.predictor_, self._bags, X, self.n_jobs)
        n_classes = np.atleast_1d(self.n_classes_)
        proba = structure.by_output(proba, n_classes)
        scored = proba.any(axis=(1, 2))
        if not scored.all():
            warn(
                "Some inputs do not have OOB scores, since every tree drew them, and are left out "
                "of oob_score_. Use more trees."
            )
        truth, predicted = labels[scored] - first_columns(n_classes), proba[scored].argmax(axis=2)
        output = slice(None) if self.n_outputs_ > 1 else 0
        self.oob_decision_function_ = proba.transpose(0, 2, 1)[:, :, output]
        if callable(self.oob_score):
            self.oob_score_ = self.oob_score(truth[:, output], predicted[:, output])
        else:
            self.oob_score_ = (
                float((truth == predicted).all(axis=1).mean()) if len(truth) else np.nan
            )

    @cached_property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """A copy of each tree, which predicts class indices."""
        check_is_fitted(self)
        return [self._tree(index) for index in range(self.predictor_.n_trees)]

    def _tree(self, index: int) -> DecisionTreeClassifier:
        tree = DecisionTreeClassifier(
            splitter=self._splitter,
            random_state=self._bags[index].seed,
            **{name: getattr(self, name) for name in TREE_RULES},
        )
        classes = [np.arange(float(count)) for count in np.atleast_1d(self.n_classes_)]
        tree.classes_ = classes if self.n_outputs_ > 1 else classes[0]
        tree.n_classes_, tree.n_outputs_ = self.n_classes_, self.n_outputs_
        tree.n_features_in_, tree.max_features_ = (
            self.n_features_in_,
            features_per_split(self.max_features, self.n_features_in_),
        )
        tree._float64_columns = self._float64_columns
        tree._keep(self._grown.tree(index))
        return tree

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order, with repeats."""
        check_is_fitted(self)
        return [np.repeat(np.arange(bag.n_rows), bag.counts()) for bag in self._bags]

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each sample reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Node indices, each counted from its own tree's root.
        """
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Find the nodes that each sample passes in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        indicator : csr_matrix of shape (n_samples, n_nodes)
            A 1 for each node on a path from a root to a leaf.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree `t` has the columns `n_nodes_ptr[t]:n_nodes_ptr[t + 1]`.
        """
        leaves = self._leaves(X)
        return structure.paths(self.predictor_, leaves), self.predictor_.starts.copy()


@hyperparameters(kw_only=True)
class ExtraTreesClassifier(RandomForestClassifier):
    """A forest that tries one random threshold for each feature drawn, and by default all rows.

    It takes NaN and sparse input, and a 2-D `y` for several outputs. A threshold that falls inside
    a bin moves to that bin's edge.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity to reduce. The last two are the same.
    max_depth : int, default=None
        The most splits from the root to a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest samples in a node that is split. A float is a fraction of all samples.
    min_samples_leaf : int or float, default=1
        The fewest samples in a leaf. A float is a fraction of all samples.
    min_weight_fraction_leaf : float, default=0.0
        The least fraction of the total sample weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many features to draw for each split: a number, a fraction, that function of the number
        of features, or all of them. More are drawn while all so far are constant.
    max_leaf_nodes : int, default=None
        The most leaves in a tree. With a limit, the splits that gain most are made first.
    min_impurity_decrease : float, default=0.0
        The least decrease in the whole tree's weighted impurity that a split must bring.
    bootstrap : bool, default=False
        Whether each tree draws its samples with replacement, in proportion to their weights.
    oob_score : bool or callable, default=False
        Whether to score each sample by the trees that did not draw it: by accuracy, or by a
        function of the true and the predicted class indices. It needs `bootstrap=True`.
    n_jobs : int, default=None
        The number of threads, which never changes the result. None uses all cores.
    random_state : int or RandomState, default=None
        Seeds all that the trees draw. An int makes the fit repeatable.
    verbose : int, default=0
        Above 0, log the forest's size at level INFO.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds the rest.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        The weight of each class, which multiplies `sample_weight`; a list has a dict for each
        output. "balanced" gives every class the same total. "balanced_subsample" does so within
        each bootstrap.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    max_samples : int or float, default=None
        The size of each bootstrap. A float is a fraction of the total sample weight, and None is
        the number of samples.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For two classes: 1 if a feature may only raise the second class's probability, -1 if it may
        only lower it, and otherwise 0. A dict maps column names to these.
    max_bins : int, "auto" or None, default="auto"
        The most bins for a feature, up to 255. None gives each distinct value a bin. "auto" is 255,
        or None for up to four features.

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
    estimators_ : list of DecisionTreeClassifier
        Copies of the trees, made on first use. They predict class indices.
    estimators_samples_ : list of ndarray
        The indices of the samples that each tree drew, with repeats.
    oob_score_ : float
        The out-of-bag score, if `oob_score` is set.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        The out-of-bag probabilities, if `oob_score` is set. A sample that every tree drew has
        zeros.
    predictor_ : TreePredictor
        The fitted model as plain arrays.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [9.0], [10.0]], ["low", "low", "high", "high"]
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[2.0], [8.0]]).tolist()
    ['low', 'high']
    """

    _splitter: ClassVar[str] = "random"

    bootstrap: bool = False
