"""The executor of a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Trial, TrialError, TrialResult, run_trial
from classwise.features.encode import Encoder
from classwise.runtime.cluster import Cluster, WorkerLostError


class ClusterExecutor:
    """Runs the trials of one problem on the workers, one trial per thread."""

    def __init__(self, cluster: Cluster, problem: Problem) -> None:
        cluster.share(problem)
        self._cluster = cluster
        self._shape = problem.table.layout.shape
        self._encoders: dict[Any, Encoder] = {}

    def __call__(self, problem: Problem, trials: Sequence[Trial]) -> list[TrialResult]:
        try:
            finished = self._cluster.map(run_trial, trials, len(trials))
            return [self._with_shared_encoder(trial, result) for trial, result in finished]
        except WorkerLostError as error:
            raise TrialError(str(error)) from error

    def _with_shared_encoder(self, trial: Trial, result: TrialResult) -> TrialResult:
        """Make equal encoders and shapes one object, so that a model stores and runs them once."""
        key = trial.candidate.view, trial.fold
        encoder = replace(result.encoder, shape=self._shape)
        return replace(result, encoder=self._encoders.setdefault(key, encoder))
