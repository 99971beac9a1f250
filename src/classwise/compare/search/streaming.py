"""Candidates that learn from every row of a file that is larger than memory.

Each first learns from all the rows outside the sample, in one pass. It then enters the comparison
as an ordinary candidate whose trial goes on learning from the fold's training rows. So it is scored
on the same unseen rows as the others, and its refit has seen the whole file.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from classwise.compare.trials.problem import EncodedRows, Problem, View
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoder, fit_encoder
from classwise.features.table import Table
from classwise.runtime.pool import parallel_map
from classwise.runtime.progress import Progress

# What a single long pass changes in each incremental family's quick candidate.
_SETTINGS: dict[str, dict[str, Any]] = {
    "sgd": {"loss": "log_loss", "alpha": 1e-7, "learning_rate": "constant", "average": True},
    "bayes": {},
    "mlp": {
        "hidden_layer_sizes": (128, 64),
        "learning_rate": "constant",
        "learning_rate_init": 0.003,
        "dropout": 0.0,
        "weight_decay": 0.01,
    },
}
_MOST_SHARED = 0.001  # The share of a sample's rows that may be in a group with another.

Chunk = tuple[
    Table, np.ndarray, np.ndarray | None
]  # EncodedRows, their classes, and their weights.


def why_not_streamed(problem: Problem, in_time: bool, repeats_test: bool) -> str | None:
    """Return what keeps the rows outside the sample from being learned, if anything does."""
    if len(problem.n_classes) > 1:
        return "that needs a single target"
    if in_time:
        return "some come later than the scored rows"
    if repeats_test:
        return "some are copies of test rows"
    groups = problem.groups
    if groups is not None and len(np.unique(groups)) < (1 - _MOST_SHARED) * len(groups):
        return "some are copies of scored rows, or in their groups"
    return None


def incremental(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return those that can learn a chunk at a time."""
    return [candidate for candidate in candidates if candidate.family in _SETTINGS]


@dataclass(frozen=True)
class Continued(ParameterSweep):
    """Goes on from an estimator that has `learned` the rows outside the sample."""

    learned: Any = field(default=None, repr=False)

    def fit(self, estimator: Any, train: EncodedRows, watched: EncodedRows | None) -> Any:
        learned = deepcopy(self.learned)
        return learned.partial_fit(train.X, train.y, sample_weight=train.weight).predictor_


class _Learner:
    """One candidate on its way through the chunks. Its encoder is fitted to the first."""

    def __init__(self, candidate: Candidate, problem: Problem) -> None:
        self.candidate, self._problem = candidate, problem
        self.estimator = clone(candidate.estimator).set_params(**_SETTINGS[candidate.family])
        self._set(random_state=problem.seed)
        self.encoder: Encoder | None = None
        self.failure = ""

    def _set(self, **settings: Any) -> None:
        known = self.estimator.get_params()
        self.estimator.set_params(**{key: settings[key] for key in settings.keys() & known})

    def learn(self, chunk: Chunk, share_done: float) -> None:
        (table, y, weight), problem = chunk, self._problem
        if self.failure or (weight is not None and not weight.any()):
            return
        if self.encoder is None:
            encoding = self.candidate.view.encoding
            self.encoder, X = fit_encoder(
                encoding, table, y, problem.n_classes, weight, problem.seed
            )
            self._set(eta0=0.05 * len(y) / max(float((X * X).sum()), len(y)))
        else:
            X = self.encoder.transform(table)
        # Ever larger batches calm the last steps, as a falling rate would.
        self._set(batch_size=min(len(y), int(128 * 32**share_done)))
        classes = np.arange(problem.n_classes[0])
        try:
            self.estimator.partial_fit(X, y, classes=classes, sample_weight=weight)
        except ValueError as error:  # Such as divergence. The other families go on.
            self.failure = str(error)

    def result(self, n_rows: int) -> Candidate:
        family, total = self.candidate.family, n_rows + len(self._problem.y)
        view = View(self.candidate.view.encoding, encoder=self.encoder)
        return replace(
            self.candidate,
            name=f"{family}, streamed, {total:,} rows",
            view=view,
            sweep=Continued(learned=self.estimator),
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
    learners, done = [_Learner(candidate, problem) for candidate in candidates], 0
    for chunk in chunks:
        progress("Streaming the other rows", done, n_rows)
        done += len(chunk[1])
        parallel_map(partial(_Learner.learn, chunk=chunk, share_done=done / n_rows), learners)
    failures = {one.candidate.family: one.failure for one in learners if one.failure}
    return [one.result(n_rows) for one in learners if one.encoder and not one.failure], failures
