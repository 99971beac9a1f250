"""The cards that show an additive model whole: each curve with its band, and each pair."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from classwise.compare.budget import MAX_CURVES
from classwise.explain.terms import ColumnTerm, column_terms, intercepts, is_additive
from classwise.model.trained import TrainedModel
from classwise.plots.style import COLOURS
from classwise.plots.terms import draw_curve, draw_levels, draw_pair
from classwise.report.page import Card, figure, table

_MAX_LEVELS, _MAX_PAIR_LEVELS = 40, 16


def term_cards(trained: TrainedModel) -> Iterator[Card]:
    """Yield a list of the terms and then their figures, if the model is additive."""
    if not is_additive(trained):
        return
    terms = column_terms(trained)
    strongest = sorted(terms, key=lambda term: -term.importance)[:MAX_CURVES]
    drawn = [term for term in terms if term in strongest and term.importance > 0]
    starts = ", ".join(f"{score:z.2f} for “{name}”" for name, score in intercepts(trained))
    caption = (
        f"A row's log-odds are {starts}, plus one effect from each term. Bands are 95% intervals. "
        "Bins are drawn equally wide, and a curve is level beyond its ends."
    )
    if len(trained.ensemble.members[0].pipelines) > 1:
        caption += " The model is the mean of its folds' models, and this is the first of them."
    if len(terms) > MAX_CURVES:
        caption += f" The {MAX_CURVES} strongest are drawn; model.curves() gives them all."
    rows = [(_title(term, trained), f"{term.importance:.3f}") for term in terms]
    yield table("The terms of the model", caption, ("Term", "Mean size of effect"), rows)
    for term in drawn:
        yield _card(term, _title(term, trained))


def _title(term: ColumnTerm, trained: TrainedModel) -> str:
    title = " with ".join(column.name for column in term.columns)
    has_several_outputs = len(trained.target.outputs) > 1 and len(term.outcomes) == 1
    return f"{title}, for {term.outcomes[0]}" if has_several_outputs else title


def _card(term: ColumnTerm, title: str) -> Card:
    spans = np.ptp(term.effects.reshape(-1, len(term.outcomes)), axis=0)
    outcomes = np.argsort(-spans, kind="stable")[: len(COLOURS)].tolist()
    effects, is_pair = term.effects[..., outcomes[0]], len(term.columns) == 2
    low, high = (_cell_in_words(term, effects, at) for at in (effects.argmin(), effects.argmax()))
    caption = f"The effect on “{term.outcomes[outcomes[0]]}” goes from {low} to {high}."
    limit = _MAX_PAIR_LEVELS if is_pair else _MAX_LEVELS
    bins = [_bins_to_draw(term, dimension, limit) for dimension in range(len(term.columns))]
    for column, shown in zip(term.columns, bins, strict=True):
        if len(shown) < len(column.labels):
            caption += f" Of {len(column.labels):,} categories, {len(shown)} are drawn: the "
            caption += "strongest, and one of any that have the same effects."
    if is_pair:
        return figure(title, caption, partial(draw_pair, term=term, outcome=outcomes[0], bins=bins))
    outcomes.sort()
    if term.columns[0].n_intervals:
        return figure(title, caption, partial(draw_curve, term=term, outcomes=outcomes))
    draw = partial(draw_levels, term=term, outcomes=outcomes, bins=bins[0])
    return figure(title, caption, draw, max(11, len(bins[0]) + len(outcomes)))


def _cell_in_words(term: ColumnTerm, effects: np.ndarray, cell: np.intp) -> str:
    bins = zip(term.columns, np.unravel_index(cell, effects.shape), strict=True)
    return f"{effects.flat[cell]:+z.2f} ({'; '.join(column.labels[at] for column, at in bins)})"


def _bins_to_draw(term: ColumnTerm, dimension: int, limit: int) -> np.ndarray:
    """Return all the bins of a number, or up to `limit` categories with large, distinct effects."""
    column = term.columns[dimension]
    if column.n_intervals or len(column.labels) <= limit:
        return np.arange(len(column.labels))
    effects = np.moveaxis(term.effects, dimension, 0).reshape(len(column.labels), -1)
    distinct, firsts = np.unique(effects, axis=0, return_index=True)
    return np.sort(firsts[np.argsort(-np.abs(distinct).max(axis=1), kind="stable")[:limit]])
