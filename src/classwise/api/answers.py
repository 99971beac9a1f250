"""A model's answers on labelled rows, gathered in bounded memory.

Past a size, a sample stands for them, stratified by actual and predicted class together. Each kept
row weighs as much as the rows that it stands for. So the confusion matrix, and every metric that
comes from it, is that of all rows; the metrics of probabilities are the sample's.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from classwise.features.strata import N_STRATA, Reservoir, rank_within
from classwise.metrics.outcome import Outcome

_MOST_ROWS, _MOST_CELLS = 500_000, 10_000_000


class Answers:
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
