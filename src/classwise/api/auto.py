"""The whole comparison as one scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from classwise import defaults
from classwise.api.train import train
from classwise.classifiers.inputs import (
    Labels,
    check_sample_weight,
    draw_seed,
    encode_labels,
    require_two_classes,
)
from classwise.compare.decisions.costs import read_costs
from classwise.dataset.target import Output
from classwise.io.in_memory import read_in_memory
from classwise.io.raw import RawTable
from classwise.metrics.labels import default_positive
from classwise.runtime.pool import thread_budget

_LABEL, _WEIGHT, _GROUP = "(label)", "(weight)", "(group)"


class AutoClassifier(ClassifierMixin, BaseEstimator):
    """Compare every family within a time limit, and predict with the best.

    A frame is read as `classwise.train` reads it, with its text, dates and column checks. Every
    column of an array is used, as a number. Ctrl-C leaves it fitted with the best finished model.

    Parameters
    ----------
    time_limit : float, default=60.0
        The seconds that `fit` may take, not counting the first compile. One model always finishes.
    metric : str, default="log_loss"
        What the models are ranked by, such as "accuracy", "roc_auc" or "f1". For a metric that
        depends on the decision threshold, such as "f1", the threshold is tuned too.
    prefer : {"accuracy", "speed", "simple"}, default="accuracy"
        Which of the models tied with the best to choose: the best, or the fastest. "simple"
        chooses a model that can be read whole, even if it is not tied.
    models : str, list or dict, default=None
        The families to compare, named as for `classwise.train`; by default all. It may also hold
        your own scikit-learn classifiers, which a dict gives names to. Those cannot go in a model
        file.
    folds : int or splitter, default=None
        A scikit-learn splitter, or the number of folds, from 2 to 100. By default 8, or 4 where the
        data is large for the time limit, and of the kind that suits how rows depend on each other.
    group : str or int, default=None
        A column, by name or position. Rows with the same value stay in one fold, and it is no
        input. `fit` also takes the values themselves, as `groups`.
    order_by : str or int, default=None
        A column of dates or numbers. Each validation row is predicted from earlier rows only.
    shuffle : bool, default=False
        Whether to validate on random folds even if the rows depend on each other. Without it,
        groups or `order_by`, the validation is chosen from the data.
    positive : label, default=None
        The positive one of two classes. By default the one that reads as 1, true or yes, or else
        the rarer.
    threshold : float, default=None
        Predict the positive class when its probability is at least this. Give at most one of
        `threshold`, `costs` and `min_precision`.
    costs : dict, frame or path, default=None
        Predict the class with the least expected cost. A dict from the labels (actual, predicted)
        to cost, or a table with the columns actual, predicted and cost.
    min_precision : float, default=None
        Choose the threshold with the most recall at this precision. It needs two classes.
    increasing : str, int or list, default=()
        Monotonic constraints: as these columns rise, the positive class's probability never falls.
        Families that cannot guarantee it are skipped.
    decreasing : str, int or list, default=()
        As these columns rise, the positive class's probability never rises.
    missing : list or dict, default=()
        Values that are blanks, or a dict from a column to its own.
    special : list or dict, default=()
        Numbers that are special codes and no quantities, in the same two forms. Codes that are
        plain from the data are found too, unless one value is "none".
    store_rows : bool, default=False
        Whether the chosen model may hold training rows, as KNN and the kernel SVM do. Naming only
        such families in `models` also allows it.
    max_size : str or int, default=None
        The most that the model's file may take, such as "5MB", as for `classwise.train`.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the models.
    n_jobs : int, default=None
        The number of threads. None and -1 use every core.

    Attributes
    ----------
    run_ : Run
        All that `train` found. It holds the training rows, so a pickle leaves it out.
    model_ : Model
        The chosen model. Its classes are positions in `classes_`.
    leaderboard_ : polars.DataFrame
        Each family's best model, the ensemble and the baseline, best first.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a frame whose names are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> AutoClassifier(models=["logistic", "knn"]).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        time_limit: float = defaults.TIME_LIMIT,
        *,
        metric: str = defaults.METRIC,
        prefer: str = defaults.PREFER,
        models: Any = None,
        folds: Any = None,
        group: str | int | None = None,
        order_by: str | int | None = None,
        shuffle: bool = False,
        positive: Any = None,
        threshold: float | None = None,
        costs: Any = None,
        min_precision: float | None = None,
        increasing: Any = (),
        decreasing: Any = (),
        missing: Any = (),
        special: Any = (),
        store_rows: bool = False,
        max_size: str | int | None = None,
        random_state: Any = defaults.SEED,
        n_jobs: int | None = None,
    ) -> None:
        self.time_limit = time_limit
        self.metric = metric
        self.prefer = prefer
        self.models = models
        self.folds = folds
        self.group = group
        self.order_by = order_by
        self.shuffle = shuffle
        self.positive = positive
        self.threshold = threshold
        self.costs = costs
        self.min_precision = min_precision
        self.increasing = increasing
        self.decreasing = decreasing
        self.missing = missing
        self.special = special
        self.store_rows = store_rows
        self.max_size = max_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "run_"}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Run the comparison, and keep the best model.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows. Missing values are allowed.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, for both fitting and scoring.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay in one fold.

        Returns
        -------
        self : AutoClassifier
            The fitted estimator.
        """
        raw = self._read(X, reset=True)
        frame = raw.frame
        labels = encode_labels(y, frame.height)
        require_two_classes(labels)
        classes = labels.classes[0]
        if groups is not None and self.group is not None:
            raise ValueError("Give either the column `group` or the values `groups`, not both.")
        group = _GROUP if groups is not None else self._named(self.group)
        order_by = self._named(self.order_by)
        keep, kind = [], raw.kinds
        if not hasattr(X, "columns"):
            keep = [name for name in frame.columns if name not in (group, order_by)]
            kind = dict.fromkeys(frame.columns, "number")
        # Positions stand in for the labels, which the reader would otherwise tidy and merge.
        added = [pl.Series(_LABEL, labels.y)]
        if (weight := check_sample_weight(sample_weight, frame.height)) is not None:
            added.append(pl.Series(_WEIGHT, weight))
        if groups is not None:
            check_consistent_length(labels.y, groups)
            added.append(pl.Series(_GROUP, np.unique(groups, return_inverse=True)[1]))
        self.run_ = train(
            frame.hstack(added),
            _LABEL,
            metric=self.metric,
            prefer=self.prefer,
            models=self.models,
            time_limit=self.time_limit,
            seed=draw_seed(self.random_state),
            jobs=self.n_jobs,
            folds=self.folds,
            group=group,
            order_by=order_by,
            shuffle=self.shuffle,
            keep=keep,
            kind=kind,
            weight=None if weight is None else _WEIGHT,
            missing=self._by_column(self.missing),
            special=self._by_column(self.special),
            positive=_positive_position(self.positive, labels),
            threshold=self.threshold,
            costs=_costs_by_position(self.costs, classes.tolist()),
            min_precision=self.min_precision,
            increasing=self._named(self.increasing),
            decreasing=self._named(self.decreasing),
            store_rows=self.store_rows,
            max_size=self.max_size,
        )
        self.model_, self.leaderboard_ = self.run_.model, self.run_.leaderboard
        self.classes_ = classes
        if self.run_.interrupted:  # Or a grid search would go on, and compare a run cut short.
            raise KeyboardInterrupt
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict each row's calibrated probabilities.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows. Missing values are allowed.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        check_is_fitted(self, "model_")
        with thread_budget(self.n_jobs):
            return self.model_.predict_proba(self._read(X, reset=False).frame)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's label.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows. Missing values are allowed.

        Returns
        -------
        ndarray of shape (n_samples,)
            The likeliest class, unless a parameter sets another decision rule.
        """
        check_is_fitted(self, "model_")
        with thread_budget(self.n_jobs):
            return self.classes_[self.model_.predict(self._read(X, reset=False).frame)]

    def as_sklearn(self) -> None:
        """Raise a `ValueError`, since only the single estimators have a twin in scikit-learn."""
        raise ValueError(
            "scikit-learn has no estimator like AutoClassifier, whose model encodes the columns, "
            "and calibrates and blends classifiers. Fit one estimator, and call its as_sklearn(); "
            "for ONNX, SQL or SHAP values, use this one's model_.export() or model_.explain()."
        )

    def _named(self, columns: Any) -> Any:
        """Replace the position of a column, or each position in a list, by its name."""
        if columns is None or isinstance(columns, str):
            return columns
        if not isinstance(columns, Integral):
            return [self._named(column) for column in columns]
        if not -len(self._columns) <= int(columns) < len(self._columns):
            raise ValueError(f"X has {len(self._columns)} columns, and none at position {columns}.")
        return self._columns[int(columns)]

    def _by_column(self, values: Any) -> Any:
        """Replace the positions among a dict's keys by names."""
        if isinstance(values, Mapping):
            return {self._named(column): own for column, own in values.items()}
        return values

    def _read(self, X: Any, reset: bool) -> RawTable:
        is_frame = hasattr(X, "columns")
        checks = {"skip_check_array": True} if is_frame else {"ensure_all_finite": "allow-nan"}
        raw = read_in_memory(validate_data(self, X, reset=reset, **checks), ())
        if reset:
            self._columns = raw.frame.columns
        names = dict(zip(raw.frame.columns, self._columns, strict=True))
        return replace(raw, frame=raw.frame.rename(names))


def _positive_position(positive: Any, labels: Labels) -> int | None:
    classes = labels.classes[0].tolist()
    if positive is None:
        return default_positive(classes, np.bincount(labels.y)) if len(classes) == 2 else None
    if positive not in classes:
        raise ValueError(f"positive={positive!r} is not one of the classes, {classes}.")
    return classes.index(positive)


def _costs_by_position(costs: Any, classes: list[Any]) -> dict[tuple[int, ...], float] | None:
    if costs is None:
        return None
    matrix = read_costs(costs, Output(_LABEL, tuple(classes)))
    return {pair: float(cost) for pair, cost in np.ndenumerate(matrix)}
