"""The whole comparison as one scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from classwise import defaults
from classwise.api.train import train
from classwise.classifiers.inputs import (
    check_sample_weight,
    draw_seed,
    encode_labels,
    require_two_classes,
)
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
        Which of the models tied with the best to choose: the best, the fastest to predict, or the
        most readable.
    models : str, list or dict, default=None
        The families to compare, by default all: "logistic", "sgd", "linear_svm", "svm", "bayes",
        "knn", "tree", "forest", "extra_trees", "boosting" and "mlp". It may also hold your own
        scikit-learn classifiers, which a dict gives names to. Those cannot go in a model file.
    folds : int or splitter, default=None
        A scikit-learn splitter, or the number of folds, from 2 to 100. By default 8, or 4 where the
        data is large for the time limit, and of the kind that suits how rows depend on each other.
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
        random_state: Any = defaults.SEED,
        n_jobs: int | None = None,
    ) -> None:
        self.time_limit = time_limit
        self.metric = metric
        self.prefer = prefer
        self.models = models
        self.folds = folds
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
        keep, kind = [], raw.kinds
        if not hasattr(X, "columns"):
            keep, kind = frame.columns, dict.fromkeys(frame.columns, "number")
        positive = None
        if labels.n_classes == 2:
            positive = default_positive(classes.tolist(), np.bincount(labels.y))
        # Positions stand in for the labels, which the reader would otherwise tidy and merge.
        added = [pl.Series(_LABEL, labels.y)]
        if (weight := check_sample_weight(sample_weight, frame.height)) is not None:
            added.append(pl.Series(_WEIGHT, weight))
        if groups is not None:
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
            group=None if groups is None else _GROUP,
            keep=keep,
            kind=kind,
            weight=None if weight is None else _WEIGHT,
            positive=positive,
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
            The likeliest class, unless `metric` tuned another decision rule.
        """
        check_is_fitted(self, "model_")
        with thread_budget(self.n_jobs):
            return self.classes_[self.model_.predict(self._read(X, reset=False).frame)]

    def as_sklearn(self) -> None:
        """Raise a `ValueError`, since only the single estimators have a twin in scikit-learn."""
        raise ValueError(
            "scikit-learn has no estimator like AutoClassifier, whose model encodes the columns, "
            "and calibrates and blends classifiers. Fit one estimator, and call its as_sklearn()."
        )

    def _read(self, X: Any, reset: bool) -> RawTable:
        is_frame = hasattr(X, "columns")
        checks = {"skip_check_array": True} if is_frame else {"ensure_all_finite": "allow-nan"}
        raw = read_in_memory(validate_data(self, X, reset=reset, **checks), ())
        if reset:
            self._columns = raw.frame.columns
        names = dict(zip(raw.frame.columns, self._columns, strict=True))
        return replace(raw, frame=raw.frame.rename(names))
