"""Training the sample's best boosting on all rows: from disk, or on a cluster's workers.

It follows the search, and is outside the time limit. Whatever stops it, be that Ctrl-C, a full disk
or a bad row, the sample's models stand.
"""

import errno
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from classwise.classifiers.trees.boosting import parts as boosting
from classwise.compare.all_rows.parts import (
    FittedEncoder,
    PartMaker,
    fit_stage_encoder,
    second_sample,
)
from classwise.compare.all_rows.scaling import for_all_rows
from classwise.compare.all_rows.stages import Stage, WouldLeakError, plan_stages
from classwise.compare.budget import Deadline
from classwise.compare.families.boosting import RoundsSweep
from classwise.compare.memory.gate import MemoryGate
from classwise.compare.options import is_splitter
from classwise.compare.search.schedule import Search
from classwise.compare.trials.cross_validation import CVResult, cross_validate
from classwise.compare.trials.journal import Journal, SavedFit
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import (
    Candidate,
    Trial,
    TrialError,
    TrialResult,
    encoder_params,
    run_trial,
    seeded,
)
from classwise.dataset.sampling import Sample
from classwise.features.encode import Encoder
from classwise.model.file import estimated_size
from classwise.runtime.outputs import first_columns
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import clock
from classwise.workflow.backends import Backend, ClusterBackend, DiskBackend, shared_pieces
from classwise.workflow.load import read_again
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import Prepared

if TYPE_CHECKING:
    from classwise.runtime.cluster import Cluster


def boost_on_all_rows(
    search: Search,
    gate: MemoryGate,
    prepared: Prepared,
    options: TrainOptions,
    cluster: "Cluster | None",
    journal: Journal | None,
    deadline: Deadline,
    progress: Progress,
) -> list[str]:
    """Add boosting on all rows to the results of a search on a sample, and return notes."""
    boosted = [one for one in search.results if isinstance(one.candidate.sweep, RoundsSweep)]
    if (sample := prepared.sample) is None or search.interrupted or not boosted:
        return []
    start, notes = clock(), list[str]()
    try:
        stages, last = _plan(prepared, sample, options)
        backend: Backend = DiskBackend(options, sample)
        if cluster and (pieces := shared_pieces(cluster, options.data)):
            backend = ClusterBackend(cluster, pieces, sample)
        elif cluster:
            notes.append(
                "The workers had no part in boosting on all rows. That takes Parquet files that "
                "each can read at the same path, with the same version of Polars."
            )
        best = min(boosted, key=lambda one: one.predictions.loss)
        gate.require_room_to_encode(best.candidate, sample.reading_bytes)
        fitter = _Fitter(prepared, sample, options, backend, journal, progress)
        result = fitter.cross_validate(best, stages, last)
        search.results.append(result)
        n_rows = result.candidate.streamed_rows + len(search.problem.y)
        how_scored = "It left out the rows that score it, and any of their groups."
        if last:
            how_scored = (
                f"Its score is that of {len(stages)} more fits, which left out the scored rows."
            )
        notes.append(
            f"Boosting was trained on {n_rows:,} rows, {backend.description}, in "
            f"{clock() - start:.0f} s. {how_scored}"
        )
    except KeyboardInterrupt:
        search.interrupted = True
    except WouldLeakError as error:
        notes.append(f"Boosting was not trained on all rows, since {error}.")
    except (OSError, ValueError, MemoryError, TrialError) as error:
        why = str(error) or type(error).__name__
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            why = "the disk is full. Make room, or give --out a folder on another disk"
        notes.append(
            f"Boosting on all rows failed, so the sample's models stand: {why.rstrip('.')}."
        )
    finally:
        search.problem.cache.clear()
        deadline.exclude(clock() - start)
    return notes


def _plan(
    prepared: Prepared, sample: Sample, options: TrainOptions
) -> tuple[list[Stage], Stage | None]:
    if is_splitter(options.compare.folds):
        raise WouldLeakError("a splitter makes no folds of the rows outside the sample")
    if prepared.problem.validation.kind == "shuffled" and sample.has_alike_neighbours:
        raise WouldLeakError("they are like their neighbours among the scored rows")
    return plan_stages(prepared.problem, prepared.dataset)


