"""The top reasons of a scorecard or an additive model, from their exact SHAP values.

With two classes they are in the order that `predict` gives. With more, a column's effect is what it
adds to the predicted class's score, less what it adds to the classes on average.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise.explain.results import MIN_EFFECT
from classwise.explain.shap.lookup import LookupShap
from classwise.export.backend import Lookup, Matrix, hstack
from classwise.export.formula.features import Features
from classwise.export.formula.model import Formula
from classwise.export.formula.predictors import additive_table, scorecard_table
from classwise.model.trained import TrainedModel


def has_reasons(trained: TrainedModel) -> bool:
    """Tell whether a model is one scorecard or one additive model, of all of one target."""
    head, ensemble = trained.ensemble.first_pipeline.heads[0], trained.ensemble
    is_alone = len(ensemble.parts()) == 1 and len(head.columns) == ensemble.width
    return is_alone and head.predictor.record_tag in ("scorecard", "additive")


def top_reasons(trained: TrainedModel, formula: Formula, count: int) -> list[Matrix]:
    """Return the schema column of each reason, counted from 1, or 0 where a row has no more."""
    (features,), backend = formula.features, formula.proba.backend
    predictor = trained.ensemble.first_pipeline.heads[0].predictor
    described = features.encoder.describe(features.inputs.layout)
    background = features.encoder.transform(trained.background_table())
    tables: list[list[Lookup]] = [[] for _ in trained.schema.columns]
    for feature, table in _effects(predictor, features, background):
        for column in (columns := described[feature].columns):
            tables[column].append(table._replace(values=table.values / len(columns)))
    width, decided = predictor.n_scores, formula.decided.apply("real")
    chosen = decided.apply("equal", np.arange(width)).where(1 - 1 / width, -1 / width)
    signs = decided * 2 - 1 if width == 1 else chosen
    effects = [
        backend.total(backend.total(backend.look_up(own), width) * signs)
        if own
        else backend.constant(np.zeros(1))
        for own in tables
    ]
    remaining, reasons = hstack(effects), []
    for _ in range(count):
        reasons.append(
            backend.argmax(hstack([backend.constant(np.array([MIN_EFFECT])), remaining]))
        )
        is_taken = reasons[-1].apply("equal", np.arange(1, len(remaining) + 1))
        remaining = is_taken.where(0.0, remaining)
    return reasons


def _effects(predictor: Any, features: Features, X: np.ndarray) -> Iterator[tuple[int, Lookup]]:
    """Yield features with the tables of what they add to the scores, against the rows `X`."""
    if predictor.record_tag == "scorecard":
        slope = predictor.scale.slope * (1 if predictor.event else -1)
        for one in predictor.characteristics:
            effects = (one.points - one.look_up(X).mean()) * slope
            yield one.feature, scorecard_table(one, effects[:, None], features)
        return
    for term, tables in zip(predictor.terms, LookupShap(predictor, X).tables, strict=True):
        for feature, table in tables.items():
            yield feature, additive_table(term, table.reshape(term.effects.shape), features)
