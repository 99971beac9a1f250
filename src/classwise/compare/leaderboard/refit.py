"""From a row of the leaderboard to the model that is saved.

A member that keeps fewer pipelines than there are folds is refitted on all rows, and the rest of
its pipelines are fold models.
"""

from dataclasses import replace

import numpy as np

from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.leaderboard.rounding import with_rounded_leaves
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.trial import Candidate, Executor, Trial
from classwise.families import BASELINE
from classwise.features.encode import Encoder
from classwise.model.ensemble import Ensemble, Head, Member, Pipeline, PriorPredictor


def build_ensemble(model: RankedModel, execute: Executor, refit: bool) -> Ensemble:
    """Return the model to save. Without `refit`, all its pipelines are fold models."""
    problem = model.problem
    if model.family == BASELINE:
        return Ensemble((_baseline_member(problem),), model.weights)
    counts = dict(zip(model.cv_results, model.n_saved_fits if refit else model.n_fits, strict=True))
    candidates = {
        result: model.for_refit(result.candidate)
        for result, count in counts.items()
        if refit and model.is_refitted(result, count)
    }
    refits = dict(zip(candidates, _refit(problem, [*candidates.values()], execute), strict=True))
    members, n_taken = [], 0
    for result, count in counts.items():
        if result in refits:
            name = candidates[result].name_at(-1)
            pipelines = (refits[result], *_fold_models(result, count - 1, n_taken))
        else:
            name, pipelines = result.member.name, _fold_models(result, count, n_taken)
        pipelines = tuple(map(with_rounded_leaves, pipelines))
        members.append(replace(result.member, name=name, pipelines=pipelines))
        # Members take different folds, but in time each takes the latest, which saw most rows.
        if problem.validation.bagged:
            n_taken += count
    return model.combine(members)


def _refit(problem: Problem, candidates: list[Candidate], execute: Executor) -> list[Pipeline]:
    """Fit each candidate to all rows. Those with the same view share one encoder."""
    results = execute(problem, [Trial(one, None) for one in candidates]) if candidates else []
    problem.cache.clear()
    encoders: dict[View, Encoder] = {}
    pipelines = []
    for candidate, result in zip(candidates, results, strict=True):
        shared = replace(result, encoder=encoders.setdefault(candidate.view, result.encoder))
        last = len(candidate.sweep.values) - 1
        pipelines.append(shared.pipeline(candidate.sweep, last, sum(problem.n_classes)))
    return pipelines


def _fold_models(result: CVResult, count: int, n_skipped: int) -> tuple[Pipeline, ...]:
    """Return `count` fold models, counting back from the last and wrapping round, in fold order."""
    folds = (result.final,) if result.final else result.member.pipelines
    kept = {(-1 - n_skipped - k) % len(folds) for k in range(count)}
    return tuple(folds[k] for k in sorted(kept))


def _baseline_member(problem: Problem) -> Member:
    shares = problem.truth.shares
    head = Head(PriorPredictor(shares), np.arange(len(shares)))
    pipeline = Pipeline(Encoder(problem.table.layout.shape, ()), (head,), len(shares))
    return Member(BASELINE, BASELINE, (pipeline,))
