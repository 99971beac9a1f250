"""The work of `Model.evaluate` and `Model.monitor`, which share one pass and one page."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from classwise.api.protected import protected_names, with_group_rates
from classwise.io.raw import ReadOptions
from classwise.metrics.evaluation import evaluate_outcome
from classwise.model.batches import batches_for
from classwise.model.trained import TrainedModel
from classwise.monitor.against import check_comparable, compare_models
from classwise.monitor.result import ModelEvaluation, Monitoring
from classwise.monitor.scan import scan_rows
from classwise.monitor.verdict import judge
from classwise.workflow.folder import write_report


def assess(
    trained: TrainedModel,
    rows: Any,
    reading: ReadOptions,
    *,
    needs_labels: bool,
    report: str | os.PathLike[str] | None,
    show_rows: bool,
    protected: str | Sequence[str] = (),
    by: str | None = None,
    other: TrainedModel | None = None,
) -> tuple[Monitoring, ModelEvaluation | None]:
    """Return the verdict, and the evaluation if any row has a label. Write any report."""
    if other is not None:
        check_comparable(trained, other)
    lacks_labels = isinstance(rows, np.ndarray) and rows.shape[1:] == (len(trained.schema.names),)
    batches = partial(
        batches_for,
        trained,
        rows,
        reading,
        labelled=not lacks_labels,
        other_columns=other.schema.names if other else (),
        allow_blank=not needs_labels,
    )
    names = partial(protected_names, trained, protected)
    scan = scan_rows(
        trained, batches(), needs_labels=needs_labels, by=by, protected=names, other=other
    )
    outcome, evaluation = scan.labelled.outcome, None
    if not outcome.n_rows:
        monitoring = judge(trained, scan, None)
    else:
        can_score = trained.metric != "cost" or outcome.costs is not None
        extra = [trained.metric] if can_score else []
        found = evaluate_outcome(outcome, trained.target.class_names, extra_metrics=extra)
        found = with_group_rates(found, trained, protected, scan.labelled)
        monitoring = judge(trained, scan, found.metrics)
        found = replace(found, notes=(*monitoring.notes, *found.notes))
        against = None
        if scan.disagreements is not None:
            against = compare_models(trained, scan.labelled, scan.disagreements, [*found.metrics])
        evaluation = ModelEvaluation(**vars(found), monitoring=monitoring, against=against)
    if report is not None:
        from classwise.report.evaluation import evaluation_page

        page = evaluation_page(trained, batches, scan, monitoring, evaluation, show_rows)
        write_report(report, page)
    return monitoring, evaluation
