"""Teaching figures: a classifier's decision boundary over one or two features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from classwise.errors import InputError
from classwise.plots import style

_GRID, _MAX_POINTS = 200, 2_000


def decision_regions(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Colour the plane by the class that a model of two features predicts.

    Parameters
    ----------
    model : classifier, or list or dict of classifiers
        Fitted on two features. Several are drawn side by side, titled by a dict's keys.
    X : array-like of shape (n_samples, 2)
        The points to draw.
    y : array-like of shape (n_samples,)
        Their labels.
    ax : matplotlib.axes.Axes or array-like of Axes, default=None
        Where to draw, one for each model. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes or ndarray of Axes
        The axes that were drawn on; an array if a list or a dict was given.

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
    points, ax = _as_points(X, 2), style.prepare(ax)
    xs, ys, grid = _mesh(points)
    classes = np.asarray(model.classes_)
    regions = (np.asarray(model.predict(_like_input(X, grid)))[:, None] == classes).argmax(axis=1)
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
    style.add_legend(ax, _scatter(ax, points, y, classes), list(classes))
    return style.set_labels(ax, *_names(X, 2))


def logistic_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the probability from a two-class model of one feature, over its points at 0 and 1.

    Parameters
    ----------
    model : classifier
        Fitted on one feature and two classes, with `predict_proba`.
    X : array-like of shape (n_samples, 1)
        The points to draw.
    y : array-like of shape (n_samples,)
        Their labels.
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
    >>> cw.plots.logistic_curve(cw.LogisticRegression().fit(X, y), X, y).get_ylabel()
    'Probability of yes'
    """
    values, classes = _as_points(X, 1), _two_classes(model)
    grid, ax = _padded_range(values[:, 0]), style.prepare(ax)
    ax.plot(grid, model.predict_proba(_like_input(X, grid[:, None]))[:, 1], color="black")
    ax.axhline(0.5, color=style.GREY, linewidth=0.7, linestyle=":")
    points = np.column_stack([values, np.asarray(y) == classes[1]])
    style.add_legend(ax, _scatter(ax, points, y, classes), list(classes))
    return style.set_labels(ax, _names(X, 1)[0], f"Probability of {style.shorten(classes[1])}")


def neighbours(model: Any, X: Any, y: Any, query: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a query point, and a line to each of its nearest neighbours.

    Parameters
    ----------
    model : classifier
        A fitted nearest-neighbours classifier of two features.
    X : array-like of shape (n_samples, 2)
        The points that the model was fitted on.
    y : array-like of shape (n_samples,)
        Their labels.
    query : array-like of shape (2,)
        The point to classify.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[0, 0], [1, 0.5], [3, 3], [4, 2]], ["a", "a", "b", "b"]
    >>> ax = cw.plots.neighbours(cw.KNeighborsClassifier(3).fit(X, y), X, y, [1, 1])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a: 2 of 3', 'b: 1 of 3', 'Query: a']
    """
    points, query = _as_points(X, 2), _as_points(np.reshape(query, (1, -1)), 2)
    if not hasattr(model, "kneighbors") or model.n_samples_fit_ != len(points):
        raise InputError("Give a fitted nearest-neighbours model, and the rows it was fitted on.")
    (nearest,) = model.kneighbors(_like_input(X, query), return_distance=False)
    ax = style.prepare(ax)
    for neighbour in points[nearest]:
        ax.plot(*np.vstack([query, neighbour]).T, color=style.GREY, linewidth=0.8, zorder=1)
    handles = _scatter(ax, points, y, model.classes_)
    _ring(ax, points[nearest])
    handles.append(_dots(ax, query, marker="*", s=200, color="black", zorder=4))
    votes = np.asarray(y)[nearest]
    names = [f"{style.shorten(k, 16)}: {sum(votes == k)} of {len(votes)}" for k in model.classes_]
    style.add_legend(ax, handles, [*names, f"Query: {model.predict(_like_input(X, query))[0]}"])
    return style.set_labels(ax, *_names(X, 2))


def margin(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a two-class SVM's decision boundary and margin, and ring its support vectors.

    Parameters
    ----------
    model : classifier
        Fitted on two features and two classes, with `decision_function`.
    X : array-like of shape (n_samples, 2)
        The points that the model was fitted on.
    y : array-like of shape (n_samples,)
        Their labels.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import classwise as cw
    >>> X, y = [[0, 0], [1, 0.5], [3, 3], [4, 2]], ["a", "a", "b", "b"]
    >>> ax = cw.plots.margin(cw.SVC(kernel="linear").fit(X, y), X, y)
    """
    points, classes = _as_points(X, 2), _two_classes(model)
    (xs, ys, grid), ax = _mesh(points), style.prepare(ax)
    scores = model.decision_function(_like_input(X, grid)).reshape(_GRID, _GRID)
    ax.contourf(xs, ys, scores, [-1, 1], colors=[style.PALE], alpha=0.4)
    ax.contour(xs, ys, scores, [-1, 0, 1], colors="black", linewidths=1, linestyles=["--", "-"])
    if (vectors := getattr(model, "support_vectors_", None)) is None:
        signs = np.where(np.asarray(y) == classes[1], 1, -1)
        vectors = points[signs * model.decision_function(X) <= 1 + 1e-3]
    handles = [*_scatter(ax, points, y, classes), _ring(ax, vectors)]
    style.add_legend(ax, handles, [*classes, "Support vectors"])
    return style.set_labels(ax, *_names(X, 2))


