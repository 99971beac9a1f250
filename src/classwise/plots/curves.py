"""ROC, precision-recall and calibration curves, and the metrics against the threshold."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from classwise.errors import InputError
from classwise.metrics.confidence import wilson
from classwise.metrics.curves import ThresholdCounts, threshold_counts
from classwise.metrics.labels import require_probabilities
from classwise.plots import style
from classwise.plots.inputs import NamedOutcome, outcome_of

_MAX_NAMED = 4
_MAX_CURVES, _MAX_POINTS = 100, 150
_BINS, _MIN_BIN_ROWS = 10, 5
_RARE = 0.3


def roc(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the ROC curve of the positive class, or of each class against the rest.

    Parameters
    ----------
    model : Run, Model or classifier
        A run, whose held-out predictions are drawn; a classwise model; or any fitted scikit-learn
        classifier.
    X : table or array-like of shape (n_samples, n_features), default=None
        The rows to score. For a classwise model, a table that includes the target column. A run
        needs none.
    y : array-like of shape (n_samples,), default=None
        The true labels, for a scikit-learn classifier only.
    positive : label, default=None
        The positive one of two classes. None means the model's own, or for a scikit-learn
        classifier the one that reads as 1, true or yes, or else the rarer one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.roc(cw.GaussianNB().fit(X, y), X, y)
    """
    ax = _draw_curves(outcome_of(model, X, y, positive), style.prepare(ax), "roc")
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.7, linestyle=":")
    return _unit_square(ax, "False positive rate", "Recall")


def precision_recall(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw precision against recall, for the positive class or for each class.

    Parameters
    ----------
    model : Run, Model or classifier
        A run, whose held-out predictions are drawn; a classwise model; or any fitted scikit-learn
        classifier.
    X : table or array-like of shape (n_samples, n_features), default=None
        The rows to score. For a classwise model, a table that includes the target column. A run
        needs none.
    y : array-like of shape (n_samples,), default=None
        The true labels, for a scikit-learn classifier only.
    positive : label, default=None
        The positive one of two classes. None means the model's own, or for a scikit-learn
        classifier the one that reads as 1, true or yes, or else the rarer one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.precision_recall(cw.GaussianNB().fit(X, y), X, y)
    """
    ax = _draw_curves(outcome_of(model, X, y, positive), style.prepare(ax), "precision")
    return _unit_square(ax, "Recall", "Precision")


def calibration(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw a reliability diagram: observed frequency against predicted probability, in ten bins.

    Each bin has its 95% Wilson interval. With many classes, the most probable one is scored.
    For a rare class, the bins and the axes span only the probabilities that it gets.

    Parameters
    ----------
    model : Run, Model or classifier
        A run, whose held-out predictions are drawn; a classwise model; or any fitted scikit-learn
        classifier.
    X : table or array-like of shape (n_samples, n_features), default=None
        The rows to score. For a classwise model, a table that includes the target column. A run
        needs none.
    y : array-like of shape (n_samples,), default=None
        The true labels, for a scikit-learn classifier only.
    positive : label, default=None
        The positive one of two classes. None means the model's own, or for a scikit-learn
        classifier the one that reads as 1, true or yes, or else the rarer one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]] * 5, ["no", "no", "yes", "yes"] * 5
    >>> ax = cw.plots.calibration(cw.GaussianNB().fit(X, y), X, y)
    """
    named = outcome_of(model, X, y, positive)
    predicted, observed, sizes = reliability(named)
    ax = style.prepare(ax)
    ax.plot(predicted, observed, color=style.BLUE, marker="o", markersize=4)
    ends = [wilson(share, 1 / size) for share, size in zip(observed, sizes, strict=True)]
    ax.vlines(predicted, *np.reshape(ends, (-1, 2)).T, color=style.BLUE, linewidth=0.8)
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.7, linestyle=":")
    if (index := named.outcome.positive) is not None:
        subject = style.shorten(named.names[index], 20)
    else:
        subject = "a label" if named.outcome.multilabel else "the likeliest class"
    labels = f"Probability of {subject}", "Observed frequency"
    if 0 < (top := np.max([0, *predicted, *np.ravel(ends)])) < _RARE:
        ax.set(xlim=(-0.02 * top, 1.05 * top), ylim=(-0.02 * top, 1.05 * top))
        ax.locator_params(nbins=4)
        return style.set_labels(ax, *labels)
    return _unit_square(ax, *labels)


