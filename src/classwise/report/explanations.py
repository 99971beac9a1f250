"""The cards that explain the model: importance, partial dependence, a small tree and odds."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from classwise.columns.special_codes import name_code
from classwise.compare.comparison import Comparison
from classwise.compare.findings.found import FoundFeature
from classwise.compare.findings.importance import Importance
from classwise.compare.findings.readable import SmallTree, readable_odds
from classwise.explain.coefficients import top_words
from classwise.explain.formatting import format_value
from classwise.explain.partial_dependence import PartialDependence
from classwise.metrics.evaluation import format_cell
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import score
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.plots.inspection import MAX_BARS, classes_to_draw, draw_effect, draw_importance
from classwise.report.cells import span
from classwise.report.page import Card, figure, table

_MAX_ODDS, _MAX_WORDS, _MAX_LISTS = 10, 8, 200


def importance_cards(found: Sequence[Importance]) -> Iterator[Card]:
    """Yield the figure of the columns that matter most, if there are several."""
    if len(found) < 2:
        return
    first, second = found[:2]
    caption = "No single column stands out from the noise when it is shuffled."
    if first.rise.low > 0:
        then = f", then “{second.column}”" if second.rise.low > 0 else ""
        caption = f"Shuffling “{first.column}” hurts the model most{then}."
    rows = [(one.column, one.rise.value, one.rise.low, one.rise.high) for one in found]
    draw = partial(draw_importance, rows=rows)
    yield figure("Which columns matter", caption, draw, min(len(rows), MAX_BARS))


def found_cards(found: Sequence[FoundFeature]) -> Iterator[Card]:
    """Yield the table of the found features that matter, if any does."""
    if found:
        caption = (
            f"The model works out “{found[0].words}” for itself, and does worse on held-out rows "
            "when that is shuffled."
        )
        rows = [(f.words, format_cell(f.rise.value), span(f.rise.low, f.rise.high)) for f in found]
        yield table(
            "Found features", caption, ("Feature", "Rise in log loss", "95% interval"), rows
        )


def effect_cards(curves: Sequence[PartialDependence], trained: TrainedModel) -> Iterator[Card]:
    """Yield a figure for each curve."""
    for curve in curves:
        shown = classes_to_draw(curve, trained)
        column, name = next(iter(shown.items()))
        proba = curve.probabilities[:, column]
        n = len(proba) - curve.n_special
        places = [*map(format_value, curve.values[:n]), *map(name_code, curve.values[n:])]
        points = [f"{percent(p)} at {place}" for p, place in zip(proba, places, strict=True)]
        line = proba[: n or None]
        low, high = (points[at] for at in sorted((line.argmin(), line.argmax())))
        caption = f"The probability of “{name}” goes from {low} to {high}."
        if curve.n_special:
            caption += f" It is {', '.join(points[n:])}."
        if np.ptp(proba) < 0.01:
            caption = "It hardly moves the probabilities."
        rows = max(len(curve.values) + len(shown), 11) if curve.kind == "category" else None
        draw = partial(draw_effect, curve=curve, shown=shown)
        yield figure(f"Effect of {curve.column}", caption, draw, rows)


def tree_cards(tree: SmallTree | None, chosen: Outcome) -> Iterator[Card]:
    """Yield the diagram of a small tree, with its score beside the chosen model's."""
    if tree is None or not tree.root.children:
        return
    accuracy, loss = score(["accuracy", "log_loss"], chosen).values()
    caption = (
        f"These rules alone are right for {percent(tree.accuracy)} of held-out rows (log loss "
        f"{tree.log_loss:.3f}); the chosen model, for {percent(accuracy)} ({loss:.3f})."
    )
    yield Card("tree", "A small tree of the same data", caption, tree, wide=True)


def linear_cards(
    comparison: Comparison, linear: TrainedModel | None, is_chosen: bool
) -> Iterator[Card]:
    """Yield a logistic regression's odds ratios and its strongest words."""
    if linear is None:
        return
    source = "In the model" if is_chosen else "In a plain logistic regression of the same data"
    if odds := readable_odds(comparison, linear)[: None if is_chosen else _MAX_ODDS]:
        rows = [
            (one.column, one.change, one.outcome, f"×{one.ratio:.3g}", one.span) for one in odds
        ]
        caption = (
            f"{source}, “{odds[0].column}” ({odds[0].change}) multiplies the odds of "
            f"“{odds[0].outcome}” by {odds[0].ratio:.3g}, all else being equal."
        )
        pairs = (sorted([one.column, one.collinear_with]) for one in odds if one.collinear_with)
        if named := list(dict.fromkeys("“{}” and “{}”".format(*pair) for pair in pairs)):
            caption += f" Too alike for either ratio to be read alone: {'; '.join(named)}."
        headers = ("Column", "Change", "Odds of", "Ratio", "95% interval")
        yield table("Odds ratios", caption, headers, rows, 3)
    if lists := [one for one in top_words(linear, _MAX_WORDS) if one.words][:_MAX_LISTS]:
        several = len({one.column for one in lists}) > 1
        title = "{0.outcome} ({0.column})" if several else "{0.outcome}"
        words = [(title.format(one), one.words) for one in lists]
        caption = f"{source}, these words speak most for each class, strongest first."
        yield Card("words", "Top words", caption, words, wide=True)
