"""An additive model's curves and pairs, in the user's columns and units.

The predictor's terms are over encoded features, and one column may have several: a number and the
indicators of its special codes, or the target statistics of a category. So each column's bins are
encoded and looked up in all of its terms. Their standard errors are added, which is an upper bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from classwise.classifiers.additive.predictor import BAND, AdditivePredictor, Axis, BinFinder, Term
from classwise.columns.special_codes import name_code
from classwise.errors import InputError
from classwise.explain.formatting import format_value, outcome_names
from classwise.explain.perturbation import encode_grids
from classwise.features.date_parts import ELAPSED
from classwise.features.encode import Feature
from classwise.model.background import value_of
from classwise.model.ensemble import Head
from classwise.model.marginals import DAY
from classwise.model.trained import TrainedModel

_BLANK = format_value(None)


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """A column's bins: its intervals if it is a number, then its categories, codes and blank.

    `edges` part the intervals, as numbers in the column's units (days for a date) and as text.
    `encoded` holds, for each of the column's features, its value in each bin.
    """

    name: str
    labels: list[str]
    n_intervals: int
    edges: np.ndarray
    edge_labels: list[str]
    encoded: dict[int, np.ndarray]

    def on(self, axis: Axis) -> np.ndarray:
        """Return the bin of a term's axis that holds each of these bins."""
        alone = Axis(0, axis.thresholds, axis.levels)
        return BinFinder([alone]).find(self.encoded[axis.feature][:, None])[0]


@dataclass(frozen=True, eq=False)
class ColumnTerm:
    """The curve of one column, or the table of a pair, in the log-odds of each of `outcomes`.

    `effects` and `margins`, the half-widths of their 95% intervals, have a dimension for each of
    `columns` and a last for the outcomes. `importance` is the mean absolute effect.
    """

    columns: tuple[ColumnBins, ...]
    outcomes: list[str]
    effects: np.ndarray
    margins: np.ndarray
    importance: float


def is_additive(trained: TrainedModel) -> bool:
    """Return whether a model is one additive model."""
    return len(trained.ensemble.members) == 1 and bool(_heads(trained))


def column_terms(trained: TrainedModel) -> list[ColumnTerm]:
    """Return the curves and then the pairs of an additive model, each strongest first."""
    features = trained.ensemble.first_pipeline.encoder.describe(trained.extractor.layout)
    groups = _group_features(trained, features)
    found = []
    for head in _heads(trained):
        outcomes, factor = _outcomes(trained, head)
        by_groups: dict[tuple[tuple[int, ...], ...], list[Term]] = {}
        for term in head.predictor.terms:
            if key := tuple(sorted({groups[j] for j in term.features if j in groups})):
                by_groups.setdefault(key, []).append(term)
        for key, terms in by_groups.items():
            columns = tuple(_column_bins(trained, features, group, terms) for group in key)
            effects, errors = np.sum([_look_up(term, columns) for term in terms], axis=0)
            margins = BAND * abs(factor) * errors
            importance = abs(factor) * sum(term.importance for term in terms)
            found.append(ColumnTerm(columns, outcomes, factor * effects, margins, importance))
    return sorted(found, key=lambda term: (len(term.columns), -term.importance))


def intercepts(trained: TrainedModel) -> Iterator[tuple[str, float]]:
    """Yield each outcome with its score before any term is added."""
    calibration = trained.ensemble.members[0].calibration
    for head in _heads(trained):
        outcomes, factor = _outcomes(trained, head)
        scores = factor * head.predictor.intercept
        if calibration is not None:
            shifts = calibration.pull * np.log(calibration.shares[head.columns])
            scores += np.diff(shifts) * np.copysign(1, factor) if len(scores) == 1 else shifts
        yield from zip(outcomes, scores.tolist(), strict=True)


