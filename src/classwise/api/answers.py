"""A model's answers on labelled rows, gathered in bounded memory.

Past a size, a sample stands for them, stratified by actual and predicted class together. Each kept
row weighs as much as the rows that it stands for. So the confusion matrix, and every metric that
comes from it, is that of all rows; the metrics of probabilities are the sample's.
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
from classwise.model.trained import Scored, Trained

_MOST_ROWS, _MOST_CELLS = 500_000, 10_000_000
_MOST_NOTES = 20


def outcome_of(trained: Trained, batches: Iterable[TypedRows]) -> tuple[Outcome, list[str]]:
    """Return a model's answers on the labelled rows beside the truth, and notes on those rows."""
    target, answers, notes = trained.target, _Answers(), list[str]()
    unlabelled = doubtful = 0
    for typed in batches:
        raw = typed.raw
        y, labelled = target.encode(raw)
        scored = trained.score(typed.filter(labelled))
        answers.add(_outcome(trained, scored, y[labelled]))
        notes = [*notes, *raw.notes][:_MOST_NOTES]
        unlabelled += int((~labelled).sum())
        doubtful += sum(map(bool, scored.warnings))
    outcome, sampled = answers.result()
    if not outcome.n_rows:
        raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
    notes += [f"Left out {count_of(unlabelled, 'unlabelled row')}."] * (unlabelled > 0)
    notes += [f"`predict` warns about {count_of(doubtful, 'row')}."] * (doubtful > 0)
    if trained.weight and trained.weight not in raw.frame.columns:
        notes.append(f"There is no weight column {trained.weight!r}, so the rows count equally.")
    return outcome, notes + sampled


def _outcome(trained: Trained, scored: Scored, y: np.ndarray) -> Outcome:
    target, rule, column = trained.target, trained.decision, trained.weight
    weight = read_weights(scored.raw, column) if column and column in scored.raw.frame else None
    kind = target.n_classes, weight, target.positive, target.multilabel, rule.costs
    return Outcome(y, scored.proba, rule.decide(scored.proba), *kind)


class _Answers:
    """Collects the outcomes of batches."""

    def __init__(self) -> None:
        self._reservoir = Reservoir(Outcome.take, _join)
        self._weights = np.zeros(N_STRATA)

    def add(self, outcome: Outcome) -> None:
        cells = np.column_stack([outcome.y, np.asarray(outcome.predicted)])
        codes = pl.from_numpy(cells, orient="row").hash_rows().to_numpy()
        room = min(_MOST_ROWS, _MOST_CELLS // sum(outcome.n_classes))
        strata = self._reservoir.add(outcome, codes, room)
        self._weights += np.bincount(strata, outcome.row_weights, N_STRATA)

    def result(self) -> tuple[Outcome, list[str]]:
        """Return the outcome, and a note if it is a sample."""
        (outcome, rows, strata), n_rows = self._reservoir.result(), self._reservoir.n_rows
        if len(rows) == n_rows:
            return outcome, []
        kept = np.bincount(strata, outcome.row_weights)[strata]
        if outcome.weight is None:  # Whole weights keep the counts whole.
            each, spare = np.divmod(self._weights[strata], kept)
            weight = each + (rank_within(strata) < spare)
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
