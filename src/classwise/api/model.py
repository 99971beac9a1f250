"""The model that users hold: it reads rows as training did, and predicts."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.errors import InputError
from classwise.io.raw import ReadOptions
from classwise.messages import count_of, list_some
from classwise.metrics.outcome import Outcome
from classwise.model.batches import batches_for, batches_to_score, pick_row
from classwise.model.evaluation import score_labelled
from classwise.model.file import read_model
from classwise.model.prediction_columns import (
    append_columns,
    prediction_columns,
    probability_columns,
    totals_table,
)
from classwise.model.scorecard import scorecard_of
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import split_outputs
from classwise.runtime.progress import Progress
from classwise.workflow.folder import save_model

if TYPE_CHECKING:
    from sklearn.utils import Tags

    from classwise.explain.explainer import Explainer
    from classwise.explain.reason_codes import ReasonCodes
    from classwise.explain.results import Explanation
    from classwise.monitor.result import ModelEvaluation, Monitoring

_MAX_REASONS = 100
_log = logging.getLogger("classwise")


class Model:
    """A trained model, from `classwise.train` or `classwise.load`.

    `rows`, in every method, is a path, a pandas or Polars frame, a dict, a list of dicts, or an
    array with the columns of `feature_names_in_`. Columns match by name, and others are ignored.
    scikit-learn's scorers, inspection tools and displays take it as a fitted classifier.

    Attributes
    ----------
    trained : TrainedModel
        What the model file holds: the schema, encoders, classifiers and decision rule. Its layout
        is internal.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> model = cw.train(rows, target="size", models="logistic", positive="small").model
    >>> model.predict({"length": [2.5, 12.5]}).tolist()
    ['small', 'big']
    >>> model.feature_names_in_, model.classes_.tolist(), model.holds_rows
    (('length',), ['big', 'small'], False)
    >>> model.predict_proba({"length": [2.5, 12.5]}).round().tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    >>> model.predict_table({"length": [2.5]}).columns
    ['length', 'prediction', 'probability_big', 'probability_small', 'warnings']
    >>> sum(frame.height for frame, notes in model.score_batches(rows))
    8
    >>> model.with_decision(threshold=1e-9).predict({"length": [12.5]}).tolist()
    ['small']

    For scikit-learn's tools:

    >>> model.score({"length": [2.5, 12.5]}, ["small", "small"])
    0.5
    >>> model.fit(rows)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    TypeError: A Model is already trained. ...

    Scores, and how far new rows have moved:

    >>> model.evaluate(rows).metrics["accuracy"].value, model.outcome(rows)[0].n_rows
    (1.0, 8)
    >>> model.drift(rows).select("column", "drifted").rows()
    [('length', False)]
    >>> model.monitor(rows).verdict
    'ok'

    Reasons:

    >>> model.explain(rows, row=1)[0].contributions[0].column
    'length'
    >>> model.effect_curve("length")["probability_big"].is_sorted()
    True
    >>> cw.train(rows, target="size", models="additive").model.curves()["bin"][1]
    '≤ 1.5'

    Saving:

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/sizes.classwise")
    ...     model.export(f"{folder}/sizes.sql", dialect="sqlite", table="parcels")
    """

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained

    @property
    def classes_(self) -> Any:
        """The classes; the labels of multi-label data; or a list of each target's classes."""
        target = self.trained.target
        if target.multilabel:
            return np.array(target.class_names, object)
        classes = [output.labels() for output in target.outputs]
        return classes[0] if target.form == "single" else classes

    @property
    def feature_names_in_(self) -> tuple[str, ...]:
        """The columns that the model needs."""
        return self.trained.schema.names

    @property
    def holds_rows(self) -> bool:
        """Whether the model contains training rows, as KNN and the kernel SVM do."""
        return self.trained.holds_rows

    def predict(
        self, rows: Any, *, threshold: float | None = None, costs: Any = None, **reading: Any
    ) -> np.ndarray:
        """Predict each row's label by the model's decision rule.

        Warnings about rows are logged by the `classwise` logger; `predict_table` returns them.

        Parameters
        ----------
        rows : path or table
            The rows to predict, in any form that `Model` lists.
        threshold, costs : float or table, default=None
            Another decision rule than the model's, as for `with_decision`.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Labels of the type they were given in; a 0/1 matrix for multi-label data; or a column
            for each of several targets.
        """
        target = self.trained.target
        rule = self.with_decision(threshold=threshold, costs=costs).trained.decision
        decided = rule.decide(self._proba(rows, reading))
        if target.multilabel:
            return decided.astype(np.int64)
        labels = [target.outputs[i].labels()[indices] for i, indices in enumerate(decided.T)]
        if target.form == "single":
            return labels[0]
        same_dtype = len({column.dtype for column in labels}) == 1
        return np.stack(labels, axis=1, dtype=None if same_dtype else object)

    def predict_proba(self, rows: Any, **reading: Any) -> Any:
        """Predict each row's calibrated probabilities.

        Parameters
        ----------
        rows : path or table
            The rows to predict, in any form that `Model` lists.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list of them
            A column for each of `classes_`. With several targets, one array for each.
        """
        target = self.trained.target
        proba = self._proba(rows, reading)
        if target.form == "multioutput":
            return split_outputs(proba, target.n_classes)
        return proba[:, 1::2].copy() if target.multilabel else proba

    def with_decision(self, *, threshold: float | None = None, costs: Any = None) -> "Model":
        """Return the model with another decision rule. Nothing is trained, and this one is kept.

        Parameters
        ----------
        threshold : float, default=None
            Predict the positive class, or each label, from this probability on.
        costs : path, frame or dict, default=None
            Predict the class of least expected cost. The forms are those of `classwise.train`.

        Returns
        -------
        Model
            The same probabilities under the new rule, which `save` keeps. With neither, this model.
        """
        if threshold is None and costs is None:
            return self
        from classwise.compare.decisions.decide import overrule

        rule = overrule(self.trained.decision, self.trained.target, threshold, costs)
        return Model(replace(self.trained, decision=rule))

    def score(self, rows: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, as scikit-learn's tools expect. `evaluate` gives every metric.

        Parameters
        ----------
        rows : path or table
            The rows to predict, in any form that `Model` lists.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their labels, as `predict` gives them.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight. None weights them equally.

        Returns
        -------
        float
            The share of rows whose every output is right.
        """
        from sklearn.metrics import accuracy_score

        predicted = self.predict(rows)
        if self.trained.target.form != "multioutput":
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        if np.shape(y) != predicted.shape:
            raise InputError(f"y has the shape {np.shape(y)}, but needs {predicted.shape}.")
        return float(np.average((predicted == np.asarray(y)).all(axis=1), weights=sample_weight))

    def fit(self, X: Any, y: Any = None) -> None:
        """Raise a `TypeError`. scikit-learn's tools need the method, but a `Model` is trained.

        Parameters
        ----------
        X : table
            Not used.
        y : array-like, default=None
            Not used.
        """
        raise TypeError(
            "A Model is already trained. To train within scikit-learn, use AutoClassifier; to "
            "calibrate this one or tune its threshold, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> "Tags":
        # Only scikit-learn calls this, so loading and predicting need not import it.
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        target = self.trained.target
        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True, multi_output=target.form != "single"),
            classifier_tags=ClassifierTags(multi_label=target.multilabel),
            input_tags=InputTags(allow_nan=True, categorical=True, string=True),
        )

    def predict_table(
        self,
        rows: Any,
        *,
        reasons: int = 0,
        reason_codes: Any = None,
        cluster: Any = None,
        threshold: float | None = None,
        costs: Any = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """Return the rows with their predictions, as `classwise predict` writes them.

        Parameters
        ----------
        rows : path or table
            The rows to predict, in any form that `Model` lists.
        reasons : int, default=0
            How many of the columns that contributed most to each decision to name, up to 100.
        reason_codes : path or table, default=None
            Your wording of the reasons: a table of `column`, `code` and `text`, and optionally the
            one `value` or `prediction` that a row is for. `reasons` is then 4 unless given.
        cluster : str or distributed.Client, default=None
            A Dask cluster on a trusted network, to score the batches on.
        threshold, costs : float or table, default=None
            Another decision rule than the model's, as for `with_decision`.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        polars.DataFrame
            The input's columns, then `prediction`, `probability_<class>` for each class, any
            prediction sets, a scorecard's `points`, `warnings`, and any reasons.
        """
        batches = self.with_decision(threshold=threshold, costs=costs).score_batches(
            rows, reasons=reasons, reason_codes=reason_codes, cluster=cluster, **reading
        )
        return pl.concat([frame for frame, _ in batches])

    def score_batches(
        self,
        rows: Any,
        *,
        reasons: int = 0,
        reason_codes: Any = None,
        cluster: Any = None,
        progress: Progress | None = None,
        threshold: float | None = None,
        costs: Any = None,
        **reading: Any,
    ) -> Iterator[tuple[pl.DataFrame, tuple[str, ...]]]:
        """Yield the rows of `predict_table` in batches, in bounded memory.

        Parameters
        ----------
        rows : path or table
            The rows to predict, in any form that `Model` lists.
        reasons : int, default=0
            As for `predict_table`.
        reason_codes, cluster : table or cluster, default=None
            As for `predict_table`.
        progress : callable, default=None
            Called as `progress(what, done, total)` while the work goes on.
        threshold, costs : float or table, default=None
            Another decision rule than the model's, as for `with_decision`.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Yields
        ------
        frame : polars.DataFrame
            The next rows, with their predictions.
        notes : tuple of str
            What the reader noticed while it read them.
        """
        if not isinstance(reasons, int) or not 0 <= reasons <= _MAX_REASONS:
            raise InputError(f"--reasons is {reasons!r}. Give a count from 0 to {_MAX_REASONS}.")
        model = self.with_decision(threshold=threshold, costs=costs)
        codes, notes = None, tuple[str, ...]()
        if reason_codes is not None:
            from classwise.explain.reason_codes import DEFAULT_REASONS, read_reason_codes

            codes = read_reason_codes(reason_codes, self.trained)
            reasons, notes = reasons or DEFAULT_REASONS, codes.notes
        batches = self._batches(rows, reading)
        n_scored = 0
        if cluster is None:
            predicted = (
                (typed, model._columns(typed, reasons, codes, progress)) for typed in batches
            )
        else:
            from classwise.runtime.cluster import map_on

            predict_batch = partial(Model._columns, reasons=reasons, codes=codes)
            predicted = map_on(cluster, predict_batch, Model(model.trained), batches)
        for typed, columns in predicted:
            raw = typed.raw
            n_scored += raw.frame.height
            if progress:
                progress(f"Scored {count_of(n_scored, 'row')}", 0, 0)
            yield append_columns(raw.frame, columns), (*notes, *raw.notes)
            notes = ()

    def _columns(
        self,
        typed: TypedRows,
        reasons: int,
        codes: "ReasonCodes | None",
        progress: Progress | None = None,
    ) -> list[pl.Series]:
        scored = self.trained.score_rows(typed, progress)
        columns = prediction_columns(self.trained, scored)
        if reasons:
            columns += self._explainer.reasons(scored, reasons, codes)
        return columns

    def evaluate(
        self,
        rows: Any,
        *,
        against: "Model | str | os.PathLike[str] | None" = None,
        report: str | os.PathLike[str] | None = None,
        show_rows: bool = False,
        protected: str | Sequence[str] = (),
        threshold: float | None = None,
        costs: Any = None,
        **reading: Any,
    ) -> "ModelEvaluation":
        """Score the model on labelled rows that it was not trained on.

        Parameters
        ----------
        rows : path or table
            The rows to score, with their labels, in any form that `Model` lists.
        against : Model or path, default=None
            Another model of the same classes, to compare with. `threshold` and `costs` set its
            rule too.
        report : path, default=None
            An HTML report to write, which also shows drift.
        show_rows : bool, default=False
            Whether the report may show rows: the most confident mistakes, and disagreements.
        protected : str or list of str, default=()
            Columns whose groups' rates to give. By default, those that training was given.
        threshold, costs : float or table, default=None
            Another decision rule than the model's, as for `with_decision`.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        ModelEvaluation
            Every metric with its 95% interval, the confusion matrix, the estimate from `training`,
            the `verdict` of `monitor`, and any comparison, as `against`.
        """
        from classwise.api.monitoring import assess

        rule = partial(Model.with_decision, threshold=threshold, costs=costs)
        other = against if against is None or isinstance(against, Model) else load(against)
        _, evaluation = assess(
            rule(self).trained,
            rows,
            ReadOptions(**reading),
            needs_labels=True,
            report=report,
            show_rows=show_rows,
            protected=protected,
            other=rule(other).trained if other else None,
        )
        return cast("ModelEvaluation", evaluation)

    def monitor(
        self,
        rows: Any,
        *,
        by: str | None = None,
        report: str | os.PathLike[str] | None = None,
        show_rows: bool = False,
        threshold: float | None = None,
        costs: Any = None,
        **reading: Any,
    ) -> "Monitoring":
        """Tell whether the model still holds on new rows. Their labels are used if they have any.

        Parameters
        ----------
        rows : path or table
            The rows to compare with training, in any form that `Model` lists.
        by : str, default=None
            A column whose periods to check too: a date, a category or a number.
        report : path, default=None
            An HTML report to write.
        show_rows : bool, default=False
            Whether the report may show rows: the most confident mistakes.
        threshold, costs : float or table, default=None
            Another decision rule than the model's, as for `with_decision`.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        Monitoring
            The `verdict`, "ok", "drifted" or "degraded", its `reasons`, and each check's figures.
        """
        from classwise.api.monitoring import assess

        trained = self.with_decision(threshold=threshold, costs=costs).trained
        options = ReadOptions(**reading)
        monitoring, _ = assess(
            trained, rows, options, needs_labels=False, report=report, show_rows=show_rows, by=by
        )
        return monitoring

    def drift(self, rows: Any, **reading: Any) -> pl.DataFrame:
        """Measure how far each column's distribution has moved from training. It needs no labels.

        Parameters
        ----------
        rows : path or table
            The rows to compare with training, in any form that `Model` lists.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        polars.DataFrame
            A row for each `column`, drifted ones first: its population stability index `psi`,
            whether it has `drifted` (`psi` is at least 0.1 and beyond chance), and the `change` in
            words.
        """
        from classwise.monitor.scan import drift_of

        found = drift_of(self.trained, self._batches(rows, reading))
        kinds = {"column": str, "psi": float, "drifted": bool, "change": str}
        return pl.DataFrame([vars(one) for one in found], kinds)

    def outcome(self, rows: Any, **reading: Any) -> tuple[Outcome, list[str]]:
        """Return the labels and predictions from which `evaluate` computes its metrics.

        Parameters
        ----------
        rows : path or table
            The rows to score, with their labels, in any form that `Model` lists.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        outcome : Outcome
            The labelled rows' actual classes, probabilities, decisions and weights. Of very many
            rows, a weighted stratified sample.
        notes : list of str
            What was left out or warned about.
        """
        return score_labelled(self.trained, self._batches(rows, reading, labelled=True))

    def explain(
        self,
        rows: Any,
        *,
        row: int | None = None,
        change: str | Sequence[str] = (),
        show_rows: bool = False,
        **reading: Any,
    ) -> list["Explanation"]:
        """Say why each row got its decision, in the user's own columns.

        Parameters
        ----------
        rows : path or table
            The rows to explain, in any form that `Model` lists.
        row : int, default=None
            The one row to explain, counted from 1. By default, all of them.
        change : str or list of str, default=()
            Columns in which to look for a counterfactual: a small change that turns the decision.
        show_rows : bool, default=False
            Whether to show the nearest training rows, if the model has a KNN.
        **reading : dict
            `encoding`, `separator` and `sheet`, as for `classwise.read`.

        Returns
        -------
        list of Explanation
            One for each explained row.
        """
        batches = self._batches(rows, reading)
        scored = map(self.trained.score_rows, batches if row is None else [pick_row(batches, row)])
        return [
            one for batch in scored for one in self._explainer.explain(batch, change, show_rows)
        ]

    @cached_property
    def _explainer(self) -> "Explainer":
        # Predicting alone should not wait for this import.
        from classwise.explain.explainer import Explainer

        return Explainer(self.trained)

    def effect_curve(self, column: str) -> pl.DataFrame:
        """Return the partial dependence of the probabilities on one column.

        Parameters
        ----------
        column : str
            A column of numbers, dates or categories.

        Returns
        -------
        polars.DataFrame
            Values of the column, and the mean `probability_<class>` of typical rows at each.
            If the column has special codes, they come last, and are marked in `is_special`.
        """
        from classwise.explain.partial_dependence import effect_curve

        curve = effect_curve(self.trained, column)
        values = pl.DataFrame({curve.column: curve.values})
        probabilities = probability_columns(self.trained.target, curve.probabilities)
        if curve.n_special:
            is_special = np.arange(len(values)) >= len(values) - curve.n_special
            probabilities = [*probabilities, pl.Series("is_special", is_special)]
        return append_columns(values, probabilities)

    def curves(self) -> pl.DataFrame:
        """Return the whole of an additive model: its curves, and then its pairs.

        A row's log-odds are the intercept, which has no `column`, plus one `effect` from each curve
        and pair. With more than two classes, the softmax of those sums gives the probabilities.

        Returns
        -------
        polars.DataFrame
            The `column`, its `bin` in words, and the greatest number in that bin, `up_to`; for a
            pair, the same three with the prefix `paired_`; the `outcome`; and the `effect`, with
            its 95% interval from `low` to `high`.

        Raises
        ------
        InputError
            If the model is of another family, or an ensemble.
        """
        from classwise.explain.terms import terms_frame

        return terms_frame(self.trained)

    def scorecard(self, *, totals: bool = False) -> pl.DataFrame:
        """Return a scorecard's points table. A row's `points` are the sum over its bins.

        Parameters
        ----------
        totals : bool, default=False
            Whether to return instead the prediction and probabilities at each total of `points`.

        Returns
        -------
        polars.DataFrame
            For each `column` and `bin`: its training `rows`, their rate of the positive class,
            `event_rate`, their weight of evidence against it, `woe`, and its `points`.

        Raises
        ------
        InputError
            If the model is not a scorecard.

        Examples
        --------
        >>> import classwise as cw
        >>> rows = {"age": [20, 30, 50, 60] * 20, "late": ["yes", "yes", "no", "no"] * 20}
        >>> model = cw.train(rows, target="late", models="scorecard").model
        >>> model.scorecard()["bin"].to_list()
        ['(-inf, 40)', '[40, inf)', 'missing']
        """
        if (card := scorecard_of(self.trained)) is None:
            raise InputError(
                f"The model, {self.trained.name!r}, is not a single scorecard. Train with "
                "--models scorecard, or take run.refit('scorecard')."
            )
        return totals_table(card) if totals else card.points_table()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `classwise.load` opens.

        Parameters
        ----------
        path : path
            The file. An existing one is replaced only once the new one is whole.

        Raises
        ------
        InputError
            If the path cannot be written, or the model has a classifier of your own.
        """
        save_model(self.trained, path)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        dialect: str | None = None,
        table: str | None = None,
        reasons: int = 0,
    ) -> None:
        """Write the model as ONNX or SQL, once that has agreed with it on made-up rows.

        Parameters
        ----------
        path : path
            A `.onnx` or `.sql` file. An existing one is replaced only once the new one is whole.
        dialect : {"duckdb", "postgres", "sqlite"}, default=None
            The database, which SQL needs.
        table : str, default=None
            The table or view to score, such as "applications" or "bank.applications". SQL needs it.
        reasons : int, default=0
            For the SQL of a scorecard or an additive model, how many columns to name that
            contributed most to each decision.

        Raises
        ------
        InputError
            If the model cannot be exported, or its export disagrees with it. Nothing is written.
        """
        from classwise.export.write import export_model

        export_model(self.trained, path, dialect, table, reasons)

    def _repr_html_(self) -> str:
        from classwise.report.notebook import model_html

        return model_html(self.trained)

    def __repr__(self) -> str:
        target, ensemble = self.trained.target, self.trained.ensemble
        columns = count_of(len(self.feature_names_in_), "column")
        lines = [
            f"Model {self.trained.name!r}: predicts {', '.join(target.columns[:3])} from {columns}"
        ]
        if len(ensemble.members) > 1:
            pairs = zip(ensemble.weights, ensemble.members, strict=True)
            lines += [f"  {weight:4.0%}  {member.name}" for weight, member in pairs]
        if self.holds_rows:
            lines.append("It holds training rows.")
        return "\n".join(lines)

    def _batches(
        self, rows: Any, reading: dict[str, Any], labelled: bool = False
    ) -> Iterator[TypedRows]:
        return batches_for(self.trained, rows, ReadOptions(**reading), labelled)

    def _proba(self, rows: Any, reading: dict[str, Any]) -> np.ndarray:
        parts, warnings = [], list[str]()
        for typed in batches_to_score(self.trained, rows, ReadOptions(**reading)):
            scored = self.trained.score_rows(typed)
            parts.append(scored.proba)
            warnings += [*typed.raw.notes, *islice(filter(None, scored.warnings), 3)]
        # An array has no place for skipped rows and unread cells, so they are logged.
        if warnings:
            _log.warning("%s (see predict_table)", list_some(warnings, 3, " | "))
        return np.concatenate(parts)


def load(path: str | os.PathLike[str], *, embed: str | None = None) -> Model:
    """Open a saved model. No code from the file is run.

    Parameters
    ----------
    path : path
        A model file, or the folder of a run.
    embed : str, default=None
        The name or the folder of the model's pretrained encoder, for a machine that does not have
        it where training did. A name is downloaded, and any other encoder is refused.

    Returns
    -------
    Model
        The model, ready to predict.

    Raises
    ------
    InputError
        If the file is missing, damaged, or not a model.

    Examples
    --------
    >>> import tempfile, classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cw.train(rows, target="size", models="logistic").model.save(f"{folder}/sizes.classwise")
    ...     cw.load(f"{folder}/sizes.classwise").classes_.tolist()
    ['big', 'small']
    """
    trained = read_model(path)
    if embed is not None:
        trained = replace(trained, extractor=trained.extractor.with_embedding(embed))
    return Model(trained)