def terms_frame(trained: TrainedModel) -> pl.DataFrame:
    """Return the whole model, with a row for each outcome in each bin of each term."""
    if not is_additive(trained):
        raise InputError(
            f"Only an additive model has curves, and this is {trained.name}. Train with "
            "models='additive', or call effect_curve(column), which any model has."
        )
    names, scores = zip(*intercepts(trained), strict=True)
    frames = [pl.DataFrame({"outcome": names, "effect": scores})]
    for term in column_terms(trained):
        *bins, outcomes = np.indices(term.effects.shape).reshape(term.effects.ndim, -1)
        parts = {}
        for prefix, column, at in zip(("", "paired_"), term.columns, bins, strict=False):
            ends = np.full(len(column.labels), np.nan)
            ends[: column.n_intervals] = np.append(column.edges, np.inf)[: column.n_intervals]
            parts[f"{prefix}column"] = pl.Series([column.name]).gather(0 * at)
            parts[f"{prefix}bin"] = pl.Series(column.labels).gather(at)
            parts[f"{prefix}up_to"] = pl.Series(ends[at], nan_to_null=True)
        effects, margins = term.effects.ravel(), term.margins.ravel()
        parts["outcome"] = pl.Series(term.outcomes).gather(outcomes)
        numbers = {"effect": effects, "low": effects - margins, "high": effects + margins}
        frames.append(pl.DataFrame(parts | numbers))
    place = {"column": pl.String, "bin": pl.String, "up_to": pl.Float64}
    schema = place | {f"paired_{name}": dtype for name, dtype in place.items()}
    schema |= {"outcome": pl.String} | dict.fromkeys(("effect", "low", "high"), pl.Float64)
    return pl.concat([pl.DataFrame(schema=schema), *frames], how="diagonal")


def _heads(trained: TrainedModel) -> list[Head]:
    heads = trained.ensemble.first_pipeline.heads
    return [head for head in heads if isinstance(head.predictor, AdditivePredictor)]


def _outcomes(trained: TrainedModel, head: Head) -> tuple[list[str], float]:
    """Return the outcomes that a head scores, and the factor from its scores to theirs."""
    names = outcome_names(trained.target)
    names = [names[column] for column in head.columns]
    power = getattr(trained.ensemble.members[0].calibration, "power", 1.0)
    if len(names) > 2:
        return names, power
    return (names[:1], -power) if trained.target.positive == 0 else (names[1:], power)


def _group_features(trained: TrainedModel, features: list[Feature]) -> dict[int, tuple[int, ...]]:
    """Return, for each feature, the features that are shown as one column with it."""
    coded = {feature.columns for feature in features if feature.kind == "special"}
    coded &= {feature.columns for feature in features if feature.kind == "number"}
    groups: dict[object, list[int]] = {}
    for j, feature in enumerate(features):
        if feature.columns:
            is_category = trained.schema.columns[feature.columns[0]].kind == "category"
            key = feature.columns if is_category or feature.columns in coded else j
            groups.setdefault(key, []).append(j)
    return {j: tuple(group) for group in groups.values() for j in group}


def _column_bins(
    trained: TrainedModel, features: list[Feature], group: tuple[int, ...], terms: list[Term]
) -> ColumnBins:
    """Return the coarsest bins of a column on which all these terms are constant."""
    number, *indicators = group
    feature = features[number]
    column = trained.schema.columns[feature.columns[0]]
    if column.kind == "category":
        cells = np.append(np.arange(len(column.levels)), np.nan)
        encoder = trained.ensemble.first_pipeline.encoder
        X = encode_grids(trained, encoder, [(feature.columns[0], cells)])
        encoded = {j: X[:, j].astype(np.float64) for j in group}
        return ColumnBins(column.name, [*column.levels, _BLANK], 0, np.empty(0), [], encoded)
    own = [axis.thresholds for term in terms for axis in term.axes if axis.feature == number]
    thresholds = np.unique(np.concatenate([[], *own]))
    name, edges = feature.name, feature.offset + feature.scale * thresholds
    shown = edges.tolist()
    if name == f"{column.name} ({ELAPSED})":
        name, shown = column.name, [value_of(column, edge * DAY) for edge in shown]
    texts = [format_value(edge, column if name == column.name else None) for edge in shown]
    intervals = ["any value"]
    if texts:
        intervals = [f"≤ {texts[0]}", *map(" to ".join, pairwise(texts)), f"> {texts[-1]}"]
    codes = [name_code(float(str(features[j].values[0]))) for j in indicators]
    labels = [*intervals, *codes, _BLANK]
    encoded = dict(zip(indicators, np.eye(len(labels))[len(intervals) : -1], strict=True))
    encoded[number] = np.concatenate([thresholds, [np.inf], np.full(len(codes) + 1, np.nan)])
    return ColumnBins(name, labels, len(intervals), edges, texts, encoded)


def _look_up(term: Term, columns: Sequence[ColumnBins]) -> np.ndarray:
    """Return a term's effects and errors in every bin, or pair of bins, of these columns."""
    grids = np.indices([len(column.labels) for column in columns])
    cells = tuple(
        column.on(axis)[grid]
        for axis in term.axes
        for column, grid in zip(columns, grids, strict=True)
        if axis.feature in column.encoded
    )
    return np.array([term.effects[cells], term.errors[cells]])
