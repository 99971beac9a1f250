"""Bounds on the work of explaining. Costs come from a model's size, so results always repeat."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.model.ensemble import Ensemble, Member, Pipeline

# Seconds on one core: for each row, and for each call whatever its rows.
_A_TREE, _A_STORED_NUMBER, _A_FEATURE, _A_FOREIGN_MODEL = 1e-8, 4e-11, 1e-8, 2e-5
CALL_SECONDS = 5e-4
_SPARSE_WIDTH = 1_000  # Wider matrices are sparse, and cost what their filled cells do.


def predict_seconds(pipeline: Pipeline) -> float:
    """Return about how long a pipeline takes to encode and predict one row of many."""
    width = pipeline.encoder.n_features
    filled = min(1.0, _SPARSE_WIDTH / width)
    seconds = 2e-7 + _A_FEATURE * width * filled
    for head in pipeline.heads:
        predictor = head.predictor
        if isinstance(predictor, TreePredictor):
            seconds += _A_TREE * predictor.n_trees * (3 if predictor.link == "mean" else 1)
        elif hasattr(predictor, "record_tag"):
            seconds += _A_STORED_NUMBER * _stored_numbers(predictor) * filled
        else:
            seconds += _A_FOREIGN_MODEL
    return seconds


def _stored_numbers(value: Any) -> int:
    if is_dataclass(value):
        return sum(_stored_numbers(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, tuple):
        return sum(map(_stored_numbers, value))
    return int(getattr(value, "size", 0))


def fewer_folds(ensemble: Ensemble, seconds: float, cost: Callable[[Member], float]) -> Ensemble:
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
