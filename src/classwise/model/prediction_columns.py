"""Predictions as the columns that `classwise predict` adds to the user's rows."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from classwise.dataset.target import Target
from classwise.model.decision import DecisionRule
from classwise.model.scorecard import Scorecard, scorecard_of
from classwise.model.trained import Scored, TrainedModel


def prediction_columns(trained: TrainedModel, scored: Scored) -> list[pl.Series]:
    """Return the `decision_columns`, a scorecard's points, and the warnings."""
    columns = decision_columns(trained, scored.proba)
    if card := scorecard_of(trained):
        columns.append(pl.Series("points", card.totals(scored.table)))
    return [*columns, pl.Series("warnings", scored.warnings, pl.String)]


def decision_columns(trained: TrainedModel, proba: np.ndarray) -> list[pl.Series]:
    """Return the decisions, the probabilities and any prediction sets."""
    target, rule = trained.target, trained.decision
    return [
        *class_columns(target, rule.decide(proba), "prediction"),
        *probability_columns(target, proba),
        *_set_columns(target, rule, proba),
    ]


def totals_table(card: Scorecard) -> pl.DataFrame:
    """Return what a scorecard predicts at every total from its lowest to its highest."""
    totals = card.possible_totals()
    columns = decision_columns(card.trained, card.predictor.proba_of(totals))
    return pl.DataFrame([pl.Series("points", totals), *columns])


def class_columns(target: Target, decided: np.ndarray, name: str) -> list[pl.Series]:
    """Return class indices as labels: one column, or one for each of several targets."""
    if target.multilabel:
        return [_join_labels(name, decided == 1, target.class_names, target.separator or ";")]
    several = target.form == "multioutput"
    return [
        _labels(f"{name}_{output.name}" if several else name, output.classes, indices)
        for output, indices in zip(target.outputs, decided.T, strict=True)
    ]


def _labels(name: str, classes: Sequence[object], indices: np.ndarray) -> pl.Series:
    labels = pl.Series(name, classes)
    # Gathering goes through Polars' query engine, which for one row costs as much as the model.
    return labels.slice(int(indices[0]), 1) if len(indices) == 1 else labels[indices]


def probability_columns(target: Target, proba: np.ndarray) -> list[pl.Series]:
    """Return a column for each class, or for each label's presence."""
    names = [str(name) for name in target.class_names]
    if target.form == "multioutput":
        names = [f"{output.name}_{label}" for output in target.outputs for label in output.classes]
    columns = proba[:, 1::2] if target.multilabel else proba
    return [pl.Series(f"probability_{name}", p) for name, p in zip(names, columns.T, strict=True)]


def _set_columns(target: Target, rule: DecisionRule, proba: np.ndarray) -> list[pl.Series]:
    """Return the prediction sets, and which rows to refer to a person, if the model has sets."""
    if rule.coverage is None:
        return []
    sets = _join_labels("prediction_set", rule.prediction_sets(proba), target.class_names, ";")
    return [sets, pl.Series("refer", rule.refer(proba))]


def _join_labels(
    name: str, members: np.ndarray, labels: Sequence[object], separator: str
) -> pl.Series:
    distinct, inverse = np.unique(members, axis=0, return_inverse=True)
    texts = [
        separator.join(str(labels[k]) for k in np.flatnonzero(row).tolist()) for row in distinct
    ]
    return pl.Series(name, texts, pl.String).gather(inverse.ravel())


def append_columns(frame: pl.DataFrame, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Append columns. A name that the frame has, in any case, gets the first free suffix from `_2`.

    >>> append_columns(pl.DataFrame({"A": [1]}), [pl.Series(name, [1]) for name in "abB"]).columns
    ['A', 'a_2', 'b', 'B']
    """
    existing = {name.casefold() for name in frame.columns}
    added: dict[str, pl.Series] = {}
    for column in columns:
        names = itertools.chain([column.name], (f"{column.name}_{n}" for n in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in existing and name not in added)
        added[name] = column.alias(name)
    return frame.hstack(list(added.values()))
