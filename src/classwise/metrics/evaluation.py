"""Everything about one outcome: its metrics with intervals, its confusions, and each class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from classwise.messages import list_some
from classwise.metrics import formulas
from classwise.metrics.catalog import find_metric, standard_metrics
from classwise.metrics.confidence import Interval
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import jackknife_of, leave_each_out
from classwise.metrics.statistics import OutcomeStatistics, ratio
from classwise.numerals import format_score

_SHOWN_CLASSES = 30


@dataclass(frozen=True, eq=False)
class Confusion:
    """A confusion matrix.

    Attributes
    ----------
    labels : tuple
        The classes, in the order of the rows and columns of `counts`.
    counts : ndarray of shape (n_classes, n_classes) or (n_labels, 2, 2)
        Rows, or sums of weights, indexed [actual, predicted]. Multi-label data has a matrix for
        each label, over absent and present. Several targets lie along the diagonal of one matrix.

    Examples
    --------
    >>> Confusion(("no", "yes"), np.array([[5, 1], [2, 4]])).to_dict()
    {'labels': ['no', 'yes'], 'counts': [[5, 1], [2, 4]]}
    """

    labels: tuple[Any, ...]
    counts: np.ndarray

    def to_dict(self) -> dict[str, Any]:
        """Convert the matrix to plain data for JSON.

        Returns
        -------
        document : dict
            `labels` and `counts`, as lists.
        """
        return {"labels": list(self.labels), "counts": self.counts.tolist()}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The quality of some predictions. It prints as two tables.

    Attributes
    ----------
    metrics : dict of str to Interval
        Each metric's value and 95% interval, by name.
    confusion : Confusion
        The confusion matrix.
    per_class : polars.DataFrame
        A row for each class or label, with the columns of `class_table`.
    notes : tuple of str
        What a reader of the numbers should know, such as a class that is almost never predicted.
    rows : int
        The number of rows that were scored.
    positive : label or None
        The class that precision, recall and the like refer to, if there are two.
    groups : tuple
        From `Model.evaluate`, each protected group's `column`, `group`, `rows`, `rates`, and
        adverse-impact ratios `impact`.

    Examples
    --------
    >>> import classwise as cw
    >>> result = cw.metrics.evaluate(["no", "yes", "yes"], ["no", "yes", "no"])
    >>> result.positive, result.metrics["recall"].value
    ('yes', 0.5)
    """

    metrics: dict[str, Interval]
    confusion: Confusion
    per_class: pl.DataFrame
    notes: tuple[str, ...]
    rows: int
    positive: Any = None
    groups: tuple[Any, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Convert the evaluation to plain data for JSON.

        Returns
        -------
        document : dict
            A key for each attribute. An undefined value is None.
        """
        return {
            "rows": self.rows,
            "positive": self.positive,
            "metrics": {name: interval.to_dict() for name, interval in self.metrics.items()},
            "confusion": self.confusion.to_dict(),
            "per_class": self.per_class.fill_nan(None).to_dicts(),
            "notes": list(self.notes),
            "groups": [rates.to_dict() for rates in self.groups],
        }

    def __repr__(self) -> str:
        positive = "" if self.positive is None else f"; the positive class is {self.positive!r}"
        metrics = [[find_metric(name).label, str(value)] for name, value in self.metrics.items()]
        classes = [[format_cell(cell) for cell in row] for row in self.per_class.rows()]
        lines = [f"Evaluation of {self.rows:,} rows, with 95% intervals{positive}", ""]
        lines += [*align_columns(metrics), ""]
        lines += align_columns([self.per_class.columns, *classes[:_SHOWN_CLASSES]])
        if len(classes) > _SHOWN_CLASSES:
            lines.append(f"and {len(classes) - _SHOWN_CLASSES} more in per_class")
        return "\n".join([*lines, *self.notes])


def format_cell(value: Any, digits: int = 3) -> str:
    """Return a value as tables show it."""
    if value is None:
        return "undefined"
    return format_score(value, digits) if isinstance(value, float) else str(value)


def evaluate_outcome(
    outcome: Outcome,
    class_names: Sequence[Any],
    *,
    extra_metrics: Iterable[str] = (),
    seed: int = 0,
    groups: np.ndarray | None = None,
    notes: Iterable[str] = (),
) -> Evaluation:
    """Evaluate an outcome by the standard metrics of its kind, and by `extra_metrics`.

    `class_names` has one plain Python value for each of `outcome.scored`: the classes, the labels
    of multi-label data, or the classes of several targets one after another.
    """
    names = dict.fromkeys([*standard_metrics(outcome), *extra_metrics])
    statistics, cases_per_row = leave_each_out(outcome, seed, groups)
    scores = jackknife_of(names, statistics, cases_per_row)
    return Evaluation(
        metrics={name: one.interval() for name, one in scores.items()},
        confusion=count_confusions(outcome, class_names),
        per_class=tabulate_classes(statistics, class_names),
        notes=(*notes, *_class_notes(outcome, class_names)),
        rows=outcome.n_rows,
        positive=None if outcome.positive is None else class_names[outcome.positive],
    )


def count_confusions(outcome: Outcome, class_names: Sequence[Any]) -> Confusion:
    """Return the confusion matrix."""
    predicted = OutcomeStatistics(outcome).predicted
    size = sum(outcome.n_classes)
    shape = (size // 2, 2, 2) if outcome.multilabel else (size, size)
    columns = predicted if outcome.multilabel else predicted + outcome.offsets
    cells = (outcome.y + outcome.offsets) * shape[-1] + columns
    weights = None if outcome.weight is None else np.repeat(outcome.row_weights, cells.shape[1])
    counts = np.bincount(cells.ravel(), weights, minlength=size * shape[-1])
    return Confusion(tuple(class_names), _as_integers_if_whole(counts).reshape(shape))


def tabulate_classes(statistics: OutcomeStatistics, class_names: Sequence[Any]) -> pl.DataFrame:
    """Return each class's size and its rates against the rest, under the first weighting."""
    outcome, counts = statistics.outcome, statistics.class_counts
    columns = {
        "actual": _as_integers_if_whole(counts.actual[:, :1]),
        "predicted": _as_integers_if_whole(counts.predicted[:, :1]),
        "precision": ratio(*formulas.precision(counts)),
        "recall": ratio(*formulas.recall(counts)),
        "specificity": ratio(*formulas.specificity(counts)),
        "f1": ratio(*formulas.fbeta(counts, 1.0)),
    }
    if outcome.proba is not None:
        # Two classes have the same AUC. The positive's is used, as 1 - p rounds tiny p to ties.
        ranked = range(len(class_names)) if outcome.positive is None else [outcome.positive] * 2
        columns["roc_auc"] = np.stack([statistics.ranking(k).roc_auc for k in ranked])
    names = pl.Series("class", list(class_names), strict=False)
    return pl.DataFrame([names, *(pl.Series(key, part[:, 0]) for key, part in columns.items())])


def _class_notes(outcome: Outcome, class_names: Sequence[Any]) -> list[str]:
    """Name the classes that the metrics could hide: the underpredicted, and the absent."""
    counts = OutcomeStatistics(outcome).class_counts
    actual, predicted = counts.actual[:, 0], counts.predicted[:, 0]
    notes = []
    if (underpredicted := np.flatnonzero(predicted < 0.1 * actual)).size:
        how_often = "almost never" if predicted[underpredicted].any() else "never"
        remedy = "f1_macro" if outcome.multilabel else "balanced_accuracy"
        names = [repr(class_names[k]) for k in underpredicted.tolist()]
        notes.append(
            f"The model {how_often} predicts {list_some(names)}. "
            f"If those rows matter, train with --metric {remedy}."
        )
    if (absent := np.flatnonzero(actual == 0)).size:
        names = [repr(class_names[k]) for k in absent.tolist()]
        notes.append(f"Not evaluated, for lack of rows: {list_some(names)}.")
    return notes


def _as_integers_if_whole(counts: np.ndarray) -> np.ndarray:
    is_whole = (counts % 1 == 0).all() and counts.max(initial=0) < 2**53
    return counts.astype(np.int64) if is_whole else counts


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return each row of cells as a line of a plain-text table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
