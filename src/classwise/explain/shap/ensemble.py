"""SHAP values of a whole model: each column's effect on the probability of each predicted class.

SHAP values are linear in the model, so an ensemble's are the weighted sum of its pipelines',
carried through its calibration. The cost of a row is bounded: of a costly member only some fold
models are explained, and the effects are then rescaled to the exact probability.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from classwise.explain.cost import affordable_folds, predict_seconds
from classwise.explain.shap.exact import ExactShap, exact_shap
from classwise.explain.shap.link import backprop_calibration, bound_effects, rescale_to_total
from classwise.explain.shap.sampled import PermutationShap, seconds_per_reference
from classwise.features.table import Table
from classwise.model.calibration import Calibration
from classwise.model.ensemble import Member, Pipeline
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import first_columns

_SECONDS_PER_ROW = 4e-3
_REFERENCES_PER_FOLD = 8
_OVERHEAD_SECONDS = 5e-5  # Keeps an ensemble of very cheap models quick to prepare.
_CHUNK_CELLS, _MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = 4_000_000, 8, 128


@dataclass(frozen=True, eq=False)
class ShapValues:
    """For each row and output: the predicted class, and its probability as `base` plus effects.

    `predicted`, `base` and `score` are (n_rows, n_outputs), and `effects` adds an axis of columns.
    `multipliers` are those of the members' probabilities; see `link`.
    """

    predicted: np.ndarray
    base: np.ndarray
    score: np.ndarray
    effects: np.ndarray
    multipliers: np.ndarray


class EnsembleShap:
    """The SHAP methods of a model, prepared once for about `seconds` of work per row.

    `ensemble` holds the fold models that are explained, and `methods` their weights and methods.
    """

    def __init__(self, trained: TrainedModel, seconds: float = _SECONDS_PER_ROW) -> None:
        self.trained = trained
        n_classes, n_columns = trained.target.n_classes, len(trained.schema.columns)
        background = trained.background_table()

        @cache
        def exact(pipeline: Pipeline, calibration: Calibration | None) -> ExactShap | None:
            return exact_shap(pipeline, calibration, background, n_classes)

        def fold_seconds(member: Member) -> float:
            pipeline = member.pipelines[0]
            if method := exact(pipeline, member.calibration):
                return _OVERHEAD_SECONDS + method.seconds + 3 * predict_seconds(pipeline)
            sampling = _REFERENCES_PER_FOLD * seconds_per_reference(pipeline, n_columns)
            return _OVERHEAD_SECONDS + sampling

        self.ensemble = affordable_folds(trained.ensemble, seconds, fold_seconds)
        self.methods: list[tuple[float, ExactShap | PermutationShap]] = []
        for seed, (weight, member, pipeline) in enumerate(self.ensemble.parts()):
            method = exact(pipeline, member.calibration) or PermutationShap(
                member, pipeline, background, n_classes, weight * seconds, seed
            )
            self.methods.append((weight, method))
        expected = [weight * method.expected for weight, method in self.methods]
        self._expected = np.sum(expected, axis=0, keepdims=True)
        n_features = max(method.pipeline.encoder.n_features for _, method in self.methods)
        row_cells = n_features + 100 * n_columns * len(n_classes)
        self.chunk_rows = int(np.clip(_CHUNK_CELLS // row_cells, _MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS))

    def explain(self, table: Table, proba: np.ndarray) -> ShapValues:
        """Explain at most about `chunk_rows`, given the whole model's probabilities for them."""
        predicted = self.trained.decision.decide(proba)
        explained = predicted + first_columns(self.trained.target.n_classes)
        multipliers = np.zeros(proba.shape)
        np.put_along_axis(multipliers, explained, 1.0, axis=1)
        expected = self._expected
        if (calibration := self.ensemble.calibration) is not None:
            uncalibrated = replace(self.ensemble, calibration=None).predict_proba(table)
            multipliers = backprop_calibration(multipliers, calibration, expected, uncalibrated)
            expected = calibration.apply(expected)
        total = sum(method.effects(table, weight * multipliers) for weight, method in self.methods)
        score = np.take_along_axis(proba, explained, axis=1)
        effects = rescale_to_total(np.asarray(total), score - expected[0, explained])
        effects = bound_effects(effects)
        return ShapValues(predicted, score - effects.sum(axis=2), score, effects, multipliers)
