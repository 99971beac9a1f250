"""The opening of a page: how good the model is, in plain words, and what to watch out for."""

import re
from collections.abc import Callable, Iterable
from math import isnan

from classwise.families import in_words
from classwise.messages import quote
from classwise.metrics.evaluation import Evaluation, format_cell
from classwise.metrics.resampling import Interval
from classwise.model.trained import Trained
from classwise.report.cells import metric_rows, percent, span
from classwise.report.page import Tile

_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")


def verdict(
    trained: Trained, found: Evaluation, baseline: Evaluation, rows: str
) -> tuple[str, str]:
    """Return the headline, and a sentence on its interval and the baseline.

    A model whose rule gives up accuracy for something else is headlined by that.
    """
    target, scores, model = trained.target, found.metrics, in_words(trained.family)
    model = model[0].upper() + model[1:]
    if target.multilabel:
        return _recall(model, f"the labels on {rows}", "_micro", found, baseline)
    what, guess = "every target", "The baseline, which ignores every column,"
    if target.form == "single":
        what = f"“{target.columns[0]}”"
        usual = baseline.confusion.labels[int(baseline.confusion.counts.sum(axis=0).argmax())]
        guess = f"The baseline, which always answers “{usual}”,"
    if "cost" in scores:
        return (
            f"{model} decides {what} at a mean cost of {format_cell(scores['cost'].value)} "
            f"on {rows}.",
            f"{_likely(scores['cost'], format_cell)} {guess} costs "
            f"{format_cell(baseline.metrics['cost'].value)}.",
        )
    has_cutoff = found.positive is not None and not trained.decision.is_plain
    if has_cutoff and not isnan(scores["recall"].value):
        sought = f"the cases of “{found.positive}” in {rows}"
        return _recall(model, sought, "", found, baseline)
    name = next(iter(scores))
    return (
        f"{model} gets {what} right for {percent(scores[name].value)} of {rows}.",
        f"{_likely(scores[name], percent)} {guess} is right for "
        f"{percent(baseline.metrics[name].value)}.",
    )


def _likely(score: Interval, written: Callable[[float], str]) -> str:
    ends = f"{written(score.low)} and {written(score.high)}"
    return f"The true figure is likely between {ends} (a 95% interval)."


def _recall(
    model: str, sought: str, average: str, found: Evaluation, baseline: Evaluation
) -> tuple[str, str]:
    precision, recall, f1 = (found.metrics[n + average] for n in ("precision", "recall", "f1"))
    right = f", and {percent(precision.value)} of those it gives are right" * (recall.value > 0)
    return (
        f"{model} finds {percent(recall.value)} of {sought}{right}.",
        f"Together that is an F1 score of {format_cell(f1.value)} (95% interval: "
        f"{span(f1.low, f1.high)}). The baseline, which ignores every column, scores "
        f"{format_cell(baseline.metrics['f1' + average].value)}.",
    )


def tiles(found: Evaluation, baseline: Evaluation, metric: str) -> list[Tile]:
    """Return four figures, among them the one that the model was chosen by."""
    wanted = [next(iter(found.metrics)), metric, "cost", "balanced_accuracy", "roc_auc", "f1_macro"]
    names = [name for name in dict.fromkeys([*wanted, "log_loss"]) if name in found.metrics]
    rows = dict(zip(found.metrics, metric_rows(found, baseline), strict=True))
    return [Tile(*rows[name]) for name in names[:4]]


def without_cells(texts: Iterable[str], names: Iterable[object]) -> list[str]:
    """Return notes without what they quote from rows: any quotation that is not one of `names`.

    >>> without_cells(["Column 'pay': 'lots' at line 3 isn't a number."], ["pay"])
    ["Column 'pay': “…” at line 3 isn't a number."]
    """
    known = {form(name) for name in map(str, names) for form in (repr, quote)}
    return [_QUOTED.sub(lambda m: m[0] if m[0] in known else "“…”", text) for text in texts]
