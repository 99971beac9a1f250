"""Evaluating a saved model on new rows, in bounded memory: its predictions, and drift.

Past a size, the predictions are a reservoir sample, stratified by actual and predicted class. Each
kept row weighs as much as the rows that it stands for. So the confusion matrix, and every metric
that comes from it, is that of all rows; the metrics of probabilities are the sample's.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.dataset.options import read_weights
from classwise.dataset.reservoir import N_STRATA, Reservoir, rank_within
from classwise.errors import InputError
from classwise.messages import count_of
from classwise.metrics.outcome import Outcome
from classwise.model.background import count_bins
from classwise.model.drift import Drift, measure_drift
from classwise.model.trained import Scored, TrainedModel

_MAX_ROWS, _MAX_CELLS = 500_000, 10_000_000
_MAX_NOTES = 20


def score_labelled(
    trained: TrainedModel, batches: Iterable[TypedRows]
) -> tuple[Outcome, list[str]]:
    """Return the labels and predictions of the labelled rows, and notes on those rows."""
    target = trained.target
    sampler = _OutcomeSampler()
    notes: list[str] = []
    n_unlabelled = n_warned = 0
    for typed in batches:
        raw = typed.raw
        y, labelled = target.encode(raw)
        scored = trained.score_rows(typed.filter(labelled))
        sampler.add(_outcome(trained, scored, y[labelled]))
        notes = [*notes, *raw.notes][:_MAX_NOTES]
        n_unlabelled += int((~labelled).sum())
        n_warned += sum(map(bool, scored.warnings))
    outcome, sampling_notes = sampler.result()
    if not outcome.n_rows:
        raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
    if n_unlabelled:
        notes.append(f"Left out {count_of(n_unlabelled, 'unlabelled row')}.")
    if n_warned:
        notes.append(f"`predict` warns about {count_of(n_warned, 'row')}.")
    if trained.weight and trained.weight not in raw.frame.columns:
        notes.append(f"There is no weight column {trained.weight!r}, so the rows count equally.")
    return outcome, notes + sampling_notes


def drift_of(trained: TrainedModel, batches: Iterable[TypedRows]) -> tuple[Drift, ...]:
    """Return how far each column of these rows is from training."""
    schema, background = trained.schema, trained.background
    counts = [np.zeros_like(known) for known in background.counts]
    for typed in batches:
        parts = zip(counts, schema.columns, background.choices, typed.frame, strict=True)
        for total, column, choices, series in parts:
            total += count_bins(column, choices, series)
    relative_dates = trained.extractor.layout.relative_dates
    return measure_drift(schema, background, counts, relative_dates) if counts[0].any() else ()


def _outcome(trained: TrainedModel, scored: Scored, y: np.ndarray) -> Outcome:
    target, rule, column = trained.target, trained.decision, trained.weight
    weight = read_weights(scored.raw, column) if column and column in scored.raw.frame else None
    outcome = target.outcome(y, scored.proba, weight, rule.costs)
    return replace(outcome, predicted=rule.decide(scored.proba))


class _OutcomeSampler:
    """Joins the outcomes of batches, and samples them once they are too many."""

    def __init__(self) -> None:
        self._reservoir = Reservoir(Outcome.take, _join)
        self._weights = np.zeros(N_STRATA)

    def add(self, outcome: Outcome) -> None:
        cells = np.column_stack([outcome.y, np.asarray(outcome.predicted)])
        codes = pl.from_numpy(cells, orient="row").hash_rows().to_numpy()
        capacity = min(_MAX_ROWS, _MAX_CELLS // sum(outcome.n_classes))
        strata = self._reservoir.add(outcome, codes, capacity)
        self._weights += np.bincount(strata, outcome.row_weights, N_STRATA)

    def result(self) -> tuple[Outcome, list[str]]:
        """Return the outcome, and a note if it is a sample."""
        outcome, rows, strata = self._reservoir.result()
        n_rows = self._reservoir.n_rows
        if len(rows) == n_rows:
            return outcome, []
        kept = np.bincount(strata, outcome.row_weights)[strata]
        if outcome.weight is None:  # Whole weights keep the counts whole.
            quotient, remainder = np.divmod(self._weights[strata], kept)
            weight = quotient + (rank_within(strata) < remainder)
        else:
            weight = outcome.weight * self._weights[strata] / np.where(kept > 0, kept, 1)
        note = (
            f"All {n_rows:,} rows were scored and counted. The metrics of probabilities, and the "
            f"intervals, come from a stratified sample of {len(rows):,}."
        )
        return replace(outcome, weight=weight, sample=(rows, n_rows)), [note]


def _join(outcomes: list[Outcome]) -> Outcome:
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(one, name) for one in outcomes])
        for name in ("y", "proba", "predicted", "weight")
        if getattr(outcomes[0], name) is not None
    }
    return replace(outcomes[0], **joined)
