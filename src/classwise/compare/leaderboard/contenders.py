"""The models that the leaderboard ranks: each family's best, the ensemble, and the baseline."""

from dataclasses import dataclass, replace

import numpy as np

from classwise.compare.search.schedule import Search
from classwise.compare.trials.entry import Entry, best_of
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Executor, Trial
from classwise.compare.validation.calibrate import Calibrated
from classwise.families import BASELINE, ENSEMBLE
from classwise.features.encode import Encoder
from classwise.model.ensemble import Ensemble, Head, Member, Pipeline, PriorPredictor


@dataclass(frozen=True, eq=False)
class Contender:
    """Weighted entries, of which the baseline has none, with cross-fitted predictions."""

    name: str
    family: str
    entries: tuple[Entry, ...]
    weights: np.ndarray
    predictions: Calibrated

    def keeps_folds(self, problem: Problem) -> bool:
        """Whether it is saved as its fold models. A single model is refitted, to be readable."""
        return self.family == ENSEMBLE and problem.validation.bagged

    def seconds(self, problem: Problem) -> tuple[float, float]:
        """Return the time to fit the saved model, and for it to predict 1,000 rows."""
        copies = len(problem.validation.folds) if self.keeps_folds(problem) else 1
        return (
            copies * sum(entry.fit_seconds for entry in self.entries),
            copies * sum(entry.predict_seconds for entry in self.entries),
        )

    def rows(self, problem: Problem) -> int:
        """Return the most rows that one of its members learns from."""
        candidates, held = [entry.candidate for entry in self.entries], len(problem.y)
        if not self.keeps_folds(problem):
            candidates = [candidate.for_refit() for candidate in candidates]
        return max(((c.view.max_rows or held) + c.streamed_rows for c in candidates), default=held)

    def build(self, problem: Problem, execute: Executor, refit: bool) -> Ensemble:
        """Return the model to save. Without `refit`, any contender keeps its fold models."""
        if self.family == BASELINE:
            return Ensemble((_baseline_member(problem),), self.weights)
        members = [entry.member for entry in self.entries]
        if refit and not self.keeps_folds(problem):
            trials = [Trial(entry.candidate.for_refit(), None) for entry in self.entries]
            for i, (trial, result) in enumerate(zip(trials, execute(problem, trials), strict=True)):
                sweep = trial.candidate.sweep
                pipeline = result.pipeline(sweep, len(sweep.values) - 1, sum(problem.n_classes))
                members[i] = replace(members[i], pipelines=(pipeline,))
            problem.shelf.clear()
        calibration = self.predictions.calibration if self.family == ENSEMBLE else None
        return Ensemble(tuple(members), self.weights, calibration)


def gather_contenders(search: Search, may_blend: bool) -> list[Contender]:
    """Return the contenders. There is no ensemble if one candidate takes all of its weight."""
    truth, contenders = search.problem.truth, []
    for family in dict.fromkeys(entry.member.family for entry in search.entries):
        own = [entry for entry in search.entries if entry.member.family == family]
        best, predictions = best_of([entry.predictions for entry in own], truth)
        entry = own[best]
        contenders.append(Contender(entry.member.name, family, (entry,), np.ones(1), predictions))
    if may_blend:
        blend = search.blender.blend([entry.predictions.proba for entry in search.entries])
        used = np.argsort(-blend.weights, kind="stable")[: np.count_nonzero(blend.weights)]
        if len(used) > 1:
            entries = tuple(search.entries[i] for i in used)
            weights = blend.weights[used]
            contenders.append(Contender(ENSEMBLE, ENSEMBLE, entries, weights, blend.predictions))
    shares = np.tile(truth.shares, (len(truth.y), 1))
    predictions = Calibrated(shares, truth.part_losses(shares), None)
    return [*contenders, Contender(BASELINE, BASELINE, (), np.ones(1), predictions)]


def _baseline_member(problem: Problem) -> Member:
    shares = problem.truth.shares
    head = Head(PriorPredictor(shares), np.arange(len(shares)))
    pipeline = Pipeline(Encoder(problem.table.layout.shape, ()), (head,), len(shares))
    return Member(BASELINE, BASELINE, (pipeline,))
