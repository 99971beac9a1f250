"""Candidates of gradient boosting.

Each gets as many rounds as its share of the budget pays for, and the lowest learning rate at which
so many are likely to be enough. What a problem needs is measured in effective rounds, the number of
rounds times the learning rate. Early stopping on the pilot folds may end a candidate sooner.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from classwise.classifiers.trees.binning import bin_features
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, CandidateSource, ProblemSize, significant
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_MIN_ROUNDS, _MAX_ROUNDS = 40, 3_000
_SYMMETRIC = {"symmetric": True, "max_leaf_nodes": 64, "min_samples_leaf": 1, "max_features": 0.5}
_SHALLOW = {"max_leaf_nodes": 4, "colsample_bytree": 0.3, "subsample": 0.7, "random_strength": 1.0}


class RoundsSweep(ParameterSweep):
    """Numbers of boosting rounds, all from one fit."""

    parameter, keyword = "rounds", "max_iter"
    early_stopping = calibrated = True
    chart = "Boosting's loss curve", "Held-out loss by round; it was stopped at {best:g}."

    def prepare(self, estimator: Any, X: Any) -> Any:
        has_categories = isinstance(estimator.categorical_features, np.ndarray)
        return X if has_categories else bin_features(X, estimator.max_bins)

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        estimator.set_params(max_iter=self.values[-1], early_stopping=validation is not None)
        if validation is None:
            return train.fit(estimator).predictor_
        known = np.isin(validation.y, train.y)
        X, y = validation.X[known], validation.y[known]
        weight = None if validation.weight is None else validation.weight[known]
        return train.fit(estimator, X_val=X, y_val=y, sample_weight_val=weight).predictor_

    def steps(self, estimator: Any) -> list[Any]:
        return super().steps(estimator.set_params(early_stopping=False))

    def for_more_rows(self, growth: float) -> Self:
        return replace(self, values=(round(growth * self.values[-1]),))

    def n_fitted(self, state: Any) -> int:
        return max(1, int(np.searchsorted(self.values, state.n_rounds, side="right")))

    def predictor(self, state: Any, index: int) -> Any:
        return state.truncated(min(self.values[index], state.n_rounds))

    def predict(self, state: Any, X: Any) -> list[np.ndarray]:
        rounds = np.minimum(self.values[: self.n_fitted(state)], state.n_rounds)
        return list(state.staged_proba(X, rounds))


def _usual_leaves(size: ProblemSize) -> int:
    return int(np.clip(size.rows**0.5 / 4, 6, 96))


def _effective_rounds(size: ProblemSize, rows: int, params: dict[str, Any]) -> float:
    """Return the effective rounds that a model with these hyperparameters is likely to need."""
    if not size.effective_rounds:
        return 2.5 * rows**0.27
    # Random splits and small trees learn more slowly than the quick candidate, which was measured.
    split_slowdown = 1.7 if params.get("splitter") == "random" else 1.1
    slowdown = split_slowdown * (_usual_leaves(size) / params["max_leaf_nodes"]) ** 0.4
    return max(5.0, 1.4 * slowdown * size.effective_rounds)


def _boosting(
    size: ProblemSize, name: str, encoding: Encoding, share: float, **params: Any
) -> Candidate:
    """Return boosting with these hyperparameters, at the rate and rounds that `share` affords."""
    width = size.width(encoding)
    scores_per_output = size.scores / size.outputs
    round_cost = size.outputs * (1 if scores_per_output == 1 else 2.8 + scores_per_output / 5)
    row_seconds = _MIN_ROUNDS * round_cost * (7e-9 + 7e-10 * width)
    view, seconds = size.affordable(encoding, share, row_seconds)
    rows = view.max_rows or size.rows
    split_seconds = round_cost**0.5 * params["max_leaf_nodes"] * (2e-6 + 1e-7 * width)
    round_seconds = seconds / _MIN_ROUNDS + split_seconds

    needed = _effective_rounds(size, rows, params)
    rounds = int(np.clip(share * size.core_seconds / round_seconds, _MIN_ROUNDS, _MAX_ROUNDS))
    min_rate = 0.02 if size.effective_rounds else 0.1
    rate = significant(np.clip(needed / rounds, min_rate, 0.25), 2)
    rounds = min(rounds, int(1.5 * needed / rate))
    min_effective_rounds = max(3, needed / 2) if rows < 5_000 else 3
    estimator = HistGradientBoostingClassifier(
        learning_rate=rate,
        l2_regularization=2.0,
        min_samples_leaf=int(np.clip(rows // 100, 1, 2 if "splitter" in params else 10)),
        multi_strategy="multi_output_tree",
        max_bins=255 if rows <= 255 else int(np.clip(rows // 16, 63, 255)),
        n_iter_no_change=max(10, round(1 / rate)),
        patience_fraction=0.35,
        min_estimators=min(rounds, round(min_effective_rounds / rate)),
    ).set_params(**params)
    grid = np.unique(np.ceil(rounds / 1.2 ** np.arange(16)).astype(int))
    seconds = min(rounds, needed / rate) * round_seconds
    return Candidate(name, estimator, view, seconds, RoundsSweep(tuple(grid.tolist())))


def _encoding(size: ProblemSize, categories: str = "target", **derived: Any) -> Encoding:
    return size.encoding("raw", categories, min_level_rows=2 if size.shareable else 1, **derived)


def _crosses(size: ProblemSize) -> dict[str, Any]:
    """Return the options that cross categories. A cross adds a column for each class."""
    if not size.levels:
        return {}
    if size.scores == 1:
        return {"crosses": 12 if size.numbers else 36, "repeated_numbers": True}
    return {"crosses": 0 if size.numbers else 8}


def _table(size: ProblemSize) -> Iterator[Candidate]:
    candidate = partial(_boosting, size)
    leaves = _usual_leaves(size)
    usual: dict[str, Any] = {"max_leaf_nodes": leaves, "colsample_bytree": 0.5}
    random_splits = usual | {"splitter": "random"}
    deep = {"max_leaf_nodes": 4 * leaves, "min_samples_leaf": 1, "l2_regularization": 0.5}
    noisy_gains = {"random_strength": 1.0, "subsample": 0.8}
    symmetric = _SYMMETRIC | (noisy_gains if size.scores == 1 else {"splitter": "random"})
    plain, onehot = _encoding(size), _encoding(size, "onehot")
    combinations: Any = {"arithmetic": 16, "rotation": 8} if size.numbers > 1 else {}
    derived = _encoding(size, **_crosses(size) | combinations)

    yield candidate("", plain, 3 * QUICK_SHARE, subsample=0.8, **usual)
    if size.numbers and size.numbers + len(size.levels) > 1:
        found = _encoding(size, arithmetic=32)
        yield candidate("found features", found, 0.12, subsample=0.8, **usual)
    yield candidate("random cuts, derived columns", derived, 0.2, **random_splits)
    yield candidate("one-hot", onehot, 0.1, **usual | noisy_gains)
    yield candidate("symmetric", onehot, 0.12, **symmetric)
    yield candidate("deep, random cuts", plain, 0.12, **random_splits | deep)
    yield candidate("random cuts", _encoding(size, **_crosses(size)), 0.1, **random_splits)
    if size.numbers > 1:
        yield candidate("random cuts, rotated", _encoding(size, rotation=12), 0.12, **random_splits)
    yield candidate("shallow", derived, 0.08, **_SHALLOW)


def _multi_output(generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
    """Each number of rounds is scored on every output, so keep one in three."""
    return (replace(candidate, sweep=candidate.sweep.thinned(3)) for candidate in generate(size))


def _with_effective_rounds(size: ProblemSize, quick: CVResult) -> ProblemSize:
    """Struct the quick candidate's effective rounds: more, if its loss was still falling."""
    best = quick.candidate.sweep.values[-1]
    margin = 1.5 if best == max(quick.curve) else 1.0
    rate = quick.candidate.estimator.learning_rate
    return replace(size, effective_rounds=float(margin * best * rate))


BOOSTING = SearchSpace(_table, multi_output=_multi_output, update_size=_with_effective_rounds)
