"""The estimates of memory, against what trials really allocate."""

import pickle
import tracemalloc
from dataclasses import replace

import pytest
from sklearn.base import clone

import classwise as cw
from benchmarks import memory_limit as made_up
from classwise.compare.families.size import ProblemSize
from classwise.compare.memory import footprint
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.trials.trial import Trial, ignore_convergence, run_trial
from classwise.families import FAMILIES
from classwise.runtime.pool import thread_budget


def test_every_family_has_an_estimate():
    assert set(footprint._FAMILIES) == set(FAMILIES)


@pytest.mark.parametrize(
    ("make", "without"),
    [
        (lambda: made_up.numbers(100, 500), "scorecard"),
        (lambda: made_up.numbers(1_200, 8, 100), "svm"),
        (lambda: made_up.categories(4_000), ""),
    ],
    ids=["wide", "classes", "categories"],
)
def test_a_trial_takes_no_more_than_its_estimate(make, without):
    comparison = cw.train(make(), "y", models="bayes", folds=2, time_limit=5).comparison
    problem, fold = comparison.problem, comparison.problem.validation.folds[0]
    size = ProblemSize.of(problem.table, problem.n_classes, 2)
    size = replace(size, rows=len(fold.train), scored_rows=len(fold.test))
    options = replace(comparison.options, models=tuple(set(FAMILIES) - {without}))
    quick = Portfolio(problem, options).quick
    boosting = next(one for one in quick if one.family == "boosting")
    derived = replace(boosting.view.encoding, arithmetic=32, rotation=8, crosses=12)
    for candidate in [*quick, replace(boosting, view=replace(boosting.view, encoding=derived))]:
        expected, estimator = footprint.footprint(candidate, size, 1), clone(candidate.estimator)
        short = {"max_iter", "max_rounds"} & set(estimator.get_params())
        trial = Trial(
            replace(candidate, estimator=estimator.set_params(**dict.fromkeys(short, 2))), 0
        )
        with thread_budget(1), ignore_convergence():
            run_trial(problem, trial)  # Compiling is not in the estimate.
            problem.cache.clear()
            tracemalloc.start()
            try:
                result = run_trial(problem, trial)
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        assert peak < expected.peak, candidate.name
        kept = len(pickle.dumps((result.states, result.encoder)))
        assert kept < expected.model + 500_000, candidate.name
