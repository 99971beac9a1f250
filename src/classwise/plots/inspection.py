"""Figures of what a model goes by: columns, their effects, a small tree, odds and words."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from classwise.errors import InputError
from classwise.explain.partial_dependence import PartialDependence, partial_dependence
from classwise.explain.rules import Node
from classwise.messages import suggest
from classwise.model.trained import Trained
from classwise.plots import style
from classwise.plots.inputs import is_run, model_of, require_classifier, require_run
from classwise.plots.style import bars, label, legend, literal, name_rows, prepare, short

MAX_BARS, _MOST_CLASSES = 12, 4
_BESIDE: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": "small"}


def importance(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw how much worse the model does when each column is shuffled.

    A run shows the rise in held-out log loss with its 95% interval. A classifier shows the fall in
    its `score` on the rows given, with the range of ten shuffles.

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = cw.plots.importance(cw.GaussianNB().fit(X, y), X, y)
    >>> ax.get_yticklabels()[0].get_text()[:5]
    'petal'
    """
    if is_run(model):
        return draw_importance(prepare(ax), model.importance().rows())
    from sklearn.inspection import permutation_importance  # Slow to load, and not for reports.

    require_classifier(model, X, y)
    falls = permutation_importance(model, X, y, n_repeats=10, random_state=0).importances
    names = getattr(X, "columns", [f"column {j}" for j in range(len(falls))])
    rows = zip(names, falls.mean(axis=1), falls.min(axis=1), falls.max(axis=1), strict=True)
    ax = draw_importance(prepare(ax), sorted(rows, key=lambda row: -row[1]))
    return label(ax, "Fall in score")


