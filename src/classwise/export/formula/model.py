"""The whole model: its members, their calibration, and the decision rule."""

from dataclasses import dataclass

import numpy as np

from classwise.export.backend import Backend, Matrix, hstack
from classwise.export.formula.columns import read_inputs
from classwise.export.formula.features import Features
from classwise.export.formula.predictors import PREDICTORS
from classwise.model.calibration import TINY, Calibration
from classwise.model.decision import COST_TOLERANCE, DecisionRule
from classwise.model.ensemble import Pipeline
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import first_columns

# A threshold may be exactly the probability of a leaf or a total, which must still reach it.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Formula:
    """A model's probabilities, each output's class index, and the features of each encoder."""

    proba: Matrix
    decided: Matrix
    features: list[Features]


def build_formula(backend: Backend, trained: TrainedModel) -> Formula:
    """Write a model of numbers, categories and dates with a back end's operations."""
    inputs = read_inputs(backend, trained.schema.columns, trained.extractor.layout)
    ensemble, encoded, terms = trained.ensemble, dict[int, Features](), []
    for weight, member, pipeline in ensemble.parts():
        backend.next_pipeline()
        if id(pipeline.encoder) not in encoded:
            encoded[id(pipeline.encoder)] = Features(pipeline.encoder, inputs)
        proba = _predict(pipeline, encoded[id(pipeline.encoder)])
        terms.append(_calibrate(member.calibration, proba) * weight)
    proba = _calibrate(ensemble.calibration, sum(terms[1:], terms[0]))
    return Formula(proba, _decide(trained.decision, proba), list(encoded.values()))


def _predict(pipeline: Pipeline, features: Features) -> Matrix:
    proba = features.backend.constant(np.zeros(1))[np.zeros(pipeline.width, int)]
    for head in pipeline.heads:
        export = PREDICTORS[head.predictor.record_tag]
        proba = proba.replace(head.columns, export(head.predictor, features))
    return proba


def _outputs(X: Matrix, n_classes: tuple[int, ...]) -> list[Matrix]:
    starts = first_columns(n_classes)
    return [X[start : start + size] for start, size in zip(starts, n_classes, strict=True)]


def _calibrate(calibration: Calibration | None, proba: Matrix) -> Matrix:
    if calibration is None:
        return proba
    logs = (proba + (calibration.floor * calibration.shares + TINY)).apply("log")
    scores = logs * calibration.power + calibration.pull * np.log(calibration.shares)
    return hstack(list(map(proba.backend.softmax, _outputs(scores, calibration.n_classes))))


def _decide(rule: DecisionRule, proba: Matrix) -> Matrix:
    backend = proba.backend
    if rule.thresholds is not None:
        passed = proba[rule.positive :: 2] >= rule.thresholds * (1 - _ROUNDING)
        return passed.where(float(rule.positive), 1.0 - rule.positive).apply("whole")
    if rule.costs is not None:
        gains = backend.product(proba, -rule.costs, np.zeros(len(proba)))
        best = backend.row_max(gains) - COST_TOLERANCE * np.abs(rule.costs).max()
        proba = (gains >= best).where(proba, -1.0)
    elif rule.class_weights is not None:
        proba = proba * rule.class_weights
    return hstack(list(map(backend.argmax, _outputs(proba, rule.n_classes))))
