"""Hyperparameter values that one fit can serve, such as boosting rounds, K or a path of C.

A sweep's `values` run from the cheapest up. `fit` returns a state, from which `predictor` takes the
predictor for any of them. A pilot trial is given its validation rows, and uses them only to stop
the sweep early. Which value is used is chosen elsewhere, on other folds' rows. A sweep that serves
one family lives in that family's module.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from classwise.classifiers.losses import probabilities
from classwise.compare.trials.problem import EncodedRows, Problem
from classwise.compare.validation.truth import MIN_PROBABILITY
from classwise.features.encode import Encoder


@dataclass(frozen=True)
class ParameterSweep:
    """The base class, which sweeps nothing: one fit gives one predictor."""

    values: tuple[Any, ...] = (None,)

    parameter: ClassVar[str] = ""  # What the values are, for names and plots.
    keyword: ClassVar[str] = ""  # The estimator's parameter that takes them.
    keeps_constraints: ClassVar[bool] = True  # Whether the estimator sees the encoder's features.
    early_stopping: ClassVar[bool] = False  # Whether pilot trials can end it early.
    calibrated: ClassVar[bool] = False  # Whether uncalibrated log loss can rank its values.
    keeps_probabilities: ClassVar[bool] = False  # Whether they must never be calibrated.
    # The title and caption of its validation curve in the report, if it has one there.
    chart: ClassVar[tuple[str, str] | None] = None

    def parameters(self, problem: Problem, encoder: Encoder) -> dict[str, Any]:
        """Return the family's own hyperparameters that depend on a fold's features."""
        return {}

    def prepare(self, estimator: Any, X: Any) -> Any:
        """Return `X` after any preprocessing that the fits of several outputs can share."""
        return X

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        """Return what predicting needs, and no more: by default, each value's predictor."""
        return (train.fit(estimator).predictor_,)

    def steps(self, estimator: Any) -> list[Any]:
        """Return the steps of a scikit-learn pipeline that fits the last value alone."""
        params = {self.keyword: self.values[-1]} if self.keyword else {}
        return [estimator.set_params(**params)]

    def supports_weights(self, estimator: Any) -> bool:
        """Return whether `fit` can learn from weighted rows."""
        return bool(has_fit_parameter(estimator, "sample_weight"))

    def n_fitted(self, state: Any) -> int:
        """Return how many of the values the state serves."""
        return len(state)

    def predictor(self, state: Any, index: int) -> Any:
        """Return the predictor for `values[index]`."""
        return state[index]

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        """Return the probabilities for each fitted value."""
        return [self.predictor(state, i).predict_proba(X) for i in range(self.n_fitted(state))]

    def thinned(self, step: int) -> Self:
        """Return the sweep with one value in every `step`, counting back from the last."""
        return replace(self, values=self.values[::-step][::-1])

    def for_more_rows(self, growth: float) -> Self:
        """Return a sweep that ends at the value for `growth` times the rows that chose its last."""
        return self

    def describe(self, index: int) -> str:
        return f"{self.parameter}={self.values[index]:g}" if self.parameter else ""


class UserClassifierFit(ParameterSweep):
    """Fits a user's own classifier, which has no `predictor_`."""

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        return (UserClassifierPredictor(train.fit(estimator)),)


@dataclass(frozen=True)
class UserClassifierPredictor:
    """Probabilities from any scikit-learn classifier; they are calibrated later."""

    estimator: Any

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            proba = np.asarray(self.estimator.predict_proba(X), np.float64)
            return proba / proba.sum(axis=1, keepdims=True)
        if hasattr(self.estimator, "decision_function"):
            return probabilities(np.asarray(self.estimator.decision_function(X), np.float64))
        return (self.estimator.predict(X)[:, None] == self.estimator.classes_).astype(float)


class RegularizationPath(ParameterSweep):
    """Values of C, each warm-started from the last where the estimator can."""

    parameter = keyword = "C"
    early_stopping = True

    def steps(self, estimator: Any) -> list[Any]:
        is_warm = getattr(estimator, "warm_start", False)
        return super().steps(estimator.set_params(warm_start=False) if is_warm else estimator)

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        predictors, losses = [], []
        for C in self.values:
            predictors.append(train.fit(estimator.set_params(C=C)).predictor_)
            if validation is not None and self.calibrated:
                losses.append(_log_loss(predictors[-1], estimator.classes_, validation))
                # A small fold is noisy, so it takes a rise of several nats in all to stop.
                if losses[-1] > min(losses) * 1.01 + 8 / len(validation.y):
                    break
        return tuple(predictors)


def _log_loss(predictor: Any, classes: np.ndarray, rows: EncodedRows) -> float:
    likelihood = (predictor.predict_proba(rows.X) * (rows.y[:, None] == classes)).sum(axis=1)
    return float(np.average(-np.log(np.maximum(likelihood, MIN_PROBABILITY)), weights=rows.weight))
