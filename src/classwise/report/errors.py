"""The cards that come from the model's predictions alone: its errors, and the threshold."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from classwise import plots
from classwise.messages import count_of
from classwise.metrics.catalog import find_metric
from classwise.metrics.evaluation import Evaluation
from classwise.model.decision import DecisionRule
from classwise.numerals import percent
from classwise.plots.counts import MAX_ANNOTATED_CLASSES, MAX_ROWS
from classwise.plots.curves import reliability
from classwise.plots.inputs import NamedOutcome
from classwise.report.cells import metric_rows
from classwise.report.page import Card, figure, table
from classwise.report.validation import gains_cards

_STEPS, _MAX_PAIRS = 100, 8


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
        caption = f"Average precision is {precision:.2f}; guessing would give {chance:.2f}."
        yield figure("Precision and recall", caption, partial(plots.precision_recall, named))
    predicted, observed, sizes = reliability(named)
    if len(sizes):
        gap = 100 * np.average(np.abs(predicted - observed), weights=sizes)
        caption = f"Probabilities are {gap:.1f} points from what happens, on average."
        yield figure("Calibration", caption, partial(plots.calibration, named))
    yield from gains_cards(named)
    rows = metric_rows(found, baseline)
    caption = "" if found.positive is None else f"The positive class is {subject}. "
    caption += "For the losses, Brier and cost, lower is better."
    yield table("Every metric", caption, ("Metric", "Value", "95% interval", "Baseline"), rows)
    yield _classes(found, kind)


def threshold_cards(named: NamedOutcome, rule: DecisionRule) -> Iterator[Card]:
    """Yield the slider, for two classes. It holds counts at each step, and no row's score."""
    outcome = named.outcome
    if (positive := outcome.positive) is None:
        return
    order = [1 - positive, positive]
    costs = 1 - np.eye(2) if rule.costs is None else rule.costs[np.ix_(order, order)]
    current = _threshold(rule, positive, costs)
    thresholds = np.arange(_STEPS + 1) / _STEPS
    start = round(min(current, 1) * _STEPS)
    thresholds[start] = current
    passed = thresholds.searchsorted(np.asarray(outcome.proba)[:, positive], side="right")
    cells = (outcome.y[:, 0] == positive) * (_STEPS + 2) + passed
    counts = np.bincount(cells, outcome.row_weights, 2 * (_STEPS + 2)).reshape(2, -1)
    below = counts.cumsum(axis=1)
    matrices = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=-1).swapaxes(0, 1)
    data: dict[str, Any] = {"thresholds": thresholds.tolist(), "counts": matrices.round(4).tolist()}
    data |= {"costs": costs.tolist(), "start": start, "names": [named.names[k] for k in order]}
    caption = (
        f"The model answers “{named.names[positive]}” from a probability of {current:.3g}. "
        "A lower threshold misses fewer of them, and raises more false alarms."
    )
    if rule.thresholds is not None:
        caption += " A threshold tuned on these same rows looks a little better here than it is."
    yield Card("slider", "Try another threshold", caption, data, wide=True)


def _threshold(rule: DecisionRule, positive: int, costs: np.ndarray) -> float:
    """Return the least probability at which the rule answers with the positive class."""
    if rule.thresholds is not None:
        return float(rule.thresholds[0])
    alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
    break_even = float(np.clip(alarm / (alarm + miss), 0, 1)) if alarm + miss > 0 else 0.5
    tie = np.array([[1 - break_even, break_even] if positive else [break_even, 1 - break_even]])
    return break_even if rule.decide(tie)[0, 0] == positive else float(np.nextafter(break_even, 2))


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
    caption += "" if recall is None else f": the model finds {percent(recall)} of them"
    caption += "." if not precision else f", and {percent(precision)} of those it gives are right."
    shown = weakest if classes.height > MAX_ANNOTATED_CLASSES else classes
    rows = [
        (str(name), f"{size:,.0f}", *("–" if v is None else f"{v:.3f}" for v in values))
        for name, size, *values in shown.rows()
    ]
    headers = (kind.capitalize(), "Rows", *(find_metric(rate).label for rate in rates))
    return table(f"Each {kind}", caption, headers, rows)
