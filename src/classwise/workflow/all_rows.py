"""Training the sample's best boosting on all rows: from disk, or on a cluster's workers.

It follows the search, and is outside the time limit. Whatever stops it, be that Ctrl-C, a full disk
or a bad row, the sample's models stand.
"""

import errno
import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from classwise.classifiers.trees.boosting import parts as boosting
from classwise.compare.all_rows.parts import PartMaker, fit_stage_encoder, second_sample
from classwise.compare.all_rows.scaling import for_all_rows
from classwise.compare.all_rows.stages import Stage, WouldLeakError, plan_stages
from classwise.compare.budget import Deadline
from classwise.compare.families.boosting import RoundsSweep
from classwise.compare.memory.gate import MemoryGate
from classwise.compare.options import is_splitter
from classwise.compare.search.schedule import Search
from classwise.compare.trials.cross_validation import CVResult, cross_validate
from classwise.compare.trials.journal import Journal, SavedFit, discard_shards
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
from classwise.dataset.source_rows import RowParser
from classwise.errors import InputError
from classwise.features.encode import Encoder
from classwise.io.pieces import Piece, parquet_pieces
from classwise.io.several import files_or_table
from classwise.runtime.memory import release_freed
from classwise.runtime.outputs import first_columns
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import clock
from classwise.workflow.folder import TRIALS
from classwise.workflow.load import read_again
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import Prepared

if TYPE_CHECKING:
    from classwise.runtime.cluster import Cluster

_NOT_TRAINED = "Boosting was not trained on all rows, since {}."
_MIN_PIECE_ROWS = 250_000
# Every part's histograms are added up apart, so a part is several batches if there is room.
_PART_ROWS, _PART_CELL_BYTES = 260_000, 16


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
    if search.interrupted or not boosted:
        return []
    start, notes = clock(), list[str]()
    try:
        stages, last = _plan(prepared, options)
        pieces = _pieces_for(cluster, options, notes) if cluster else []
        fitter = _Fitter(prepared, options, cluster if pieces else None, pieces, journal, progress)
        best = min(boosted, key=lambda one: one.predictions.loss)
        gate.require_room_to_encode(best.candidate, fitter.sample.reading_bytes)
        result = fitter.cross_validate(best, stages, last)
        search.results.append(result)
        notes.append(
            f"Boosting was trained on {result.candidate.streamed_rows + len(search.problem.y):,} "
            f"rows, {'on the workers' if pieces else 'from disk'}, in {clock() - start:.0f} s. "
            + (
                f"Its score is that of {len(stages)} more fits, which left out the scored rows."
                if last
                else "It left out only the rows that score it, and any of their groups."
            )
        )
    except KeyboardInterrupt:
        search.interrupted = True
    except WouldLeakError as error:
        notes.append(_NOT_TRAINED.format(error))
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


def _plan(prepared: Prepared, options: TrainOptions) -> tuple[list[Stage], Stage | None]:
    if is_splitter(options.compare.folds):
        raise WouldLeakError("a splitter makes no folds of the rows outside the sample")
    if prepared.repeats_test:
        raise WouldLeakError("some are copies of test rows")
    is_shuffled = prepared.problem.validation.kind == "shuffled"
    if is_shuffled and prepared.sample and prepared.sample.has_alike_neighbours:
        raise WouldLeakError("they are like their neighbours among the scored rows")
    return plan_stages(prepared.problem, prepared.dataset)


def _pieces_for(cluster: "Cluster", options: TrainOptions, notes: list[str]) -> list[Piece]:
    """Return the pieces that the workers will read, or none, with a note, if they cannot."""
    pieces = parquet_pieces(files_or_table(options.data), _MIN_PIECE_ROWS)
    look = partial(_look_at, sorted({piece.path for piece in pieces}))
    if pieces and all(seen == look() for seen in cluster.client.run(look).values()):
        return pieces
    notes.append(
        "The workers had no part in boosting on all rows. That takes Parquet files that each can "
        "read at the same path, with the same version of Polars."
    )
    return []


def _look_at(paths: list[Path]) -> tuple[str, list[int | None]]:
    return pl.__version__, [path.stat().st_size if path.is_file() else None for path in paths]


def _load_piece(make: PartMaker, piece: Piece, batch_rows: int) -> boosting.Part:
    return make(piece.batches(batch_rows))


def _count_rows(_: Problem, load: Callable[[], boosting.Part]) -> int:
    return len(load().y)


