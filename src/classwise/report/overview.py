"""The overview at the top of a page: how good the model is, in plain words, and its warnings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import isnan
from typing import TYPE_CHECKING

from classwise.families import in_words
from classwise.messages import quote
from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import Evaluation, format_cell
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.report.cells import metric_rows, span

if TYPE_CHECKING:
    from classwise.dataset.dataset import ColumnReport

_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")


def verdict(
    trained: TrainedModel, found: Evaluation, baseline: Evaluation, rows: str
) -> tuple[str, str]:
    """Return the headline, and a sentence on its interval and the baseline.

    A model whose rule gives up accuracy for something else is headlined by that.
    """
    target, scores = trained.target, found.metrics
    model = in_words(trained.family)
    model = model[0].upper() + model[1:]
    if target.multilabel:
        return _recall_verdict(model, f"the labels on {rows}", "_micro", found, baseline)
    what, baseline_phrase = "every target", "The baseline, which ignores every column,"
    if target.form == "single":
        what = f"“{target.columns[0]}”"
        majority = baseline.confusion.labels[int(baseline.confusion.counts.sum(axis=0).argmax())]
        baseline_phrase = f"The baseline, which always answers “{majority}”,"
    if "cost" in scores:
        return (
            f"{model} decides {what} at a mean cost of {format_cell(scores['cost'].value)} "
            f"on {rows}.",
            f"{_interval_sentence(scores['cost'], format_cell)} {baseline_phrase} costs "
            f"{format_cell(baseline.metrics['cost'].value)}.",
        )
    has_threshold = found.positive is not None and not trained.decision.is_plain
    if has_threshold and not isnan(scores["recall"].value):
        sought = f"{rows} where {what} is “{found.positive}”"
        return _recall_verdict(model, sought, "", found, baseline)
    name = next(iter(scores))
    return (
        f"{model} gets {what} right for {percent(scores[name].value)} of {rows}.",
        f"{_interval_sentence(scores[name], percent)} {baseline_phrase} is right for "
        f"{percent(baseline.metrics[name].value)}.",
    )


def _interval_sentence(score: Interval, to_text: Callable[[float], str]) -> str:
    ends = f"{to_text(score.low)} and {to_text(score.high)}"
    return f"That figure is likely to be between {ends} (a 95% interval)."


def _recall_verdict(
    model: str, sought: str, average: str, found: Evaluation, baseline: Evaluation
) -> tuple[str, str]:
    precision, recall, f1 = (found.metrics[n + average] for n in ("precision", "recall", "f1"))
    right = f", and {percent(precision.value)} of those it gives are right"
    return (
        f"{model} finds {percent(recall.value)} of {sought}{right if recall.value > 0 else ''}.",
        f"Together that is an F1 score of {format_cell(f1.value)} (95% interval: "
        f"{span(f1.low, f1.high)}). The baseline, which ignores every column, scores "
        f"{format_cell(baseline.metrics['f1' + average].value)}.",
    )


def tiles(
    found: Evaluation, baseline: Evaluation, metric: str, is_plain: bool = True
) -> list[tuple[str, ...]]:
    """Return four metrics: those of the headline, and the one that the model was chosen by.

    `is_plain` is whether the model answers with the likeliest class.
    """
    has_threshold = found.positive is not None and not is_plain
    wanted = ["cost", *(["recall", "precision"] if has_threshold else [next(iter(found.metrics))])]
    wanted += [metric, "balanced_accuracy", "roc_auc", "f1_macro", "log_loss"]
    names = [name for name in dict.fromkeys(wanted) if name in found.metrics][:4]
    rows = dict(zip(found.metrics, metric_rows(found, baseline), strict=True))
    hints = ("" if find_metric(name).greater_is_better else " (lower is better)" for name in names)
    return [
        (rows[name][0] + hint, *rows[name][1:]) for name, hint in zip(names, hints, strict=True)
    ]


def left_out(columns: Sequence["ColumnReport"], reasons: Sequence[str]) -> dict[str, list[str]]:
    """Return the names of the columns that are not used, under the first clause of each reason."""
    names = defaultdict(list)
    for column, reason in zip(columns, reasons, strict=True):
        if not column.used:
            names[reason.partition(": ")[0]].append(column.name)
    return dict(names)


def redact_cells(texts: Iterable[str], names: Iterable[object]) -> list[str]:
    """Return notes without what they quote from rows: any quotation that is not one of `names`.

    >>> redact_cells(["Column 'pay': 'lots' at line 3 isn't a number."], ["pay"])
    ["Column 'pay': “…” at line 3 isn't a number."]
    """
    known = {form(name) for name in map(str, names) for form in (repr, quote)}
    return [_QUOTED.sub(lambda m: m[0] if m[0] in known else "“…”", text) for text in texts]
