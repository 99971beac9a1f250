"""Comparing what an export gives with what its model gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from classwise.model.prediction_columns import class_columns, probability_columns
from classwise.model.scorecard import scorecard_of
from classwise.model.trained import TrainedModel

TOLERANCE = 1e-5
_TIE = 1e-6  # A decision that so small a change of a probability would alter is a tie.


class Agreement(NamedTuple):
    """How an export compared with its model.

    `difference` is the largest in a probability. `wrong` counts the rows with another decision or
    other points, and `ties` those with another decision where the model's own hangs on rounding.
    """

    rows: int
    difference: float
    wrong: int
    ties: int

    @property
    def holds(self) -> bool:
        return self.difference <= TOLERANCE and not self.wrong


def compare(trained: TrainedModel, rows: pl.DataFrame, found: Sequence[pl.Series]) -> Agreement:
    """Compare an export's predictions, probabilities and any points with the model's."""
    target, rule = trained.target, trained.decision
    typed = [column.parse(rows[column.name])[0] for column in trained.schema.columns]
    table = trained.extractor.extract(pl.DataFrame(typed))
    proba = trained.ensemble.predict_proba(table)

    def matches(proba: np.ndarray) -> np.ndarray:
        labels = class_columns(target, rule.decide(proba), "prediction")
        pairs = zip(labels, found, strict=False)
        return np.array([(a == b.cast(a.dtype)).fill_null(False).to_numpy() for a, b in pairs])

    same = matches(proba)
    expected = probability_columns(target, proba)
    given, rest = found[len(same) : len(same) + len(expected)], found[len(same) + len(expected) :]
    gaps = np.array([a.to_numpy() - b.to_numpy() for a, b in zip(expected, given, strict=True)])
    near = same.copy()
    if not same.all():
        for nudge in _TIE * np.eye(proba.shape[1]):
            near |= matches(proba + nudge) | matches(proba - nudge)
    is_right = near.all(axis=0)
    if rest and (card := scorecard_of(trained)):
        is_right &= card.totals(table) == rest[0].to_numpy()
    difference = float(np.nan_to_num(np.abs(gaps), nan=np.inf).max())
    ties = int((is_right & ~same.all(axis=0)).sum())
    return Agreement(len(rows), difference, int((~is_right).sum()), ties)
