"""Model inspection: permutation importance, partial dependence, a tree, odds ratios and words."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullLocator

from classwise.columns.column import Column
from classwise.columns.special_codes import show_code
from classwise.errors import InputError
from classwise.explain.partial_dependence import PartialDependence, effect_curve
from classwise.explain.rules import Node
from classwise.messages import suggest
from classwise.model.trained import TrainedModel
from classwise.numerals import format_number, percent
from classwise.plots import style
from classwise.plots.inputs import is_run, model_of, require_classifier, require_run
from classwise.plots.ticks import Numbers, set_x_format

MAX_BARS, _MAX_CLASSES = 12, 4
_RARE, _MIN_VISIBLE = 0.3, 0.002  # Probabilities: those that get a closer view, and the least.
_LONG_TAIL = 12  # The greatest value of a curve, over its median.
_ANNOTATION: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": "small"}


def importance(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw permutation importance: how much worse the model does when each column is shuffled.

    A run shows the rise in held-out log loss with its 95% interval. A classifier shows the fall in
    its `score` on the rows given, with the range of ten shuffles.

    Parameters
    ----------
    model : Run or classifier
        A run, or a fitted scikit-learn classifier.
    X : array-like of shape (n_samples, n_features), default=None
        The rows, for a scikit-learn classifier only.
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
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = cw.plots.importance(cw.GaussianNB().fit(X, y), X, y)
    >>> ax.get_yticklabels()[0].get_text()[:5]
    'petal'
    """
    if is_run(model):
        return draw_importance(style.prepare(ax), model.importance().rows())
    from sklearn.inspection import permutation_importance  # Slow to load, and not for reports.

    require_classifier(model, X, y)
    drops = permutation_importance(model, X, y, n_repeats=10, random_state=0).importances
    names = getattr(X, "columns", [f"column {j}" for j in range(len(drops))])
    rows = zip(names, drops.mean(axis=1), drops.min(axis=1), drops.max(axis=1), strict=True)
    ax = draw_importance(style.prepare(ax), sorted(rows, key=lambda row: -row[1]))
    return style.set_labels(ax, "Fall in score")


