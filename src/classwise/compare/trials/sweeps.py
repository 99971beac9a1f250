"""Settings that one fit serves: rounds of boosting, K, a path of penalties, a tree's pruning.

A sweep's `values` run from the cheapest up. `fit` returns a state from which `pick` takes the
predictor for any of them. A pilot trial is given the rows that it will be scored on, and only uses
them to end the sweep once later values are no use. Which value is used is decided elsewhere, from
other folds' rows.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from classwise.classifiers.losses import probabilities
from classwise.classifiers.trees.binning import bin_features
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.validation.truth import LEAST_PROBABILITY


@dataclass(frozen=True)
class ParameterSweep:
    """No sweep at all: one fit, one predictor."""

    values: tuple[Any, ...] = (None,)

    setting: ClassVar[str] = ""  # What the values are, for names and plots.
    pilots: ClassVar[bool] = False  # Whether watching held-out rows can end it early.
    calibrated: ClassVar[bool] = False  # Whether raw log loss can rank its values.

    def prepare(self, estimator: Any, X: Any) -> Any:
        """Return `X` with the work done that the fits of several outputs can share."""
        return X

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        """Return the state. It is the trial's to keep, and holds no more than predicting needs."""
        return _fit(estimator, train).predictor_

    def takes_weights(self, estimator: Any) -> bool:
        """Return whether `fit` can learn from weighted rows."""
        return bool(has_fit_parameter(estimator, "sample_weight"))

    def reached(self, state: Any) -> int:
        """Return how many of the values the state serves."""
        return len(self.values)

    def pick(self, state: Any, index: int) -> Any:
        return state

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        """Return the probabilities for each value reached."""
        return [self.pick(state, i).predict_proba(X) for i in range(self.reached(state))]

    def first(self, count: int) -> Self:
        return replace(self, values=self.values[:count])

    def thinned(self, step: int) -> Self:
        """Return the sweep with one value in every `step`, counting back from the last."""
        return replace(self, values=self.values[::-step][::-1])

    def describe(self, index: int) -> str:
        return f"{self.setting}={self.values[index]:g}" if self.setting else ""


def _fit(estimator: Any, train: EncodedRows, **more: Any) -> Any:
    if train.weight is not None:
        more["sample_weight"] = train.weight
    return estimator.fit(train.X, train.y, **more)


class Foreign(ParameterSweep):
    """A user's own classifier, which is its own predictor."""

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        return ForeignPredictor(_fit(estimator, train))


@dataclass(frozen=True)
class ForeignPredictor:
    """Probabilities from any scikit-learn classifier; rough ones are calibrated later."""

    estimator: Any

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            proba = np.asarray(self.estimator.predict_proba(X), np.float64)
            return proba / proba.sum(axis=1, keepdims=True)
        if hasattr(self.estimator, "decision_function"):
            return probabilities(np.asarray(self.estimator.decision_function(X), np.float64))
        return 1.0 * (self.estimator.predict(X)[:, None] == self.estimator.classes_)


class Strengths(ParameterSweep):
    """Values of C, each fitted from the last where the estimator can."""

    setting, pilots = "C", True

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        predictors, losses = [], []
        for C in self.values:
            predictors.append(_fit(estimator.set_params(C=C), train).predictor_)
            if watched is not None and self.calibrated:
                losses.append(_log_loss(predictors[-1], estimator.classes_, watched))
                # A small fold is noisy, so it takes a rise of several nats in all to stop.
                if losses[-1] > min(losses) * 1.01 + 8 / len(watched.y):
                    break
        return tuple(predictors)

    def reached(self, state: Any) -> int:
        return len(state)

    def pick(self, state: Any, index: int) -> Any:
        return state[index]


class LogisticPath(Strengths):
    calibrated = True


def _log_loss(predictor: Any, classes: np.ndarray, rows: EncodedRows) -> float:
    likelihood = (predictor.predict_proba(rows.X) * (rows.y[:, None] == classes)).sum(axis=1)
    return float(
        np.average(-np.log(np.maximum(likelihood, LEAST_PROBABILITY)), weights=rows.weight)
    )


class Rounds(ParameterSweep):
    """Numbers of boosting rounds."""

    setting, pilots, calibrated = "rounds", True, True

    def prepare(self, estimator: Any, X: Any) -> Any:
        has_codes = isinstance(estimator.categorical_features, np.ndarray)
        return X if has_codes else bin_features(X, estimator.max_bins)

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        estimator.set_params(n_estimators=self.values[-1], early_stopping=watched is not None)
        if watched is None:
            return _fit(estimator, train).predictor_
        known = np.isin(watched.y, train.y)
        weight = None if watched.weight is None else watched.weight[known]
        held = {"X_val": watched.X[known], "y_val": watched.y[known], "sample_weight_val": weight}
        return _fit(estimator, train, **held).predictor_

    def reached(self, state: Any) -> int:
        return max(1, int(np.searchsorted(self.values, state.n_rounds, side="right")))

    def pick(self, state: Any, index: int) -> Any:
        return state.truncated(min(self.values[index], state.n_rounds))

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        rounds = np.minimum(self.values[: self.reached(state)], state.n_rounds)
        return list(state.staged_proba(X, rounds))


class Neighbours(ParameterSweep):
    """Values of K, from one search."""

    setting, calibrated = "K", True

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        fitted = estimator.set_params(n_neighbors=1).fit(train.X, train.y)
        return replace(fitted.predictor_, smoothing=0.5, row_weights=train.weight)

    def takes_weights(self, estimator: Any) -> bool:
        return True

    def pick(self, state: Any, index: int) -> Any:
        return replace(state, n_neighbors=min(self.values[index], len(state.y)))

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        return list(state.predict_proba_by_k(X, [min(k, len(state.y)) for k in self.values]))


class Pruning(ParameterSweep):
    """Values of `ccp_alpha`, from the strongest down, all cut from one grown tree."""

    setting = "pruning"

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        return tuple(_fit(estimator, train).pruned_predictors(self.values))

    def pick(self, state: Any, index: int) -> Any:
        return state[index]
