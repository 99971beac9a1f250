"""The whole pipeline, from a file's cells to a decision. This is what a model file holds."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from classwise.columns.schema import Schema, TypedRows, describe_problems
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.families import FAMILIES
from classwise.features.extract import Extractor
from classwise.features.images.decode import describe_unreadable
from classwise.features.special_codes import code_part
from classwise.features.table import Layout, Table
from classwise.io.names import name_key
from classwise.io.raw import RawTable
from classwise.messages import suggest
from classwise.model.background import Background
from classwise.model.decision import DecisionRule
from classwise.model.ensemble import Ensemble
from classwise.model.reference import Reference
from classwise.model.row_warnings import WarningFilter
from classwise.runtime.progress import Progress
from classwise.runtime.records import record, require

_log = logging.getLogger("classwise")


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows at each step of a model: as read, typed, as a table, and as probabilities."""

    typed: TypedRows
    table: Table
    proba: np.ndarray
    warnings: list[str]

    @property
    def raw(self) -> RawTable:
        return self.typed.raw

    @property
    def frame(self) -> pl.DataFrame:
        return self.typed.frame


@record("model")
class TrainedModel:
    """A trained model.

    `name` and `family` are its leaderboard row's, `metric` is what it was chosen by, and `weight`
    is the column that weighted the rows, which weights an evaluation too. `protected`, `increasing`
    and `decreasing` are the columns that those options named. A format-1 file has no `reference`.
    """

    schema: Schema
    extractor: Extractor
    ensemble: Ensemble
    decision: DecisionRule
    target: Target
    background: Background
    name: str
    family: str
    metric: str
    weight: str | None = None
    protected: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    reference: Reference | None = None

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read out of the model."""
        families = (FAMILIES.get(member.family) for member in self.ensemble.members)
        return any(family and family.holds_rows for family in families)

    @property
    def user_members(self) -> list[str]:
        """The names of the members that are the user's own classifiers, and not plain data."""
        return [
            member.name
            for member in self.ensemble.members
            if not all(hasattr(head.predictor, "record_tag") for head in member.pipelines[0].heads)
        ]

    def background_table(self) -> Table:
        """Return the synthetic rows that explanations compare with."""
        return self.background.table(self.extractor.layout)

    def column_index(self, name: str | int) -> int:
        """Return the index of a column that the user names, whatever its case and spacing."""
        text, names = str(name), self.schema.names
        if text in names:
            return names.index(text)
        keys = [name_key(known) for known in names]
        if name_key(text) not in keys:
            raise InputError(f"The model uses no column {name!r}. {suggest(text, names)}")
        return keys.index(name_key(text))

    def score_rows(self, typed: TypedRows, progress: Progress | None = None) -> Scored:
        """Take rows through every step but the decision."""
        table = self.extractor.extract_rows(typed, progress)
        proba, problems = self.ensemble.predict_proba(table), typed.problems
        if problems:
            problems = self._warning_filter.apply(problems, table, proba)
        warnings = describe_problems(problems, table.n_rows)
        for row, reason in table.unreadable.items():
            problem = f"{reason} A blank image was used."
            warnings[row] = "; ".join(filter(None, [warnings[row], problem]))
        if table.unreadable:  # Methods that return an array have no other way to say so.
            _log.warning(
                "%s A blank image was used for each.", describe_unreadable(table.unreadable)
            )
        return Scored(typed, table, proba, warnings)

    @cached_property
    def _warning_filter(self) -> WarningFilter:
        layout = self.extractor.layout
        return WarningFilter(self.schema, layout, self.background, self.ensemble, self.decision)

    def check(self) -> None:
        parts = self.schema, self.extractor, self.ensemble, self.decision, self.target
        kinds = Schema, Extractor, Ensemble, DecisionRule, Target
        require(all(map(isinstance, parts, kinds)), "the five parts of a model")
        for names in self.protected, self.increasing, self.decreasing:
            require(isinstance(names, tuple) and all(isinstance(n, str) for n in names), "names")
        layout = self.extractor.layout
        _check_layout(layout, self.schema)
        for _, _, pipeline in self.ensemble.parts():
            require(vars(pipeline.encoder.shape) == vars(layout.shape), "encoders for this table")
        self.background.check_against(self.schema, layout)
        if self.reference is not None:
            self.reference.check_against(self.schema, self.target.n_classes)
        require(self.decision.n_classes == self.target.n_classes, "a decision for each class")
        require(self.ensemble.width == sum(self.target.n_classes), "a probability for each class")


def _check_layout(layout: Layout, schema: Schema) -> None:
    columns = schema.columns
    require(layout.names == schema.names, "an extractor for the schema's columns")
    for index, part in zip(layout.number_columns, layout.number_parts, strict=True):
        is_number = not part or part in map(code_part, columns[index].special)
        require(columns[index].kind == ("number" if is_number else "date"), "numbers or dates")
    for index, categories in zip(layout.code_columns, layout.categories, strict=True):
        require(columns[index].levels == categories, "the schema's categories")
    for block in layout.blocks:
        require(columns[block.column].kind in ("text", "image"), "blocks from texts or images")