def effect(model: Any, column: str | int, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw partial dependence: the mean probabilities as one column varies.

    Parameters
    ----------
    model : Run, Model or classifier
        A classwise run or model, or a fitted scikit-learn classifier.
    column : str or int
        The name of a column of numbers, dates or categories; or, for a scikit-learn classifier, its
        position.
    X : array-like of shape (n_samples, n_features), default=None
        The rows to average over, for a scikit-learn classifier only.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = cw.plots.effect(cw.GaussianNB().fit(X, y), "petal width (cm)", X)
    """
    if classwise_model := model_of(model):
        curve = effect_curve(classwise_model.trained, column)
        shown = classes_to_draw(curve, classwise_model.trained)
        known = classwise_model.trained.schema.columns
        own = next(one for one in known if one.name == curve.column)
        return draw_effect(style.prepare(ax), curve, shown, own)
    if X is None:
        raise InputError("Give the rows after the column: effect(model, column, X).")
    from sklearn import inspection

    found = inspection.partial_dependence(model, X, [column], method="brute", grid_resolution=30)
    values, means = found.grid_values[0], found.average.T
    kind = "number" if values.dtype.kind in "iuf" else "category"
    curve = PartialDependence(str(column), kind, tuple(values), means)
    return draw_effect(style.prepare(ax), curve, dict(enumerate(model.classes_[-means.shape[1] :])))


def tree(run: Any, leaves: int = 8, *, ax: Axes | None = None) -> Axes:
    """Draw a small tree of a run's data, a line for each branch, with its held-out accuracy.

    Parameters
    ----------
    run : Run
        The result of `classwise.train`.
    leaves : int, default=8
        The most leaves that the tree may have.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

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
    ax, branches = style.prepare(ax), list(_walk(small.root))
    last_rows: dict[int, int] = {}  # The latest row at each depth.
    for row, (depth, node) in enumerate(branches):
        text = style.shorten(node.condition or "All rows", 44)
        best = small.decide(node)
        if not node.children:
            text += f" → {style.shorten(small.classes[best])} ({percent(node.probabilities[best])})"
        if depth:
            parent = depth - 1
            ax.plot([parent, parent, depth], [last_rows[parent], row, row], color=style.PALE)
        ax.scatter(depth, row, s=15 + 120 * node.share, zorder=3, **style.point_style(best))
        ax.annotate(text, (depth, row), (9, 0), **_ANNOTATION, **style.literal_text(text))
        last_rows[depth] = row
    ax.set(xlim=(-0.5, max(last_rows) + 14), ylim=(len(branches) - 0.5, -0.5))
    ax.set_axis_off()
    ax.set_title(f"Held-out accuracy {small.accuracy:.1%}", loc="left", size="medium")
    return ax


def odds_ratios(run: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the strongest odds ratios of a logistic regression of a run's data.

    Parameters
    ----------
    run : Run
        The result of `classwise.train`.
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
    >>> ax = cw.plots.odds_ratios(cw.train(rows, target="size", models="logistic"))
    """
    require_run(run)
    found, ax = run.odds_ratios().head(MAX_BARS), style.prepare(ax)
    ax.barh(range(found.height), found["ratio"].to_numpy() - 1, 0.65, 1, color=style.BLUE)
    ax.axvline(1, color="black", linewidth=0.8)
    style.set_log_x(ax)
    ax.set_xlim(ax.get_xlim())  # An interval may run off the figure.
    ax.hlines(range(found.height), found["low"], found["high"], color="black", linewidth=0.8)
    outcomes = set(found["outcome"])
    form = "{column}, {change} ({outcome})" if len(outcomes) > 1 else "{column}, {change}"
    names = [form.format(**row) for row in found.rows(named=True)]
    style.label_rows(ax, names, 56)
    subject = style.shorten(outcomes.pop()) if len(outcomes) == 1 else "the class"
    return style.set_labels(ax, f"Multiplies the odds of {subject} by")


def top_words(run: Any, outcome: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the words with the largest coefficients for one class or label.

    Parameters
    ----------
    run : Run
        The result of `classwise.train`.
    outcome : label
        The class or label.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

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
    row, ax = found.filter(pl.col("outcome") == str(outcome)).row(0, named=True), style.prepare(ax)
    style.draw_bars(ax, row["words"], row["weights"])
    return style.set_labels(ax, f"Weight for {style.shorten(outcome)}")


def draw_importance(ax: Axes, rows: Sequence[Sequence[Any]]) -> Axes:
    """Draw the first rows, each a column with its importance and the ends of its interval."""
    rows = rows[:MAX_BARS]
    style.draw_bars(ax, [r[0] for r in rows], [r[1] for r in rows], [r[2:] for r in rows])
    return style.set_labels(ax, "Rise in log loss")


def classes_to_draw(curve: PartialDependence, trained: TrainedModel) -> dict[int, Any]:
    """Return probability columns and their names: the positive class, or those that vary most."""
    target, names = trained.target, trained.target.class_names
    if target.positive is not None:
        return {target.positive: names[target.positive]}
    columns = 2 * np.arange(len(names)) + 1 if target.multilabel else np.arange(len(names))
    moves = np.ptp(curve.probabilities[:, columns], axis=0)
    return {int(columns[k]): names[k] for k in np.argsort(-moves, kind="stable")[:_MAX_CLASSES]}


def draw_effect(
    ax: Axes,
    curve: PartialDependence,
    shown: dict[int, Any],
    column: Column | None = None,
    beside: Sequence[np.ndarray] = (),
) -> Axes:
    """Draw some classes' probabilities: lines in the `column`'s unit, or a category's points.

    The scale also suits the probabilities of the curves that are drawn `beside` it.
    """
    series = [*curve.probabilities[:, list(shown)].T, *beside]
    handles, is_category = [], curve.kind == "category"
    first = style.shorten(shown[min(shown)], 14)
    subject = f"Probability of {first}" if len(shown) == 1 else "Probability"
    # While there are colours enough, a class keeps its own from one figure to the next.
    own_colours = 1 < len(shown) <= curve.probabilities.shape[1] <= len(style.COLOURS)
    for position, k in enumerate(sorted(shown)):
        proba, index = curve.probabilities[:, k], k if own_colours else position
        if is_category:
            handles += ax.plot(proba, range(len(proba)), linestyle="", **style.point_style(index))
        else:
            marker = "o" if len(proba) < 8 else ""
            n = len(proba) - curve.n_special
            handles += ax.plot(
                curve.values[:n], proba[:n], marker=marker, **style.line_style(index)
            )
    if len(shown) > 1:
        style.add_legend(ax, handles, [shown[k] for k in sorted(shown)])
    if is_category:
        style.label_rows(ax, curve.values, 16)
        _fit_probability_axis(ax, "x", series)
        ax.grid(axis="y", color=style.PALE, linewidth=0.5)
        return style.set_labels(ax, subject)
    _fit_probability_axis(ax, "y", series)
    _format_value_axis(ax, curve, column)
    if curve.n_special:
        _draw_special_codes(ax, curve, sorted(shown), [line.get_color() for line in handles])
    return style.set_labels(ax, style.shorten(curve.column, 36), subject)


def _draw_special_codes(
    ax: Axes, curve: PartialDependence, columns: list[int], colours: list[Any]
) -> None:
    """Draw each code as labelled points to the right of the curve, where the axis has no ticks."""
    left, right = ax.get_xlim()
    step = (right - left) / 10
    ax.set_xticks([tick for tick in ax.get_xticks() if left <= tick <= right])
    ax.set_xlim(left, right + step * (curve.n_special + 0.5))
    ax.axvline(right + step / 4, color=style.PALE, linewidth=0.8)
    for position, row in enumerate(range(-curve.n_special, 0), 1):
        x, proba = right + step * position, curve.probabilities[row, columns]
        ax.scatter([x] * len(proba), proba, c=colours, s=18)
        is_high = ax.transData.transform((x, proba.min()))[1] > ax.bbox.y0 + ax.bbox.height / 2
        y, side = (0.03, "bottom") if is_high else (0.97, "top")
        label = f"code {show_code(curve.values[row])}"
        place = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": side}
        ax.text(x, y, label, place, rotation=90, fontsize="small")


def _fit_probability_axis(ax: Axes, name: Literal["x", "y"], series: list[np.ndarray]) -> None:
    """Show 0% to 100%, unless that would flatten the curve of a rare class, or of its opposite."""
    proba = np.concatenate(series)
    peaks, lows = np.array([(one.max(), one.min()) for one in series]).T
    is_dwarfed = (peaks < peaks.max() / 10) & (peaks > np.maximum(2 * lows, _MIN_VISIBLE))
    if is_dwarfed.any():
        ends = max(proba.min(), peaks[is_dwarfed].min() / 100) / 1.5, 1.5 * peaks.max()
        ax.set(**{f"{name}scale": "log", f"{name}lim": ends})
        locator: Locator = LogLocator(subs=(1,) if ends[1] > 100 * ends[0] else (1, 3))
    else:
        low = 1 - 1.1 * (1 - proba.min()) if 1 - _RARE < proba.min() < 1 else 0
        high = 1.1 * proba.max() if 0 < proba.max() < _RARE else 1
        margin = 0.03 * (high - low)
        ax.set(**{f"{name}lim": (low - margin, high + margin)})
        locator = MaxNLocator(4, steps=[1, 2, 5, 10])
    axis = ax.xaxis if name == "x" else ax.yaxis
    axis.set(major_locator=locator, minor_locator=NullLocator())
    percentages = Numbers(lambda share, digits: format_number(100 * share, digits) + "%")
    if name == "x":
        set_x_format(ax, percentages)
    else:
        axis.set_major_formatter(percentages)


def _format_value_axis(ax: Axes, curve: PartialDependence, column: Column | None) -> None:
    if curve.kind == "date":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        set_x_format(ax, ConciseDateFormatter(locator))
        return
    ax.locator_params(axis="x", nbins=4)
    values = np.array(curve.values, float)
    # A long tail would squeeze the values that most rows have into a corner.
    has_tail = values[0] >= 0 and values[-1] > _LONG_TAIL * np.median(values)
    if has_tail and len(values) > 8 and not curve.n_special:
        least = 10 ** np.floor(np.log10(values[values > 0][0]))
        ax.set_xscale("symlog", linthresh=least, linscale=0.3)
        ax.set_xlim(values[0] - 0.1 * least, 1.2 * values[-1])
    if (n_quantities := len(curve.values) - curve.n_special) <= 2:
        ax.set_xticks(curve.values[:n_quantities])
    set_x_format(ax, Numbers(column.show if column else format_number))


def _walk(node: Node, depth: int = 0) -> Iterator[tuple[int, Node]]:
    yield depth, node
    for child in node.children:
        yield from _walk(child, depth + 1)
