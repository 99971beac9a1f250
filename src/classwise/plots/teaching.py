"""Figures that show how a classifier thinks, over one or two features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from classwise.errors import InputError
from classwise.plots import style
from classwise.plots.style import label, legend, literal, prepare, short

_GRID, _MOST_POINTS = 200, 2_000


def decision_regions(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Colour the plane by the class that a model fitted on two features gives it.

    A list or a dict of models is drawn side by side; `ax` and the result then have one axes each.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[0, 0], [1, 0.5], [3, 3], [4, 2]], ["a", "a", "b", "b"]
    >>> models = [cw.GaussianNB().fit(X, y), cw.LogisticRegression().fit(X, y)]
    >>> [ax.get_title() for ax in cw.plots.decision_regions(models, X, y)]
    ['GaussianNB', 'LogisticRegression']
    """
    if isinstance(model, Mapping | list | tuple):
        return _side_by_side(model, X, y, ax)
    points, ax = _numbers(X, 2), prepare(ax)
    xs, ys, grid = _plane(points)
    classes = np.asarray(model.classes_)
    regions = (np.asarray(model.predict(_like(X, grid)))[:, None] == classes).argmax(axis=1)
    colours = ListedColormap([style.colour(k) for k in range(len(classes))])
    ax.imshow(
        regions.reshape(_GRID, _GRID),
        cmap=colours,
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.2,
        extent=(xs[0], xs[-1], ys[0], ys[-1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    legend(ax, _scatter(ax, points, y, classes), list(classes))
    return label(ax, *_names(X, 2))


def logistic_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the probability from a two-class model of one feature, over its points at 0 and 1.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
    >>> cw.plots.logistic_curve(cw.LogisticRegression().fit(X, y), X, y).get_ylabel()
    'Probability of yes'
    """
    values, classes = _numbers(X, 1), _two_classes(model)
    grid, ax = _span(values[:, 0]), prepare(ax)
    ax.plot(grid, model.predict_proba(_like(X, grid[:, None]))[:, 1], color="black")
    ax.axhline(0.5, color=style.GREY, linewidth=0.7, linestyle=":")
    points = np.column_stack([values, np.asarray(y) == classes[1]])
    legend(ax, _scatter(ax, points, y, classes), list(classes))
    return label(ax, _names(X, 1)[0], f"Probability of {short(classes[1])}")


def neighbours(model: Any, X: Any, y: Any, query: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a query, and a line to each neighbour. `X` and `y` are what the model was fitted on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[0, 0], [1, 0.5], [3, 3], [4, 2]], ["a", "a", "b", "b"]
    >>> ax = cw.plots.neighbours(cw.KNeighborsClassifier(3).fit(X, y), X, y, [1, 1])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a: 2 of 3', 'b: 1 of 3', 'Query: a']
    """
    points, query = _numbers(X, 2), _numbers(np.reshape(query, (1, -1)), 2)
    if not hasattr(model, "kneighbors") or model.n_samples_fit_ != len(points):
        raise InputError("Give a fitted nearest-neighbours model, and the rows it was fitted on.")
    near, ax = model.kneighbors(_like(X, query), return_distance=False)[0], prepare(ax)
    for neighbour in points[near]:
        ax.plot(*np.vstack([query, neighbour]).T, color=style.GREY, linewidth=0.8, zorder=1)
    handles = _scatter(ax, points, y, model.classes_)
    _ring(ax, points[near])
    handles.append(_dots(ax, query, marker="*", s=200, color="black", zorder=4))
    votes = np.asarray(y)[near]
    names = [f"{short(k, 16)}: {(votes == k).sum()} of {len(near)}" for k in model.classes_]
    legend(ax, handles, [*names, f"Query: {model.predict(_like(X, query))[0]}"])
    return label(ax, *_names(X, 2))


def margin(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a two-class SVM's boundary and margin, and ring the rows that hold it in place.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[0, 0], [1, 0.5], [3, 3], [4, 2]], ["a", "a", "b", "b"]
    >>> ax = cw.plots.margin(cw.SVC(kernel="linear").fit(X, y), X, y)
    """
    points, classes = _numbers(X, 2), _two_classes(model)
    (xs, ys, grid), ax = _plane(points), prepare(ax)
    scores = model.decision_function(_like(X, grid)).reshape(_GRID, _GRID)
    ax.contourf(xs, ys, scores, [-1, 1], colors=[style.PALE], alpha=0.4)
    ax.contour(xs, ys, scores, [-1, 0, 1], colors="black", linewidths=1, linestyles=["--", "-"])
    if (vectors := getattr(model, "support_vectors_", None)) is None:
        sides = np.where(np.asarray(y) == classes[1], 1, -1)
        vectors = points[sides * model.decision_function(X) <= 1 + 1e-3]
    handles = [*_scatter(ax, points, y, classes), _ring(ax, vectors)]
    legend(ax, handles, [*classes, "Support vectors"])
    return label(ax, *_names(X, 2))


def _side_by_side(models: Any, X: Any, y: Any, axes: Any) -> np.ndarray:
    named = models.items() if isinstance(models, Mapping) else [(None, one) for one in models]
    if axes is None:
        from matplotlib import pyplot

        size = 3.4 * len(named), 3.8
        axes = pyplot.subplots(1, len(named), figsize=size, layout="constrained")[1]
    if np.size(axes) != len(named):
        raise InputError(f"There are {len(named)} models and {np.size(axes)} axes. Give one each.")
    for place, (ax, (name, model)) in enumerate(zip(np.ravel(axes), named, strict=True)):
        decision_regions(model, X, y, ax=ax)
        title = str(type(model).__name__ if name is None else name)
        ax.set_title(title, size="medium", **literal(title))
        # One legend serves them all, and goes below, since the titles are above.
        ax.get_legend().set(visible=place == 0, loc="upper left", bbox_to_anchor=(0, -0.22))
    return np.ravel(axes)


def _numbers(X: Any, width: int) -> np.ndarray:
    try:
        points = np.asarray(X, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"This figure needs {width} column(s) of numbers: {error}.") from None
    if points.ndim != 2 or points.shape[1] != width:
        raise InputError(
            f"This figure needs rows of {width} column(s), not the shape {points.shape}. "
            "Fit the model on just the columns to draw."
        )
    return points


def _two_classes(model: Any) -> np.ndarray:
    if len(model.classes_) != 2:
        raise InputError(f"This figure needs two classes, not {len(model.classes_)}.")
    return np.asarray(model.classes_)


def _names(X: Any, width: int) -> list[str]:
    return [short(name, 40) for name in getattr(X, "columns", ["x₁", "x₂"][:width])]


def _like(X: Any, points: np.ndarray) -> Any:
    """Return points in the kind of table that the model was fitted on."""
    if isinstance(X, pl.DataFrame):
        return pl.DataFrame(points, X.columns, orient="row")
    return type(X)(points, columns=X.columns) if hasattr(X, "columns") else points


def _span(values: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    room = 0.08 * (high - low) or 1.0
    return np.linspace(low - room, high + room, _GRID)


def _plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    xs, ys = map(_span, points.T)
    return xs, ys, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


def _scatter(ax: Axes, points: np.ndarray, y: Any, classes: Any) -> list[Any]:
    some = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    points, y = points[some], np.asarray(y)[some]
    return [
        _dots(ax, points[y == name], s=14, alpha=0.75, linewidths=0, **style.point(k))
        for k, name in enumerate(classes)
    ]


def _dots(ax: Axes, points: np.ndarray, **look: Any) -> Any:
    return ax.scatter(points[:, 0], points[:, 1], **look)


def _ring(ax: Axes, points: np.ndarray) -> Any:
    return _dots(ax, points, s=70, facecolors="none", edgecolors="black", linewidths=0.8)
