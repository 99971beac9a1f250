"""Candidates of gradient boosting.

Each gets as many rounds as its share of the budget pays for, and the lowest learning rate at which
so many are likely to be enough. What a problem needs is measured in effective rounds, the number of
rounds times the learning rate. Early stopping on the pilot folds may end a candidate sooner.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from classwise.classifiers.trees.binning import bin_features
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.compare.families import documents
from classwise.compare.families.search_space import SearchSpace, Template
from classwise.compare.families.size import QUICK_SHARE, CandidateSource, ProblemSize, significant
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_MIN_ROUNDS, _MAX_ROUNDS = 40, 3_000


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


def _crosses(size: ProblemSize, multiple: int) -> dict[str, Any]:
    """Return the options that cross categories. A cross adds a column for each class."""
    if not (size.levels and multiple):
        return {}
    if size.scores == 1:
        return {"crosses": multiple * (12 if size.numbers else 36), "repeated_numbers": True}
    return {} if size.numbers else {"crosses": multiple * 8}


def _table(size: ProblemSize) -> Iterator[Candidate]:
    usual = {"max_leaf_nodes": _usual_leaves(size), "colsample_bytree": 0.5, "subsample": 0.8}
    yield _boosting(size, "", _encoding(size), 3 * QUICK_SHARE, **usual)


def _configured(
    size: ProblemSize,
    *,
    share: float = 0.12,
    leaves: float = 1,
    min_leaf: int = 2,
    categories: str = "target",
    crosses: int = 0,
    found: bool = False,
    rotated: bool = False,
    **params: Any,
) -> Candidate:
    """Return boosting whose `leaves` and `crosses` are multiples of the usual numbers."""
    found &= size.numbers > 0 and size.numbers + len(size.levels) > 1
    rotated &= size.numbers > 1
    options = _crosses(size, crosses) | {"arithmetic": 32 * found, "rotation": 12 * rotated}
    encoding = _encoding(size, categories if size.levels else "target", **options)
    n_leaves = max(3, round(leaves * _usual_leaves(size)))
    if params.get("symmetric"):  # Its leaves are less free, so it needs more.
        n_leaves = 2 ** min(8, round(np.log2(2 * n_leaves)))
    words = {
        f"{n_leaves} leaves": True,
        "symmetric": params.get("symmetric"),
        "random splits": params.get("splitter") == "random",
        "crosses": encoding.crosses,
        "found features": found,
        "rotated": rotated,
    }
    name = ", ".join(word for word, applies in words.items() if applies)
    params |= {"max_leaf_nodes": n_leaves, "min_samples_leaf": min(min_leaf, 1 + size.rows // 100)}
    return _boosting(size, name, encoding, share, **params)


_RANDOM_SPLITS: dict[str, Any] = {"splitter": "random", "colsample_bytree": 0.5}
_NOISY_GAINS: dict[str, Any] = {"categories": "onehot", "random_strength": 1.0, "subsample": 0.8}
_TREES = Template(
    _configured,
    {
        "share": [0.07, 0.12, 0.12, 0.2],
        "leaves": [0.25, 0.5, 1, 1, 2, 4],
        "min_leaf": [1, 2, 5, 20],
        "categories": ["target", "onehot", "target"],
        "crosses": [0, 0, 1, 1, 2],
        "found": [False, True],
        "rotated": [False, True],
        "symmetric": [False, False, True],
        "splitter": ["best", "random", "random"],
        "l2_regularization": [0.1, 0.5, 2.0, 6.0],
        "subsample": [0.8, 1.0],
        "colsample_bytree": [0.3, 0.5, 1.0, 1.0],
        "max_features": [0.5, 1.0, 1.0],
        "random_strength": [0.0, 0.0, 1.0],
    },
    n_samples=70,
    points=[
        _RANDOM_SPLITS | {"crosses": 1},
        _RANDOM_SPLITS | {"rotated": True},
        _RANDOM_SPLITS | {"crosses": 1, "found": True, "rotated": True},
        _RANDOM_SPLITS | {"crosses": 1, "found": True, "rotated": True, "share": 0.2},
        _RANDOM_SPLITS | {"leaves": 4, "min_leaf": 1, "l2_regularization": 0.5},
        _NOISY_GAINS | {"min_leaf": 10, "colsample_bytree": 0.5},
        _NOISY_GAINS | {"min_leaf": 1, "symmetric": True, "max_features": 0.5},
        _NOISY_GAINS | {"leaves": 0.2, "colsample_bytree": 0.3, "crosses": 1, "found": True},
        {"found": True, "min_leaf": 10, "colsample_bytree": 0.5, "subsample": 0.8},
    ],
)


def _dense(size: ProblemSize) -> Iterator[Candidate]:
    yield documents.first_on_shared_sample(_table, size)
    yield _configured(size, share=0.2, crosses=1, **_RANDOM_SPLITS)


def _multi_output(generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
    """Each number of rounds is scored on every output, so keep one in three."""
    return (replace(candidate, sweep=candidate.sweep.thinned(3)) for candidate in generate(size))


def _with_effective_rounds(size: ProblemSize, quick: CVResult) -> ProblemSize:
    """Record the quick candidate's effective rounds: more, if its loss was still falling."""
    best = quick.candidate.sweep.values[-1]
    margin = 1.5 if best == max(quick.curve) else 1.0
    rate = quick.candidate.estimator.learning_rate
    return replace(size, effective_rounds=float(margin * best * rate))


BOOSTING = SearchSpace(
    _table,
    dense=_dense,
    multi_output=_multi_output,
    update_size=_with_effective_rounds,
    templates={"trees": _TREES},
)
