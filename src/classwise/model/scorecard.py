"""A saved scorecard in the user's own terms: its points, and what each total means."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from classwise.classifiers.scorecard.predictor import ScorecardPredictor
from classwise.classifiers.scorecard.table import Wording, points_table, show_number
from classwise.features.date_parts import ELAPSED
from classwise.features.encoders.part import Feature
from classwise.features.table import Table
from classwise.model.trained import TrainedModel

_MICROSECONDS_IN_DAY = 86_400_000_000


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A model whose probabilities come from the whole points of `predictor` alone."""

    trained: TrainedModel
    predictor: ScorecardPredictor

    def totals(self, table: Table) -> np.ndarray:
        """Return each row's sum of points."""
        return self.predictor.totals(self.trained.ensemble.first_pipeline.encoder.transform(table))

    def points_table(self) -> pl.DataFrame:
        """Return the points of each bin, with what its training rows were like."""
        return points_table(self.predictor, self._wording)

    def information_values(self) -> dict[str, float]:
        """Return the information value of each column of the scorecard."""
        return {
            self._wording(one.feature).name: one.information_value
            for one in self.predictor.characteristics
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the scale, the rule in points, and the information values, as plain data."""
        scale = self.predictor.scale
        return {
            "event": self.trained.target.class_names[self.predictor.event],
            "base_points": scale.points,
            "base_odds": scale.odds,
            "points_to_double": scale.to_double,
            "rule": self.describe(),
            "information_values": self.information_values(),
        }

    def describe(self) -> str:
        """Return, in sentences, how a total becomes a probability and a decision."""
        scale, names = self.predictor.scale, self.trained.target.class_names
        totals = self.possible_totals()
        decided = self.trained.decision.decide(self.predictor.proba_of(totals))[:, 0]
        decision = f"Every total predicts “{names[decided[0]]}”."
        if len(changes := np.flatnonzero(np.diff(decided))):
            decision = (
                f"A total of {totals[changes[0] + 1]} or more predicts “{names[decided[-1]]}”, and "
                f"a lower one “{names[decided[0]]}”."
            )
        return (
            f"At {scale.points:g} points the odds against “{names[self.predictor.event]}” are "
            f"{scale.odds:g} to 1, and they double with every {abs(scale.to_double):g} points "
            f"{'more' if scale.to_double > 0 else 'fewer'}. {decision}"
        )

    def possible_totals(self) -> np.ndarray:
        """Return every total from the lowest to the highest."""
        points = [one.points for one in self.predictor.characteristics]
        return np.arange(sum(map(np.min, points)), sum(map(np.max, points)) + 1)

    @cached_property
    def _features(self) -> list[Feature]:
        return self.trained.ensemble.first_pipeline.encoder.describe(self.trained.extractor.layout)

    def _wording(self, index: int) -> Wording:
        feature = self._features[index]
        if len(feature.columns) != 1:
            return Wording(feature.name)
        column = self.trained.schema.columns[feature.columns[0]]
        missing = "missing" + (f" (or {', '.join(column.missing)})" if column.missing else "")
        if feature.kind == "code":
            *named, _ = feature.values
            return Wording(column.name, dict(enumerate(named)), len(named), missing=missing)
        if feature.name == f"{column.name} ({ELAPSED})":
            return Wording(column.name, show_edge=_show_date, missing=missing)
        return Wording(feature.name, None, -np.inf, show_number, column.unit, missing)


def scorecard_of(trained: TrainedModel) -> Scorecard | None:
    """Return the model as a scorecard, unless it is another kind, or a mean of several."""
    ensemble = trained.ensemble
    member, head = ensemble.members[0], ensemble.first_pipeline.heads[0]
    if not isinstance(head.predictor, ScorecardPredictor) or len(ensemble.parts()) > 1:
        return None
    is_calibrated = ensemble.calibration or member.calibration
    return None if is_calibrated or ensemble.width != 2 else Scorecard(trained, head.predictor)


def _show_date(days: float) -> str:
    moment = np.datetime64(round(days * _MICROSECONDS_IN_DAY), "us")
    return str(np.datetime_as_string(moment, "auto"))
