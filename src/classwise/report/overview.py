"""The overview at the top of a page: how good the model is, in plain words, and its warnings."""

import re
from collections.abc import Callable, Iterable
from math import isnan

from classwise.families import in_words
from classwise.messages import quote
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import Evaluation, format_cell
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.report.cells import metric_rows, span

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
        sought = f"the cases of “{found.positive}” in {rows}"
        return _recall_verdict(model, sought, "", found, baseline)
    name = next(iter(scores))
    return (
        f"{model} gets {what} right for {percent(scores[name].value)} of {rows}.",
        f"{_interval_sentence(scores[name], percent)} {baseline_phrase} is right for "
        f"{percent(baseline.metrics[name].value)}.",
    )


def _interval_sentence(score: Interval, to_text: Callable[[float], str]) -> str:
    ends = f"{to_text(score.low)} and {to_text(score.high)}"
    return f"The true figure is likely between {ends} (a 95% interval)."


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


def tiles(found: Evaluation, baseline: Evaluation, metric: str) -> list[tuple[str, ...]]:
    """Return four metrics, among them the one that the model was chosen by."""
    wanted = [next(iter(found.metrics)), metric, "cost", "balanced_accuracy", "roc_auc", "f1_macro"]
    names = [name for name in dict.fromkeys([*wanted, "log_loss"]) if name in found.metrics]
    rows = dict(zip(found.metrics, metric_rows(found, baseline), strict=True))
    return [rows[name] for name in names[:4]]


def redact_cells(texts: Iterable[str], names: Iterable[object]) -> list[str]:
    """Return notes without what they quote from rows: any quotation that is not one of `names`.

    >>> redact_cells(["Column 'pay': 'lots' at line 3 isn't a number."], ["pay"])
    ["Column 'pay': “…” at line 3 isn't a number."]
    """
    known = {form(name) for name in map(str, names) for form in (repr, quote)}
    return [_QUOTED.sub(lambda m: m[0] if m[0] in known else "“…”", text) for text in texts]
