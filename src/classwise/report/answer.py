"""The opening of a page: how good the model is, in plain words, and what to watch out for."""

import re
from collections.abc import Iterable

from classwise.families import in_words
from classwise.features.target import Target
from classwise.metrics.catalog import find_metric
from classwise.metrics.evaluation import Evaluation, format_cell
from classwise.metrics.resampling import Interval
from classwise.readers.raw import quote
from classwise.report.page import Tile

_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")


def percent(share: float) -> str:
    """Return a share with enough digits that almost all never reads as all.

    >>> percent(0.8123), percent(0.9996), percent(1.0), percent(0.004)
    ('81%', '99.96%', '100%', '0.4%')
    """
    if share != share:
        return "undefined"
    edge = min(share, 1 - share)
    digits = 0 if edge <= 0 or edge >= 0.045 else 1 if edge >= 0.001 else 2 if edge >= 1e-4 else 4
    return f"{share:z.{digits}%}"


def span(interval: Interval) -> str:
    """Return an interval's ends."""
    ends = format_cell(interval.low), format_cell(interval.high)
    return "" if "undefined" in ends else " to ".join(ends)


def verdict(
    family: str, target: Target, found: Evaluation, baseline: Evaluation, rows: str
) -> tuple[str, str]:
    """Return the headline, and a sentence on its interval and the baseline."""
    name = next(iter(found.metrics))
    score, plain = found.metrics[name], baseline.metrics[name].value
    model = in_words(family)[0].upper() + in_words(family)[1:]
    if target.multilabel:
        precision, recall = (found.metrics[f"{n}_micro"].value for n in ("precision", "recall"))
        right = f", and {percent(precision)} of those it gives are right" * (recall > 0)
        return (
            f"{model} finds {percent(recall)} of the labels on {rows}{right}.",
            f"Together that is an F1 score of {score.value:.3f} (95% interval: {span(score)}). "
            f"The baseline, which ignores every column, scores {format_cell(plain)}.",
        )
    what, guess = "every target", "The baseline, which ignores every column,"
    if target.form == "single":
        what = f"“{target.columns[0]}”"
        usual = baseline.confusion.labels[int(baseline.confusion.counts.sum(axis=0).argmax())]
        guess = f"The baseline, which always answers “{usual}”,"
    return (
        f"{model} gets {what} right for {percent(score.value)} of {rows}.",
        f"The true figure is likely between {percent(score.low)} and {percent(score.high)} "
        f"(a 95% interval). {guess} is right for {percent(plain)}.",
    )


def tiles(found: Evaluation, baseline: Evaluation, metric: str) -> list[Tile]:
    """Return four figures, among them the one that the model was chosen by."""
    wanted = [next(iter(found.metrics)), metric, "cost", "balanced_accuracy", "roc_auc", "f1_macro"]
    names = [name for name in dict.fromkeys([*wanted, "log_loss"]) if name in found.metrics]
    return [
        Tile(
            find_metric(name).label,
            format_cell(found.metrics[name].value),
            span(found.metrics[name]),
            format_cell(baseline.metrics[name].value),
        )
        for name in names[:4]
    ]


def without_cells(texts: Iterable[str], names: Iterable[object]) -> list[str]:
    """Return notes without what they quote from rows: any quotation that is not one of `names`.

    >>> without_cells(["Column 'pay': 'lots' at line 3 isn't a number."], ["pay"])
    ["Column 'pay': “…” at line 3 isn't a number."]
    """
    known = {form(name) for name in map(str, names) for form in (repr, quote)}
    return [_QUOTED.sub(lambda m: m[0] if m[0] in known else "“…”", text) for text in texts]
