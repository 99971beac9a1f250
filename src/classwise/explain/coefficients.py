"""A linear model's coefficients in the user's terms: odds ratios, and the strongest words.

    odds ratio = exp(power * coef @ (features after a change - features before it))

The change is made to one cell of a background row, so the ratio is in the user's units whatever the
encoding. `power` is the calibration's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan, nan
from typing import Any

import numpy as np

from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.columns.special_codes import name_code
from classwise.explain.formatting import format_value, outcome_names
from classwise.explain.odds_uncertainty import FisherInformation
from classwise.explain.perturbation import encode_grids
from classwise.model.background import value_of
from classwise.model.marginals import DAY
from classwise.model.trained import TrainedModel
from classwise.numerals import format_number

_MAX_LEVELS = 12
_CHANGES_PER_CALL = 200
_WIDEST_INTERVAL = 1e4  # The ratio of an interval's ends, beyond which they are not shown.


@dataclass(frozen=True)
class OddsRatio:
    """A `change` of `column` multiplies the odds of `outcome` by `ratio`, all else being equal.

    `output` is the target column, or the label, that the outcome belongs to. `low` and `high` end
    the 95% Wald interval, and `collinear_with` is a column too like this one to be told from it.
    """

    column: str
    change: str
    outcome: str
    ratio: float
    output: str
    low: float = nan
    high: float = nan
    collinear_with: str = ""

    @property
    def span(self) -> str:
        if self.high > _WIDEST_INTERVAL * self.low:
            return "too wide to tell"
        ends = (format_number(end, 3) for end in (self.low, self.high))
        return "–" if isnan(self.low) else " to ".join(ends)

    def __str__(self) -> str:
        text = (
            f"{self.column}, {self.change}: odds of {self.outcome} x {format_number(self.ratio, 3)}"
        )
        if self.collinear_with:
            text += f" (too like {self.collinear_with} for either ratio to be read alone)"
        return text


@dataclass(frozen=True)
class TopWords:
    """The words of a text column with the largest coefficients for `outcome`."""

    column: str
    outcome: str
    words: tuple[str, ...]
    weights: tuple[float, ...]


def _class_coefficients(
    trained: TrainedModel,
) -> Iterator[tuple[np.ndarray, list[str], np.ndarray]]:
    """Yield each head's (n_features, n_classes) coefficients, class names and proba columns."""
    power = getattr(trained.ensemble.members[0].calibration, "power", 1.0)
    names = outcome_names(trained.target)
    for head in trained.ensemble.first_pipeline.heads:
        if isinstance(head.predictor, LinearPredictor):
            coef = power * head.predictor.coef
            coef = np.hstack([-coef, coef]) / 2 if coef.shape[1] == 1 else coef
            yield coef, [names[column] for column in head.columns], head.columns


def odds_ratios(
    trained: TrainedModel,
    information: FisherInformation | None = None,
) -> tuple[OddsRatio, ...]:
    """Return the odds ratios of a single logistic regression, strongest first.

    With two classes they are the positive one's. With more, the first is the reference class.
    """
    layout, encoder = trained.extractor.layout, trained.ensemble.first_pipeline.encoder
    linear = "number", "missing", "special"
    features = encoder.describe(layout)
    nonlinear = set().union(*(f.columns for f in features if f.kind not in linear))
    used = set().union(*(f.columns for f in features))  # Screening may have left some out.
    contrasts = [
        (index, text, np.array(cells))
        for index in sorted(used)
        for text, cells in _contrasts(trained, index, index in nonlinear)
        + _code_contrasts(trained, index)
    ]
    outputs = [output.name for output in trained.target.outputs for _ in output.classes]
    reference = 1 if trained.target.positive == 0 else 0
    collinear = dict(zip(layout.names, trained.background.collinear_with, strict=False))
    ratios = []
    for start in range(0, len(contrasts), _CHANGES_PER_CALL):
        batch = contrasts[start : start + _CHANGES_PER_CALL]
        X = encode_grids(trained, encoder, [(index, cells) for index, _, cells in batch])
        changes = X[1::2] - X[::2]
        for coef, names, columns in _class_coefficients(trained):
            suffix = f" against {names[reference]}" if len(names) > 2 else ""
            for k in np.delete(np.arange(len(names)), reference):
                logs = changes @ (coef[:, k] - coef[:, reference])
                errors = np.full(len(batch), nan)
                if information is not None:
                    errors = information.standard_errors(changes, columns[k], columns[reference])
                ends = np.exp(
                    np.clip([logs, logs - 1.96 * errors, logs + 1.96 * errors], -700, 700)
                )
                for (index, text, _), (ratio, low, high) in zip(
                    batch, ends.T.tolist(), strict=True
                ):
                    column, outcome = layout.names[index], names[k] + suffix
                    twin = collinear.get(column, "")
                    output = outputs[columns[0]]
                    ratios.append(OddsRatio(column, text, outcome, ratio, output, low, high, twin))
    return tuple(sorted(ratios, key=lambda odds: -abs(np.log(odds.ratio))))


def _contrasts(trained: TrainedModel, index: int, is_nonlinear: bool) -> list[tuple[str, Any]]:
    """Return a column's changes in words, each with its cells before and after."""
    column, background = trained.schema.columns[index], trained.background
    choices = background.choices[index]
    if len(choices) < 2:
        return []

    def shown(cell: float) -> str:
        return format_value(value_of(column, cell), column)

    if column.kind == "category" or len(choices) == 2:
        first, *others = choices[:_MAX_LEVELS]
        return [(f"{shown(other)}, against {shown(first)}", (first, other)) for other in others]
    start, unit = background.median(index, column.special), background.unit(index)
    while start in column.special or start + unit in column.special:
        start += unit
    if index in trained.extractor.layout.relative_dates:
        unit = 7 * DAY  # It acts through differences, and a week leaves the weekday as it was.
    elif column.kind == "date":  # Whole years leave the season as it was.
        unit = 364 * DAY if np.ptp(choices) > 364 * DAY else unit
    if is_nonlinear or column.kind == "date":
        return [(f"from {shown(start)} to {shown(start + unit)}", (start, start + unit))]
    return [(f"each {format_value(unit, column)} more", (start, start + unit))]


def _code_contrasts(trained: TrainedModel, index: int) -> list[tuple[str, Any]]:
    """Return the change from a column's median to each of its special codes."""
    column = trained.schema.columns[index]
    codes = column.special
    if not codes or not len(trained.background.choices[index]):
        return []
    median = trained.background.median(index, codes)
    typical = format_value(median, column)
    return [(f"{name_code(x)}, against {typical}", (median, x)) for x in codes]


def top_words(trained: TrainedModel, count: int = 10) -> tuple[TopWords, ...]:
    """Return each text column's strongest words for each class of a single linear model."""
    layout, results = trained.extractor.layout, []
    features = trained.ensemble.first_pipeline.encoder.describe(layout)
    sources = np.array([f.columns[0] if f.kind == "word" else -1 for f in features])
    for index in np.unique(sources[sources >= 0]):
        words = np.flatnonzero(sources == index)
        for coef, names, columns in _class_coefficients(trained):
            weights = coef[words] - coef[words].mean(axis=1, keepdims=True)
            for name, column, weight in zip(names, columns, weights.T, strict=True):
                if trained.target.multilabel and column % 2 == 0:  # The label's absence.
                    continue
                best = np.argsort(-weight, kind="stable")[: min(count, (weight > 0).sum())]
                shown = tuple(str(features[word].values[0]) for word in words[best])
                values = tuple(weight[best].tolist())
                results.append(TopWords(layout.names[index], name, shown, values))
    return tuple(results)
