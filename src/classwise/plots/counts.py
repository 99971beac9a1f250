"""Figures of counts: the confusion matrix, the classes' sizes, and drift."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from classwise.errors import InputError
from classwise.metrics.evaluation import count_confusions
from classwise.metrics.statistics import OutcomeStatistics, ratio
from classwise.model.drift import Drift
from classwise.plots import style
from classwise.plots.inputs import model_of, outcome_of
from classwise.plots.ticks import Numbers, set_x_format

MAX_ANNOTATED_CLASSES, MAX_ROWS = 10, 20
_MAX_PIXELS = 300
_FONT_SIZES = (4, "medium"), (7, "small"), (MAX_ANNOTATED_CLASSES, "x-small")  # By class count.


def confusion(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix, shaded by the fractions of each true class.

    Multi-label data has a row for each of the commonest labels: true positives ("Found"),
    false negatives ("Missed") and false positives ("Extra").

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
    >>> ax = cw.plots.confusion(cw.GaussianNB().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.texts]
    ['2', '0', '0', '2']
    """
    named, ax = outcome_of(model, X, y), style.prepare(ax)
    counts, names = count_confusions(named.outcome, named.names).counts, named.names
    if named.outcome.multilabel:
        shown = _largest(counts[:, 1].sum(axis=1), MAX_ROWS)
        cells = counts[shown][:, [1, 1, 0], [1, 0, 1]]
        _draw_matrix(ax, cells, [names[k] for k in shown], ["Found", "Missed", "Extra"])
        return ax
    shown = np.sort(_largest(counts.sum(axis=1), _MAX_PIXELS))
    names = tuple(names[k] for k in shown)
    _draw_matrix(ax, counts[np.ix_(shown, shown)], names, names)
    return style.set_labels(ax, "Predicted", "Actual")


def class_balance(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the size of each class among the scored rows, largest first.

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
    >>> ax = cw.plots.class_balance(cw.GaussianNB().fit(X, y), X, y)
    """
    named = outcome_of(model, X, y)
    sizes = OutcomeStatistics(named.outcome).class_counts.actual[:, 0]
    return draw_sizes(style.prepare(ax), dict(zip(named.names, sizes, strict=True)))


def drift(model: Any, rows: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each column's population stability index between the training rows and new ones.

    Parameters
    ----------
    model : Run or Model
        A classwise run or model.
    rows : path or table
        The new rows, in any form that `Model.predict` takes. They need no labels.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> model = cw.train(rows, target="size", models="logistic").model
    >>> ax = cw.plots.drift(model, {"length": [30, 31, 32]})
    """
    if not (classwise_model := model_of(model)):
        raise InputError(f"Drift needs a classwise run or model, not a {type(model).__name__}.")
    drifts = [Drift(*row) for row in classwise_model.drift(rows).rows()[:MAX_ROWS]]
    return draw_drift(style.prepare(ax), drifts)


def draw_drift(ax: Axes, drifts: Sequence[Drift]) -> Axes:
    """Draw each column's stability index, hatched where it has drifted."""
    psi = [one.psi for one in drifts]
    style.draw_bars(ax, [one.column for one in drifts], psi)
    for bar, one in zip(ax.containers[-1], drifts, strict=True):
        if one.drifted:
            bar.set(facecolor=style.ORANGE, hatch="//", edgecolor="white")
    ax.set_xlim(0, max([0.25, *psi]) * 1.05)
    return style.set_labels(ax, "Stability index (PSI)")


def draw_sizes(ax: Axes, sizes: dict[Any, Any]) -> Axes:
    """Draw a bar for each class, or for very many the outline of their sizes."""
    names = sorted(sizes, key=lambda name: -sizes[name])
    values = [sizes[name] for name in names]
    if len(names) > MAX_ROWS:
        ax.stairs(values, np.arange(len(names) + 1) + 0.5, fill=True, color=style.BLUE)
        return style.set_labels(ax, "From the largest to the smallest", "Rows")
    style.draw_bars(ax, names, values)
    set_x_format(ax, Numbers())
    return style.set_labels(ax, "Rows")


def _largest(sizes: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-sizes, kind="stable")[:most]


def _draw_matrix(ax: Axes, counts: np.ndarray, rows: Any, columns: Any) -> None:
    fractions = np.nan_to_num(ratio(counts, counts.sum(axis=1, keepdims=True)))
    # The square root keeps small fractions of mistakes visible beside the diagonal.
    ax.imshow(fractions**0.5, style.SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if len(rows) > MAX_ROWS:
        ax.set(xticks=[], yticks=[])
        return
    texts = [style.shorten(name, 14) for name in columns]
    is_crowded = len(texts) * (max(map(len, texts)) + 1) > style.width_in_characters(ax) - 10
    angle = 90 if is_crowded else 0
    ax.set_xticks(range(len(texts)), texts, rotation=angle, **style.literal_text(*texts))
    style.label_rows(ax, rows, 14 if len(columns) > 3 else 18)
    if len(columns) > MAX_ANNOTATED_CLASSES:
        ax.tick_params(labelsize="small" if len(columns) <= 15 else "x-small")
    else:
        size = next(size for most, size in _FONT_SIZES if len(columns) <= most)
        for (i, j), count in np.ndenumerate(counts):
            colour = style.ON_SHADE if fractions[i, j] > 0.65 else "black"
            text = _format_count(count, len(columns))
            ax.text(j, i, text, ha="center", va="center", color=colour, size=size, in_layout=False)


def _format_count(count: float, n_columns: int) -> str:
    if n_columns <= 3:
        return f"{count:,.0f}"
    if count < (10_000 if n_columns <= 7 else 1_000):
        return f"{count:.0f}"
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.1f}M"
