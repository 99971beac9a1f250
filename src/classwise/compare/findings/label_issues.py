"""The labels most likely to be wrong: those that the out-of-fold predictions contradict.

They are ranked by the probability that the model gives to the label, which confident learning
calls self-confidence (Northcutt, Jiang and Chuang, 2021). If labels are flipped at random, that is
also the order of their chances of having been flipped.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.comparison import Comparison
from classwise.dataset.dataset import Dataset
from classwise.explain.formatting import outcome_names
from classwise.runtime.outputs import first_columns, split_outputs

CONFIDENT = 0.9


@dataclass(frozen=True, eq=False)
class LabelIssues:
    """Each label that is less likely than another class, likeliest mistake first.

    Attributes
    ----------
    positions, source_rows : ndarray
        Its row among the out-of-fold predictions, and in the user's table, both from 0.
    given, likely : ndarray
        The label and the likeliest class, as indices of `names`.
    probability : ndarray
        The probability of any class but the label.
    names : polars.Series
        The classes of all outputs, side by side.
    n_labels : int
        How many labels were checked: one for each output of each scored row.
    """

    positions: np.ndarray
    source_rows: np.ndarray
    given: np.ndarray
    likely: np.ndarray
    probability: np.ndarray
    names: pl.Series
    n_labels: int

    def frame(self) -> pl.DataFrame:
        """Return the table of `Run.label_issues`."""
        classes = {"label": self.names.gather(self.given), "likely": self.names.gather(self.likely)}
        return pl.DataFrame(
            {"row": self.source_rows + 1, **classes, "probability": self.probability}
        )

    def counts(self) -> pl.DataFrame:
        """Return how often each `label` is `doubted` for each `likely` class, and `confident`ly."""
        confident = (pl.col("probability") >= CONFIDENT).sum()
        pairs = self.frame().group_by("label", "likely", maintain_order=True)
        counts = pairs.agg(doubted=pl.len(), confident=confident)
        return counts.sort("confident", "doubted", descending=True, maintain_order=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the counts as plain data, which says nothing of any one row."""
        confident = int((self.probability >= CONFIDENT).sum())
        return {"labels": self.n_labels, "doubted": len(self.positions), "confident": confident}


def label_issues(comparison: Comparison, dataset: Dataset) -> LabelIssues:
    """Return the labels that the chosen model doubts, when it has not trained on their rows."""
    problem, target = comparison.problem, comparison.plan.target
    rows, first = problem.validation.distinct_rows
    proba, given = comparison.chosen.predictions.proba[first], problem.truth.true_columns[first]
    likeliest = [one.argmax(axis=1) for one in split_outputs(proba, problem.n_classes)]
    likely = np.column_stack(likeliest) + first_columns(problem.n_classes)
    own, best = (np.take_along_axis(proba, columns, axis=1) for columns in (given, likely))
    row, output = np.nonzero(best > own)
    order = np.argsort(own[row, output], kind="stable")
    cells = row[order], output[order]
    names = target.class_names if target.form == "single" else outcome_names(target)
    return LabelIssues(
        positions=first[cells[0]],
        source_rows=dataset.source_rows[rows[cells[0]]],
        given=given[cells],
        likely=likely[cells],
        probability=1 - own[cells].astype(np.float64),
        names=pl.Series(names),
        n_labels=given.size,
    )
