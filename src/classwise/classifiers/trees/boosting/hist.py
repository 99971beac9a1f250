"""The boosting estimator with Newton splits, categories and constraints, as in LightGBM."""

from dataclasses import KW_ONLY, fields
from typing import Any, ClassVar, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.holdout import hold_out
from classwise.classifiers.inputs import (
    Labels,
    class_factors,
    draw_seed,
    encode_labels,
    require_two_classes,
    sample_weight_or_ones,
)
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    hyperparameters,
    integer,
    number,
    one_of,
)
from classwise.classifiers.trees.binning import BinnedMatrix, bin_features
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.boosting.base import BoostingClassifier, check_size
from classwise.classifiers.trees.boosting.categories import (
    categorical_mask,
    category_codes,
    encode_categories,
    find_categories,
)
from classwise.classifiers.trees.boosting.config import BoostingConfig, Interactions
from classwise.classifiers.trees.boosting.solver import BoostingProblem
from classwise.classifiers.trees.checks import check_warm_start, monotone_signs

_AUTO_STOPPING_ROWS = 10_000
_FRACTION = number(above=0, at_most=1)


@hyperparameters()
class HistGradientBoostingClassifier(BoostingClassifier):
    """Histogram-based gradient boosting, with missing values, categories and constraints.

    Splits are chosen from gradients that are rounded at random, more coarsely the more rows there
    are, so that one addition updates a histogram. Leaf values use the exact ones. A fit keeps at
    most 64 MB of histograms (but at least two, and one more for each further thread), and builds
    others again when needed. A `symmetric` tree keeps one for each leaf, of 2 kB a feature.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
        The loss to minimise: binary or multinomial cross-entropy.
    learning_rate : float, default=0.1
        The shrinkage: the factor on each leaf's Newton step.
    max_iter : int, default=100
        The most boosting rounds. A round adds a tree, or with many classes one for each class.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree, which grows best leaf first. None sets no limit.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf. Rows of zero weight do not count.
    min_child_weight : float, default=1e-3
        The least sum of Hessians in a leaf.
    l2_regularization : float, default=0.0
        The L2 penalty on leaf values, which is added to each leaf's sum of Hessians.
    max_delta_step : float or None, default=10.0
        The largest Newton step, before `learning_rate`. Without one, rare classes can diverge.
    subsample : float, default=1.0
        Each row's chance of being used in a round.
    colsample_bytree : float, default=1.0
        The fraction of the features drawn for each tree.
    max_features : float, default=1.0
        The fraction of a tree's features drawn for each split.
    splitter : {"best", "random"}, default="best"
        With "random", each feature offers one random threshold among those that gain anything.
    random_strength : float, default=0.0
        Noise in the choice between features. At 1 it is as large as a useless split's score.
    symmetric : bool, default=False
        Whether to split all the leaves of a level alike (oblivious trees). A tree then has as many
        levels as `max_depth` allows and `max_leaf_nodes` can hold.
    multi_strategy : {"one_output_per_tree", "multi_output_tree"}, default="one_output_per_tree"
        With many classes: a tree for each class, or one tree whose leaves hold a value for each.
    sketch_size : int, default=4
        A multi-output tree finds its splits from the gradients of this many random groups of
        classes, or of each class if there are no more.
    max_bins : int, default=255
        The most bins of a numeric feature, up to 255. Missing values have one more.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The features that are split by sets of categories, as names, positions or a boolean mask.
        "from_dtype" takes a frame's categorical columns. Each may have 255 categories: any labels
        in a frame, and the codes 0 to 254 in an array.
    monotonic_cst : array-like, dict or None, default=None
        For two classes, 1 for each feature in which the second class's probability may only rise,
        -1 where it may only fall, and otherwise 0. A dict is keyed by feature name.
    interaction_cst : {"pairwise", "no_interactions"}, sequence of sets or None, default=None
        The features on the path to a leaf must all come from one of these sets of positions.
        Features in no set form a further one. "pairwise" allows any two, "no_interactions" one.
    early_stopping : "auto" or bool, default="auto"
        Whether to stop once the monitored loss no longer falls. Every tree is kept. "auto" stops
        early if there are over 10,000 rows, or `X_val` is given.
    scoring : {"loss"}, default="loss"
        What early stopping monitors.
    validation_fraction : float, int or None, default=0.1
        The fraction or number of rows to hold out for early stopping, without `X_val`. None
        monitors the training loss.
    n_iter_no_change : int, default=10
        The number of rounds to wait for the loss to fall by `tol`.
    patience_fraction : float, default=0.0
        Also wait for this fraction of the number of rounds up to the best one.
    min_estimators : int, default=0
        The fewest rounds before an early stop.
    tol : float, default=1e-7
        The least fall of the mean loss that counts as an improvement.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds rounds up to `max_iter`. It holds
        out the same rows again, and the wait for an early stop begins anew.
    verbose : int, default=0
        Whether to log the number of rounds and the final loss, at the level INFO.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. "balanced" gives all classes the same total.
    random_state : int, RandomState or None, default=None
        The seed for the held-out rows, the samples of rows and features, and all other noise.
    n_jobs : int or None, default=None
        The number of threads, which never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a frame whose column names are strings.
    predictor_ : TreePredictor
        The fitted trees, as plain arrays.
    n_iter_ : int
        The number of boosting rounds.
    best_iteration_ : int
        The number of rounds after which the monitored loss was lowest.
    n_trees_per_iteration_ : int
        The number of trees that a round adds.
    train_score_ : ndarray of shape (n_iter + 1,)
        Minus the mean training log loss, before the first round and after each.
    validation_score_ : ndarray of shape (n_iter + 1,) or (0,)
        The same for the validation rows. It is empty if there were none.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total gain of the splits.
    is_categorical_ : ndarray of shape (n_features,) or None
        Whether each feature is categorical, or None if none is.
    categories_ : dict
        For each categorical column of a frame, the label of each code.
    do_early_stopping_ : bool
        Whether early stopping was on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> HistGradientBoostingClassifier(max_iter=20).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "loss": one_of("log_loss"),
        "learning_rate": POSITIVE,
        "max_iter": integer(at_least=1),
        "max_leaf_nodes": integer(at_least=2) | NONE,
        "max_depth": integer(at_least=1) | NONE,
        "min_samples_leaf": integer(at_least=1),
        "min_child_weight": NON_NEGATIVE,
        "l2_regularization": NON_NEGATIVE,
        "max_delta_step": number(above=0) | NONE,
        "subsample": _FRACTION,
        "colsample_bytree": _FRACTION,
        "max_features": _FRACTION,
        "splitter": one_of("best", "random"),
        "random_strength": NON_NEGATIVE,
        "symmetric": BOOLEAN,
        "multi_strategy": one_of("one_output_per_tree", "multi_output_tree"),
        "sketch_size": integer(at_least=2),
        "max_bins": integer(at_least=2, at_most=MAX_BINS),
        "categorical_features": one_of("from_dtype", None) | ARRAY,
        "monotonic_cst": ARRAY | NONE,
        "interaction_cst": one_of("pairwise", "no_interactions", None) | ARRAY,
        "early_stopping": one_of("auto") | BOOLEAN,
        "scoring": one_of("loss"),
        "validation_fraction": number(above=0, below=1) | integer(at_least=1) | NONE,
        "n_iter_no_change": integer(at_least=1),
        "patience_fraction": NON_NEGATIVE,
        "min_estimators": integer(at_least=0),
        "tol": NON_NEGATIVE,
    }

    loss: str = "log_loss"
    _: KW_ONLY
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    min_child_weight: float = 1e-3
    l2_regularization: float = 0.0
    max_delta_step: float | None = 10.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    max_features: float = 1.0
    splitter: str = "best"
    random_strength: float = 0.0
    symmetric: bool = False
    multi_strategy: str = "one_output_per_tree"
    sketch_size: int = 4
    max_bins: int = MAX_BINS
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    early_stopping: str | bool = "auto"
    scoring: str = "loss"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    patience_fraction: float = 0.0
    min_estimators: int = 0
    tol: float = 1e-7
    warm_start: bool = False
    verbose: int = 0
    class_weight: Any = None
    random_state: Any = None
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the boosted trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, BinnedMatrix} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights. None weighs all rows alike.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Validation rows, whose loss is monitored in place of that of held-out rows.
        y_val : array-like of shape (n_val,), default=None
            Their class labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : HistGradientBoostingClassifier
            The fitted estimator.
        """
        self._check_validation_set(X_val, y_val, sample_weight_val)
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        binned = self._bin(X, resumes)
        if resumes:
            self._check_warm_start(binned, y)
        labels = self._fit_labels(y, binned.shape[0])
        require_two_classes(labels)
        self._seed = self._seed if resumes else draw_seed(self.random_state)
        if X_val is not None:
            X_val = self._check_X(encode_categories(self.categories_, X_val), False, True)
        self._choose_early_stopping(binned.shape[0], X_val is not None)
        y, weights = self._split_weights(labels, sample_weight, X_val, y_val, sample_weight_val)
        categorical = binned.bins.categorical
        signs = monotone_signs(self, categorical)
        trees = self.predictor_ if resumes else None
        config, n_classes = self._config(), labels.n_classes
        problem = BoostingProblem(config, binned, X_val, y, n_classes, weights, signs, trees)
        losses = self._boost(problem)[:2]
        self.n_iter_ = self.predictor_.n_rounds
        self.is_categorical_ = categorical if categorical.any() else None
        losses = np.hstack([self._losses[:, :-1], losses]) if resumes else losses
        self._store_losses(losses, is_validated=bool(weights[1].any()))
        return self

    def _check_validation_set(self, X: Any, y: Any, weight: Any) -> None:
        if (X is None) != (y is None) or (X is None and weight is not None):
            raise ValueError("Give X_val and y_val together, and sample_weight_val only with them.")

    def _choose_early_stopping(self, n_rows: int, has_validation_set: bool) -> None:
        wants_auto_stop = has_validation_set or n_rows > _AUTO_STOPPING_ROWS
        is_auto = self.early_stopping == "auto"
        self.do_early_stopping_ = wants_auto_stop if is_auto else bool(self.early_stopping)

    def _config(self) -> BoostingConfig:
        names = {field.name for field in fields(BoostingConfig)}
        same = {name: value for name, value in vars(self).items() if name in names}
        if not self.do_early_stopping_:
            same["n_iter_no_change"] = None
        return BoostingConfig(**same, interactions=self._interactions())

    def _interactions(self) -> Interactions | None:
        given, n_features = self.interaction_cst, self.n_features_in_
        if given is None:
            return None
        if self.symmetric:
            raise ValueError("Symmetric trees cannot follow interaction_cst.")
        if isinstance(given, str):
            return Interactions(np.ones((1, n_features), bool), 2 if given == "pairwise" else 1)
        groups = np.zeros((len(given) + 1, n_features), bool)
        for group, members in zip(groups, given, strict=False):
            if not ARRAY.accepts(members) or not all(
                map(integer(at_least=0, at_most=n_features - 1).accepts, members)
            ):
                raise ValueError(
                    f"interaction_cst must hold sets of positions from 0 to {n_features - 1}, "
                    f"not {members!r}."
                )
            group[list(members)] = True
        groups[-1] = ~groups.any(axis=0)
        return Interactions(groups)

    def _store_losses(self, losses: np.ndarray, is_validated: bool) -> None:
        if not is_validated:
            losses[1] = np.nan  # A later warm start must not find its best round among these.
        self._losses: np.ndarray = losses
        self.train_score_ = -losses[0]
        self.validation_score_ = -losses[1] if is_validated else np.empty(0)
        self.best_iteration_ = int(np.nanargmin(losses[1] if is_validated else losses[0]))

    def _check_warm_start(self, binned: BinnedMatrix, y: Any) -> None:
        check_warm_start(self, y, binned.shape[0], "max_iter")
        was_categorical = False if self.is_categorical_ is None else self.is_categorical_
        is_multi_output = self.multi_strategy == "multi_output_tree" and len(self.classes_) > 2
        was_multi_output = self.predictor_.values.shape[1] > 1
        if any(binned.bins.categorical != was_categorical) or is_multi_output != was_multi_output:
            raise ValueError(
                "warm_start needs the categorical_features and multi_strategy of the first fit."
            )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.symmetric and self.max_depth is None and self.max_leaf_nodes is None:
            raise ValueError("Symmetric trees need max_depth or max_leaf_nodes.")

    def _bin(self, X: Any, resumes: bool) -> BinnedMatrix:
        self._check_parameters()
        if not resumes:
            self.categories_ = find_categories(self.categorical_features, X)
        source = X.X if isinstance(X, BinnedMatrix) else encode_categories(self.categories_, X)
        checked = self._check_X(source, not resumes, not isinstance(X, BinnedMatrix))
        check_size(*checked.shape)
        if isinstance(X, BinnedMatrix):
            if X.bins.counts.max() > MAX_BINS:
                raise ValueError(f"Boosting needs a BinnedMatrix of at most {MAX_BINS} bins.")
            return X
        categorical = categorical_mask(self.categorical_features, X, checked.shape[1])
        return bin_features(checked, self.max_bins, categorical, self.n_jobs)

    def _split_weights(
        self, labels: Labels, weight: Any, X_val: Any, y_val: Any, weight_val: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes of the rows of X and X_val, and their weights in each role."""
        y, weight = labels.y, sample_weight_or_ones(weight, len(labels.codes))
        factors = class_factors(self.class_weight, self.classes_, y, weight)
        held_out = np.zeros(len(y), bool)
        if X_val is not None:
            y_val = encode_labels(y_val, X_val.shape[0], known=self.classes_).y
            y = np.append(y, y_val)
            weight = np.append(weight, sample_weight_or_ones(weight_val, len(y_val)))
            held_out = np.arange(len(y)) >= len(held_out)
        elif self.do_early_stopping_ and self.validation_fraction is not None:
            held_out = hold_out(y, weight, self.validation_fraction, self._seed)
        weights = weight * factors[y] * np.array([~held_out, held_out])
        if not weights[0].any():
            raise ValueError("Every training row has a weight of zero; check class_weight.")
        return y, weights

    def _partial_dependence(self, grid: Any, features: np.ndarray) -> np.ndarray:
        grid = np.array(grid, object)
        if self.categories_:
            positions = np.flatnonzero(np.asarray(self.is_categorical_))
            labels = dict(zip(positions, self.categories_.values(), strict=True))
            for column, feature in zip(grid.T, features, strict=True):
                if feature in labels:
                    column[:] = category_codes(labels[feature], column.tolist())
        return super()._partial_dependence(grid, features)

    def _check_predict_input(self, X: Any, finite: bool = True) -> Matrix:
        X = encode_categories(getattr(self, "categories_", {}), X)
        return super()._check_predict_input(X, finite)
