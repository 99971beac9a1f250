"""The model that users hold: it reads rows as training did, and predicts."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.errors import InputError
from classwise.io.table import ReadOptions
from classwise.messages import count_of, list_some
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.model.batches import batches_for, pick_row
from classwise.model.evaluation import drift_of, score_labelled
from classwise.model.file import read_model
from classwise.model.prediction_columns import (
    append_columns,
    prediction_columns,
    probability_columns,
)
from classwise.model.trained import Trained
from classwise.runtime.outputs import split_outputs
from classwise.runtime.progress import Progress
from classwise.workflow.folder import save_model, write_report

if TYPE_CHECKING:
    from classwise.explain.explainer import Explainer
    from classwise.explain.results import Explanation

_MOST_REASONS = 100


class Model:
    """A trained model, from `classwise.train` or `classwise.load`.

    `rows`, in every method, is a path, a pandas or Polars frame, a dict, a list of dicts, or an
    array with the columns of `feature_names_in_`. Columns match by name, and others are ignored.
    The keywords `encoding`, `separator` and `sheet` say how to read a file.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> model = cw.train(rows, target="size", models="logistic").model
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

    Scores, and how far new rows have moved:

    >>> model.evaluate(rows).metrics["accuracy"].value, model.outcome(rows)[0].n_rows
    (1.0, 8)
    >>> model.drift(rows).select("column", "drifted").rows()
    [('length', False)]

    Reasons:

    >>> model.explain(rows, row=1)[0].contributions[0].column
    'length'
    >>> model.effect_curve("length")["probability_big"].is_sorted()
    True

    Saving:

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/sizes.classwise")
    """

    def __init__(self, trained: Trained) -> None:
        self.trained = trained

    @property
    def classes_(self) -> Any:
        """The classes; the labels of multi-label data; or a list of each target's classes."""
        target = self.trained.target
        if target.multilabel:
            return np.array(target.class_names, object)
        classes = [target.labels(output) for output in target.outputs]
        return classes[0] if target.form == "single" else classes

    @property
    def feature_names_in_(self) -> tuple[str, ...]:
        """The columns that the model needs."""
        return self.trained.schema.names

    @property
    def holds_rows(self) -> bool:
        """Whether the model contains training rows, as KNN and the kernel SVM do."""
        return self.trained.holds_rows

    def predict(self, rows: Any, **reading: Any) -> np.ndarray:
        """Return a label a row; a 0/1 matrix for multi-label data; or a column for each target."""
        target = self.trained.target
        decided = self.trained.decision.decide(self._proba(rows, reading))
        if target.multilabel:
            return decided.astype(np.int64)
        labels = [target.labels(i)[indices] for i, indices in enumerate(decided.T)]
        if target.form == "single":
            return labels[0]
        alike = len({column.dtype for column in labels}) == 1
        return np.stack(labels, axis=1, dtype=None if alike else object)

    def predict_proba(self, rows: Any, **reading: Any) -> Any:
        """Return a column for each of `classes_`; for several targets, a list of such arrays."""
        target, proba = self.trained.target, self._proba(rows, reading)
        if target.form == "multioutput":
            return split_outputs(proba, target.n_classes)
        return proba[:, 1::2].copy() if target.multilabel else proba

    def predict_table(
        self, rows: Any, *, reasons: int = 0, cluster: Any = None, **reading: Any
    ) -> pl.DataFrame:
        """Return the rows with predictions, probabilities and warnings, as the command does.

        A Dask `cluster`, by its address or a client, does the scoring if one is given.
        """
        batches = self.score_batches(rows, reasons=reasons, cluster=cluster, **reading)
        return pl.concat([frame for frame, _ in batches])

    def score_batches(
        self,
        rows: Any,
        *,
        reasons: int = 0,
        cluster: Any = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> Iterator[tuple[pl.DataFrame, tuple[str, ...]]]:
        """Yield `predict_table` in batches, in bounded memory, each with the reader's notes."""
        if not isinstance(reasons, int) or not 0 <= reasons <= _MOST_REASONS:
            raise InputError(f"--reasons is {reasons!r}. Give a count from 0 to {_MOST_REASONS}.")
        batches = batches_for(self.trained, rows, ReadOptions(**reading))
        done = 0
        if cluster is None:
            answered = ((typed, self._columns(typed, reasons, progress)) for typed in batches)
        else:
            from classwise.runtime.cluster import map_on

            answer = partial(Model._columns, reasons=reasons)
            answered = map_on(cluster, answer, Model(self.trained), batches)
        for typed, columns in answered:
            raw = typed.raw
            done += raw.frame.height
            if progress:
                progress(f"Scored {count_of(done, 'row')}", 0, 0)
            yield append_columns(raw.frame, columns), raw.notes

    def _columns(
        self, typed: TypedRows, reasons: int, progress: Progress | None = None
    ) -> list[pl.Series]:
        scored = self.trained.score(typed, progress)
        columns = prediction_columns(self.trained, scored)
        return [*columns, *(self._explainer.reasons(scored, reasons) if reasons else ())]

    def evaluate(
        self,
        rows: Any,
        *,
        report: str | os.PathLike[str] | None = None,
        show_rows: bool = False,
        **reading: Any,
    ) -> Evaluation:
        """Score labelled rows: every metric with its interval, and the confusion matrix.

        `report` names an HTML file to write, with drift; `show_rows` adds its surest mistakes.
        """
        outcome, notes = self.outcome(rows, **reading)
        names, metric = self.trained.target.class_names, [self.trained.metric]
        evaluation = evaluate_outcome(outcome, names, extra_metrics=metric, notes=notes)
        if report is not None:
            from classwise.workflow.evaluate import evaluation_report

            batches = partial(
                batches_for, self.trained, rows, ReadOptions(**reading), labelled=True
            )
            page = evaluation_report(self.trained, batches, outcome, evaluation, show_rows)
            write_report(report, page)
        return evaluation

    def drift(self, rows: Any, **reading: Any) -> pl.DataFrame:
        """Return how far each column has moved from training, drifted ones first. Needs no labels.

        A column has `drifted` if its stability index, `psi`, is at least 0.1 and beyond chance.
        """
        found = drift_of(self.trained, batches_for(self.trained, rows, ReadOptions(**reading)))
        kinds = {"column": str, "psi": float, "drifted": bool, "change": str}
        return pl.DataFrame([vars(one) for one in found], kinds)

    def outcome(self, rows: Any, **reading: Any) -> tuple[Outcome, list[str]]:
        """Return the answers on the labelled rows beside the truth, and notes on those rows."""
        return score_labelled(
            self.trained, batches_for(self.trained, rows, ReadOptions(**reading), labelled=True)
        )

    def explain(
        self,
        rows: Any,
        *,
        row: int | None = None,
        change: str | Sequence[str] = (),
        show_rows: bool = False,
        **reading: Any,
    ) -> list["Explanation"]:
        """Return why each row got its decision, in the user's own columns.

        Parameters
        ----------
        row : int, optional
            The one row to explain, counted from 1.
        change : str or list of str
            Columns in which to look for a small change that turns the decision.
        show_rows : bool
            Whether to show the nearest training rows, if the model has a KNN.
        """
        batches = batches_for(self.trained, rows, ReadOptions(**reading))
        chosen = map(self.trained.score, batches if row is None else [pick_row(batches, row)])
        return [one for some in chosen for one in self._explainer.explain(some, change, show_rows)]

    @cached_property
    def _explainer(self) -> "Explainer":
        # Predicting alone should not wait for this import.
        from classwise.explain.explainer import Explainer

        return Explainer(self.trained)

    def effect_curve(self, column: str) -> pl.DataFrame:
        """Return the mean probabilities of typical rows as one column takes each of its values."""
        from classwise.explain.partial_dependence import partial_dependence

        curves = partial_dependence(self.trained, [column], seconds=2.0)
        if not curves:
            raise InputError(f"{column!r} has no curve. Name a number, a date or a category.")
        values = pl.DataFrame({curves[0].column: curves[0].values})
        return append_columns(
            values, probability_columns(self.trained.target, curves[0].probabilities)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which replaces `path` only once it is whole."""
        save_model(self.trained, path)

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
        return "\n".join(lines + ["It holds training rows."] * self.holds_rows)

    def _proba(self, rows: Any, reading: dict[str, Any]) -> np.ndarray:
        parts, doubts = [], list[str]()
        for typed in batches_for(self.trained, rows, ReadOptions(**reading)):
            scored = self.trained.score(typed)
            parts.append(scored.proba)
            doubts += [*typed.raw.notes, *islice(filter(None, scored.warnings), 3)]
        # An array has no place for skipped rows and unread cells, so they are logged.
        if doubts:
            logging.getLogger("classwise").warning(
                "%s (see predict_table)", list_some(doubts, 3, " | ")
            )
        return np.concatenate(parts)


def load(path: str | os.PathLike[str], *, embed: str | None = None) -> Model:
    """Open a model file, or the model in a run's folder. No code from the file is run.

    `embed` is the name or the folder of the model's pretrained encoder, for a machine that does
    not have it where training did. A name is downloaded, and any other encoder is refused.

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
