"""After the search: rank, refit, estimate and write.

The trials are finished by now, so a first Ctrl-C only skips the refit, and has the report use
smaller samples. A second one stops the run.
"""

import math
from functools import partial
from typing import NamedTuple, TypeVar

from classwise.compare.budget import Deadline
from classwise.compare.comparison import Comparison, rank_and_choose
from classwise.compare.findings.estimate import Estimate, estimate
from classwise.compare.findings.leakage import examine_leakage
from classwise.compare.findings.reference import with_reference
from classwise.compare.findings.result import TrainResult
from classwise.compare.leaderboard.bounds import Bounds
from classwise.compare.leaderboard.ranking import justify
from classwise.compare.search.schedule import Search
from classwise.compare.trials.journal import Journal
from classwise.compare.trials.trial import TrialError, run_on_threads
from classwise.io.raw import ReadOptions
from classwise.model.batches import batches_for
from classwise.model.evaluation import score_labelled
from classwise.model.trained import TrainedModel
from classwise.runtime.interrupts import on_ctrl_c
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import Scope, Stopped, checkpoint, inside
from classwise.workflow.notes import (
    column_notes,
    model_notes,
    overrun_notes,
    resource_notes,
    scorecard_notes,
    time_notes,
)
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import Prepared
from classwise.workflow.result import with_notes, write_run
from classwise.workflow.size import file_size, size_notes, tightened

Result = TypeVar("Result", bound=TrainResult)


class _FinalModel(NamedTuple):
    """The model to save, with what was found on the way. `size` is that of its file."""

    comparison: Comparison
    trained: TrainedModel
    estimate: Estimate
    size: int
    refit_notes: list[str]
    test_notes: list[str]


def finish(
    search: Search,
    prepared: Prepared,
    options: TrainOptions,
    deadline: Deadline,
    journal: Journal | None,
    search_notes: list[str],
    progress: Progress,
    result_type: type[Result],
) -> Result:
    """Return the result, and write its folder if it has one."""
    dataset, metric = prepared.dataset, options.metric
    optional_work = Scope()

    def skip_optional_work() -> None:
        search.interrupted = True
        optional_work.cancel()

    with on_ctrl_c(skip_optional_work):
        bounds: Bounds | None = prepared.bounds
        while bounds:  # Again only if the file is larger than its members foretold.
            final = _final_model(search, prepared, options, bounds, optional_work, progress)
            bounds = tightened(final.comparison, final.size)
        search.execute = run_on_threads  # The result outlives the cluster and the journal.

        comparison, trained, estimated = final.comparison, final.trained, final.estimate
        leakage = examine_leakage(comparison, dataset, estimated)
        n_reused = len(journal.reused) if journal else 0
        notes = (
            *dataset.notes,
            *search_notes,
            *resource_notes(deadline, n_reused if options.resume else None),
            *column_notes(comparison),
            *(f"In the test rows: {note}" for note in final.test_notes),
            *estimated.evaluation.notes,
            *estimated.decision.notes,
            *time_notes(search, deadline),
            *final.refit_notes,
            *size_notes(comparison, final.size),
            *scorecard_notes(options.given, trained),
            *model_notes(comparison, trained, metric),
        )
        result = result_type(
            trained=trained,
            metric=metric,
            dataset=dataset,
            comparison=comparison,
            estimate=estimated,
            leakage=leakage,
            why=justify(comparison.ranked, comparison.chosen, metric, options.compare.prefer),
            notes=notes,
            options=options.given,
            folder=options.out,
            reused_trials=n_reused,
        )
        if options.out is None:
            return with_notes(result, overrun_notes(deadline))
        progress("Saving, and drawing the report", 0, 0)
        end = -math.inf if optional_work.is_cancelled else deadline.report_end
        return write_run(result, options.out, end, partial(overrun_notes, deadline))


def _final_model(
    search: Search,
    prepared: Prepared,
    options: TrainOptions,
    bounds: Bounds,
    optional_work: Scope,
    progress: Progress,
) -> _FinalModel:
    """Choose within the bounds, and then build, score and measure that model."""
    dataset, metric = prepared.dataset, options.metric
    progress("Ranking the models", 0, 0)
    comparison = rank_and_choose(search, metric, prepared.plan, options.compare, bounds)
    chosen = comparison.chosen
    progress(f"Building {chosen.name}", 0, 0)
    trained, refit_notes = _build_chosen(comparison, prepared, metric.name, optional_work)
    test_outcome, test_notes = None, list[str]()
    if prepared.test is not None:
        batches = batches_for(trained, prepared.test, ReadOptions(), labelled=True)
        test_outcome, test_notes = score_labelled(trained, batches)
    estimated = estimate(comparison, metric, trained, dataset.protected, test_outcome)
    trained = with_reference(trained, comparison, chosen, dataset.frame, estimated.evaluation)
    size = file_size(trained, bounds)
    return _FinalModel(comparison, trained, estimated, size, refit_notes, test_notes)


def _build_chosen(
    comparison: Comparison, prepared: Prepared, metric: str, optional_work: Scope
) -> tuple[TrainedModel, list[str]]:
    """Return the chosen model and notes. If its refit does not end, the fold models are kept."""
    chosen, notes = comparison.chosen, []
    try:
        with inside(optional_work):
            checkpoint()
            ensemble, decision = comparison.build(chosen)
    except (Stopped, KeyboardInterrupt, TrialError) as error:
        if isinstance(error, TrialError):
            notes.append(f"The refit on all rows failed ({error}), so the fold models were kept.")
        else:
            comparison.search.interrupted = True
        ensemble, decision = comparison.build(chosen, refit=False)
    monotone, rising = prepared.problem.monotone, 1 if prepared.plan.target.positive else -1
    trained = TrainedModel(
        schema=prepared.schema,
        extractor=prepared.extractor,
        ensemble=ensemble,
        decision=decision,
        target=prepared.plan.target,
        background=prepared.background,
        name=chosen.name,
        family=chosen.family,
        metric=metric,
        weight=prepared.dataset.weight_column,
        protected=tuple(prepared.dataset.protected.columns),
        increasing=tuple(name for name, sign in monotone.items() if sign == rising),
        decreasing=tuple(name for name, sign in monotone.items() if sign != rising),
    )
    return trained, notes
