"""The parts of a page that come from the model's answers alone: its errors, and the threshold."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise import plots
from classwise.messages import count_of
from classwise.metrics.catalog import find_metric
from classwise.metrics.evaluation import Evaluation
from classwise.model.decision import DecisionRule
from classwise.plots.counts import MAX_ANNOTATED_CLASSES, MAX_ROWS
from classwise.plots.curves import reliability
from classwise.plots.inputs import NamedOutcome
from classwise.report.cells import metric_rows, percent
from classwise.report.page import Block, figure, table

_STEPS, _MOST_PAIRS = 100, 8


def error_blocks(answers: NamedOutcome, found: Evaluation, baseline: Evaluation) -> Iterator[Block]:
    """Yield the confusions, the curves, and the tables of classes and of metrics."""
    yield from _confusions(answers, found)
    auc, precision = found.metrics["roc_auc"].value, found.metrics["average_precision"].value
    kind = "label" if answers.outcome.multilabel else "class"
    subject = f"a {kind}" if found.positive is None else f"“{found.positive}”"
    if not np.isnan(auc):
        reading = f"A row with {subject} is ranked above one without {percent(auc)} of the time."
        reading += f" That is the mean of each {kind} alone." * (found.positive is None)
        yield figure("ROC curve", reading, lambda ax: plots.roc(answers, ax=ax))
        chance = baseline.metrics["average_precision"].value
        reading = f"Average precision is {precision:.2f}; guessing would give {chance:.2f}."
        yield figure(
            "Precision and recall", reading, lambda ax: plots.precision_recall(answers, ax=ax)
        )
    said, seen, sizes = reliability(answers)
    if len(sizes):
        gap = 100 * np.average(np.abs(said - seen), weights=sizes)
        reading = f"Probabilities are {gap:.1f} points from what happens, on average."
        yield figure("Calibration", reading, lambda ax: plots.calibration(answers, ax=ax))
    rows = metric_rows(found, baseline)
    reading = "" if found.positive is None else f"The positive class is {subject}. "
    reading += "For the losses, Brier and cost, lower is better."
    yield table("Every metric", reading, ("Metric", "Value", "95% interval", "Baseline"), rows)
    yield _classes(found, kind)


def threshold_blocks(answers: NamedOutcome, rule: DecisionRule) -> Iterator[Block]:
    """Yield the slider, for two classes. It holds counts at each step, and no row's score."""
    outcome = answers.outcome
    if (positive := outcome.positive) is None:
        return
    order = [1 - positive, positive]
    costs = 1 - np.eye(2) if rule.costs is None else rule.costs[np.ix_(order, order)]
    own = _cutoff(rule, positive, costs)
    cutoffs, start = np.arange(_STEPS + 1) / _STEPS, round(min(own, 1) * _STEPS)
    cutoffs[start] = own
    passed = cutoffs.searchsorted(np.asarray(outcome.proba)[:, positive], side="right")
    cells = (outcome.y[:, 0] == positive) * (_STEPS + 2) + passed
    counts = np.bincount(cells, outcome.row_weights, 2 * (_STEPS + 2)).reshape(2, -1)
    below = counts.cumsum(axis=1)
    matrices = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=-1).swapaxes(0, 1)
    data: dict[str, Any] = {"cutoffs": cutoffs.tolist(), "counts": matrices.round(4).tolist()}
    data |= {"costs": costs.tolist(), "start": start, "names": [answers.names[k] for k in order]}
    reading = (
        f"The model answers “{answers.names[positive]}” from a probability of {own:.3g}. "
        "A lower cut-off misses fewer of them, and raises more false alarms."
    )
    if rule.thresholds is not None:
        reading += " A cut-off tuned on these same rows looks a little better here than it is."
    yield Block("slider", "Try another cut-off", reading, data, wide=True)


def _cutoff(rule: DecisionRule, positive: int, costs: np.ndarray) -> float:
    """Return the least probability at which the rule answers with the positive class."""
    if rule.thresholds is not None:
        return float(rule.thresholds[0])
    alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
    even = float(np.clip(alarm / (alarm + miss), 0, 1)) if alarm + miss > 0 else 0.5
    tie = np.array([[1 - even, even]])[:, :: 1 if positive else -1]
    return even if rule.decide(tie)[0, 0] == positive else float(np.nextafter(even, 2))


def _confusions(answers: NamedOutcome, found: Evaluation) -> Iterator[Block]:
    counts, names = found.confusion.counts, answers.names

    def draw(ax: Any) -> None:
        plots.confusion(answers, ax=ax)

    if answers.outcome.multilabel:
        missed, extra = counts[:, 1, 0].sum(), counts[:, 0, 1].sum()
        reading = f"In all, {missed:,.0f} labels are missed and {extra:,.0f} given wrongly."
        reading += f" These are the {MAX_ROWS} commonest." * (len(names) > MAX_ROWS)
        yield figure("Labels found and missed", reading, draw, min(len(names), MAX_ROWS))
        return
    wrong = counts * (1 - np.eye(len(counts)))
    worst = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_PAIRS]
    pairs = [
        (str(names[i]), str(names[j]), f"{wrong[i, j]:,.0f}")
        for i, j in zip(*np.unravel_index(worst, wrong.shape), strict=True)
        if wrong[i, j]
    ]
    reading = "No row is mistaken."
    if pairs:
        reading = "The commonest mistake is taking “{}” for “{}” ({} of them).".format(*pairs[0])
    lines = None if len(names) <= 4 else 15 if len(names) <= MAX_ANNOTATED_CLASSES else 17
    yield figure("Confusion matrix", reading, draw, lines)
    if pairs and len(names) > MAX_ANNOTATED_CLASSES:
        share = percent(wrong.flat[worst].sum() / wrong.sum())
        reading = f"The first {count_of(len(pairs), 'pair')} make {share} of the mistakes."
        yield table("Most confused", reading, ("Actual", "Predicted", "Rows"), pairs, texts=2)


def _classes(found: Evaluation, kind: str) -> Block:
    rates = ("precision", "recall", "specificity", "f1")
    classes = found.per_class.select("class", "actual", *rates).fill_nan(None)
    weakest = classes.sort("f1", nulls_last=True, maintain_order=True)
    name, _, precision, recall, *_ = weakest.row(0)
    reading = f"“{name}” has the lowest F1"
    reading += "" if recall is None else f": the model finds {percent(recall)} of them"
    reading += "." if not precision else f", and {percent(precision)} of those it gives are right."
    rows = [
        (str(name), f"{size:,.0f}", *("–" if v is None else f"{v:.3f}" for v in values))
        for name, size, *values in (
            weakest if classes.height > MAX_ANNOTATED_CLASSES else classes
        ).rows()
    ]
    headers = (kind.capitalize(), "Rows", *(find_metric(rate).label for rate in rates))
    return table(f"Each {kind}", reading, headers, rows)
