"""Friedman's gradient boosting machine (2001), with its parameters translated for the solver."""

import functools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.holdout import hold_out
from classwise.classifiers.inputs import draw_seed, require_two_classes, sample_weight_or_ones
from classwise.classifiers.parameters import (
    NON_NEGATIVE,
    NONE,
    Rule,
    hyperparameters,
    integer,
    number,
    one_of,
)
from classwise.classifiers.trees.binning import bin_features
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.boosting.base import BoostingClassifier, check_size
from classwise.classifiers.trees.boosting.config import BoostingConfig
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.classifiers.trees.boosting.solver import BoostingProblem
from classwise.classifiers.trees.checks import (
    TREE_RULES,
    check_warm_start,
    features_per_split,
    float64_columns,
    row_count,
)

_WEIGHT_SLACK = 1 - 1e-4  # Weights are rounded, and a leaf of just the least weight must pass.


@hyperparameters(kw_only=True)
class GradientBoostingClassifier(BoostingClassifier):
    """Gradient boosting of least-squares trees, with a Newton step at each leaf.

    Thresholds lie between at most 255 bins a feature, and missing values are allowed.
    `HistGradientBoostingClassifier` adds categories, constraints and more regularisation.

    Parameters
    ----------
    loss : {"log_loss", "exponential"}, default="log_loss"
        Cross-entropy or, for two classes, AdaBoost's loss.
    learning_rate : float, default=0.1
        The shrinkage: the factor on each leaf's Newton step.
    n_estimators : int, default=100
        The most boosting rounds. A round adds a tree, or with many classes one for each class.
    subsample : float, default=1.0
        Each row's chance of being used in a round.
    criterion : {"deprecated", "friedman_mse", "squared_error"}, default="deprecated"
        Has no effect, as in scikit-learn.
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split, as a number or a fraction of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf, likewise. Rows of zero weight do not count.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_depth : int or None, default=3
        The most splits between the root and a leaf. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least that a split must take off its tree's mean squared error on the gradients.
    init : "zero" or None, default=None
        The scores before the first round. None starts from the classes' frequencies.
    random_state : int, RandomState or None, default=None
        The seed for the held-out rows, and the samples of rows and features.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many features are drawn for each split: a function of their number, a count, a
        fraction, or with None all.
    verbose : int, default=0
        Whether to log the number of rounds and the final loss, at the level INFO.
    max_leaf_nodes : int or None, default=None
        The most leaves of a tree, which grows best leaf first. None sets no limit.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds rounds up to `n_estimators`.
    validation_fraction : float, default=0.1
        The fraction of the rows to hold out, if `n_iter_no_change` is set.
    n_iter_no_change : int or None, default=None
        Stop once the held-out loss is not `tol` below that of any of this many previous rounds.
    tol : float, default=1e-4
        The least fall of the loss that counts as an improvement.
    ccp_alpha : float, default=0.0
        Must be 0, since the trees are not pruned. `min_impurity_decrease` has the same unit.
    n_jobs : int or None, default=None
        The number of threads, which never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    n_classes_ : int
        Their number.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a frame whose column names are strings.
    max_features_ : int
        The number of features drawn for each split.
    predictor_ : TreePredictor
        The fitted trees, as plain arrays.
    estimators_ : ndarray of shape (n_estimators, n_trees_per_iteration)
        Copies of the trees as scikit-learn's `DecisionTreeRegressor`, made on first use. A node's
        impurity is the part of its squared error that the splits below it remove.
    n_estimators_ : int
        The number of boosting rounds.
    n_trees_per_iteration_ : int
        The number of trees that a round adds.
    train_score_ : ndarray of shape (n_estimators,)
        The mean loss after each round, on the rows that it used. The log loss of two classes is
        doubled, which makes it the deviance.
    oob_scores_ : ndarray of shape (n_estimators,)
        The same on the rows that each round left out, if `subsample` is below 1.
    oob_score_ : float
        The last of those.
    oob_improvement_ : ndarray of shape (n_estimators,)
        The fall of that loss in each round.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in squared error.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingClassifier(n_estimators=20).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "loss": one_of("log_loss", "exponential"),
        "learning_rate": NON_NEGATIVE,
        "n_estimators": integer(at_least=1),
        "subsample": number(above=0, at_most=1),
        "criterion": one_of("deprecated", "friedman_mse", "squared_error"),
        "init": one_of("zero", None),
        "validation_fraction": number(above=0, below=1),
        "n_iter_no_change": integer(at_least=1) | NONE,
        "tol": NON_NEGATIVE,
        "ccp_alpha": Rule(one_of(0).accepts, "0 (limit the trees by min_impurity_decrease)"),
    }

    loss: str = "log_loss"
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    criterion: str = "deprecated"
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_depth: int | None = 3
    min_impurity_decrease: float = 0.0
    init: str | None = None
    random_state: Any = None
    max_features: float | str | None = None
    verbose: int = 0
    max_leaf_nodes: int | None = None
    warm_start: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    ccp_alpha: float = 0.0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the boosted trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights. None weighs all rows alike.

        Returns
        -------
        self : GradientBoostingClassifier
            The fitted estimator.
        """
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        X = self._check_fit_input(X, reset=not resumes)
        check_size(*X.shape)
        if resumes:
            check_warm_start(self, y, X.shape[0])
        labels = self._fit_labels(y, X.shape[0])
        require_two_classes(labels)
        if self.loss == "exponential" and labels.n_classes > 2:
            raise ValueError("loss='exponential' needs two classes; use loss='log_loss'.")
        self.n_classes_ = labels.n_classes
        self.max_features_ = features_per_split(self.max_features, X.shape[1])
        self._seed = self._seed if resumes else draw_seed(self.random_state)
        self._log_odds_per_score = 2.0 if self.loss == "exponential" else 1.0
        weights = self._split_weights(labels.y, sample_weight)
        problem = BoostingProblem(
            config=self._config(weights[0]),
            binned=bin_features(X, MAX_BINS, n_jobs=self.n_jobs),
            X_val=None,
            y=labels.y,
            n_classes=labels.n_classes,
            weights=weights,
            monotone=np.zeros(X.shape[1], np.int8),
            warm_start=self.predictor_ if resumes else None,
        )
        losses = self._loss_factor * self._boost(problem)
        self._store_losses(np.hstack([self._losses, losses[:, 1:]]) if resumes else losses)
        self.n_estimators_ = self.predictor_.n_rounds
        self._float64_columns = float64_columns(problem.binned)
        self.__dict__.pop("estimators_", None)
        return self

    @functools.cached_property
    def estimators_(self) -> np.ndarray:
        """Copies of the trees, made on first use."""
        from classwise.classifiers.twins.trees import regression_trees  # It is slow to import.

        check_is_fitted(self)
        return regression_trees(self)

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators, n_trees_per_iteration)
            The number of each leaf among the nodes of its tree.
        """
        X = self._check_predict_input(X)
        leaves = self.predictor_.apply(X, self.n_jobs).astype(np.float64)
        return leaves.reshape(len(leaves), self.n_estimators_, -1)

    @property
    def _loss_factor(self) -> float:
        """The loss that is reported, as a multiple of the solver's."""
        return 2.0 if self.loss == "log_loss" and self.n_classes_ == 2 else 1.0

    def _split_weights(self, y: np.ndarray, sample_weight: Any) -> np.ndarray:
        """Return the weights of the rows in training and in validation."""
        weight, held_out = sample_weight_or_ones(sample_weight, len(y)), np.zeros(len(y), bool)
        if self.n_iter_no_change is not None:
            held_out = hold_out(y, weight, self.validation_fraction, self._seed)
        return weight * np.array([~held_out, held_out])

    def _config(self, weight: np.ndarray) -> BoostingConfig:
        n_rows, n_classes = int(np.count_nonzero(weight)), self.n_classes_
        min_leaf_weight = self.min_weight_fraction_leaf * self.subsample * weight.sum()
        # The scores of a softmax have one degree of freedom too many (Friedman's equation 32).
        shrinkage = 1.0 if n_classes == 2 else (n_classes - 1) / n_classes
        return BoostingConfig(
            learning_rate=self.learning_rate * shrinkage,
            max_iter=self.n_estimators,
            max_leaf_nodes=self.max_leaf_nodes,
            max_depth=self.max_depth,
            min_samples_leaf=row_count(self.min_samples_leaf, n_rows),
            min_samples_split=row_count(self.min_samples_split, n_rows),
            min_child_weight=min_leaf_weight * _WEIGHT_SLACK,
            min_gain=self.min_impurity_decrease / self._log_odds_per_score**2,
            subsample=self.subsample,
            max_features=np.nextafter(self.max_features_ / self.n_features_in_, 0),  # is rounded up
            n_iter_no_change=self.n_iter_no_change,
            tol=self.tol / self._loss_factor,
            compares_with_worst=True,
            exponential_loss=self.loss == "exponential",
            starts_at_zero=self.init == "zero",
            least_squares=True,
            n_jobs=self.n_jobs,
        )

    def _store_losses(self, losses: np.ndarray) -> None:
        self._losses: np.ndarray = losses
        _, _, in_bag, out_of_bag = losses
        self.train_score_ = in_bag[1:]
        if self.subsample < 1:
            self.oob_scores_, self.oob_score_ = out_of_bag[1:], float(out_of_bag[-1])
            self.oob_improvement_ = -np.diff(out_of_bag)
        else:
            for stale in ("oob_scores_", "oob_score_", "oob_improvement_"):
                self.__dict__.pop(stale, None)


_HIST_ONLY = {"X_val", "y_val", "sample_weight_val"} | (
    HistGradientBoostingClassifier().get_params().keys()
    - GradientBoostingClassifier().get_params().keys()
)


def _name_the_other_class(method_name: str, error: type[Exception]) -> None:
    """Make a method that is given a keyword of the other class say so."""
    method = getattr(GradientBoostingClassifier, method_name)

    @functools.wraps(method)
    def checked(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if foreign := sorted(keywords.keys() & _HIST_ONLY):
            raise error(
                f"GradientBoostingClassifier does not take {foreign[0]!r}. Rename it to "
                "HistGradientBoostingClassifier, and n_estimators to max_iter."
            )
        return method(self, *arguments, **keywords)

    setattr(GradientBoostingClassifier, method_name, checked)


_name_the_other_class("__init__", TypeError)
_name_the_other_class("fit", TypeError)
_name_the_other_class("set_params", ValueError)
