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
    time_limit, metric, prefer, models, folds
        As for `classwise.train`.
    random_state : int, RandomState or None
    n_jobs : int or None

    Attributes
    ----------
    run_ : Run
        All that `train` found. It holds the training rows, so a pickle leaves it out.
    model_, leaderboard_
        The run's model and leaderboard. In the model, classes are positions in `classes_`.
    classes_, n_features_in_, feature_names_in_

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
        folds: int | None = None,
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
        """Run the comparison. Rows with the same value in `groups` stay in one fold."""
        raw = self._read(X, reset=True)
        frame = raw.frame
        labels = encode_labels(y, frame.height)
        require_two_classes(labels)
        classes = labels.classes[0]
        options = self.get_params(deep=False)
        options |= {"seed": draw_seed(options.pop("random_state")), "jobs": options.pop("n_jobs")}
        options["kind"] = raw.kinds
        if not hasattr(X, "columns"):
            options |= {"keep": frame.columns, "kind": dict.fromkeys(frame.columns, "number")}
        if labels.n_classes == 2:
            options["positive"] = default_positive(classes.tolist(), np.bincount(labels.y))
        # Positions stand in for the labels, which the reader would otherwise tidy and merge.
        extras = [pl.Series(_LABEL, labels.y)]
        if (weight := check_sample_weight(sample_weight, frame.height)) is not None:
            extras.append(pl.Series(options.setdefault("weight", _WEIGHT), weight))
        if groups is not None:
            codes = np.unique(groups, return_inverse=True)[1]
            extras.append(pl.Series(options.setdefault("group", _GROUP), codes))
        self.run_ = train(frame.hstack(extras), _LABEL, **options)
        self.model_, self.leaderboard_ = self.run_.model, self.run_.leaderboard
        self.classes_ = classes
        if self.run_.interrupted:  # Or a grid search would go on, and compare a run cut short.
            raise KeyboardInterrupt
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, a row for each row of `X`."""
        check_is_fitted(self, "model_")
        with thread_budget(self.n_jobs):
            return self.model_.predict_proba(self._read(X, reset=False).frame)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label: the likeliest, unless `metric` set another rule."""
        check_is_fitted(self, "model_")
        with thread_budget(self.n_jobs):
            return self.classes_[self.model_.predict(self._read(X, reset=False).frame)]

    def _read(self, X: Any, reset: bool) -> RawTable:
        is_frame = hasattr(X, "columns")
        checks = {"skip_check_array": True} if is_frame else {"ensure_all_finite": "allow-nan"}
        raw = read_in_memory(validate_data(self, X, reset=reset, **checks), ())
        if reset:
            self._columns = raw.frame.columns
        names = dict(zip(raw.frame.columns, self._columns, strict=True))
        return replace(raw, frame=raw.frame.rename(names))
