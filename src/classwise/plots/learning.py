"""How the loss moves with a setting, with training, and with the number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from classwise.compare.comparison import Comparison
from classwise.compare.findings import learning
from classwise.compare.trials.cross_validation import CVResult
from classwise.errors import InputError
from classwise.messages import suggest
from classwise.plots.inputs import is_run, require_classifier, require_run
from classwise.plots.style import BLUE, ORANGE, label, legend, line, log_x, prepare

SETTINGS = {"K": "Neighbours (K)", "rounds": "Rounds of boosting", "C": "C (less penalty)"}


def sweep(run: Any, family: str = "knn", *, ax: Axes | None = None) -> Axes:
    """Draw a family's held-out loss against K ("knn"), rounds ("boosting") or C ("logistic").

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> run = cw.train(load_iris(as_frame=True).frame, target="target", models="knn")
    >>> cw.plots.sweep(run, "knn").get_xlabel()
    'Neighbours (K)'
    """
    require_run(run)
    entries = swept(run.comparison)
    if family not in entries:
        raise InputError(f"This run has no curve for {family!r}. {suggest(family, entries)}")
    return draw_sweep(prepare(ax), entries[family])


def learning_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss against the number of training rows. Copies of the model are fitted.

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> ax = cw.plots.learning_curve(cw.GaussianNB(), *load_iris(return_X_y=True))
    """
    if is_run(model):
        if (curve := learning.learning_curve(model.comparison, seconds=5.0)) is None:
            raise InputError("There are too few rows for a learning curve.")
        return draw_learning(prepare(ax), curve.rows, curve.losses)
    from sklearn import model_selection  # Slow to load, and not for reports.

    require_classifier(model, X, y)
    rows, _, scores = model_selection.learning_curve(
        model, X, y, train_sizes=np.geomspace(0.125, 1, 4), shuffle=True, random_state=0
    )
    return label(draw_learning(prepare(ax), rows, 1 - scores.mean(axis=1)), "Rows", "Error rate")


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss as a fitted network or boosting model learned.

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
    ax = prepare(ax)
    lines = [ax.plot(curve, **line(i))[0] for i, curve in enumerate(curves.values())]
    legend(ax, lines, list(curves))
    return label(ax, "Epoch" if _has(model, "loss_curve_") else "Round", "Loss")


def swept(comparison: Comparison) -> dict[str, CVResult]:
    """Return each family's best entry among those that tried several values of a setting."""
    entries = sorted(comparison.search.results, key=lambda one: -one.predictions.loss)
    return {
        one.member.family: one
        for one in entries
        if len(one.curve) > 1 and one.candidate.sweep.parameter in SETTINGS
    }


def draw_sweep(ax: Axes, entry: CVResult) -> Axes:
    """Draw an entry's curve, and ring the value that it took."""
    used = entry.candidate.sweep.values[-1]
    ax.plot([used], [entry.curve[used]], "o", color=ORANGE, markersize=9, fillstyle="none")
    _draw_losses(ax, list(entry.curve), list(entry.curve.values()))
    return label(ax, SETTINGS[entry.candidate.sweep.parameter], "Log loss")


def draw_learning(ax: Axes, rows: Sequence[int], losses: Sequence[float]) -> Axes:
    """Draw the loss at each number of rows."""
    _draw_losses(ax, rows, losses)
    ax.set_xticks(rows)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return label(ax, "Training rows", "Log loss")


def _draw_losses(ax: Axes, x: Sequence[float], losses: Sequence[float]) -> None:
    ax.plot(x, losses, color=BLUE, marker="o", markersize=3)
    ax.locator_params(axis="y", nbins=4)
    log_x(ax)


def _has(model: Any, name: str) -> bool:
    return len(getattr(model, name, ())) > 0
