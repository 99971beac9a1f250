"""The effects of the user's columns on the probability of each decided class.

Each pipeline's effects are brought to the probability scale, weighted as the ensemble weights it,
and carried through the ensemble's calibration. The work for a row is bounded: of a costly member
only some fold models are explained, and the effects are then stretched to the exact probability.
"""

from dataclasses import dataclass, replace

import numpy as np

from classwise.explain.cost import fewer_folds, predict_seconds
from classwise.explain.shap.exact import Exact, Sampled, donor_seconds, exact_method
from classwise.explain.shap.link import stretch, through_calibration
from classwise.features.table import Table
from classwise.model.ensemble import Member, Pipeline
from classwise.model.trained import Trained
from classwise.runtime.outputs import first_columns

SECONDS_A_ROW = 4e-3

_DONORS_A_FOLD = 8
_PART_SECONDS = 5e-5  # Keeps an ensemble of very cheap models quick to prepare.
_CHUNK_CELLS, _FEWEST_ROWS, _MOST_ROWS = 4_000_000, 8, 128


@dataclass(frozen=True, eq=False)
class Effects:
    """For each row and output: the decided class, and how its probability came about.

    `base`, `score` and `decided` are (n_rows, n_outputs), and `columns` adds the columns as a last
    axis. `slopes` has the weight of each of the members' probabilities in its output's score.
    """

    decided: np.ndarray
    base: np.ndarray
    score: np.ndarray
    columns: np.ndarray
    slopes: np.ndarray


class Contributions:
    """What a model needs to be explained, prepared once.

    `ensemble` holds the fold models that are explained, and `methods` their weights and methods.
    """

    def __init__(self, trained: Trained, seconds: float = SECONDS_A_ROW) -> None:
        self.trained = trained
        self._background = trained.background.table(trained.extractor.layout)
        self._exact: dict[int, Exact | None] = {}
        self.ensemble = fewer_folds(trained.ensemble, seconds, self._cost)
        self.methods: list[tuple[float, Exact | Sampled]] = []
        for turn, (weight, member, pipeline) in enumerate(self.ensemble.parts()):
            setting = self._background, trained.target.n_classes
            method = self._exact_method(member, pipeline) or Sampled(
                member, pipeline, *setting, weight * seconds, turn
            )
            self.methods.append((weight, method))
        starts = [weight * method.start for weight, method in self.methods]
        self._start = np.sum(starts, axis=0, keepdims=True)
        widest = max(method.pipeline.encoder.n_features for _, method in self.methods)
        cells = widest + 100 * len(trained.schema.columns) * len(trained.target.outputs)
        self.chunk_rows = int(np.clip(_CHUNK_CELLS // cells, _FEWEST_ROWS, _MOST_ROWS))

    def _exact_method(self, member: Member, pipeline: Pipeline) -> Exact | None:
        if id(pipeline) not in self._exact:
            setting = self._background, self.trained.target.n_classes
            self._exact[id(pipeline)] = exact_method(member, pipeline, *setting)
        return self._exact[id(pipeline)]

    def _cost(self, member: Member) -> float:
        pipeline = member.pipelines[0]
        if exact := self._exact_method(member, pipeline):
            return _PART_SECONDS + exact.seconds + 3 * predict_seconds(pipeline)
        return _PART_SECONDS + _DONORS_A_FOLD * donor_seconds(
            pipeline, len(self.trained.schema.columns)
        )

    def effects(self, table: Table, proba: np.ndarray) -> Effects:
        """Return the effects for at most about `chunk_rows`, given the whole model's answers."""
        trained, calibration = self.trained, self.ensemble.calibration
        decided = trained.decision.decide(proba)
        cells = decided + first_columns(trained.target.n_classes)
        slopes = np.zeros(proba.shape)
        np.put_along_axis(slopes, cells, 1.0, axis=1)
        start = self._start
        if calibration is not None:
            end = replace(self.ensemble, calibration=None).predict_proba(table)
            slopes = through_calibration(slopes, calibration, start, end)
            start = calibration.apply(start)
        columns = sum(method.effects(table, weight * slopes) for weight, method in self.methods)
        score = np.take_along_axis(proba, cells, axis=1)
        columns = stretch(np.asarray(columns), score - start[0, cells])
        return Effects(decided, score - columns.sum(axis=2), score, columns, slopes)
