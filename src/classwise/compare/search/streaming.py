"""Out-of-core learning: candidates that learn from every row of a file larger than memory.

Each first learns from all the rows outside the sample, in one pass of `partial_fit`. It then enters
the comparison as an ordinary candidate, whose trials go on learning from a fold's training rows. So
it is scored on the same unseen rows as the others, and its refit has seen the whole file.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.base import clone

from classwise.compare.families.search_space import search_space
from classwise.compare.trials.problem import EncodedRows, Problem, View
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.families import FAMILIES
from classwise.features.encode import Encoder, fit_encoder
from classwise.features.table import Table
from classwise.runtime.pool import parallel_map
from classwise.runtime.progress import Progress

# Some rows' features, classes and weights.
Chunk = tuple[Table, np.ndarray, np.ndarray | None]
_MAX_GROUPED = 0.001  # The share of a sample's rows that may be in a group with another.


def why_not_streamed(problem: Problem) -> str | None:
    """Return what keeps the rows outside the sample from being learned, if anything does."""
    if len(problem.n_classes) > 1:
        return "that needs a single target"
    if problem.validation.kind == "time":
        return "some come later than the scored rows"
    if problem.validation.kind == "blocks":
        return "some lie among the scored rows"
    groups = problem.groups
    if groups is not None and len(np.unique(groups)) < (1 - _MAX_GROUPED) * len(groups):
        return "some are copies of scored rows, or in their groups"
    return None


def incremental(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return those that can learn a chunk at a time."""
    ours = (candidate for candidate in candidates if candidate.family in FAMILIES)
    return [candidate for candidate in ours if search_space(candidate.family).streaming]


@dataclass(frozen=True)
class ContinuedFit(ParameterSweep):
    """Continues from an estimator that has `learned` from the rows outside the sample."""

    learned: Any = field(default=None, repr=False)

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        learned = deepcopy(self.learned)
        return (learned.partial_fit(train.X, train.y, sample_weight=train.weight).predictor_,)

    def steps(self, estimator: Any) -> list[Any]:
        return [clone(self.learned)]


class _StreamingLearner:
    """One candidate on its way through the chunks. Its encoder is fitted to the first."""

    def __init__(self, candidate: Candidate, problem: Problem) -> None:
        self.candidate = candidate
        self.estimator = clone(candidate.estimator)
        self.encoder: Encoder | None = None
        self.failure = ""
        self._problem = problem
        self._params_for: Any = search_space(candidate.family).streaming
        if "random_state" in self.estimator.get_params():
            self.estimator.set_params(random_state=problem.seed)

    def learn(self, chunk: Chunk, fraction_done: float) -> None:
        table, y, weight = chunk
        problem = self._problem
        if self.failure or (weight is not None and not weight.any()):
            return
        is_first = self.encoder is None
        if self.encoder is None:
            encoding = self.candidate.view.encoding
            self.encoder, X = fit_encoder(
                encoding, table, y, problem.n_classes, weight, problem.seed
            )
        else:
            X = self.encoder.transform(table)
        self.estimator.set_params(**self._params_for(X, fraction_done, is_first))
        classes = np.arange(problem.n_classes[0])
        try:
            self.estimator.partial_fit(X, y, classes=classes, sample_weight=weight)
        except ValueError as error:  # Such as divergence. The other families go on.
            self.failure = str(error)

    def result(self, n_rows: int) -> Candidate:
        return replace(
            self.candidate,
            name=f"{self.candidate.family}, streamed, {n_rows + len(self._problem.y):,} rows",
            view=View(self.candidate.view.encoding, encoder=self.encoder),
            sweep=ContinuedFit(learned=self.estimator),
            refit=None,
            streamed_rows=n_rows,
        )


def stream(
    candidates: list[Candidate],
    problem: Problem,
    chunks: Iterable[Chunk],
    n_rows: int,
    progress: Progress,
) -> tuple[list[Candidate], dict[str, str]]:
    """Return the candidates that have learned all `n_rows` of the chunks, and why others failed."""
    learners = [_StreamingLearner(candidate, problem) for candidate in candidates]
    done = 0
    for chunk in chunks:
        progress("Streaming the other rows", done, n_rows)
        done += len(chunk[1])
        parallel_map(methodcaller("learn", chunk, done / n_rows), learners)
    failures = {one.candidate.family: one.failure for one in learners if one.failure}
    return [one.result(n_rows) for one in learners if one.encoder and not one.failure], failures
