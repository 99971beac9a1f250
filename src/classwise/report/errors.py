"""The cards that come from the model's predictions alone: its errors."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from classwise import plots
from classwise.messages import count_of
from classwise.metrics.catalog import find_metric
from classwise.metrics.evaluation import Evaluation
from classwise.numerals import format_number, format_score, percent
from classwise.plots.counts import MAX_ANNOTATED_CLASSES, MAX_ROWS
from classwise.plots.curves import reliability
from classwise.plots.inputs import NamedOutcome
from classwise.report.cells import metric_rows
from classwise.report.page import Card, figure, table
from classwise.report.validation import gains_cards

_MAX_PAIRS = 8


def error_cards(named: NamedOutcome, found: Evaluation, baseline: Evaluation) -> Iterator[Card]:
    """Yield the confusions, the curves, and the tables of classes and of metrics."""
    yield from _confusions(named, found)
    auc, precision = found.metrics["roc_auc"].value, found.metrics["average_precision"].value
    kind = "label" if named.outcome.multilabel else "class"
    subject = f"a {kind}" if found.positive is None else f"“{found.positive}”"
    if not np.isnan(auc):
        caption = f"A row with {subject} is ranked above one without {percent(auc)} of the time."
        if found.positive is None:
            caption += f" That is the mean of each {kind} alone."
        yield figure("ROC curve", caption, partial(plots.roc, named))
        chance = baseline.metrics["average_precision"].value
        caption = f"Average precision is {format_score(precision)}; "
        caption += f"guessing would give {format_score(chance)}."
        yield figure("Precision and recall", caption, partial(plots.precision_recall, named))
    predicted, observed, sizes = reliability(named)
    if len(sizes):
        gap = round(100 * np.average(np.abs(predicted - observed), weights=sizes), 3)
        caption = f"Probabilities are on average {format_number(gap, 2)} points from what happens."
        yield figure("Calibration", caption, partial(plots.calibration, named))
    yield from gains_cards(named)
    rows = metric_rows(found, baseline)
    caption = "" if found.positive is None else f"The positive class is {subject}. "
    caption += "For the losses, Brier and cost, lower is better."
    yield table("Every metric", caption, ("Metric", "Value", "95% interval", "Baseline"), rows)
    yield _classes(found, kind)


def _confusions(named: NamedOutcome, found: Evaluation) -> Iterator[Card]:
    counts, names = found.confusion.counts, named.names
    draw = partial(plots.confusion, named)
    if named.outcome.multilabel:
        missed, extra = counts[:, 1, 0].sum(), counts[:, 0, 1].sum()
        caption = f"In all, {missed:,.0f} labels are missed and {extra:,.0f} given wrongly."
        if len(names) > MAX_ROWS:
            caption += f" These are the {MAX_ROWS} commonest."
        yield figure("Labels found and missed", caption, draw, min(len(names), MAX_ROWS))
        return
    wrong = counts * (1 - np.eye(len(counts)))
    worst = np.argsort(-wrong, axis=None, kind="stable")[:_MAX_PAIRS]
    pairs = [
        (str(names[i]), str(names[j]), f"{wrong[i, j]:,.0f}")
        for i, j in zip(*np.unravel_index(worst, wrong.shape), strict=True)
        if wrong[i, j]
    ]
    caption = "No row is mistaken."
    if pairs:
        caption = "The commonest mistake is taking “{}” for “{}” ({} of them).".format(*pairs[0])
    lines = 15 if len(names) <= MAX_ANNOTATED_CLASSES else 17
    yield figure("Confusion matrix", caption, draw, lines if len(names) > 4 else None)
    if pairs and len(names) > MAX_ANNOTATED_CLASSES:
        share = percent(wrong.flat[worst].sum() / wrong.sum())
        caption = f"The first {count_of(len(pairs), 'pair')} make {share} of the mistakes."
        yield table("Most confused", caption, ("Actual", "Predicted", "Rows"), pairs, texts=2)


def _classes(found: Evaluation, kind: str) -> Card:
    rates = ("precision", "recall", "specificity", "f1")
    classes = found.per_class.select("class", "actual", *rates).fill_nan(None)
    weakest = classes.sort("f1", nulls_last=True, maintain_order=True)
    name, _, precision, recall, *_ = weakest.row(0)
    caption = f"“{name}” has the lowest F1"
    if recall is not None:
        caption += f": the model finds {percent(recall) if recall else 'none'} of them"
    caption += "." if not precision else f", and {percent(precision)} of those it gives are right."
    shown = weakest if classes.height > MAX_ANNOTATED_CLASSES else classes
    rows = [
        (str(name), f"{size:,.0f}", *("–" if v is None else f"{v:.3f}" for v in values))
        for name, size, *values in shown.rows()
    ]
    headers = (kind.capitalize(), "Rows", *(find_metric(rate).label for rate in rates))
    return table(f"Each {kind}", caption, headers, rows)
