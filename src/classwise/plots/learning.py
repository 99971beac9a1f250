"""Validation curves, learning curves and training loss curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from classwise.compare.comparison import Comparison
from classwise.compare.findings import learning
from classwise.compare.trials.cross_validation import CVResult
from classwise.errors import InputError
from classwise.messages import suggest
from classwise.plots import style
from classwise.plots.inputs import is_run, require_classifier, require_run
from classwise.plots.ticks import set_x_format

_AXIS_LABELS = {
    "K": "Neighbours (K)",
    "rounds": "Rounds of boosting",
    "C": "C (less penalty)",
}


def sweep(run: Any, family: str = "knn", *, ax: Axes | None = None) -> Axes:
    """Draw a validation curve: a family's held-out log loss against one hyperparameter.

    The ringed value has the loss that the leaderboard gives it, which includes calibration and the
    cost of choosing. The others lie as far above it as they did in the search.

    Parameters
    ----------
    run : Run
        The result of `classwise.train`.
    family : str, default="knn"
        "knn" for the number of neighbours, "boosting" for the rounds, or "logistic" for C.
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
    >>> run = cw.train(load_iris(as_frame=True).frame, target="target", models="knn")
    >>> cw.plots.sweep(run, "knn").get_xlabel()
    'Neighbours (K)'
    """
    require_run(run)
    results = swept(run.comparison)
    if family not in results:
        raise InputError(f"This run has no curve for {family!r}. {suggest(family, results)}")
    return draw_sweep(style.prepare(ax), *results[family])


def learning_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss against the number of training rows. Copies of the model are fitted.

    Parameters
    ----------
    model : Run or classifier
        A run, which shows the log loss; or a scikit-learn classifier, which shows its cross-
        validated error rate.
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
    >>> ax = cw.plots.learning_curve(cw.GaussianNB(), *load_iris(return_X_y=True))
    """
    if is_run(model):
        if (curve := learning.learning_curve(model.comparison, seconds=5.0)) is None:
            raise InputError("There are too few rows for a learning curve.")
        return draw_learning(style.prepare(ax), curve.rows, curve.losses)
    from sklearn import model_selection  # Slow to load, and not for reports.

    require_classifier(model, X, y)
    rows, _, scores = model_selection.learning_curve(
        model, X, y, train_sizes=np.geomspace(0.125, 1, 4), shuffle=True, random_state=0
    )
    ax = draw_learning(style.prepare(ax), rows, 1 - scores.mean(axis=1))
    return style.set_labels(ax, "Rows", "Error rate")


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss after each epoch of a network, or each round of boosting.

    Parameters
    ----------
    model : classifier
        A fitted classifier with `loss_curve_`, `train_score_` or `validation_score_`.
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
    >>> model = cw.GradientBoostingClassifier(n_estimators=20).fit(*load_iris(return_X_y=True))
    >>> ax = cw.plots.loss_curve(model)
    """
    sources = {"loss_curve_": "Training", "train_score_": "Training"}
    sources["validation_score_"] = "Held out"
    # Histogram boosting stores the loss negated, as a score.
    curves = {
        name: np.abs(getattr(model, key)) for key, name in sources.items() if _has(model, key)
    }
    if not curves:
        raise InputError("This model has no loss_curve_ or train_score_. Try cw.plots.sweep.")
    ax = style.prepare(ax)
    lines = [ax.plot(curve, **style.line_style(i))[0] for i, curve in enumerate(curves.values())]
    style.add_legend(ax, lines, list(curves))
    return style.set_labels(ax, "Epoch" if _has(model, "loss_curve_") else "Round", "Loss")


def swept(comparison: Comparison) -> dict[str, tuple[CVResult, float]]:
    """Return each family's result that tried several values of a parameter, and its log loss.

    That is the leaderboard's row, or if that tried only one value, the family's best other result.
    """
    results = sorted(comparison.search.all_results, key=lambda one: -one.predictions.loss)
    scored = [(one, one.predictions.loss) for one in results]
    singles = (one for one in comparison.ranked if len(one.cv_results) == 1)
    scored += [(one.cv_results[0], one.predictions.loss) for one in singles]
    return {
        one.member.family: (one, loss)
        for one, loss in scored
        if len(one.curve) > 1 and one.candidate.sweep.parameter in _AXIS_LABELS
    }


def draw_sweep(ax: Axes, result: CVResult, loss: float) -> Axes:
    """Draw a result's curve, and ring the value that it took, which has this `loss`."""
    used = result.candidate.sweep.values[-1]
    ax.plot([used], [loss], "o", color=style.ORANGE, markersize=9, fillstyle="none")
    losses = [loss + (one - result.curve[used]) for one in result.curve.values()]
    _draw_losses(ax, list(result.curve), losses)
    return style.set_labels(ax, _AXIS_LABELS[result.candidate.sweep.parameter], "Log loss")


def draw_learning(ax: Axes, rows: Sequence[int], losses: Sequence[float]) -> Axes:
    """Draw the loss at each number of rows."""
    _draw_losses(ax, rows, losses)
    ax.set_xticks(rows)
    set_x_format(ax, StrMethodFormatter("{x:,.0f}"))
    return style.set_labels(ax, "Training rows", "Log loss")


def _draw_losses(ax: Axes, x: Sequence[float], losses: Sequence[float]) -> None:
    ax.plot(x, losses, color=style.BLUE, marker="o", markersize=3)
    ax.locator_params(axis="y", nbins=4)
    style.set_log_x(ax)


def _has(model: Any, name: str) -> bool:
    return len(getattr(model, name, ())) > 0
