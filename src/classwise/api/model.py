"""The model that users hold: it reads rows as training did, and predicts."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from classwise.api.answers import Answers
from classwise.api.checkup import drift_of, report_on
from classwise.api.columns import beside, class_columns, probability_columns, set_columns
from classwise.api.folder import destination, write_report
from classwise.errors import InputError
from classwise.features.images.decode import name_images
from classwise.features.options import read_weights
from classwise.features.respelling import with_formats
from classwise.features.table import Progress
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.model.file import read_model, write_model
from classwise.model.trained import Scored, Trained
from classwise.readers.raw import count_of
from classwise.readers.table import RawTable, ReadOptions, read_batches
from classwise.runtime.outputs import split_outputs

if TYPE_CHECKING:
    from classwise.explain.explainer import Explainer
    from classwise.explain.results import Explanation

_MOST_REASONS = 100
# A batch has this many cells, or this many images, which bounds the memory of any prediction.
_BATCH_CELLS, _BATCH_IMAGES = 2_000_000, 2_000
_MOST_NOTES = 20

_log = logging.getLogger("classwise")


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
        batches, done = self._batches(rows, reading), 0
        if cluster is None:
            answered = ((raw, self._columns(raw, reasons, progress)) for raw in batches)
        else:
            from classwise.runtime.cluster import map_on

            answer = partial(Model._columns, reasons=reasons)
            answered = map_on(cluster, answer, Model(self.trained), batches)
        for raw, columns in answered:
            done += raw.frame.height
            if progress:
                progress(f"Scored {count_of(done, 'row')}", 0, 0)
            yield beside(raw.frame, columns), raw.notes

    def _columns(
        self, raw: RawTable, reasons: int, progress: Progress | None = None
    ) -> list[pl.Series]:
        target, rule, scored = (
            self.trained.target,
            self.trained.decision,
            self._score(raw, progress),
        )
        return [
            *class_columns(target, rule.decide(scored.proba), "prediction"),
            *probability_columns(target, scored.proba),
            *set_columns(target, rule, scored.proba),
            pl.Series("warnings", scored.warnings, pl.String),
            *(self._explainer.reasons(scored, reasons) if reasons else ()),
        ]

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
            batches = partial(self._batches, rows, reading, self.trained.target.columns)
            write_report(report, report_on(self.trained, batches, outcome, evaluation, show_rows))
        return evaluation

    def drift(self, rows: Any, **reading: Any) -> pl.DataFrame:
        """Return how far each column has moved from training, drifted ones first. Needs no labels.

        A column has `drifted` if its stability index, `psi`, is at least 0.1 and beyond chance.
        """
        found = drift_of(self.trained, self._batches(rows, reading))
        kinds = {"column": str, "psi": float, "drifted": bool, "change": str}
        return pl.DataFrame([vars(one) for one in found], kinds)

    def outcome(self, rows: Any, **reading: Any) -> tuple[Outcome, list[str]]:
        """Return the answers on the labelled rows beside the truth, and notes on those rows."""
        target, rule, column = self.trained.target, self.trained.decision, self.trained.weight
        answers, notes = Answers(), list[str]()
        unlabelled = doubtful = 0
        for raw in self._batches(rows, reading, (*target.columns, *filter(None, [column]))):
            y, labelled = target.encode(raw)
            scored = self._score(raw.filter(labelled))
            weighted = column in raw.frame.columns
            weight = read_weights(raw.filter(labelled), str(column)) if weighted else None
            kind = target.n_classes, weight, target.positive, target.multilabel, rule.costs
            answers.add(Outcome(y[labelled], scored.proba, rule.decide(scored.proba), *kind))
            notes = [*notes, *raw.notes][:_MOST_NOTES]
            unlabelled += int((~labelled).sum())
            doubtful += sum(map(bool, scored.warnings))
        outcome, sampled = answers.result()
        if not outcome.n_rows:
            raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
        notes += [f"Left out {count_of(unlabelled, 'unlabelled row')}."] * (unlabelled > 0)
        notes += [f"`predict` warns about {count_of(doubtful, 'row')}."] * (doubtful > 0)
        if column and not weighted:
            notes.append(f"There is no weight column {column!r}, so the rows count equally.")
        return outcome, notes + sampled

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
        batches = self._batches(rows, reading)
        chosen = map(self._score, batches if row is None else [_pick_row(batches, row)])
        return [one for some in chosen for one in self._explainer.explain(some, change, show_rows)]

    @cached_property
    def _explainer(self) -> "Explainer":
        # Predicting alone should not wait for this import.
        from classwise.explain.explainer import Explainer

        return Explainer(self.trained)

    def effect_curve(self, column: str) -> pl.DataFrame:
        """Return the mean probabilities of typical rows as one column takes each of its values."""
        from classwise.explain.curves import effect_curves

        curves = effect_curves(self.trained, [column], seconds=2.0)
        if not curves:
            raise InputError(f"{column!r} has no curve. Name a number, a date or a category.")
        values = pl.DataFrame({curves[0].column: curves[0].values})
        return beside(values, probability_columns(self.trained.target, curves[0].probabilities))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which replaces `path` only once it is whole."""
        if foreign := self.trained.foreign_members:
            raise InputError(
                f"A model file holds no code, so it cannot hold your classifier {foreign[0]!r}. "
                "Save one of ours with run.refit(name).save(path), or pickle this model."
            )
        with destination(path) as final:
            write_model(self.trained, final)

    def _repr_html_(self) -> str:
        from classwise.report.summary import model_html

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

    def _batches(
        self, rows: Any, reading: dict[str, Any], more: tuple[str, ...] = ()
    ) -> Iterator[RawTable]:
        schema = self.trained.schema
        width = len(schema.columns) + sum(self.trained.target.n_classes)
        kinds = {column.kind for column in schema.columns}
        size = (
            _BATCH_IMAGES if "image" in kinds else _BATCH_CELLS // (width + 100 * ("text" in kinds))
        )
        names = (*schema.names, *more)
        return with_formats(
            schema, read_batches(rows, ReadOptions(**reading), names, max(size, 100))
        )

    def _score(self, raw: RawTable, progress: Progress | None = None) -> Scored:
        typed = self.trained.schema.apply(raw)
        table = self.trained.extractor.extract(typed.frame, progress)
        warnings = list(typed.warnings)
        for row, reason in table.unreadable.items():
            problem = f"{reason} A blank image was used."
            warnings[row] = "; ".join(filter(None, [warnings[row], problem]))
        if table.unreadable:  # Methods that return an array have no other way to say so.
            _log.warning("%s A blank image was used for each.", name_images(table.unreadable))
        return Scored(raw, typed.frame, table, self.trained.ensemble.predict_proba(table), warnings)

    def _proba(self, rows: Any, reading: dict[str, Any]) -> np.ndarray:
        return np.concatenate([self._score(raw).proba for raw in self._batches(rows, reading)])


def _pick_row(batches: Iterator[RawTable], row: int) -> RawTable:
    if not isinstance(row, int | np.integer) or row < 1:
        raise InputError(f"--row is {row!r}. Rows count from 1.")
    passed = 0
    for raw in batches:
        if row <= passed + raw.frame.height:
            return raw.filter(np.arange(raw.frame.height) == row - passed - 1)
        passed += raw.frame.height
    raise InputError(f"--row is {row:,}, but {raw.name} has {count_of(passed, 'row')}.")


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
