"""The gradient boosting estimator."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.holdout import hold_out
from classwise.classifiers.inputs import (
    Labels,
    check_sample_weight,
    class_factors,
    draw_seed,
    encode_labels,
    require_two_classes,
)
from classwise.classifiers.losses import probabilities
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    integer,
    number,
    one_of,
)
from classwise.classifiers.trees.binning import BinnedMatrix, bin_features
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.boosting.columns import (
    categorical_mask,
    encode_categories,
    find_categories,
)
from classwise.classifiers.trees.boosting.result import Boosted
from classwise.classifiers.trees.boosting.settings import Settings
from classwise.classifiers.trees.boosting.solver import Problem, boost
from classwise.classifiers.trees.checks import check_warm_start, monotone_signs

_AUTO_STOPPING_ROWS = 10_000
_MAX_ROWS, _MAX_CELLS = 1 << 28, 1 << 33
_STAGED_CELLS = 1 << 22
_SHARE = number(above=0, at_most=1)


class GradientBoostingClassifier(ProbabilisticClassifier):
    """Boosted trees, grown from histograms, like `HistGradientBoostingClassifier`.

    Parameters
    ----------
    loss : {"log_loss"}
    learning_rate : float
        The factor on each leaf's Newton step.
    n_estimators : int
        The most rounds. A round adds a tree, or with many classes one for each class.
    max_leaf_nodes, max_depth : int or None
        Limits on a tree, which grows best leaf first.
    min_samples_leaf : int
        The fewest rows in a leaf. Rows of no weight do not count.
    min_child_weight : float
        The least sum of Hessians in a leaf.
    l2_regularization : float
        Added to each leaf's sum of Hessians.
    max_delta_step : float or None
        The largest Newton step, before `learning_rate`. Without one, rare classes can diverge.
    subsample : float
        Each row's chance of being used in a round.
    colsample_bytree, max_features : float
        The share of the columns drawn for each tree, and the share of those for each split.
    splitter : {"best", "random"}
        With "random", each column offers one random cut among those that gain anything.
    random_strength : float
        Noise in the choice between columns. At 1 it is as large as a useless split's score.
    symmetric : bool
        Split all the leaves of a level alike. A tree has as many levels as `max_depth` allows and
        `max_leaf_nodes` can hold.
    multi_strategy : {"one_output_per_tree", "multi_output_tree"}
        With many classes: a tree for each class, or one tree whose leaves hold a value for each.
    sketch_size : int
        A multi-output tree seeks its splits for this many random sets of classes, or for each
        class if there are no more.
    max_bins : int
        The most bins of a numeric column, up to 255. Missing values have one more.
    categorical_features : "from_dtype", array of names, positions or booleans, or None
        Columns that are split by sets of categories, of which each may have 255. In a frame they
        hold any labels, and in an array the codes 0 to 254.
    monotonic_cst : array or dict of -1, 0 and 1, or None
        For two classes, the columns in which the second's probability only falls or only rises.
    early_stopping : "auto" or bool
        "auto" stops early if there are over 10,000 rows, or `X_val` is given.
    scoring : {"loss"}
    validation_fraction : float, int or None
        The share or number of rows to hold out, without `X_val`. None watches the training loss.
    n_iter_no_change, patience_fraction, min_estimators, tol
        Stop once the loss has not fallen by `tol` for `n_iter_no_change` rounds and for
        `patience_fraction` of the rounds up to the best, but not before `min_estimators` rounds.
        Every tree is kept.
    warm_start : bool
        Whether `fit` keeps the trees that it has, and adds rounds up to `n_estimators`. It holds
        out the same rows again, and the wait for an early stop begins anew.
    class_weight : dict, "balanced" or None
    random_state : int, RandomState or None
    n_jobs : int or None
        The number of threads, which never changes the result.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
    predictor_ : TreePredictor
    n_iter_, best_iteration_ : int
        The number of rounds, and the number after which the watched loss was lowest.
    n_trees_per_iteration_ : int
    train_score_, validation_score_ : ndarray
        Minus the mean log loss before the first round and after each. The second is empty if no
        rows were held out.
    feature_importances_ : ndarray
        Each column's share of the splits' gain.
    is_categorical_ : ndarray of bool, or None
    categories_ : dict
        For each categorical column of a frame, the label of each code.
    do_early_stopping_ : bool

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingClassifier(n_estimators=20).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _boosted: Boosted
    _takes_sparse = _takes_nan = _takes_fortran = True
    _rules: ClassVar[dict[str, Rule]] = {
        "loss": one_of("log_loss"),
        "learning_rate": POSITIVE,
        "n_estimators": integer(at_least=1),
        "max_leaf_nodes": integer(at_least=2) | NONE,
        "max_depth": integer(at_least=1) | NONE,
        "min_samples_leaf": integer(at_least=1),
        "min_child_weight": NON_NEGATIVE,
        "l2_regularization": NON_NEGATIVE,
        "max_delta_step": number(above=0) | NONE,
        "subsample": _SHARE,
        "colsample_bytree": _SHARE,
        "max_features": _SHARE,
        "splitter": one_of("best", "random"),
        "random_strength": NON_NEGATIVE,
        "symmetric": BOOLEAN,
        "multi_strategy": one_of("one_output_per_tree", "multi_output_tree"),
        "sketch_size": integer(at_least=2),
        "max_bins": integer(at_least=2, at_most=MAX_BINS),
        "categorical_features": one_of("from_dtype", None) | ARRAY,
        "monotonic_cst": ARRAY | NONE,
        "early_stopping": one_of("auto") | BOOLEAN,
        "scoring": one_of("loss"),
        "validation_fraction": number(above=0, below=1) | integer(at_least=1) | NONE,
        "n_iter_no_change": integer(at_least=1),
        "patience_fraction": NON_NEGATIVE,
        "min_estimators": integer(at_least=0),
        "tol": NON_NEGATIVE,
    }

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        min_child_weight: float = 1e-3,
        l2_regularization: float = 0.0,
        max_delta_step: float | None = 10.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        max_features: float = 1.0,
        splitter: str = "best",
        random_strength: float = 0.0,
        symmetric: bool = False,
        multi_strategy: str = "one_output_per_tree",
        sketch_size: int = 4,
        max_bins: int = MAX_BINS,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        early_stopping: str | bool = "auto",
        scoring: str = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        patience_fraction: float = 0.0,
        min_estimators: int = 0,
        tol: float = 1e-7,
        warm_start: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_child_weight = min_child_weight
        self.l2_regularization = l2_regularization
        self.max_delta_step = max_delta_step
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.max_features = max_features
        self.splitter = splitter
        self.random_strength = random_strength
        self.symmetric = symmetric
        self.multi_strategy = multi_strategy
        self.sketch_size = sketch_size
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.patience_fraction = patience_fraction
        self.min_estimators = min_estimators
        self.tol = tol
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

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
        """Learn from `X`, which may be a `BinnedMatrix`, and track the loss on `X_val` if given."""
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("Give X_val and y_val together, and sample_weight_val only with them.")
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        binned = self._bin(X, resumes)
        if resumes:
            self._check_resuming(binned, y)
        labels = self._fit_labels(y, binned.shape[0])
        require_two_classes(labels)
        self._seed: int = self._seed if resumes else draw_seed(self.random_state)
        if X_val is not None:
            X_val = self._check_X(encode_categories(self.categories_, X_val), False, True)
        stops = self.early_stopping
        if stops == "auto":
            stops = X_val is not None or binned.shape[0] > _AUTO_STOPPING_ROWS
        self.do_early_stopping_ = stops = bool(stops)
        y, weights = self._weigh(labels, sample_weight, X_val, y_val, sample_weight_val)
        monotone, earlier = self._monotone(binned), self.predictor_ if resumes else None
        problem = Problem(binned, X_val, y, weights, labels.n_classes, monotone, stops, earlier)
        settings = Settings(**{f.name: getattr(self, f.name) for f in fields(Settings)})
        result = boost(problem, settings, self._seed)
        self._keep(self._boosted.then(result) if resumes else result, binned.bins.categorical)
        return self

    def _keep(self, result: Boosted, categorical: np.ndarray) -> None:
        self._boosted, self.predictor_ = result, result.predictor
        self.n_iter_, self.best_iteration_ = result.predictor.n_rounds, result.best_round
        self.n_trees_per_iteration_ = result.predictor.trees_per_round
        self.train_score_, self.validation_score_ = -result.train_loss, -result.validation_loss
        self.feature_importances_ = result.gains / (result.gains.sum() or 1.0)
        self.is_categorical_ = categorical if categorical.any() else None

    def _check_resuming(self, binned: BinnedMatrix, y: Any) -> None:
        check_warm_start(self, y, binned.shape[0])
        was_categorical = False if self.is_categorical_ is None else self.is_categorical_
        has_vectors = self.multi_strategy == "multi_output_tree" and len(self.classes_) > 2
        if (binned.bins.categorical != was_categorical).any() or has_vectors != (
            self.predictor_.values.shape[1] > 1
        ):
            raise ValueError(
                "warm_start needs the categorical_features and multi_strategy of the first fit."
            )

    def _bin(self, X: Any, resumes: bool) -> BinnedMatrix:
        self._check_parameters()
        if self.symmetric and self.max_depth is None and self.max_leaf_nodes is None:
            raise ValueError("Symmetric trees need max_depth or max_leaf_nodes.")
        if not resumes:
            self.categories_ = find_categories(self.categorical_features, X)
        source = X.X if isinstance(X, BinnedMatrix) else encode_categories(self.categories_, X)
        checked = self._check_X(source, not resumes, not isinstance(X, BinnedMatrix))
        n_rows, n_features = checked.shape
        if n_rows > _MAX_ROWS or n_rows * n_features > _MAX_CELLS:
            raise ValueError(
                f"X has {n_rows:,} rows of {n_features:,} columns, and boosting takes at most "
                f"{_MAX_ROWS:,} rows and {_MAX_CELLS:,} cells, zeros included; use fewer of either."
            )
        if isinstance(X, BinnedMatrix):
            if X.bins.counts.max() > MAX_BINS:
                raise ValueError(f"Boosting needs a BinnedMatrix of at most {MAX_BINS} bins.")
            return X
        categorical = categorical_mask(self.categorical_features, X, n_features)
        return bin_features(checked, self.max_bins, categorical, self.n_jobs)

    def _weigh(
        self, labels: Labels, given: Any, X_val: Any, y_val: Any, given_val: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the classes of the rows of X and X_val, and their weights in each role."""
        y, weight = labels.y, _weights(given, len(labels.codes))
        factors = class_factors(self.class_weight, self.classes_, y, weight)
        held_out = np.zeros(len(y), bool)
        if X_val is not None:
            y_val = encode_labels(y_val, X_val.shape[0], known=self.classes_).y
            y, weight = np.append(y, y_val), np.append(weight, _weights(given_val, len(y_val)))
            held_out = np.arange(len(y)) >= len(held_out)
        elif self.do_early_stopping_ and self.validation_fraction is not None:
            held_out = hold_out(y, weight, self.validation_fraction, self._seed)
        weights = weight * factors[y] * np.array([~held_out, held_out])
        if not weights[0].any():
            raise ValueError("Every training row has a weight of zero; check class_weight.")
        return y, weights

    def _monotone(self, binned: BinnedMatrix) -> np.ndarray:
        signs = monotone_signs(self)
        if signs[binned.bins.categorical].any():
            raise ValueError("A categorical column has no order, so its monotonic_cst must be 0.")
        return signs

    def _check_predict_input(self, X: Any, finite: bool = True) -> Matrix:
        X = encode_categories(getattr(self, "categories_", {}), X)
        return super()._check_predict_input(X, finite)

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest label for each row of `X`."""
        X = self._check_predict_input(X)
        return self.classes_.take(self.predictor_.likeliest(X, self.n_jobs))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of the second class, or with more classes a score for each."""
        X = self._check_predict_input(X)
        return _flattened(self.predictor_.scores(X, self.n_jobs))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each round."""
        X = self._check_predict_input(X)
        predictor = self.predictor_
        batch = max(_STAGED_CELLS // (X.shape[0] * len(predictor.base)), 16)
        for first in range(1, predictor.n_rounds + 1, batch):
            rounds = range(first, min(first + batch, predictor.n_rounds + 1))
            yield from map(_flattened, predictor.staged_scores(X, rounds, self.n_jobs))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each round."""
        yield from map(probabilities, self.staged_decision_function(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        yield from map(self._labels_from_scores, self.staged_predict_proba(X))


def _flattened(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weight = check_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weight is None else weight
