"""Compiling the candidates' kernels on several cores, by running each on a few rows."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import (
    Candidate,
    Trial,
    TrialError,
    ignore_convergence,
    run_trial,
)
from classwise.compare.validation.folds import Fold, stratified_sample
from classwise.families import FAMILIES
from classwise.runtime.compiling import (
    Compilers,
    Job,
    compile_together,
    compiling_ahead,
    spare_compilers,
)
from classwise.runtime.memory import MemoryBudget
from classwise.runtime.progress import Progress

COMPILERS_BYTES = 1_500_000_000  # Of the processes that compile beside this one.
_TRAIN_ROWS, _TEST_ROWS = 600, 100
# Families that are slow to compile and alike for every table, the first needed last.
_AHEAD = {
    "knn": ("neighbors.estimators:KNeighborsClassifier", {}),
    "mlp": ("mlp.estimator:MLPClassifier", {"max_iter": 1}),
    "boosting": ("trees.boosting.hist:HistGradientBoostingClassifier", {"max_iter": 1}),
}
# Children take jobs from the end. With these there, the last jobs to be taken are short ones.
_SLOW_PACKAGES = ("classwise.classifiers.mlp", "classwise.classifiers.trees")


def precompiling_ahead(
    families: Collection[str], memory: MemoryBudget
) -> AbstractContextManager[Compilers]:
    """Compile the slowest `families` on made-up rows, once this process has to compile a tree.

    The checks for dependent rows fit trees before the candidates are known, and would else compile
    on one core.
    """

    def jobs() -> list[Job]:
        wanted = [name for name in _AHEAD if name in families and memory.free() > COMPILERS_BYTES]
        return [partial(_fit_made_up, *_AHEAD[name]) for name in wanted]

    return compiling_ahead("classwise.classifiers.trees", jobs)


def _fit_made_up(estimator: str, hyperparameters: dict[str, int]) -> None:
    X = np.random.default_rng(0).normal(size=(_TRAIN_ROWS, 20)).astype(np.float32)
    model = resolve_name(f"classwise.classifiers.{estimator}")(**hyperparameters)
    with ignore_convergence():
        model.fit(X, X[:, 0] > 0).predict_proba(X)


def precompile(problem: Problem, candidates: Sequence[Candidate], progress: Progress) -> None:
    """Compile what these candidates need, if that is quicker than meeting them one by one."""
    packages: dict[str, list[Candidate]] = {}  # The estimators of a package share kernels.
    for candidate in candidates:
        if candidate.family in FAMILIES:
            package = type(candidate.estimator).__module__.rpartition(".")[0]
            packages.setdefault(package, []).append(candidate)
    if len(packages) > 1 and spare_compilers():
        small = _sample(problem)
        order = sorted(packages, key=lambda package: package in _SLOW_PACKAGES)
        jobs = [partial(_run_trials, small, packages[package]) for package in order]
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