def effect(model: Any, column: str | int, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the mean probabilities as one column varies. A scikit-learn classifier needs rows `X`.

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = cw.plots.effect(cw.GaussianNB().fit(X, y), "petal width (cm)", X)
    """
    if ours := model_of(model):
        if not (curves := partial_dependence(ours.trained, [str(column)], seconds=2.0)):
            raise InputError(f"{column!r} has no curve. Name a number, a date or a category.")
        return draw_effect(prepare(ax), curves[0], classes_to_draw(curves[0], ours.trained))
    if X is None:
        raise InputError("Give the rows after the column: effect(model, column, X).")
    from sklearn import inspection

    found = inspection.partial_dependence(model, X, [column], method="brute", grid_resolution=30)
    values, means = found.grid_values[0], found.average.T
    kind = "number" if values.dtype.kind in "iuf" else "category"
    curve = PartialDependence(str(column), kind, tuple(values), means)
    return draw_effect(prepare(ax), curve, dict(enumerate(model.classes_[-means.shape[1] :])))


def tree(run: Any, leaves: int = 8, *, ax: Axes | None = None) -> Axes:
    """Draw a small tree of a run's data, a line for each branch, with its held-out accuracy.

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> run = cw.train(load_iris(as_frame=True).frame, target="target", models="logistic")
    >>> ax = cw.plots.tree(run, leaves=3)
    """
    require_run(run)
    if (small := run.small_tree(leaves)) is None:
        raise InputError("A tree needs one target, and columns of numbers, dates or categories.")
    ax, branches, last_at = prepare(ax), list(_walk(small.root)), dict[int, int]()
    for row, (depth, node) in enumerate(branches):
        text, best = short(node.condition or "All rows", 44), int(np.argmax(node.probabilities))
        if not node.children:
            text += f" → {short(small.classes[best])} ({node.probabilities[best]:.0%})"
        if depth:
            ax.plot([depth - 1, depth - 1, depth], [last_at[depth - 1], row, row], color=style.PALE)
        ax.scatter(depth, row, s=15 + 120 * node.share, zorder=3, **style.point(best))
        ax.annotate(text, (depth, row), (9, 0), **_BESIDE, **literal(text))
        last_at[depth] = row
    ax.set(xlim=(-0.5, max(last_at) + 14), ylim=(len(branches) - 0.5, -0.5))
    ax.set_axis_off()
    ax.set_title(f"Held-out accuracy {small.accuracy:.1%}", loc="left", size="medium")
    return ax


def odds_ratios(run: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the strongest odds ratios of a logistic regression of a run's data.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> ax = cw.plots.odds_ratios(cw.train(rows, target="size", models="logistic"))
    """
    require_run(run)
    found, ax = run.odds_ratios().head(MAX_BARS), prepare(ax)
    ax.barh(range(found.height), found["ratio"].to_numpy() - 1, 0.65, 1, color=style.BLUE)
    ax.axvline(1, color="black", linewidth=0.8)
    style.log_x(ax)
    outcomes = set(found["outcome"])
    form = "{column}, {change}" + " ({outcome})" * (len(outcomes) > 1)
    names = [form.format(**row) for row in found.rows(named=True)]
    name_rows(ax, names, 56)
    subject = short(outcomes.pop()) if len(outcomes) == 1 else "the class"
    return label(ax, f"Multiplies the odds of {subject} by")


def top_words(run: Any, outcome: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the words that speak most for one class or label.

    Examples
    --------
    >>> import classwise as cw
    >>> texts = [f"{word} is what I say {n} times" for n in range(15) for word in ("good", "bad")]
    >>> rows = {"review": texts, "liked": ["yes", "no"] * 15}
    >>> run = cw.train(rows, target="liked", kind={"review": "text"}, models="bayes")
    >>> ax = cw.plots.top_words(run, "yes")
    """
    require_run(run)
    found = run.top_words(MAX_BARS)
    if str(outcome) not in (known := found["outcome"].to_list()):
        remedy = suggest(str(outcome), known) if known else "The run has no text column."
        raise InputError(f"There are no words for {outcome!r}. {remedy}")
    row, ax = found.filter(pl.col("outcome") == str(outcome)).row(0, named=True), prepare(ax)
    bars(ax, row["words"], row["weights"])
    return label(ax, f"Weight for {short(outcome)}")


def draw_importance(ax: Axes, rows: Sequence[Sequence[Any]]) -> Axes:
    """Draw the first rows, each a column with its importance and the ends of its interval."""
    rows = rows[:MAX_BARS]
    bars(ax, [row[0] for row in rows], [row[1] for row in rows], [row[2:] for row in rows])
    return label(ax, "Rise in log loss")


def classes_to_draw(curve: PartialDependence, trained: Trained) -> dict[int, Any]:
    """Return the curve's columns to show, and their names: the positive class, or the liveliest."""
    target, names = trained.target, trained.target.class_names
    if target.positive is not None:
        return {target.positive: names[target.positive]}
    columns = np.arange(len(names)) * (1 + target.multilabel) + target.multilabel
    moves = np.ptp(curve.probabilities[:, columns], axis=0)
    return {int(columns[k]): names[k] for k in np.argsort(-moves, kind="stable")[:_MOST_CLASSES]}


def draw_effect(ax: Axes, curve: PartialDependence, shown: dict[int, Any]) -> Axes:
    """Draw some columns of a curve's probabilities: lines, or for a category points."""
    handles, is_category = [], curve.kind == "category"
    subject = f"Probability of {short(shown[min(shown)], 14)}" if len(shown) == 1 else "Probability"
    # While there are colours enough, a class keeps its own from one figure to the next.
    own_colours = 1 < len(shown) <= curve.probabilities.shape[1] <= len(style.COLOURS)
    for place, k in enumerate(sorted(shown)):
        proba, look = curve.probabilities[:, k], k if own_colours else place
        if is_category:
            handles += ax.plot(proba, range(len(proba)), linestyle="", **style.point(look))
        else:
            marker = "o" if len(proba) < 8 else ""
            handles += ax.plot(curve.values, proba, marker=marker, **style.line(look))
    if len(shown) > 1:
        legend(ax, handles, [shown[k] for k in sorted(shown)])
    if is_category:
        name_rows(ax, curve.values, 16)
        ax.set(xlim=(-0.03, 1.03), xticks=(0, 0.5, 1))
        ax.grid(axis="y", color=style.PALE, linewidth=0.5)
        return label(ax, subject)
    ax.set(ylim=(-0.03, 1.03), yticks=(0, 0.5, 1))
    _scale_values(ax, curve)
    return label(ax, short(curve.column, 36), subject)


def _scale_values(ax: Axes, curve: PartialDependence) -> None:
    if curve.kind == "date":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return
    ax.locator_params(axis="x", nbins=4)
    if len(curve.values) <= 2:
        ax.set_xticks(curve.values)
    ax.xaxis.set_major_formatter(style.compact)


def _walk(node: Node, depth: int = 0) -> Iterator[tuple[int, Node]]:
    yield depth, node
    for child in node.children:
        yield from _walk(child, depth + 1)