def threshold(
    model: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw precision, recall and specificity against the decision threshold, for two classes.

    Parameters
    ----------
    model : Run, Model or classifier
        A run, whose held-out predictions are drawn; a classwise model; or any fitted scikit-learn
        classifier.
    X : table or array-like of shape (n_samples, n_features), default=None
        The rows to score. For a classwise model, a table that includes the target column. A run
        needs none.
    y : array-like of shape (n_samples,), default=None
        The true labels, for a scikit-learn classifier only.
    positive : label, default=None
        The positive one of two classes. None means the model's own, or for a scikit-learn
        classifier the one that reads as 1, true or yes, or else the rarer one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.threshold(cw.GaussianNB().fit(X, y), X, y)
    """
    named = outcome_of(model, X, y, positive)
    if (index := named.outcome.positive) is None:
        raise InputError("A threshold needs two classes. Try cw.plots.precision_recall.")
    truth, scores, weights = named.one_vs_rest()
    counts, ax = threshold_counts(truth[:, index], scores[:, index], weights), style.prepare(ax)
    rates = counts.precision, counts.recall, 1 - counts.false_positive_rate
    lines = [ax.plot(counts.thresholds, r, **style.line_style(i))[0] for i, r in enumerate(rates)]
    style.add_legend(ax, lines, ["Precision", "Recall", "Specificity"])
    return style.set_labels(ax, f"Threshold for {style.shorten(named.names[index])}")


def reliability(named: NamedOutcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean probability, the observed frequency and the size of each usable bin."""
    outcome = named.outcome
    require_probabilities(outcome)
    truth, scores, weights = named.one_vs_rest()
    if outcome.positive is not None:
        truth, scores = truth[:, [outcome.positive]], scores[:, [outcome.positive]]
    elif not outcome.multilabel:
        parts = zip(outcome.offsets, np.split(scores, outcome.offsets[1:], axis=1), strict=True)
        best = np.column_stack([start + part.argmax(axis=1) for start, part in parts])
        truth, scores = np.take_along_axis(truth, best, 1), np.take_along_axis(scores, best, 1)
    top = np.quantile(scores, 0.99)
    span = top if 0 < top < _RARE else 1  # Or a rare class would have nearly all rows in one bin.
    bins = np.minimum(scores.ravel() / span * _BINS, _BINS - 1).astype(int)
    weights = np.repeat(weights, scores.shape[1])
    sizes, total, predicted, observed = (
        np.bincount(bins, values, _BINS)
        for values in (weights > 0, weights, weights * scores.ravel(), weights * truth.ravel())
    )
    used = sizes >= _MIN_BIN_ROWS
    return predicted[used] / total[used], observed[used] / total[used], sizes[used]


def _draw_curves(named: NamedOutcome, ax: Axes, kind: str) -> Axes:
    truth, scores, weights = named.one_vs_rest()
    sizes, positive = weights @ truth, named.outcome.positive
    shown = np.argsort(-sizes, kind="stable")[:_MAX_CURVES] if positive is None else [positive]
    shown = sorted(k for k in shown if sizes[k] > 0)
    curves = [_points(threshold_counts(truth[:, k], scores[:, k], weights), kind) for k in shown]
    if len(curves) > _MAX_NAMED:
        each = ax.add_collection(LineCollection(curves, colors=style.PALE, linewidths=0.7))
        pooled = threshold_counts(truth.ravel(), scores.ravel(), np.repeat(weights, truth.shape[1]))
        together = ax.plot(*_points(pooled, kind).T, color=style.BLUE)[0]
        kind_of_name = "label" if named.outcome.multilabel else "class"
        style.add_legend(ax, [together, each], ["Micro average", f"Each {kind_of_name}"])
    elif curves:
        lines = [ax.plot(*curve.T, **style.line_style(i))[0] for i, curve in enumerate(curves)]
        prefix = "" if positive is None else "Positive class: "
        style.add_legend(ax, lines, [f"{prefix}{named.names[k]}" for k in shown])
    return ax


def _points(counts: ThresholdCounts, kind: str) -> np.ndarray:
    """Return a curve's points, thinned to even steps along its length."""
    if kind == "roc":
        points = np.vstack([[0, 0], np.column_stack([counts.false_positive_rate, counts.recall])])
    else:
        points = np.column_stack([counts.recall, counts.precision])
        points = np.vstack([[0, points[0, 1]], points])
    length = np.r_[0, np.nansum(np.abs(np.diff(points, axis=0)), axis=1).cumsum()]
    return points[np.unique(length.searchsorted(np.linspace(0, length[-1], _MAX_POINTS)))]


def _unit_square(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    return style.set_labels(ax, x, y)