@dataclass(frozen=True, eq=False)
class _Fitter:
    """Runs the fits of the stages, or finds them in the journal."""

    prepared: Prepared
    options: TrainOptions
    cluster: "Cluster | None"
    pieces: list[Piece]
    journal: Journal | None
    progress: Progress

    def cross_validate(self, best: CVResult, stages: list[Stage], last: Stage | None) -> CVResult:
        problem = self.prepared.problem
        candidate = for_all_rows(best, problem, self.prepared.dataset.n_read)
        total = len(stages) + bool(last)
        labels = [f", fit {i + 1} of {total}" if total > 1 else "" for i in range(total)]
        fits = [self._fit(candidate, *pair) for pair in zip(stages, labels, strict=False)]
        by_fold = {i: fit for one, fit in zip(stages, fits, strict=True) for i in one.folds}

        def score(_: Problem, trials: Sequence[Trial]) -> list[TrialResult]:
            return [_scored(problem, trial, *by_fold[trial.fold or 0]) for trial in trials]

        result = cross_validate(problem, candidate, score)
        candidate = result.candidate  # Its sweep now ends at the best number of rounds.
        encoder, fit = self._fit(candidate, last, labels[-1]) if last else fits[0]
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

    def _fit(self, candidate: Candidate, stage: Stage, label: str) -> tuple[Encoder, SavedFit]:
        prepared, problem = self.prepared, self.prepared.problem
        dataset, what = prepared.dataset, f"Boosting on all rows{label}"
        parser, start = RowParser.of(dataset, prepared.schema), clock()
        self.progress(f"{what}: encoding", 0, 0)
        share = len(problem.y) / dataset.n_read
        others = second_sample(
            read_again(self.options, self.sample), parser, prepared.extractor, stage, share
        )
        encoding = candidate.view.encoding
        encoded = fit_stage_encoder(encoding, problem, stage, dataset.source_rows, others)
        exclusion = stage.exclusion.with_positions(encoded.positions)

        def fit_outputs() -> SavedFit:
            states, n_rows = [], 0
            for output, offset in enumerate(first_columns(problem.n_classes)):
                estimator = seeded(candidate.estimator, problem.seed, None).set_params(
                    max_iter=candidate.sweep.values[-1],
                    **encoder_params(problem, candidate.sweep, encoded.encoder),
                )
                make = PartMaker(parser, prepared.extractor, encoded.encoder, exclusion, output)
                loaders = self._loaders(make)
                if encoded.rows is not None:
                    own = encoded.rows.of_output(output)
                    loaders.append(partial(boosting.Part, own.X, own.y, own.weight))
                n_classes, outputs = problem.n_classes[output], len(problem.n_classes)
                title = what if outputs == 1 else f"{what}, output {output + 1} of {outputs}"
                n_rows = self._boost(estimator, loaders, encoded.binned, n_classes, title)
                states.append((estimator.predictor_, offset + np.arange(n_classes)))
            return SavedFit(tuple(states), clock() - start, n_rows)

        if self.journal is None:
            return encoded.encoder, fit_outputs()
        key = Trial(replace(candidate, name=what), None)
        return encoded.encoder, self.journal.keep(key, fit_outputs)

    @property
    def sample(self) -> Sample:
        assert self.prepared.sample is not None
        return self.prepared.sample

    def _loaders(self, make: PartMaker) -> list[Callable[[], boosting.Part]]:
        if self.cluster:
            return [partial(_load_piece, make, one, self.sample.batch_rows) for one in self.pieces]
        batches = read_again(self.options, self.sample)  # The fit calls each loader once, in order.
        affordable = self.options.memory.for_batch // (_PART_CELL_BYTES * make.encoder.n_features)
        size = max(1, min(affordable, _PART_ROWS) // self.sample.batch_rows)
        n_parts = math.ceil(self.prepared.dataset.n_read / (size * self.sample.batch_rows))
        return [lambda: make(islice(batches, size))] * n_parts

    def _boost(self, estimator: Any, loaders: list, binned: Any, n_classes: int, what: str) -> int:
        """Fit the estimator, and return the number of rows that it learned from."""

        def report(now: boosting.Progress) -> None:
            if now.parts_loaded < len(loaders):
                self.progress(f"{what}: reading", now.parts_loaded, len(loaders))
            else:
                self.progress(what, now.rounds, estimator.max_iter)

        fit = partial(boosting.fit_parts, estimator, n_classes=n_classes, progress=report)
        if self.cluster:
            counted = self.cluster.map(_count_rows, loaders, 2 * self.cluster.n_threads)
            n_rows = sum(count for _, count in counted)
            fit(loaders, binned, client=self.cluster.client)
            return n_rows
        counts = []

        def counting(load: Callable[[], boosting.Part]) -> boosting.Part:
            counts.append(len((part := load()).y))
            return part

        folder, memory = self._room(estimator, binned.shape[1], n_classes)
        fit([partial(counting, load) for load in loaders], binned, folder=folder, memory=memory)
        return sum(counts)

    def _room(self, estimator: Any, n_features: int, n_classes: int) -> tuple[Path, int]:
        """Return the folder for the fit's files and the memory for the fit, if there is enough."""
        folder, budget = Path(tempfile.gettempdir()), self.options.memory
        if self.options.out is not None:
            discard_shards(folder := self.options.out / TRIALS)
        n_rows = self.prepared.dataset.n_read
        needed = boosting.disk_bytes(estimator, n_rows, n_features, n_classes)
        if needed > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"it needs {needed / 1e9:.3g} GB of disk in {folder}, which has {free / 1e9:.3g} "
                "GB free. Make room, or give --out a folder on another disk."
            )
        release_freed()
        memory = budget.free() - budget.for_batch - self.sample.reading_bytes
        if memory < (least := boosting.least_memory(estimator, n_features, n_classes)):
            raise InputError(f"it needs {budget.raised_by(least - memory)}.")
        return folder, memory


def _scored(problem: Problem, trial: Trial, encoder: Encoder, fit: SavedFit) -> TrialResult:
    candidate = replace(trial.candidate, view=replace(trial.candidate.view, encoder=encoder))
    return run_trial(problem, Trial(candidate, trial.fold), fit.states)
