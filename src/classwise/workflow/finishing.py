"""From a search that has ended to the run: rank, refit, estimate and write.

The trials are paid for by now, so a first Ctrl-C only hurries this: the refit and the report's own
fits are left out. A second one stops it.
"""

import math
from collections.abc import Sequence

from classwise.api.model import Model
from classwise.api.run import Run
from classwise.compare.comparison import Comparison, conclude
from classwise.compare.findings.estimate import estimate
from classwise.compare.leaderboard.ranking import justify
from classwise.compare.search.schedule import Search
from classwise.compare.trials.trial import TrialError, run_on_threads
from classwise.model.trained import Trained
from classwise.runtime.interrupts import on_ctrl_c
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import Scope, Stopped, checkpoint, inside
from classwise.workflow import remarks
from classwise.workflow.preparing import Prepared
from classwise.workflow.request import Request
from classwise.workflow.resources import Resources


def finish(
    search: Search, rows: Prepared, request: Request, resources: Resources, progress: Progress
) -> Run:
    """Return the run, and write its folder if it has one."""
    optional = Scope()

    def hurry() -> None:
        search.interrupted = True
        optional.cancel()

    with on_ctrl_c(hurry):
        progress("Ranking the models", 0, 0)
        comparison = conclude(search, request.metric, rows.plan, request.comparing)
        progress(f"Building {comparison.chosen.name}", 0, 0)
        model, notes = _build(comparison, rows, request, optional)
        search.execute = run_on_threads  # The run outlives its cluster and its kept trials.
        run = _assess(model, comparison, rows, request, resources, notes)
        if request.out is not None:
            progress("Saving, and drawing the report", 0, 0)
            run.write(request.out, -math.inf if optional.is_cancelled else resources.deadline)
    return run


def _build(
    comparison: Comparison, rows: Prepared, request: Request, optional: Scope
) -> tuple[Model, list[str]]:
    """Return the chosen model. If its refit does not end, that is its fold models, with a note."""
    chosen, notes = comparison.chosen, []
    try:
        with inside(optional):
            checkpoint()
            ensemble, decision = comparison.build(chosen)
    except (Stopped, KeyboardInterrupt, TrialError) as error:
        if isinstance(error, TrialError):
            notes.append(f"The refit on all rows failed ({error}), so the fold models were kept.")
        else:
            comparison.search.interrupted = True
        ensemble, decision = comparison.build(chosen, refit=False)
    trained = Trained(
        schema=rows.dataset.schema,
        extractor=rows.extractor,
        ensemble=ensemble,
        decision=decision,
        target=rows.plan.target,
        background=rows.background,
        name=chosen.name,
        family=chosen.family,
        metric=request.metric.name,
        weight=rows.dataset.weight_column,
    )
    return Model(trained), notes


def _assess(
    model: Model,
    comparison: Comparison,
    rows: Prepared,
    request: Request,
    resources: Resources,
    build_notes: Sequence[str],
) -> Run:
    dataset, metric, options = rows.dataset, request.metric, request.comparing
    tested, test_notes = (None, []) if rows.test is None else model.outcome(rows.test)
    found = estimate(comparison, metric, model.trained.decision, dataset.protected, tested)
    notes = (
        *dataset.notes,
        *resources.notes(),
        *remarks.on_the_columns(comparison, dataset.strong),
        *(f"In the test rows: {note}" for note in test_notes),
        *found.evaluation.notes,
        *found.decision.notes,
        *remarks.on_the_time(comparison.search, options.time_limit, resources.deadline),
        *build_notes,
        *remarks.on_the_model(comparison, model),
    )
    why = justify(comparison.ranked, comparison.chosen, metric, options.prefer)
    record = request.given, request.out, resources.reused_trials
    return Run(model, metric, dataset, comparison, found, why, notes, *record)
