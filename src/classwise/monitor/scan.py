"""One pass over new rows, in bounded memory, that keeps all that the checks need."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.kinds import infer_columns
from classwise.columns.schema import TypedRows
from classwise.errors import InputError
from classwise.features.table import Table
from classwise.io.names import find_columns, name_key
from classwise.io.raw import RawTable
from classwise.messages import count_of
from classwise.model.background import N_ROWS, bin_rows, count_bins
from classwise.model.drift import Drift, measure_drift
from classwise.model.evaluation import LabelledRows, Sample, Sampler, decided_outcome
from classwise.model.reference import at_training_dates
from classwise.model.trained import Scored, TrainedModel
from classwise.monitor.against import Disagreements

_ODD_CELLS = {
    "new": "a new category",
    "unreadable": "a cell that cannot be read",
    "blank": "a blank, which no training row had,",
}
_MAX_ODD_NOTES = 5


@dataclass(frozen=True, eq=False)
class Scan:
    """What one pass found.

    Attributes
    ----------
    rows : Sample
        All rows, whose `y` means nothing. The extras are `bins`, each cell's bin; `is_labelled`;
        and, if the model has dates, `undated`, the probabilities at dates typical of training.
    labelled : Sample
        The labelled rows. The extras are `protected`, those columns' cells; and another model's
        `proba` and `decided`. Both samples have `by`, if it was given.
    examples : Table
        A few of the rows.
    """

    source: str
    rows: Sample
    labelled: Sample
    examples: Table
    disagreements: Disagreements | None
    notes: tuple[str, ...]


def scan_rows(
    trained: TrainedModel,
    batches: Iterable[TypedRows],
    *,
    needs_labels: bool,
    by: str | None = None,
    protected: Callable[[RawTable], list[str]] | None = None,
    other: TrainedModel | None = None,
) -> Scan:
    """Score the rows, by an `other` model too. `protected` names the columns to keep of a batch."""
    everything, labelled_rows = Sampler(), LabelledRows(trained)
    disagreements = Disagreements(trained) if other else None
    odd_cells: Counter[tuple[str, str]] = Counter()
    examples, source = None, "The table"
    for typed, theirs in _beside(batches, other):
        raw, source = typed.raw, typed.raw.name
        y, is_labelled = _labels(trained, raw, needs_labels)
        if not len(y):
            continue
        scored = trained.score_rows(typed)
        shared = {} if by is None else {"by": _by_cells(scored, by)}
        outcome = decided_outcome(trained, np.zeros_like(y), scored.proba, _weights(trained, raw))
        extras = shared | _drift_extras(trained, scored) | {"is_labelled": is_labelled}
        everything.add(Sample(outcome, extras))
        if protected and (names := protected(raw)):
            shared["protected"] = raw.frame.select(names)
        if other and theirs and disagreements:
            proba = other.score_rows(theirs).proba
            shared |= {"proba": proba, "decided": other.decision.decide(proba)}
            disagreements.add(y, is_labelled, np.asarray(outcome.predicted), shared["decided"])
        labelled_rows.add(scored, y, is_labelled, **shared)
        odd_cells.update((one.column, one.cause) for one in typed.problems)
        if examples is None:
            examples = scored.table.take(np.linspace(0, len(y) - 1, N_ROWS).astype(int))
    if examples is None:
        raise InputError(f"{source} has no rows.")
    labelled, notes = labelled_rows.result(needs_labels)
    rows = everything.result()
    return Scan(source, rows, labelled, examples, disagreements, (*notes, *_odd_notes(odd_cells)))


def drift_of(trained: TrainedModel, batches: Iterable[TypedRows]) -> tuple[Drift, ...]:
    """Return how far each column of these rows is from training, without scoring them."""
    schema, background = trained.schema, trained.background
    counts = [np.zeros_like(known) for known in background.counts]
    for typed in batches:
        parts = zip(counts, schema.columns, background.choices, typed.frame, strict=True)
        for total, column, choices, series in parts:
            total += count_bins(column, choices, series)
    return measure_drift(trained, counts) if counts[0].any() else ()


def _beside(
    batches: Iterable[TypedRows], other: TrainedModel | None
) -> Iterator[tuple[TypedRows, TypedRows | None]]:
    """Yield each batch, and the same rows as the other model reads them."""
    if other is None:
        return ((typed, None) for typed in batches)
    current: list[RawTable] = []
    theirs = other.schema.apply_batches(iter(current.pop, None))

    def pair(typed: TypedRows) -> tuple[TypedRows, TypedRows]:
        current.append(typed.raw)
        return typed, next(theirs)

    return map(pair, batches)


def _labels(trained: TrainedModel, raw: RawTable, required: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return what `Target.encode` does, or no labels if the table has none of their columns."""
    target, n_rows = trained.target, raw.frame.height
    if required or set(map(name_key, target.columns)) & set(map(name_key, raw.frame.columns)):
        return target.encode(raw)
    return np.zeros((n_rows, len(target.outputs)), np.int32), np.zeros(n_rows, bool)


def _weights(trained: TrainedModel, raw: RawTable) -> np.ndarray | None:
    """Return the weights, if the rows have them. An unlabelled row may lack its own."""
    if not (name := trained.weight) or name not in raw.frame:
        return None
    values = infer_columns(raw, [name], {name: "number"})[0].values
    return values.fill_null(0).clip(0).to_numpy()


def _by_cells(scored: Scored, by: str) -> Any:
    """Return the column as a frame. The model's own dates and numbers are read as in training."""
    (name,) = find_columns(scored.raw, [by], "named by --by")
    typed = [cells for cells in scored.frame if name_key(cells.name) == name_key(name)]
    if typed and typed[0].dtype in (pl.Datetime, pl.Float64):
        return typed[0].to_frame()
    return scored.raw.frame.select(name)


def _drift_extras(trained: TrainedModel, scored: Scored) -> dict[str, np.ndarray]:
    schema, background = trained.schema, trained.background
    dtype = np.min_scalar_type(max(map(len, background.counts)))
    bins = np.empty((len(scored.proba), len(schema.columns)), dtype)
    for index, one in enumerate(map(bin_rows, schema.columns, background.choices, scored.frame)):
        bins[:, index] = one
    moved = at_training_dates(scored.table, schema, background)
    if moved is scored.table:
        return {"bins": bins}
    return {"bins": bins, "undated": trained.ensemble.predict_proba(moved)}


def _odd_notes(counts: Counter[tuple[str, str]]) -> list[str]:
    notes = [
        f"Column {column!r} has {_ODD_CELLS[cause]} in {count_of(n_rows, 'row')}."
        for (column, cause), n_rows in counts.most_common()
        if cause in _ODD_CELLS
    ]
    return notes[:_MAX_ODD_NOTES]
