"""A saved model's predictions for any number of rows, in bounded memory.

Past a size, the predictions are a reservoir sample, stratified by actual and predicted class. Each
kept row weighs as much as the rows that it stands for. So the confusion matrix, and every metric
that comes from it, is that of all rows; the metrics of probabilities are the sample's.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.dataset.options import read_weights
from classwise.dataset.reservoir import N_STRATA, Reservoir, rank_within
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import count_of
from classwise.metrics.outcome import Outcome
from classwise.model.trained import Scored, TrainedModel

_MAX_ROWS, _MAX_CELLS = 500_000, 10_000_000
_MAX_NOTES = 20


class Sample(NamedTuple):
    """An outcome, and arrays or frames that have a row for each of its rows."""

    outcome: Outcome
    extras: dict[str, Any]

    def take(self, keep: np.ndarray) -> "Sample":
        """Return the rows where the mask is true."""
        extras = {
            name: rows[keep] if isinstance(rows, np.ndarray) else rows.filter(keep)
            for name, rows in self.extras.items()
        }
        return Sample(self.outcome.take(keep), extras)


class Sampler:
    """Joins batches, and samples their rows once they are too many."""

    def __init__(self) -> None:
        self._reservoir = Reservoir(Sample.take, _join)
        self._weights = np.zeros(N_STRATA)

    def add(self, batch: Sample) -> None:
        """Take a batch. Another model's decisions, as the extra `decided`, are strata too."""
        outcome, extras = batch
        decisions = [np.asarray(outcome.predicted), extras.get("decided", outcome.y[:, :0])]
        cells = np.column_stack([outcome.y, *decisions])
        codes = pl.from_numpy(cells, orient="row").hash_rows().to_numpy()
        width = sum(outcome.n_classes) + sum(map(_cells_per_row, extras.values()))
        strata = self._reservoir.add(batch, codes, min(_MAX_ROWS, _MAX_CELLS // width))
        self._weights += np.bincount(strata, outcome.row_weights, N_STRATA)

    def result(self) -> Sample:
        """Return the rows, or a sample whose weights make it stand for them."""
        (outcome, extras), rows, strata = self._reservoir.result()
        n_rows = self._reservoir.n_rows
        if len(rows) == n_rows:
            return Sample(outcome, extras)
        kept = np.bincount(strata, outcome.row_weights)[strata]
        if outcome.weight is None:  # Whole weights keep the counts whole.
            quotient, remainder = np.divmod(self._weights[strata], kept)
            weight = quotient + (rank_within(strata) < remainder)
        else:
            weight = outcome.weight * self._weights[strata] / np.where(kept > 0, kept, 1)
        return Sample(replace(outcome, weight=weight, sample=(rows, n_rows)), extras)


def _cells_per_row(rows: Any) -> int:
    """Return the memory of a row, in float64 cells. A frame's cell counts as two."""
    if isinstance(rows, np.ndarray):
        return int(np.prod(rows.shape[1:])) * rows.itemsize // 8
    return 2 * int(rows.width)


def _join(batches: list[Sample]) -> Sample:
    def concatenate(parts: list[Any]) -> Any:
        is_array = isinstance(parts[0], np.ndarray)
        return np.concatenate(parts) if is_array else pl.concat(parts, how="vertical_relaxed")

    first = batches[0]
    joined: dict[str, Any] = {
        name: concatenate([getattr(one.outcome, name) for one in batches])
        for name in ("y", "proba", "predicted", "weight")
        if getattr(first.outcome, name) is not None
    }
    extras = {name: concatenate([one.extras[name] for one in batches]) for name in first.extras}
    return Sample(replace(first.outcome, **joined), extras)


class LabelledRows:
    """Gathers the labelled rows of scored batches, and notes on them."""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained, self._sampler = trained, Sampler()
        self._notes: list[str] = []
        self._n_unlabelled = self._n_warned = 0
        self._raw = RawTable(pl.DataFrame())

    def add(self, scored: Scored, y: np.ndarray, labelled: np.ndarray, **extras: Any) -> None:
        """Take a batch, with what `Target.encode` gives for it, and `Sample.extras`."""
        trained, raw = self._trained, scored.raw
        batch = Sample(decided_outcome(trained, y, scored.proba, None), extras).take(labelled)
        if trained.weight and trained.weight in raw.frame:
            weight = (
                read_weights(raw.filter(labelled), trained.weight) if labelled.any() else y[:0, 0]
            )
            batch = Sample(replace(batch.outcome, weight=weight.astype(float)), batch.extras)
        self._sampler.add(batch)
        self._notes = [*self._notes, *raw.notes][:_MAX_NOTES]
        self._n_unlabelled += int((~labelled).sum())
        self._n_warned += sum(map(bool, scored.warnings))
        self._raw = raw

    def result(self, required: bool = True) -> tuple[Sample, list[str]]:
        """Return the rows and the notes. To have no row is an error, if labels are `required`."""
        trained, raw, notes = self._trained, self._raw, list(self._notes)
        sample = self._sampler.result()
        outcome = sample.outcome
        if required and not outcome.n_rows:
            column = trained.target.columns[0]
            raise InputError(f"{raw.name} has no row with a label in {column!r}.")
        if self._n_unlabelled and outcome.n_rows:
            notes.append(f"Left out {count_of(self._n_unlabelled, 'unlabelled row')}.")
        if self._n_warned:
            notes.append(f"`predict` warns about {count_of(self._n_warned, 'row')}.")
        if trained.weight and trained.weight not in raw.frame.columns:
            notes.append(
                f"There is no weight column {trained.weight!r}, so the rows count equally."
            )
        if outcome.sample is not None:
            notes.append(
                f"All {outcome.n_rows:,} rows were scored and counted. The metrics of "
                "probabilities, and the intervals, come from a stratified sample of "
                f"{len(outcome.y):,}."
            )
        return sample, notes


def decided_outcome(
    trained: TrainedModel, y: np.ndarray, proba: np.ndarray, weight: np.ndarray | None
) -> Outcome:
    """Return a model's probabilities with its decisions, and the true classes."""
    outcome = trained.target.outcome(y, proba, weight, trained.decision.costs)
    return replace(outcome, predicted=trained.decision.decide(proba))


def score_labelled(
    trained: TrainedModel, batches: Iterable[TypedRows]
) -> tuple[Outcome, list[str]]:
    """Return the labels and predictions of the labelled rows, and notes on the rows."""
    rows = LabelledRows(trained)
    for typed in batches:
        y, labelled = trained.target.encode(typed.raw)
        rows.add(trained.score_rows(typed), y, labelled)
    sample, notes = rows.result()
    return sample.outcome, notes
