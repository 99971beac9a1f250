"""A smaller cross-validation, for the findings that only describe the data."""

from dataclasses import replace

import numpy as np

from classwise.compare.trials.problem import Problem
from classwise.compare.validation.folds import Fold, Validation, stratified_sample
from classwise.runtime.sampling import sample_rows

_PARTS = 5


def subsample_folds(problem: Problem, n_folds: int, n_scored: int) -> tuple[Problem, np.ndarray]:
    """Return the problem with its first folds alone, each scoring up to about `n_scored` rows.

    The positions of those rows among the original's scored rows come second.
    """
    validation = problem.validation
    folds, positions, start = [], [], 0
    for fold in validation.folds[:n_folds]:
        every = np.arange(len(fold.test))
        if max(problem.n_classes) > n_scored:  # A stratified sample has a row of every class.
            kept = sample_rows(len(every), n_scored, problem.seed)
        else:
            kept = stratified_sample(problem.y[fold.test], every, n_scored, problem.seed)
        folds.append(Fold(fold.train, fold.test[kept]))
        positions.append(start + kept)
        start += len(every)
    scored = np.concatenate(positions)
    parts = np.arange(len(scored)) % _PARTS
    smaller = Validation(tuple(folds), parts, validation.method, bagged=False)
    return replace(problem, validation=smaller), scored
