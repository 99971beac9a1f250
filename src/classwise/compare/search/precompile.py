"""Compiling the candidates' kernels on several cores, by running each on a few rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, Trial, TrialError, run_trial
from classwise.compare.validation.folds import Fold, stratified_sample
from classwise.families import FAMILIES
from classwise.runtime.compiling import compile_together, spare_compilers
from classwise.runtime.progress import Progress

_TRAIN_ROWS, _TEST_ROWS = 600, 100


def precompile(problem: Problem, candidates: Sequence[Candidate], progress: Progress) -> None:
    """Compile what these candidates need, if that is quicker than meeting them one by one."""
    packages: dict[str, list[Candidate]] = {}  # The estimators of a package share kernels.
    for candidate in candidates:
        if candidate.family in FAMILIES:
            package = type(candidate.estimator).__module__.rpartition(".")[0]
            packages.setdefault(package, []).append(candidate)
    if len(packages) > 1 and spare_compilers():
        small = _sample(problem)
        jobs = [partial(_run_trials, small, group) for group in packages.values()]
        compile_together(jobs, lambda done: progress("Preparing the models", done, len(jobs)))


def _sample(problem: Problem) -> Problem:
    fold = problem.validation.folds[-1]
    train = stratified_sample(problem.y, fold.train, _TRAIN_ROWS, problem.seed)
    rows = np.concatenate([train, fold.test[:_TEST_ROWS]])
    small_fold = Fold(np.arange(len(train)), np.arange(len(train), len(rows)))
    return replace(
        problem,
        table=problem.table.take(rows),
        y=problem.y[rows],
        weight=None if problem.weight is None else np.ones(len(rows)),
        groups=None,
        validation=replace(
            problem.validation, folds=(small_fold,), parts=np.zeros_like(small_fold.test)
        ),
    )


def _run_trials(problem: Problem, candidates: list[Candidate]) -> None:
    for candidate in candidates:
        with suppress(TrialError):  # The real trial will report it.
            run_trial(problem, Trial(candidate, 0, pilot=True))