def _side_by_side(models: Any, X: Any, y: Any, axes: Any) -> np.ndarray:
    named = models.items() if isinstance(models, Mapping) else [(None, one) for one in models]
    if axes is None:
        from matplotlib import pyplot

        size = 3.4 * len(named), 3.8
        axes = pyplot.subplots(1, len(named), figsize=size, layout="constrained")[1]
    if np.size(axes) != len(named):
        raise InputError(f"There are {len(named)} models and {np.size(axes)} axes. Give one each.")
    for index, (ax, (name, model)) in enumerate(zip(np.ravel(axes), named, strict=True)):
        decision_regions(model, X, y, ax=ax)
        title = str(type(model).__name__ if name is None else name)
        ax.set_title(title, size="medium", **style.literal_text(title))
        # One legend serves them all, and goes below, since the titles are above.
        ax.get_legend().set(visible=index == 0, loc="upper left", bbox_to_anchor=(0, -0.22))
    return np.ravel(axes)


def _as_points(X: Any, width: int) -> np.ndarray:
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
    return [style.shorten(name, 40) for name in getattr(X, "columns", ["x₁", "x₂"][:width])]


def _like_input(X: Any, points: np.ndarray) -> Any:
    """Return points in the kind of table that the model was fitted on."""
    if isinstance(X, pl.DataFrame):
        return pl.DataFrame(points, X.columns, orient="row")
    return type(X)(points, columns=X.columns) if hasattr(X, "columns") else points


def _padded_range(values: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    pad = 0.08 * (high - low) or 1.0
    return np.linspace(low - pad, high + pad, _GRID)


def _mesh(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    xs, ys = map(_padded_range, points.T)
    return xs, ys, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


def _scatter(ax: Axes, points: np.ndarray, y: Any, classes: Any) -> list[Any]:
    sample = np.random.default_rng(0).permutation(len(points))[:_MAX_POINTS]
    points, y = points[sample], np.asarray(y)[sample]
    return [
        _dots(ax, points[y == name], s=14, alpha=0.75, linewidths=0, **style.point_style(k))
        for k, name in enumerate(classes)
    ]


def _dots(ax: Axes, points: np.ndarray, **properties: Any) -> Any:
    return ax.scatter(points[:, 0], points[:, 1], **properties)


def _ring(ax: Axes, points: np.ndarray) -> Any:
    return _dots(ax, points, s=70, facecolors="none", edgecolors="black", linewidths=0.8)
