"""The rates of protected groups in rows that a saved model is evaluated on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from classwise.columns.kinds import infer_columns
from classwise.columns.schema import TypedRows
from classwise.compare.findings.fairness import group_rates
from classwise.dataset.labels import select_columns
from classwise.io.names import name_key
from classwise.io.raw import RawTable
from classwise.metrics.evaluation import Evaluation
from classwise.metrics.outcome import Outcome
from classwise.model.trained import TrainedModel


class ProtectedCells:
    """Keeps the protected cells of labelled rows while they are scored, as a pipe is read once.

    The columns that are `named` must be there. By default they are those of training, if there.
    """

    def __init__(self, trained: TrainedModel, named: str | Sequence[str]) -> None:
        self._trained, self._named = trained, named
        self._frames: list[pl.DataFrame] = []

    def keep(self, batches: Iterable[TypedRows]) -> Iterator[TypedRows]:
        """Yield the batches unchanged."""
        for typed in batches:
            if names := self._names(typed.raw):
                labelled = self._trained.target.encode(typed.raw)[1]
                self._frames.append(typed.raw.frame.select(names).filter(labelled))
            yield typed

    def add_rates(self, evaluation: Evaluation, outcome: Outcome) -> Evaluation:
        """Return the evaluation with the groups' rates, and a note for each absent column."""
        frame = pl.concat(self._frames or [pl.DataFrame()], how="vertical_relaxed")
        found = set(map(name_key, frame.columns))
        notes = [
            f"There is no protected column {name!r}, so its groups have no rates."
            for name in (() if self._named else self._trained.protected)
            if name_key(name) not in found
        ]
        evaluation = replace(evaluation, notes=(*evaluation.notes, *notes))
        if not found:
            return evaluation
        raw = RawTable(frame if outcome.sample is None else frame[outcome.sample[0]], "The rows")
        typed = pl.DataFrame([one.values for one in infer_columns(raw, frame.columns, {})])
        groups = group_rates(typed, outcome, self._trained.target.class_names)
        return replace(evaluation, groups=groups)

    def _names(self, raw: RawTable) -> list[str]:
        if self._named:
            return select_columns(raw, self._named, "--protected")
        keys = set(map(name_key, self._trained.protected))
        return [name for name in raw.frame.columns if name_key(name) in keys]
