"""The result of training: the leaderboard, the estimate, and the chosen model."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from classwise.api.model import Model
from classwise.compare.findings.importance import permutation_importance
from classwise.compare.findings.readable import (
    SmallTree,
    readable_linear,
    readable_odds,
    small_tree,
)
from classwise.compare.findings.reference import with_reference
from classwise.compare.findings.result import TrainResult
from classwise.explain.coefficients import OddsRatio, TopWords, top_words
from classwise.metrics.evaluation import Evaluation
from classwise.model.prediction_columns import append_columns, class_columns, probability_columns
from classwise.model.trained import TrainedModel
from classwise.workflow.folder import write_report
from classwise.workflow.result import render_report, summarize, training_threads, write_run

_FLOAT_COLUMNS = ("score", "low", "high", "fit_seconds", "predict_seconds")


def _frame(results: Sequence[Any], kind: Any) -> pl.DataFrame:
    return pl.DataFrame({f.name: [getattr(one, f.name) for one in results] for f in fields(kind)})


class Run(TrainResult):
    """What `classwise.train` found.

    Attributes
    ----------
    why : str
        One sentence on why the chosen model won.
    notes : tuple of str
        What to know about the data, the search and the result.
    metric : Metric
        What the models were ranked by.
    options : dict
        The arguments of `train` that differ from their defaults, which repeat the run.
    folder : Path or None
        Where the run was written.
    reused_trials : int
        How many trials `resume` took from the run that was cut off.
    dataset : Dataset
        The training rows as they were understood. Its layout is internal, as are those below.
    trained : TrainedModel
        The contents of `model`.
    comparison : Comparison
        Every candidate's out-of-fold predictions, and their ranking.
    estimate : Estimate
        `evaluation`, with the baseline's scores and the protected groups' rates.
    leakage : Leakage
        The scores with and without possible leaks, and the cause of a near-perfect score.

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
    >>> run.model.predict({"length": [2.5]}).tolist()
    ['small']
    >>> run.refit("baseline").predict_proba({"length": [2.5]}).tolist()
    [[0.5, 0.5]]
    >>> run.recipe("logistic").fit(rows, rows["size"]).predict({"length": [2.5]}).tolist()
    ['small']

    What the data says:

    >>> run.importance()["column"].to_list(), run.odds_ratios().height, run.top_words().height
    (['length'], 1, 0)
    >>> tree = run.small_tree(leaves=2)
    >>> run.slices().height, run.label_issues().height
    (0, 0)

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
        for row in rows:  # As JSON, since each family has other keys.
            row["params"] = row["params"] and json.dumps(row["params"])
        kinds = dict.fromkeys(_FLOAT_COLUMNS, pl.Float64) | {"rows": pl.Int64, "reason": pl.String}
        return pl.DataFrame(rows, schema_overrides=kinds)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The chosen model's out-of-fold prediction for each scored row.

        `row` counts the input's rows from 1, as messages do. `index` counts them from 0, for
        pandas' `iloc` and Polars' `with_row_index`. Rows that were left out keep their numbers.
        """
        problem, plan = self.comparison.problem, self.comparison.plan
        proba = self.comparison.chosen.predictions.proba
        outcome = self.comparison.outcome(proba)
        index = self.dataset.source_rows[problem.validation.rows]
        positions = {"row": index + 1, "fold": problem.validation.fold_of + 1}
        columns = [
            *class_columns(plan.target, outcome.y, "actual"),
            *class_columns(plan.target, np.asarray(outcome.predicted), "prediction"),
            *probability_columns(plan.target, proba),
            pl.Series("index", index),
        ]
        return append_columns(pl.DataFrame(positions), columns).sort("row")

    def importance(self, seconds: float = 5.0) -> pl.DataFrame:
        """Return each column's permutation importance on held-out rows.

        Parameters
        ----------
        seconds : float, default=5.0
            About how much work to do. More uses more rows, and narrows the intervals.

        Returns
        -------
        polars.DataFrame
            Each `column`, largest first, with its `importance`: the rise in log loss when it is
            shuffled. `low` and `high` bound the 95% interval.
        """
        with training_threads(self):
            found = permutation_importance(self.comparison, seconds)
        rows = [(one.column, one.rise.value, one.rise.low, one.rise.high) for one in found]
        return pl.DataFrame(rows, ["column", "importance", "low", "high"], orient="row")

    def slices(self) -> pl.DataFrame:
        """Return the groups of rows, by one or two columns, on which the model does clearly worse.

        They come from out-of-fold predictions, and are corrected for the number of groups tried.

        Returns
        -------
        polars.DataFrame
            Each `slice` in words, worst first, with its scored `rows` and their `score`, whose 95%
            interval is `low` to `high`. The `metric` is "accuracy", or "roc_auc" where one class
            has over two thirds of the rows. It is empty if no group stands out.
        """
        kinds = {"slice": pl.String, "rows": pl.Int64}
        kinds |= dict.fromkeys(("score", "low", "high"), pl.Float64) | {"metric": pl.String}
        return pl.DataFrame(self.weak_slices.to_list(), kinds)

    def label_issues(self) -> pl.DataFrame:
        """Return the rows whose label is less likely, out of fold, than another class.

        Returns
        -------
        polars.DataFrame
            Each `row`, counted from 1 as in `predictions`, likeliest mistake first. It has its
            `label`, the `likely` class, and the model's `probability` of any class but the label.
            With several labels or targets, a row appears once for each that is in doubt.
        """
        return self.doubted_labels.frame()

    def small_tree(self, leaves: int = 8) -> SmallTree | None:
        """Fit a decision tree that is small enough to read.

        Parameters
        ----------
        leaves : int, default=8
            The most leaves that it may have.

        Returns
        -------
        SmallTree or None
            The tree with its own score, or None if there is no column to split on.
        """
        with training_threads(self):
            scored = small_tree(self.comparison, self.trained, leaves)
        return scored.tree if scored else None

    def odds_ratios(self) -> pl.DataFrame:
        """Return the odds ratios of a logistic regression on the same data.

        Returns
        -------
        polars.DataFrame
            Each row says that a `change` of `column` multiplies the odds of the class `outcome` of
            the target `output` by `ratio`, whose 95% interval is `low` to `high`. `collinear_with`
            names a column so like this one that the two ratios cannot be told apart.
        """
        return _frame(readable_odds(self.comparison, self._linear), OddsRatio)

    def top_words(self, count: int = 10) -> pl.DataFrame:
        """Return the words that a logistic regression weights most for each class.

        Parameters
        ----------
        count : int, default=10
            The number of words for each class.

        Returns
        -------
        polars.DataFrame
            For each text `column` and class `outcome`, the `words` and their `weights`.
        """
        return _frame(top_words(self._linear, count), TopWords)

    @cached_property
    def _linear(self) -> TrainedModel:
        with training_threads(self):
            return readable_linear(self.comparison, self.trained)

    def refit(self, name: str) -> Model:
        """Build another model of the leaderboard, as the chosen one was built.

        Parameters
        ----------
        name : str
            Its `model` or its `family` on the leaderboard.

        Returns
        -------
        Model
            That model, with its own decision rule.
        """
        ranked = self.comparison.find(name)
        with training_threads(self):
            ensemble, decision = self.comparison.build(ranked)
            trained = replace(self.trained, name=ranked.name, family=ranked.family)
            trained = replace(trained, ensemble=ensemble, decision=decision)
            known = self.estimate.evaluation if ranked is self.comparison.chosen else None
            frame = self.dataset.frame
            return Model(with_reference(trained, self.comparison, ranked, frame, known))

    def recipe(self, name: str) -> Pipeline:
        """Return a model of the leaderboard as an unfitted scikit-learn pipeline.

        It reads a frame of the training columns as this run did, and has the model's encoding,
        hyperparameters and constraints. It has neither its calibration nor its decision rule.

        Parameters
        ----------
        name : str
            Its `model` or its `family` on the leaderboard.

        Returns
        -------
        sklearn.pipeline.Pipeline
            The steps `encoder` and `classifier`. The ensemble is a `VotingClassifier` of these.
        """
        from classwise.api.recipe import make_recipe

        return make_recipe(self.comparison.find(name), self.trained)

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain data.

        Returns
        -------
        dict
            What `--json` prints and `results.json` holds.
        """
        return summarize(self)

    def save_report(self, path: str | os.PathLike[str], *, show_rows: bool | None = None) -> None:
        """Write the report, as one HTML file that needs no network.

        Parameters
        ----------
        path : path
            The file to write.
        show_rows : bool, default=None
            Whether it may show training rows. By default, as `train` was told.
        """
        write_report(path, render_report(self, show_rows, math.inf, self.folder))

    def write(self, folder: Path, deadline: float = math.inf) -> None:
        """Write the model, the results and the report, as `train` does with `out`.

        Parameters
        ----------
        folder : Path
            The folder. An earlier run's files in it are replaced.
        deadline : float, default=np.inf
            The reading of `classwise.runtime.stopping.clock` by which the report should be done.
            If that is near, its parts use smaller samples.
        """
        write_run(self, folder, deadline)

    def _repr_html_(self) -> str:
        from classwise.report.notebook import run_html

        return run_html(self)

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
        lines = [self.why, f"Expected on new rows: {estimate}, from {self.estimate.rows}."]
        return "\n".join([*lines, *self.leakage.sentences, table, *self.notes])