@dataclass(frozen=True, eq=False)
class _Fitter:
    """Runs the fits of the stages, or finds them in the journal."""

    prepared: Prepared
    sample: Sample
    options: TrainOptions
    backend: Backend
    journal: Journal | None
    progress: Progress

    def cross_validate(self, best: CVResult, stages: list[Stage], last: Stage | None) -> CVResult:
        problem, bounds = self.prepared.problem, self.prepared.bounds
        max_bytes = math.inf
        if bounds.is_strict:
            max_bytes = bounds.room - estimated_size(best.member.pipelines[-1].encoder)
        candidate = for_all_rows(best, problem, self.sample.n_rows, max_bytes)
        n_fits = len(stages) + (1 if last else 0)
        titles = [_numbered("Boosting on all rows", "fit", i, n_fits) for i in range(n_fits)]
        fits = [self._fit(candidate, stage, titles[i]) for i, stage in enumerate(stages)]
        by_fold = {i: fit for one, fit in zip(stages, fits, strict=True) for i in one.folds}

        def score(_: Problem, trials: Sequence[Trial]) -> list[TrialResult]:
            return [_scored(problem, trial, *by_fold[trial.fold or 0]) for trial in trials]

        result = cross_validate(problem, candidate, score)
        candidate = result.candidate  # Its sweep now ends at the best number of rounds.
        encoder, fit = self._fit(candidate, last, titles[-1]) if last else fits[0]
        index = len(candidate.sweep.values) - 1
        final = TrialResult(encoder, fit.states, (), fit.seconds)
        name = f"{candidate.name.split(', ')[0]}, all rows"
        candidate = replace(candidate, name=name, streamed_rows=fit.n_rows - len(problem.y))
        return replace(
            result,
            candidate=candidate,
            member=replace(result.member, name=candidate.name_at(index)),
            fit_seconds=fit.seconds,
            final=final.pipeline(candidate.sweep, index, sum(problem.n_classes)),
        )

    def _fit(self, candidate: Candidate, stage: Stage, title: str) -> tuple[Encoder, SavedFit]:
        prepared, problem, dataset = self.prepared, self.prepared.problem, self.prepared.dataset
        parser, start = prepared.row_parser(), clock()
        self.progress(f"{title}: encoding", 0, 0)
        batches, share = read_again(self.options, self.sample), len(problem.y) / dataset.n_read
        others = second_sample(batches, parser, prepared.extractor, stage, share)
        encoding = candidate.view.encoding
        encoded = fit_stage_encoder(encoding, problem, stage, dataset.source_rows, others)
        exclusion = stage.exclusion.with_positions(encoded.positions)

        def fit_outputs() -> SavedFit:
            states, n_rows = [], 0
            for output, offset in enumerate(first_columns(problem.n_classes)):
                make = PartMaker(parser, prepared.extractor, encoded.encoder, exclusion, output)
                predictor, n_rows = self._fit_output(candidate, encoded, make, title)
                states.append((predictor, offset + np.arange(problem.n_classes[output])))
            return SavedFit(tuple(states), clock() - start, n_rows)

        if self.journal is None:
            return encoded.encoder, fit_outputs()
        key = Trial(replace(candidate, name=title), None)
        return encoded.encoder, self.journal.keep(key, fit_outputs)

    def _fit_output(
        self, candidate: Candidate, encoded: FittedEncoder, make: PartMaker, title: str
    ) -> tuple[Any, int]:
        """Return the predictor of `make.output`, and the number of rows that it learned from."""
        problem = self.prepared.problem
        title = _numbered(title, "output", make.output, len(problem.n_classes))
        estimator = seeded(candidate.estimator, problem.seed, None).set_params(
            max_iter=candidate.sweep.values[-1],
            **encoder_params(problem, candidate.sweep, encoded.encoder),
        )
        loaders = self.backend.loaders(make)
        if encoded.rows is not None:
            own = encoded.rows.of_output(make.output)
            loaders.append(partial(boosting.Part, own.X, own.y, own.weight))

        def report(now: boosting.Progress) -> None:
            if now.parts_loaded < len(loaders):
                self.progress(f"{title}: reading", now.parts_loaded, len(loaders))
            else:
                self.progress(title, now.rounds, estimator.max_iter)

        n_classes = problem.n_classes[make.output]
        n_rows = self.backend.fit(estimator, loaders, encoded.binned, n_classes, report)
        return estimator.predictor_, n_rows


def _numbered(title: str, noun: str, index: int, count: int) -> str:
    return title if count == 1 else f"{title}, {noun} {index + 1} of {count}"


def _scored(problem: Problem, trial: Trial, encoder: Encoder, fit: SavedFit) -> TrialResult:
    candidate = replace(trial.candidate, view=replace(trial.candidate.view, encoder=encoder))
    return run_trial(problem, Trial(candidate, trial.fold), fit.states)
