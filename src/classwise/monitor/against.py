"""Two models on the same rows: their paired difference, and where they disagree.

Both are scored without the same rows in turn, so the jackknife's interval is of the difference
itself, and far narrower than the two models' own intervals suggest.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.messages import count_of, list_some
from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.resampling import jackknife
from classwise.model.evaluation import Sample
from classwise.model.prediction_columns import class_columns
from classwise.model.trained import TrainedModel

MAX_LISTED_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Against:
    """A model against another, on the same labelled rows.

    Attributes
    ----------
    metric : str
        What they are compared by: the cost if the model has costs, else what it was chosen by.
    differences : dict of str to Interval
        For each metric, the model's value less the other's, with its paired 95% interval.
    other : dict of str to Interval
        The other model's metrics.
    n_disagreements, model_right, other_right : int
        How many rows they decide differently, and how many of those each gets right.
    disagreements : polars.DataFrame
        The first 10,000 such rows: the `row`, from 1, its `label`, and what the `model` and the
        `other` decide.
    """

    metric: str
    differences: dict[str, Interval]
    other: dict[str, Interval]
    n_disagreements: int
    model_right: int
    other_right: int
    disagreements: pl.DataFrame

    @property
    def difference(self) -> Interval:
        """The difference in `metric`. For a loss, a negative one favours the model."""
        return self.differences[self.metric]

    @property
    def better(self) -> Literal["model", "other", "tied"]:
        """Which is better by `metric`: "tied" unless the interval leaves out 0."""
        if not (self.difference.low > 0 or self.difference.high < 0):
            return "tied"
        is_greater = self.difference.value > 0
        return "model" if is_greater == find_metric(self.metric).greater_is_better else "other"

    @property
    def summary(self) -> str:
        """The comparison in two sentences."""
        winner = {
            "model": "This model is better than the other",
            "other": "The other model is better",
            "tied": "The two models are tied",
        }[self.better]
        rows = "They decide every row alike."
        if self.n_disagreements:
            rows = (
                f"They disagree on {count_of(self.n_disagreements, 'row')}: this one is right on "
                f"{self.model_right:,}, and the other on {self.other_right:,}."
            )
        label = find_metric(self.metric).label
        return f"{winner}. {label}, this minus the other: {self.difference}. {rows}"

    def to_dict(self) -> dict[str, Any]:
        """Convert the comparison to plain data for JSON.

        Returns
        -------
        document : dict
            The `against` of `classwise evaluate --json`.
        """
        return {
            "metric": self.metric,
            "difference": self.difference.to_dict(),
            "better": self.better,
            "differences": {name: one.to_dict() for name, one in self.differences.items()},
            "other": {name: one.to_dict() for name, one in self.other.items()},
            "disagreements": {
                "count": self.n_disagreements,
                "model_right": self.model_right,
                "other_right": self.other_right,
                "rows": self.disagreements.to_dicts(),
            },
        }


class Disagreements:
    """Counts the labelled rows that two models decide differently, and keeps the first."""

    def __init__(self, trained: TrainedModel) -> None:
        self._target = trained.target
        self._n_read = self.count = self.model_right = self.other_right = 0
        self.frames: list[pl.DataFrame] = []

    def add(
        self, y: np.ndarray, labelled: np.ndarray, ours: np.ndarray, theirs: np.ndarray
    ) -> None:
        """Take a batch's true classes and both models' decisions."""
        rows = np.flatnonzero(labelled & (ours != theirs).any(axis=1))
        listed = rows[: max(MAX_LISTED_ROWS - self.count, 0)]
        if len(listed) or not self.frames:
            columns = [pl.Series("row", self._n_read + listed + 1)]
            for name, classes in ("label", y), ("model", ours), ("other", theirs):
                columns += class_columns(self._target, classes[listed], name)
            self.frames.append(pl.DataFrame(columns))
        self._n_read += len(y)
        self.count += len(rows)
        self.model_right += int((ours[rows] == y[rows]).all(axis=1).sum())
        self.other_right += int((theirs[rows] == y[rows]).all(axis=1).sum())


def check_comparable(trained: TrainedModel, other: TrainedModel) -> None:
    """Refuse two models unless they predict the same classes, in the same order."""
    ours, theirs = trained.target, other.target
    if ours.form == theirs.form and ours.n_classes == theirs.n_classes:
        if ours.multilabel and ours.class_names == theirs.class_names:
            return
        pairs = zip(ours.outputs, theirs.outputs, strict=True)
        found = [a.find(label) == k for a, b in pairs for k, label in enumerate(b.classes)]
        if not ours.multilabel and all(found):
            return
    first, second = (list_some(list(map(repr, one.class_names))) for one in (ours, theirs))
    raise InputError(
        f"--against needs a model of the same classes. This has {first}, and the other {second}."
    )


def compare_models(
    trained: TrainedModel, labelled: Sample, disagreements: Disagreements, names: list[str]
) -> Against:
    """Compare by the named metrics. Both models' decisions are costed as the first's are."""
    outcome, extras = labelled
    ours = jackknife(names, outcome)
    theirs = jackknife(names, replace(outcome, proba=extras["proba"], predicted=extras["decided"]))
    return Against(
        metric=next(name for name in ("cost", trained.metric, "accuracy") if name in names),
        differences={name: ours[name].minus(theirs[name]) for name in names},
        other={name: theirs[name].interval() for name in names},
        n_disagreements=disagreements.count,
        model_right=disagreements.model_right,
        other_right=disagreements.other_right,
        disagreements=pl.concat(disagreements.frames),
    )
