"""The rates of protected groups in rows that a saved model is evaluated on.

The columns that are `named` must be there. By default they are those of training, if there.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from classwise.columns.kinds import infer_columns
from classwise.compare.findings.fairness import group_rates
from classwise.dataset.labels import select_columns
from classwise.io.names import name_key
from classwise.io.raw import RawTable
from classwise.metrics.evaluation import Evaluation
from classwise.model.evaluation import Sample
from classwise.model.trained import TrainedModel


def protected_names(trained: TrainedModel, named: str | Sequence[str], raw: RawTable) -> list[str]:
    """Return a table's protected columns."""
    if named:
        return select_columns(raw, named, "--protected")
    keys = set(map(name_key, trained.protected))
    return [name for name in raw.frame.columns if name_key(name) in keys]


def with_group_rates(
    evaluation: Evaluation, trained: TrainedModel, named: str | Sequence[str], labelled: Sample
) -> Evaluation:
    """Return the evaluation with the groups' rates, and a note for each absent column."""
    frame = labelled.extras.get("protected", pl.DataFrame())
    found = set(map(name_key, frame.columns))
    notes = [
        f"There is no protected column {name!r}, so its groups have no rates."
        for name in (() if named else trained.protected)
        if name_key(name) not in found
    ]
    evaluation = replace(evaluation, notes=(*evaluation.notes, *notes))
    if not found:
        return evaluation
    parsed = infer_columns(RawTable(frame, "The rows"), frame.columns, {})
    typed = pl.DataFrame([one.values for one in parsed])
    groups = group_rates(typed, labelled.outcome, trained.target.class_names)
    return replace(evaluation, groups=groups)
