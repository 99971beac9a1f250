"""The result of training: the leaderboard, the estimate, and the chosen model."""

import math
import os
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.api.model import Model
from classwise.compare.findings.importance import permutation_importance
from classwise.compare.findings.readable import SmallTree, readable_linear, small_tree
from classwise.compare.leaderboard.ranking import scored_outcome
from classwise.explain.coefficients import OddsRatio, TopWords, odds_ratios, top_words
from classwise.metrics.evaluation import Evaluation
from classwise.model.prediction_columns import append_columns, class_columns, probability_columns
from classwise.model.trained import Trained
from classwise.workflow.folder import write_report
from classwise.workflow.result import (
    TrainResult,
    render_report,
    summarize,
    training_threads,
    write_run,
)

_NUMBERS = ("score", "low", "high", "fit_seconds", "predict_seconds")


def _frame(results: Sequence[Any], kind: Any) -> pl.DataFrame:
    return pl.DataFrame({f.name: [getattr(one, f.name) for one in results] for f in fields(kind)})


class Run(TrainResult):
    """What `classwise.train` found.

    Attributes
    ----------
    model : Model
        The chosen model.
    metric : Metric
        What the models were ranked by.
    dataset : Dataset
        The rows as they were understood.
    notes : tuple of str
        What to know about the data, the search and the result.
    options : dict
        The arguments of `train` that were given, which repeat the run.
    folder : Path or None
        Where the run was written.
    reused_trials : int
        How many trials `resume` took from the run that was cut off.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> run = cw.train(rows, target="size", models="logistic")
    >>> run.leaderboard["family"].to_list(), run.evaluation.metrics["accuracy"].value
    (['logistic', 'baseline'], 1.0)
    >>> run.chosen == run.to_dict()["chosen"], run.interrupted
    (True, False)
    >>> run.predictions.columns[:4]
    ['row', 'fold', 'actual', 'prediction']
    >>> run.refit("baseline").predict_proba({"length": [2.5]}).tolist()
    [[0.5, 0.5]]

    What the data says:

    >>> run.importance()["column"].to_list(), run.odds_ratios().height, run.top_words().height
    (['length'], 1, 0)
    >>> tree = run.small_tree(leaves=2)

    The report alone, or the whole folder of a run:

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run.save_report(f"{folder}/sizes.html")
    ...     run.write(pathlib.Path(folder, "sizes"))
    """

    @cached_property
    def model(self) -> Model:
        """The chosen model."""
        return Model(self.trained)

    @property
    def chosen(self) -> str:
        """The chosen model's name on the leaderboard."""
        return self.trained.name

    @property
    def evaluation(self) -> Evaluation:
        """How good the chosen model is on rows that it has not seen, free of selection bias."""
        return self.estimate.evaluation

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the search."""
        return self.comparison.search.interrupted

    @cached_property
    def leaderboard(self) -> pl.DataFrame:
        """Each family's best model, the ensemble and the baseline, best first."""
        rows = self.comparison.records()
        kinds = dict.fromkeys(_NUMBERS, pl.Float64) | {"rows": pl.Int64, "reason": pl.String}
        return pl.DataFrame(rows, schema_overrides=kinds)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The chosen model's out-of-fold prediction for each scored `row`, counted from 1."""
        problem, plan = self.comparison.problem, self.comparison.plan
        proba = self.comparison.chosen.predictions.proba
        outcome = scored_outcome(proba, problem, plan)
        places = {
            "row": self.dataset.source_rows[problem.validation.rows] + 1,
            "fold": problem.validation.fold_of + 1,
        }
        columns = [
            *class_columns(plan.target, outcome.y, "actual"),
            *class_columns(plan.target, np.asarray(outcome.predicted), "prediction"),
            *probability_columns(plan.target, proba),
        ]
        return append_columns(pl.DataFrame(places), columns).sort("row")

    def importance(self, seconds: float = 5.0) -> pl.DataFrame:
        """Return how much the held-out log loss rises when each column is shuffled, largest first.

        `low` and `high` bound the 95% interval. More `seconds` of work use more rows.
        """
        with training_threads(self):
            found = permutation_importance(self.comparison, seconds)
        rows = [(one.column, one.rise.value, one.rise.low, one.rise.high) for one in found]
        return pl.DataFrame(rows, ["column", "importance", "low", "high"], orient="row")

    def small_tree(self, leaves: int = 8) -> SmallTree | None:
        """Return a readable tree of the data and its own score, if there are columns to split."""
        with training_threads(self):
            return small_tree(self.comparison, self.trained, leaves)

    def odds_ratios(self) -> pl.DataFrame:
        """Return a logistic regression's odds ratios, per natural unit of each column."""
        return _frame(odds_ratios(self._linear), OddsRatio)

    def top_words(self, count: int = 10) -> pl.DataFrame:
        """Return the words that speak most for each class, according to a logistic regression."""
        return _frame(top_words(self._linear, count), TopWords)

    @cached_property
    def _linear(self) -> Trained:
        with training_threads(self):
            return readable_linear(self.comparison, self.trained)

    def refit(self, name: str) -> Model:
        """Return any row of the leaderboard as a model, by its `model` or its `family`."""
        ranked = self.comparison.find(name)
        with training_threads(self):
            ensemble, decision = self.comparison.build(ranked)
        changes: dict[str, Any] = {"name": ranked.name, "family": ranked.family}
        return Model(replace(self.trained, ensemble=ensemble, decision=decision, **changes))

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain data: what `--json` prints and `results.json` holds."""
        return summarize(self)

    def save_report(self, path: str | os.PathLike[str], *, show_rows: bool | None = None) -> None:
        """Write the report, one HTML file. `show_rows` is by default what `train` was given."""
        write_report(path, render_report(self, show_rows, math.inf))

    def write(self, folder: Path, deadline: float = math.inf) -> None:
        """Write the model, the results and the report, which fits nothing more after `deadline`."""
        write_run(self, folder, deadline)

    def _repr_html_(self) -> str:
        from classwise.report.notebook import run_html

        found = self.trained, self.metric, self.comparison, self.estimate
        return run_html(*found, self.why, self.notes)

    def __repr__(self) -> str:
        scores = self.evaluation.metrics
        shown = dict.fromkeys([next(iter(scores)), self.metric.name])
        with pl.Config(
            tbl_rows=-1,
            fmt_str_lengths=60,
            float_precision=4,
            tbl_hide_column_data_types=True,
            tbl_hide_dataframe_shape=True,
        ):
            table = str(self.leaderboard.select("model", "score", "low", "high", "status"))
        estimate = ", ".join(f"{name} {scores[name]}" for name in shown)
        return "\n".join([self.why, f"Expected on new rows: {estimate}.", table, *self.notes])
