"""Forests: the mean of many trees, each grown by one thread from the same binned matrix."""

import logging
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.fitting import warn
from classwise.classifiers.inputs import draw_seed
from classwise.classifiers.parameters import BOOLEAN, CALLABLE, NONE, Rule, integer, number, one_of
from classwise.classifiers.trees import structure
from classwise.classifiers.trees.base import TREE_RULES, TreeClassifier
from classwise.classifiers.trees.binning import BinnedMatrix, bin_features
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.cart.sampling import Bag
from classwise.classifiers.trees.cart.solver import grow_trees
from classwise.classifiers.trees.checks import check_warm_start
from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.out_of_bag import out_of_bag_proba
from classwise.classifiers.trees.store import join
from classwise.runtime.outputs import first_columns

# With so few features, many rows would share all their bins, and no tree could part them.
_FEW_FEATURES = 4


class RandomForestClassifier(TreeClassifier):
    """Trees grown on bootstrap samples, each split chosen among a few random features.

    It takes NaN and sparse input, and a 2-D `y` for several outputs. The parameters that are not
    listed here go to each tree, and are those of `DecisionTreeClassifier`.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Whether each tree draws rows with replacement, in proportion to their weights.
    oob_score : bool or callable
        Whether to score each row by the trees that did not draw it: by accuracy, or by a function
        of the true and the predicted class indices.
    n_jobs : int, optional
        The number of threads, which never changes the result; all cores by default.
    verbose : int
        Above 0, log the forest's size at level INFO.
    warm_start : bool
        Whether `fit` keeps the trees that it has, and adds the rest.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", optional
        The last balances the classes within each tree's bootstrap.
    max_samples : int or float, optional
        The size of each bootstrap; a float is a share of the total weight.
    max_bins : int, "auto" or None
        The most bins for a feature, up to 255. None tries every threshold. "auto" is 255, or None
        for up to four features.

    Attributes
    ----------
    classes_, n_classes_, n_outputs_, feature_importances_, oob_score_, oob_decision_function_
        As in scikit-learn.
    estimators_ : list of DecisionTreeClassifier
        Copies of the trees, made on first use.
    predictor_ : TreePredictor

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.9
    True
    """

    _random_cuts: ClassVar[bool] = False
    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": integer(at_least=1),
        "bootstrap": BOOLEAN,
        "oob_score": BOOLEAN | CALLABLE,
        "max_samples": number(above=0, below=2**31) | NONE,
        "max_bins": integer(at_least=2, at_most=MAX_BINS) | one_of("auto", None),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_bins: Any = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. `X` may be a `BinnedMatrix`, whose bins are then used as they are."""
        binned = X if isinstance(X, BinnedMatrix) else None
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        X = self._check_fit_input(binned.X if binned else X, reset=not resumes)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        n_kept = self._trees_to_keep(y, X.shape[0]) if resumes else 0
        per_sample = self.class_weight == "balanced_subsample"
        class_weight = (None if self.bootstrap else "balanced") if per_sample else self.class_weight
        targets = self._fit_targets(y, X.shape[0], sample_weight, class_weight)
        n_draws = self._n_draws(targets.weights)
        growth = self._growth(
            X.shape[0], self._random_cuts, n_draws=n_draws, balance=per_sample and self.bootstrap
        )
        if n_kept < self.n_estimators:
            sequence = np.random.SeedSequence(draw_seed(self.random_state))
            seeds = sequence.generate_state(self.n_estimators)[n_kept:].astype(np.int64)
            binned = binned or bin_features(X, self._bin_limit(), n_jobs=self.n_jobs)
            grown = grow_trees(binned, targets, growth, seeds, self.n_jobs)
            bags = [Bag(targets.chances, X.shape[0], n_draws, seed) for seed in seeds.tolist()]
            self._bags: list[Bag] = self._bags + bags if n_kept else bags
            self._keep(join([self._grown, grown]) if n_kept else grown)
        for stale in ("estimators_", "oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(X, targets.labels)
        if self.verbose:
            sizes = self.n_estimators, len(self.predictor_.feature)
            logging.getLogger(__name__).info("The forest has %d trees and %d nodes.", *sizes)
        return self

    def _trees_to_keep(self, y: Any, n_samples: int) -> int:
        check_warm_start(self, y, n_samples)
        n_trees = self.predictor_.n_trees
        if self.n_estimators == n_trees:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warn(message)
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
        truth, guess = labels[scored] - first_columns(n_classes), proba[scored].argmax(axis=2)
        output = slice(None) if self.n_outputs_ > 1 else 0
        self.oob_decision_function_ = proba.transpose(0, 2, 1)[:, :, output]
        if callable(self.oob_score):
            self.oob_score_ = self.oob_score(truth[:, output], guess[:, output])
        else:
            self.oob_score_ = float((truth == guess).all(axis=1).mean()) if len(truth) else np.nan

    @cached_property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """A copy of each tree, which predicts class indices."""
        check_is_fitted(self)
        return [self._tree(index) for index in range(self.predictor_.n_trees)]

    def _tree(self, index: int) -> DecisionTreeClassifier:
        tree = DecisionTreeClassifier(
            splitter="random" if self._random_cuts else "best",
            random_state=self._bags[index].seed,
            **{name: getattr(self, name) for name in TREE_RULES},
        )
        classes = [np.arange(float(count)) for count in np.atleast_1d(self.n_classes_)]
        tree.classes_ = classes if self.n_outputs_ > 1 else classes[0]
        tree.n_classes_, tree.n_outputs_ = self.n_classes_, self.n_outputs_
        tree.n_features_in_, tree.max_features_ = self.n_features_in_, self._features_per_split()
        tree._keep(self._grown.tree(index))
        return tree

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order, with repeats."""
        check_is_fitted(self)
        return [np.repeat(np.arange(bag.n_rows), bag.counts()) for bag in self._bags]

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of the leaf that each row reaches in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return a matrix with a 1 for each node that a row passes, and where each tree starts."""
        leaves = self._leaves(X)
        return structure.paths(self.predictor_, leaves), self.predictor_.starts.copy()


class ExtraTreesClassifier(RandomForestClassifier):
    """A forest that tries one random threshold for each feature drawn, and by default all rows.

    The parameters and attributes are those of `RandomForestClassifier`. A threshold that falls
    inside a bin moves to that bin's edge.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [9.0], [10.0]], ["low", "low", "high", "high"]
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[2.0], [8.0]]).tolist()
    ['low', 'high']
    """

    _random_cuts: ClassVar[bool] = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_bins: Any = "auto",
    ) -> None:
        super().__init__(
            n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            bootstrap=bootstrap,
            oob_score=oob_score,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            warm_start=warm_start,
            class_weight=class_weight,
            ccp_alpha=ccp_alpha,
            max_samples=max_samples,
            monotonic_cst=monotonic_cst,
            max_bins=max_bins,
        )
