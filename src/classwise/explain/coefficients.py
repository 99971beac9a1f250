"""A logistic regression in its own terms: odds ratios per natural unit, and its strongest words.

A ratio is read off the scores of a background row with one cell changed, so it is in the user's
units whatever the encoding. The calibration's power is included.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.explain.formatting import format_value, outcome_names
from classwise.explain.parts import first_pipeline
from classwise.explain.perturbation import encoded_cells
from classwise.model.background import DAY, value_of
from classwise.model.trained import Trained

_MOST_LEVELS = 12
_COLUMNS_A_CALL = 200


@dataclass(frozen=True)
class OddsRatio:
    """A `change` of `column` multiplies the odds of `outcome` by `ratio`, all else being equal.

    `output` is the target column, or the label, that the outcome belongs to.
    """

    column: str
    change: str
    outcome: str
    ratio: float
    output: str

    def __str__(self) -> str:
        return f"{self.column}, {self.change}: odds of {self.outcome} x {self.ratio:.3g}"


@dataclass(frozen=True)
class TopWords:
    """The words of a text column that speak most for `outcome`, with their coefficients."""

    column: str
    outcome: str
    words: tuple[str, ...]
    weights: tuple[float, ...]


def _linear_heads(trained: Trained) -> Iterator[tuple[np.ndarray, list[str], np.ndarray]]:
    """Yield each head's coefficients with a column for each class, and those classes."""
    member = trained.ensemble.members[0]
    power, names = getattr(member.calibration, "power", 1.0), outcome_names(trained.target)
    for head in first_pipeline(trained).heads:
        if isinstance(head.predictor, LinearPredictor):
            coef = power * head.predictor.coef
            coef = np.hstack([-coef, coef]) / 2 if coef.shape[1] == 1 else coef
            yield coef, [names[column] for column in head.columns], head.columns


def odds_ratios(trained: Trained) -> tuple[OddsRatio, ...]:
    """Return the ratios of a single logistic regression, strongest first.

    With two classes they are the positive one's. With more, each class stands against the first.
    """
    layout, encoder = trained.extractor.layout, first_pipeline(trained).encoder
    bent = {
        c
        for f in encoder.describe(layout)
        if f.kind not in ("number", "missing")
        for c in f.columns
    }
    changes = [
        (place, *change)
        for place in range(len(layout.names))
        for change in _changes(trained, place, place in bent)
    ]
    outputs = [output.name for output in trained.target.outputs for _ in output.classes]
    ratios = []
    for start in range(0, len(changes), _COLUMNS_A_CALL):
        some = changes[start : start + _COLUMNS_A_CALL]
        X = encoded_cells(trained, encoder, [(place, np.array(cells)) for place, _, cells in some])
        for coef, names, columns in _linear_heads(trained):
            output = outputs[columns[0]]
            scores = (X[1::2] - X[::2]) @ coef
            against = 1 if trained.target.positive == 0 else 0
            suffix = f" against {names[against]}" * (len(names) > 2)
            ratios += [
                OddsRatio(layout.names[place], change, name + suffix, float(np.exp(log)), output)
                for (place, change, _), logs in zip(
                    some, scores - scores[:, [against]], strict=True
                )
                for k, (name, log) in enumerate(zip(names, logs.clip(-700, 700), strict=True))
                if k != against
            ]
    return tuple(sorted(ratios, key=lambda odds: -abs(np.log(odds.ratio))))


def _changes(trained: Trained, place: int, bent: bool) -> list[tuple[str, Any]]:
    """Return a column's changes in words, each with its cells before and after."""
    column, background = trained.schema.columns[place], trained.background
    choices = background.choices[place]
    if len(choices) < 2:
        return []

    def shown(cell: float) -> str:
        return format_value(value_of(column, cell))

    if column.kind == "category" or len(choices) == 2:
        first, *others = choices[:_MOST_LEVELS]
        return [(f"{shown(other)}, against {shown(first)}", (first, other)) for other in others]
    start, unit = background.median(place), background.unit(place)
    if column.kind == "date":  # Whole years leave the season as it was.
        unit = 364 * DAY if np.ptp(choices) > 364 * DAY else unit
    if bent or column.kind == "date":
        return [(f"from {shown(start)} to {shown(start + unit)}", (start, start + unit))]
    return [(f"each {format_value(unit)} more", (start, start + unit))]


def top_words(trained: Trained, count: int = 10) -> tuple[TopWords, ...]:
    """Return each text column's strongest words for each class of a single linear model."""
    layout, found = trained.extractor.layout, []
    features = first_pipeline(trained).encoder.describe(layout)
    sources = np.array([f.columns[0] if f.kind == "word" else -1 for f in features])
    for place in np.unique(sources[sources >= 0]):
        words = np.flatnonzero(sources == place)
        for coef, names, columns in _linear_heads(trained):
            weights = coef[words] - coef[words].mean(axis=1, keepdims=True)
            for name, column, weight in zip(names, columns, weights.T, strict=True):
                if trained.target.multilabel and column % 2 == 0:
                    continue
                best = np.argsort(-weight, kind="stable")[: min(count, (weight > 0).sum())]
                shown = tuple(str(features[word].values[0]) for word in words[best])
                found.append(
                    TopWords(layout.names[place], name, shown, tuple(weight[best].tolist()))
                )
    return tuple(found)
