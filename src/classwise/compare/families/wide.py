"""Candidates for a table with more numbers than rows, such as one of gene expression.

Two sparse linear models go first, since most such columns are noise. Ridge regression keeps every
column, for a signal that is spread thinly. Every other candidate sees only the screened numbers.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from classwise.classifiers.discriminant.centroids import ShrunkenCentroids
from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.compare.families.linear import LogisticPath, row_seconds
from classwise.compare.families.size import ProblemSize, significant
from classwise.compare.trials.problem import EncodedRows, View
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate

_SPARSE_NUMBERS = 1_000  # Of the screened numbers, the sparse models keep few.
_MAX_RIDGE_SHARE = 0.3
_SLAB_THRESHOLDS = 5, 4.5, 4, 3.5, 3, 2.5


class ThresholdSweep(ParameterSweep):
    """Thresholds of shrunken centroids, in standard errors."""

    parameter = keyword = "threshold"

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        return tuple(train.fit(estimator.set_params(threshold=t)).predictor_ for t in self.values)


def wide_candidates(family: str, size: ProblemSize, is_constrained: bool) -> Iterator[Candidate]:
    """Yield the candidates that go before a family's usual ones, if the table is wide."""

    def candidate(name: str, estimator: Any, count: int, passes: int, sweep: Any) -> Candidate:
        encoding = size.encoding("standard", screen=count)
        seconds = size.rows * row_seconds(replace(size, numbers=count), encoding, passes)
        return Candidate(name, estimator, View(encoding), seconds * len(sweep.values), sweep)

    if not size.wide_numbers:
        return
    count = min(size.wide_numbers, max(_SPARSE_NUMBERS, size.numbers))
    if family == "bayes":
        thresholds = ThresholdSweep((5, 4, 3.5, 3, 2.5, 2, 1.5, 1, 0))
        yield candidate("shrunken centroids", ShrunkenCentroids(), count, 20, thresholds)
        slab, thresholds = ShrunkenCentroids(spike_and_slab=True), ThresholdSweep(_SLAB_THRESHOLDS)
        yield candidate("centroids, spike and slab", slab, count, 20, thresholds)
    if family == "logistic" and not is_constrained:  # L1 cannot be combined with constraints.
        net = LogisticRegression(l1_ratio=0.3, warm_start=True, tol=1e-3, max_iter=30)
        # The penalty at which noise starts to enter rises with the root of the rows.
        Cs = tuple(significant(C / size.rows**0.5, 2) for C in (0.25, 0.6, 1.5, 5, 20))
        yield candidate("elastic net", net, count, 100, LogisticPath(Cs))
        ridge = LogisticRegression(warm_start=True, tol=1e-3, max_iter=40)
        whole = candidate("all columns", ridge, size.wide_numbers, 60, LogisticPath((0.003, 0.1)))
        if whole.seconds < _MAX_RIDGE_SHARE * size.core_seconds:
            yield whole


def screened(candidate: Candidate, size: ProblemSize) -> Candidate:
    """Return the candidate on as many numbers as its cost was planned for."""
    view = candidate.view
    if size.wide_numbers <= size.numbers or view.encoding.screen is not None:
        return candidate
    encoding = replace(view.encoding, screen=size.numbers)
    return replace(candidate, view=replace(view, encoding=encoding))
