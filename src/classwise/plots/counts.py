"""Figures of counts: the confusion matrix, the classes' sizes, and drift."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from classwise.errors import InputError
from classwise.metrics.evaluation import count_confusions
from classwise.metrics.statistics import OutcomeStatistics, ratio
from classwise.model.drift import Drift
from classwise.plots.inputs import model_of, outcome_of
from classwise.plots.style import (
    BLUE,
    ORANGE,
    bars,
    compact,
    label,
    literal,
    name_rows,
    prepare,
    room,
    short,
)

MAX_ANNOTATED_CLASSES, MAX_ROWS = 10, 20
_MOST_PIXELS = 300


def confusion(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix, shaded by each row's shares.

    Multi-label data has a row for each of the commonest labels: found, missed and false alarms.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.confusion(cw.GaussianNB().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.texts]
    ['2', '0', '0', '2']
    """
    answers, ax = outcome_of(model, X, y), prepare(ax)
    counts, names = count_confusions(answers.outcome, answers.names).counts, answers.names
    if answers.outcome.multilabel:
        shown = _largest(counts[:, 1].sum(axis=1), MAX_ROWS)
        cells = counts[shown][:, [1, 1, 0], [1, 0, 1]]
        _draw_matrix(ax, cells, [names[k] for k in shown], ["Found", "Missed", "Extra"])
        return ax
    shown = np.sort(_largest(counts.sum(axis=1), _MOST_PIXELS))
    names = tuple(names[k] for k in shown)
    _draw_matrix(ax, counts[np.ix_(shown, shown)], names, names)
    return label(ax, "Predicted", "Actual")


def class_balance(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the size of each class among the scored rows, largest first.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> ax = cw.plots.class_balance(cw.GaussianNB().fit(X, y), X, y)
    """
    answers = outcome_of(model, X, y)
    sizes = OutcomeStatistics(answers.outcome).class_counts.actual[:, 0]
    return draw_sizes(prepare(ax), dict(zip(answers.names, sizes, strict=True)))


def drift(model: Any, rows: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how far each column of new rows has moved from a classwise model's training rows.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> model = cw.train(rows, target="size", models="logistic").model
    >>> ax = cw.plots.drift(model, {"length": [30, 31, 32]})
    """
    if not (ours := model_of(model)):
        raise InputError(f"Drift needs a classwise run or model, not a {type(model).__name__}.")
    return draw_drift(prepare(ax), [Drift(*row) for row in ours.drift(rows).rows()[:MAX_ROWS]])


def draw_drift(ax: Axes, found: Sequence[Drift]) -> Axes:
    """Draw each column's stability index, hatched where it has drifted."""
    psi = [one.psi for one in found]
    bars(ax, [one.column for one in found], psi)
    for bar, one in zip(ax.containers[-1], found, strict=True):
        if one.drifted:
            bar.set(facecolor=ORANGE, hatch="//", edgecolor="white")
    ax.set_xlim(0, max([0.25, *psi]) * 1.05)
    return label(ax, "Stability index (PSI)")


def draw_sizes(ax: Axes, sizes: dict[Any, Any]) -> Axes:
    """Draw a bar for each class, or for very many the outline of their sizes."""
    names = sorted(sizes, key=lambda name: -sizes[name])
    values = [sizes[name] for name in names]
    if len(names) > MAX_ROWS:
        ax.stairs(values, np.arange(len(names) + 1) + 0.5, fill=True, color=BLUE)
        return label(ax, "From the largest to the smallest", "Rows")
    bars(ax, names, values)
    ax.xaxis.set_major_formatter(compact)
    return label(ax, "Rows")


def _largest(sizes: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-sizes, kind="stable")[:most]


def _draw_matrix(ax: Axes, counts: np.ndarray, rows: Any, columns: Any) -> None:
    shares = np.nan_to_num(ratio(counts, counts.sum(axis=1, keepdims=True)))
    # The square root keeps small shares of mistakes visible beside the diagonal.
    ax.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if len(rows) > MAX_ROWS:
        ax.set(xticks=[], yticks=[])
        return
    texts = [short(name, 14) for name in columns]
    upright = len(texts) * (max(map(len, texts)) + 1) > room(ax) - 10
    ax.set_xticks(range(len(texts)), texts, rotation=90 * upright, **literal(*texts))
    name_rows(ax, rows, 14 if len(columns) > 3 else 18)
    if len(columns) <= MAX_ANNOTATED_CLASSES:
        size = "medium" if len(columns) <= 4 else "small" if len(columns) <= 7 else "x-small"
        for (i, j), count in np.ndenumerate(counts):
            ink = "white" if shares[i, j] > 0.4 else "black"
            text = _count(count, 4 if len(columns) <= 7 else 3, len(columns) <= 3)
            ax.text(j, i, text, ha="center", va="center", color=ink, size=size, in_layout=False)


def _count(count: float, digits: int, roomy: bool) -> str:
    if roomy or count < 10**digits:
        return f"{count:,.0f}" if roomy else f"{count:.0f}"
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.1f}M"
