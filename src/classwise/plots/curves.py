"""Curves of a model's mistakes: ROC, precision against recall, calibration, and the cut-off."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from classwise.errors import InputError
from classwise.metrics.curves import ThresholdCounts, threshold_counts
from classwise.metrics.labels import require_probabilities
from classwise.metrics.resampling import wilson
from classwise.plots.inputs import NamedOutcome, outcome_of
from classwise.plots.style import BLUE, GREY, PALE, label, legend, line, prepare, short

_MOST_NAMED = 4
_MOST_CURVES, _MOST_POINTS = 100, 150
_BINS, _FEWEST_IN_A_BIN = 10, 5


def roc(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the ROC curve of the positive class, or of each class against the rest.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.roc(cw.GaussianNB().fit(X, y), X, y)
    """
    answers, ax = outcome_of(model, X, y, positive), prepare(ax)
    _draw_curves(ax, answers, "roc")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    return _square(ax, "False positive rate", "Recall")


def precision_recall(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw precision against recall, for the positive class or for each class.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.precision_recall(cw.GaussianNB().fit(X, y), X, y)
    """
    answers, ax = outcome_of(model, X, y, positive), prepare(ax)
    _draw_curves(ax, answers, "precision")
    return _square(ax, "Recall", "Precision")


def calibration(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how often an answer is true against the probability that it was given.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]] * 5, ["no", "no", "yes", "yes"] * 5
    >>> ax = cw.plots.calibration(cw.GaussianNB().fit(X, y), X, y)
    """
    answers = outcome_of(model, X, y, positive)
    said, seen, sizes = reliability(answers)
    ax = prepare(ax)
    ax.plot(said, seen, color=BLUE, marker="o", markersize=4)
    ends = [wilson(share, 1 / size) for share, size in zip(seen, sizes, strict=True)]
    ax.vlines(said, *np.reshape(ends, (-1, 2)).T, color=BLUE, linewidth=0.8)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    if (index := answers.outcome.positive) is not None:
        subject = short(answers.names[index], 20)
    else:
        subject = "a label" if answers.outcome.multilabel else "the likeliest class"
    return _square(ax, f"Probability given to {subject}", "Share that came true")


def threshold(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw precision, recall and specificity against the cut-off, for two classes.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.threshold(cw.GaussianNB().fit(X, y), X, y)
    """
    answers = outcome_of(model, X, y, positive)
    if (index := answers.outcome.positive) is None:
        raise InputError("A threshold needs two classes. Try cw.plots.precision_recall.")
    has, scores, weights = answers.sides()
    found, ax = threshold_counts(has[:, index], scores[:, index], weights), prepare(ax)
    rates = found.precision, found.recall, 1 - found.false_positive_rate
    lines = [ax.plot(found.thresholds, rate, **line(i))[0] for i, rate in enumerate(rates)]
    legend(ax, lines, ["Precision", "Recall", "Specificity"])
    return label(ax, f"Cut-off for {short(answers.names[index])}")


def reliability(answers: NamedOutcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean probability, the share that was true and the size of each tenth in use."""
    outcome = answers.outcome
    require_probabilities(outcome)
    has, scores, weights = answers.sides()
    if outcome.positive is not None:
        has, scores = has[:, [outcome.positive]], scores[:, [outcome.positive]]
    elif not outcome.multilabel:
        parts = zip(outcome.offsets, np.split(scores, outcome.offsets[1:], axis=1), strict=True)
        best = np.column_stack([start + part.argmax(axis=1) for start, part in parts])
        has, scores = np.take_along_axis(has, best, 1), np.take_along_axis(scores, best, 1)
    bins = np.minimum(scores.ravel() * _BINS, _BINS - 1).astype(int)
    weights = np.repeat(weights, scores.shape[1])
    sizes, total, said, seen = (
        np.bincount(bins, values, _BINS)
        for values in (weights > 0, weights, weights * scores.ravel(), weights * has.ravel())
    )
    used = sizes >= _FEWEST_IN_A_BIN
    return said[used] / total[used], seen[used] / total[used], sizes[used]


def _draw_curves(ax: Axes, answers: NamedOutcome, kind: str) -> None:
    has, scores, weights = answers.sides()
    sizes, positive = weights @ has, answers.outcome.positive
    shown = np.argsort(-sizes, kind="stable")[:_MOST_CURVES] if positive is None else [positive]
    shown = sorted(k for k in shown if sizes[k] > 0)
    curves = [_points(threshold_counts(has[:, k], scores[:, k], weights), kind) for k in shown]
    if len(curves) > _MOST_NAMED:
        each = ax.add_collection(LineCollection(curves, colors=PALE, linewidths=0.7))
        pooled = threshold_counts(has.ravel(), scores.ravel(), np.repeat(weights, has.shape[1]))
        together = ax.plot(*_points(pooled, kind).T, color=BLUE)[0]
        legend(ax, [together, each], ["All pooled", "Each alone"])
    elif curves:
        lines = [ax.plot(*curve.T, **line(i))[0] for i, curve in enumerate(curves)]
        prefix = "" if positive is None else "Positive class: "
        legend(ax, lines, [f"{prefix}{answers.names[k]}" for k in shown])


def _points(found: ThresholdCounts, kind: str) -> np.ndarray:
    """Return a curve's points, thinned to even steps along its length."""
    if kind == "roc":
        points = np.vstack([[0, 0], np.column_stack([found.false_positive_rate, found.recall])])
    else:
        points = np.column_stack([found.recall, found.precision])
        points = np.vstack([[0, points[0, 1]], points])
    length = np.r_[0, np.nansum(np.abs(np.diff(points, axis=0)), axis=1).cumsum()]
    return points[np.unique(length.searchsorted(np.linspace(0, length[-1], _MOST_POINTS)))]


def _square(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    return label(ax, x, y)
