"""Hyperparameters of boosting for more rows than they were chosen on."""

import math
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from classwise.compare.families.boosting import RoundsSweep
from classwise.compare.families.size import significant
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.trial import Candidate

MAX_ROUNDS = 500
_MAX_LEAVES = 128  # Twice as many take over twice the passes over the files, or round trips.
_MAX_LEAF_VALUES = 1_000_000  # Bounds the saved model where there are many classes.
_USUAL_RATE, _MAX_RATE = 0.1, 0.3
_MIN_ROUNDS, _MIN_LEAVES = 20, 4
_LEAF_BYTES, _VALUE_BYTES = 20, 4  # In a model file: a leaf with its split, and each of its values.
_SHARES = "subsample", "colsample_bytree", "max_features"


def for_all_rows(best: CVResult, problem: Problem, n_rows: int, max_bytes: float) -> Candidate:
    """Return the candidate with larger trees, and more of them, for `n_rows`.

    Leaves grow as the square root of the rows, and rounds times learning rate about as the fourth
    root, as in the search. The sweep runs on past that guess, and the scored rows choose along it.
    More rows need less regularisation, so the shares of rows and columns that are drawn rise too.
    Leaves, and then rounds, are cut as far as the trees would take more than `max_bytes`.
    """
    candidate, fold_rows = best.candidate, len(problem.validation.folds[-1].train)
    growth = max(1.0, n_rows / min(fold_rows, candidate.view.max_rows or fold_rows))
    estimator, best_rounds = candidate.estimator, candidate.sweep.values[-1]
    margin = 2.0 if best_rounds == max(best.curve) else 1.3  # Its loss may have been falling still.
    effective_rounds = margin * best_rounds * estimator.learning_rate * growth**0.25
    rate = min(estimator.learning_rate * growth**0.5, max(_USUAL_RATE, estimator.learning_rate))
    n_scores = sum(k if k > 2 else 1 for k in problem.n_classes)
    is_joint = estimator.multi_strategy == "multi_output_tree"
    trees_per_round = len(problem.n_classes) if is_joint else n_scores
    leaf_rounds = max_bytes / (_LEAF_BYTES * trees_per_round + _VALUE_BYTES * n_scores)
    max_rounds = int(np.clip(leaf_rounds / _MIN_LEAVES, _MIN_ROUNDS, MAX_ROUNDS))
    rate = significant(min(max(rate, effective_rounds / max_rounds), _MAX_RATE), 2)
    rounds = min(max(math.ceil(effective_rounds / rate), _MIN_ROUNDS), max_rounds)
    max_leaves = min(_MAX_LEAVES, _MAX_LEAF_VALUES // (rounds * n_scores))
    leaves = estimator.max_leaf_nodes
    leaves = max(leaves, min(round(leaves * growth**0.5), max_leaves))
    scaled = clone(estimator).set_params(
        learning_rate=rate,
        max_leaf_nodes=int(np.clip(leaf_rounds / rounds, 2, leaves)),
        min_samples_leaf=round(estimator.min_samples_leaf * growth**0.25),
        **{name: min(1.0, round(getattr(estimator, name) * growth**0.25, 2)) for name in _SHARES},
        max_bins=255,
        early_stopping=False,
    )
    grid = np.unique(np.ceil(rounds / 1.3 ** np.arange(8)).astype(int))
    sweep, view = RoundsSweep(tuple(grid.tolist())), View(candidate.view.encoding)
    return replace(candidate, estimator=scaled, view=view, sweep=sweep, refit=None)
