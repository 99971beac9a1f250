"""Cost estimates that bound an explanation. They use sizes and no clock, so results repeat."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from classwise.classifiers.additive.predictor import AdditivePredictor
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.model.ensemble import Ensemble, Member, Pipeline

SECONDS_PER_CALL, SECONDS_PER_OPERATION = 5e-4, 1e-9
# Seconds for one row, on one core.
_PER_TREE, _PER_PARAMETER, _PER_FEATURE, _PER_USER_MODEL = 1e-8, 4e-11, 1e-8, 2e-5
_PER_ROW, _PER_CLASS = 1.4e-7, 3e-8  # Each class has a softmax and a calibration.
_SPARSE_WIDTH = 1_000  # Wider matrices are sparse, and cost what their non-zeros do.


def predict_seconds(pipeline: Pipeline) -> float:
    """Return about how long a pipeline takes to encode and predict one row of many."""
    width = pipeline.encoder.n_features
    density = min(1.0, _SPARSE_WIDTH / width)
    seconds = _PER_ROW + _PER_CLASS * pipeline.width + _PER_FEATURE * width * density
    for head in pipeline.heads:
        predictor = head.predictor
        if isinstance(predictor, TreePredictor):
            seconds += _PER_TREE * predictor.n_trees * (3 if predictor.link == "mean" else 1)
        elif isinstance(predictor, AdditivePredictor):
            seconds += _PER_TREE * len(predictor.terms)  # A look-up costs about what a tree does.
        elif hasattr(predictor, "record_tag"):
            seconds += _PER_PARAMETER * _n_parameters(predictor) * density
        else:
            seconds += _PER_USER_MODEL
    return seconds


def _n_parameters(value: Any) -> int:
    if is_dataclass(value):
        return sum(_n_parameters(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, tuple):
        return sum(map(_n_parameters, value))
    return int(getattr(value, "size", 0))


def affordable_folds(
    ensemble: Ensemble, seconds: float, cost: Callable[[Member], float]
) -> Ensemble:
    """Keep of each member the fold models that its weight's share of `seconds` pays for.

    `cost` is that of one of a member's fold models.
    Each keeps at least one. Members start at different folds, so together they still see all rows.
    """
    members = []
    for start, (member, weight) in enumerate(zip(ensemble.members, ensemble.weights, strict=True)):
        folds = member.pipelines
        count = int(min(max(1, seconds * weight / cost(member)), len(folds)))
        kept = tuple(folds[(start + i) % len(folds)] for i in range(count))
        members.append(replace(member, pipelines=kept))
    return replace(ensemble, members=tuple(members))
