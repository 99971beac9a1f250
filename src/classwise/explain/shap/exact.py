"""Exact SHAP values of a pipeline, for predictors whose structure allows them.

The predictor decides the method, never its family's name:

    a TreePredictor                  Tree SHAP
    an AdditivePredictor             a closed form for its curves and pairs
    `is_linear` is true              Linear SHAP
    it has `score_terms(X, k)`       Linear SHAP of those terms

Any other predictor is explained by `sampled.PermutationShap`, which needs only `predict_proba`.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from classwise.classifiers.additive.predictor import AdditivePredictor
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.explain.shap.columns import ColumnAttribution
from classwise.explain.shap.linear import AdditiveShap, LinearShap
from classwise.explain.shap.link import apply_link, backprop_calibration, backprop_link
from classwise.explain.shap.lookup import LookupShap
from classwise.explain.shap.tree import TreeShap
from classwise.features.table import Table
from classwise.model.calibration import Calibration
from classwise.model.ensemble import Head, Pipeline, PriorPredictor


class ScoreShap(Protocol):
    """SHAP values of a predictor's scores, in its encoded features."""

    expected: np.ndarray  # The scores that effects are measured from.
    seconds: float  # The estimated cost of one row.

    def effects(self, X: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        """Return (n_rows, n_features). A row sums to `multipliers @ (scores - expected)`."""


class ExactShap:
    """SHAP values of one pipeline's calibrated probabilities, in the user's columns.

    `expected` holds the probabilities that effects are measured from, and `seconds` is the
    estimated cost of one row.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        calibration: Calibration | None,
        heads: list[tuple[Head, ScoreShap]],
        background: Table,
        n_classes: tuple[int, ...],
    ) -> None:
        self.pipeline, self._calibration, self._heads = pipeline, calibration, heads
        self.attribution = ColumnAttribution(pipeline.encoder, background)
        self._n_outputs = len(n_classes)
        self._output_of_class = np.repeat(np.arange(len(n_classes)), n_classes)
        # Any row gives the probabilities of the constant heads. The others are then replaced.
        any_row = pipeline.encoder.transform(background.take(slice(1)))
        self._uncalibrated = pipeline.predict_encoded(any_row)
        self.seconds = self.attribution.seconds
        for head, shap in heads:
            self._uncalibrated[0, head.columns] = apply_link(head.predictor, shap.expected)
            self.seconds += shap.seconds * len(set(self._output_of_class[head.columns]))
        expected = calibration.apply(self._uncalibrated) if calibration else self._uncalibrated
        self.expected = expected[0]

    def feature_effects(self, X: Any, multipliers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each output that is not constant, with the effects of the encoded features."""
        proba = self.pipeline.predict_encoded(X)
        multipliers = backprop_calibration(
            multipliers, self._calibration, self._uncalibrated, proba
        )
        for head, shap in self._heads:
            outputs = self._output_of_class[head.columns]
            for output in np.unique(outputs).tolist():
                of_output = np.where(outputs == output, multipliers[:, head.columns], 0.0)
                of_scores = backprop_link(of_output, head.predictor, shap.expected, X)
                yield output, shap.effects(_dense(X), of_scores)

    def effects(self, table: Table, multipliers: np.ndarray) -> np.ndarray:
        """Return (n_rows, n_outputs, n_columns), which sum to `multipliers` times the change."""
        X = self.pipeline.encoder.transform(table)
        fractions = self.attribution.fractions(table)
        effects = np.zeros((table.n_rows, self._n_outputs, len(table.layout.names)))
        for output, of_features in self.feature_effects(X, multipliers):
            effects[:, output] = self.attribution.to_columns(of_features, fractions)
        return effects


def exact_shap(
    pipeline: Pipeline,
    calibration: Calibration | None,
    background: Table,
    n_classes: tuple[int, ...],
) -> ExactShap | None:
    """Return a pipeline's exact method, or None if it has none."""
    X = pipeline.encoder.transform(background)
    heads = []
    for head in pipeline.heads:
        if shap := _score_shap(head.predictor, X):
            heads.append((head, shap))
        elif not isinstance(head.predictor, PriorPredictor):
            return None
    exact = ExactShap(pipeline, calibration, heads, background, n_classes)
    return exact if exact.attribution.is_possible else None


def _score_shap(predictor: Any, background: Any) -> ScoreShap | None:
    if isinstance(predictor, TreePredictor):
        return TreeShap(predictor)
    if isinstance(predictor, AdditivePredictor):
        return LookupShap(predictor, _dense(background))
    if getattr(predictor, "is_linear", False):
        return LinearShap(predictor, _dense(background))
    if hasattr(predictor, "score_terms"):
        return AdditiveShap(predictor, _dense(background))
    return None


def _dense(X: Any) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()
