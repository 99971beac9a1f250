"""What training found, which new rows are compared with. It holds counts and scores, and no row.

A row's *score* is the probability of the positive class if there are two classes, and otherwise
that of its likeliest class, averaged over the outputs.
"""

from dataclasses import replace

import numpy as np

from classwise.columns.schema import Schema
from classwise.features.date_parts import ELAPSED
from classwise.features.table import Table
from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.model.background import Background, set_cells
from classwise.model.decision import DecisionRule
from classwise.model.marginals import DAY
from classwise.runtime.outputs import first_columns
from classwise.runtime.records import record, require, require_array

_N_BINS = 10
_DECIMALS = 6  # Equal scores must share a bin, however their sums were rounded.


@record("reference.scores")
class ScoreDistribution:
    """The `counts` of some rows' scores between `edges`, and each class's mean probability."""

    edges: np.ndarray
    counts: np.ndarray
    shares: np.ndarray

    @staticmethod
    def of(proba: np.ndarray, rule: DecisionRule) -> "ScoreDistribution":
        """Return the distribution in about ten bins of equal size."""
        scores = np.sort(row_scores(proba, rule))
        starts = np.unique(scores[np.arange(1, _N_BINS) * len(scores) // _N_BINS])
        ends = scores.searchsorted(starts, side="right")
        ends = ends[ends < len(scores)]
        edges = (scores[ends - 1] + scores[ends]) / 2
        counts = np.bincount(edges.searchsorted(scores), minlength=len(edges) + 1)
        return ScoreDistribution(edges, counts.astype(np.int64), proba.mean(0, dtype=np.float64))

    def count(self, scores: np.ndarray) -> np.ndarray:
        """Return how many of these scores are in each bin."""
        return np.bincount(self.edges.searchsorted(scores), minlength=len(self.counts))

    def check(self) -> None:
        require_array(self.edges, "edges", np.float64, (None,))
        require_array(self.counts, "counts", np.int64, (len(self.edges) + 1,))
        require_array(self.shares, "shares", np.float64, (None,))
        require(self.counts.min() >= 0 and self.counts.any(), "rows in the bins of the scores")
        require(np.isfinite([*self.edges, *self.shares]).all(), "finite scores")


@record("reference")
class Reference:
    """The estimate, the scores and the class shares at training.

    Attributes
    ----------
    metrics : tuple of str
    intervals : float64 (n_metrics, 3)
        Each metric's value, low and high, as training reported them.
    decision : DecisionRule
        The rule under which they hold.
    grouped_rows : int
        The rows behind them, if those came in groups such as customers; else 0.
    held_out, fitted : ScoreDistribution
        The out-of-fold scores, and the saved model's scores of its own training rows. New rows'
        scores are like the first if the model overfits, and like the second if it is one of a few
        distinct values, or a mean of the fold models.
    class_counts : int64 (sum(n_classes),)
        The training rows of each class.
    design_effects : float64 (n_columns + sum(n_classes) + 1,)
        For each column, each class and the score: how many times more it varied among training's
        periods or groups than it would among random rows. All 1 if the rows were independent.
    part_rows : int
        The mean rows of those periods. Without periods, all the rows that were counted.
    """

    metrics: tuple[str, ...]
    intervals: np.ndarray
    decision: DecisionRule
    grouped_rows: int
    held_out: ScoreDistribution
    fitted: ScoreDistribution
    class_counts: np.ndarray
    design_effects: np.ndarray
    part_rows: int

    @property
    def estimate(self) -> dict[str, Interval]:
        """Each metric's value and interval, by name."""
        rows = self.intervals.tolist()
        return {name: Interval(*row) for name, row in zip(self.metrics, rows, strict=True)}

    def check(self) -> None:
        require(isinstance(self.metrics, tuple) and self.metrics, "metrics")
        require(all(isinstance(name, str) for name in self.metrics), "names of metrics")
        for name in self.metrics:
            find_metric(name)
        require_array(self.intervals, "intervals", np.float64, (len(self.metrics), 3))
        require(isinstance(self.decision, DecisionRule), "the rule of the estimate")
        width = sum(self.decision.n_classes)
        for scores in self.held_out, self.fitted:
            require(isinstance(scores, ScoreDistribution), "distributions of scores")
            require(len(scores.shares) == width, "a mean probability for each class")
        require_array(self.class_counts, "class_counts", np.int64, (width,))
        require(self.class_counts.min() >= 0 and self.class_counts.any(), "rows in the classes")
        require_array(self.design_effects, "design_effects", np.float64, (None,))
        require((self.design_effects >= 1).all(), "design effects of 1 or more")
        require(type(self.grouped_rows) is int and self.grouped_rows >= 0, "a number of rows")
        require(type(self.part_rows) is int and self.part_rows > 0, "a number of rows")

    def check_against(self, schema: Schema, n_classes: tuple[int, ...]) -> None:
        """Raise `ValueError` unless it is of a model with these columns and classes."""
        require(self.decision.n_classes == n_classes, "a reference for the model's classes")
        size = len(schema.columns) + sum(n_classes) + 1
        require(len(self.design_effects) == size, "a design effect for each column and class")


def row_scores(proba: np.ndarray, rule: DecisionRule) -> np.ndarray:
    """Return each row's score."""
    if rule.n_classes == (2,):
        scores = proba[:, rule.positive]
    else:
        scores = np.maximum.reduceat(proba, first_columns(rule.n_classes), axis=1).mean(axis=1)
    return scores.astype(np.float64).round(_DECIMALS)


def at_training_dates(table: Table, schema: Schema, background: Background) -> Table:
    """Return the rows moved to dates typical of training; `table` itself if it has no dates.

    New rows are always later, and a short batch has few weekdays and months. Neither is drift, so
    neither may move the scores. A row's dates move together, which keeps the time between them.
    """
    layout = table.layout
    elapsed = {
        int(column): table.numbers[:, position] * DAY
        for position, column in enumerate(layout.number_columns)
        if layout.number_parts[position] == ELAPSED
    }
    known = [column for column in elapsed if not np.isnan(background.values[:, column]).all()]
    if not known:
        return table
    latest = max(known, key=lambda column: schema.columns[column].high or 0.0)
    typical = background.values[:, latest]
    typical = np.random.default_rng(0).choice(typical[~np.isnan(typical)], table.n_rows)
    shift = np.nan_to_num(typical - elapsed[latest])
    moved = replace(table, numbers=table.numbers.copy())
    for column, seconds in elapsed.items():
        set_cells(moved, column, np.round(seconds + shift))
    return moved
