"""The cards that explain the model: importance, partial dependence, a small tree and odds."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from classwise.columns.special_codes import name_code
from classwise.compare.findings.found import FoundFeature
from classwise.compare.findings.importance import Importance
from classwise.compare.findings.readable import ScoredTree
from classwise.explain.coefficients import OddsRatio, top_words
from classwise.explain.formatting import format_values
from classwise.explain.partial_dependence import PartialDependence
from classwise.metrics.evaluation import format_cell
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import score
from classwise.model.trained import TrainedModel
from classwise.numerals import format_number, format_score, percent
from classwise.plots.inspection import MAX_BARS, classes_to_draw, draw_effect, draw_importance
from classwise.report.cells import span
from classwise.report.page import Card, figure, table

MAX_CLASSES = 200  # Of the plain logistic regression.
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
    columns = {column.name: column for column in trained.schema.columns}
    positive = trained.target.positive
    # The curves of one class share a scale, so that their slopes can be compared.
    beside = [] if positive is None else [curve.probabilities[:, positive] for curve in curves]
    for curve in curves:
        shown = classes_to_draw(curve, trained)
        k, name = next(iter(shown.items()))
        proba = curve.probabilities[:, k]
        n = len(proba) - curve.n_special
        values = format_values(curve.values[:n], columns[curve.column])
        places = [*values, *map(name_code, curve.values[n:])]
        points = [f"{percent(p)} at {place}" for p, place in zip(proba, places, strict=True)]
        line = proba[: n or None]
        low, high = (points[at] for at in sorted((line.argmin(), line.argmax())))
        caption = f"The probability of “{name}” goes from {low} to {high}."
        if curve.n_special:
            caption += f" It is {', '.join(points[n:])}."
        if np.ptp(proba) < min(0.01, 0.2 * np.minimum(proba, 1 - proba).max()):
            caption = "It hardly moves the probabilities."
        rows = max(len(curve.values) + len(shown), 11) if curve.kind == "category" else None
        draw = partial(
            draw_effect, curve=curve, shown=shown, column=columns[curve.column], beside=beside
        )
        yield figure(f"Effect of {curve.column}", caption, draw, rows)


def tree_cards(scored: ScoredTree | None, chosen: Outcome, is_plain: bool) -> Iterator[Card]:
    """Yield the diagram of a small tree, with its score beside the chosen model's.

    Both are scored on the same rows by what the decision rule aims at: accuracy if it `is_plain`.
    """
    if scored is None:
        return
    rows = "held-out rows"
    if len(scored.positions) < chosen.n_rows:
        rows = f"a sample of {len(scored.positions):,} {rows}"
    outcomes = scored.outcome, chosen.take(scored.positions)
    tree, model = (_achievement(outcome, scored.tree.classes, is_plain) for outcome in outcomes)
    caption = f"On {rows}, this tree alone {tree}. The chosen model {model}."
    if not is_plain:
        caption += " Both decide by the model's rule."
    yield Card("tree", "A small tree of the same data", caption, scored.tree, wide=True)


def _achievement(outcome: Outcome, classes: Sequence[object], is_plain: bool) -> str:
    loss = f"(log loss {format_score(score(['log_loss'], outcome)['log_loss'])})"
    if outcome.costs is not None:
        return f"costs {format_score(score(['cost'], outcome)['cost'])} a row {loss}"
    if is_plain or outcome.positive is None:
        return f"is right for {percent(score(['accuracy'], outcome)['accuracy'])} {loss}"
    recall, precision = score(["recall", "precision"], outcome).values()
    right = f", with a precision of {percent(precision)}" if recall > 0 else ""
    return f"finds {percent(recall)} of “{classes[outcome.positive]}”{right} {loss}"


def _sure_size(odds: OddsRatio) -> float:
    """Return the least size of a log odds ratio within its interval, or without one its size."""
    if np.isnan(odds.low):
        return abs(np.log(odds.ratio))
    return max(0.0, np.log(odds.low), -np.log(odds.high))


def linear_cards(
    linear: TrainedModel, odds: Sequence[OddsRatio], is_chosen: bool
) -> Iterator[Card]:
    """Yield a logistic regression's odds ratios, the clearest first, and its strongest words."""
    source = "In the model" if is_chosen else "In a plain logistic regression of the same data"
    if not is_chosen and linear.target.form == "single" and linear.ensemble.width > MAX_CLASSES:
        source = f"In a plain logistic regression of the {MAX_CLASSES} commonest classes"
    if odds := sorted(odds, key=_sure_size, reverse=True)[: None if is_chosen else _MAX_ODDS]:
        rows = [
            (one.column, one.change, one.outcome, f"×{format_number(one.ratio, 3)}", one.span)
            for one in odds
        ]
        caption = (
            f"{source}, “{odds[0].column}” ({odds[0].change}) multiplies the odds of "
            f"“{odds[0].outcome}” by {format_number(odds[0].ratio, 3)}, all else being equal."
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
