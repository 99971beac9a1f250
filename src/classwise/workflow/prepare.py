"""From the user's data to the problem that the search works on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.schema import Schema
from classwise.compare.comparison import choose_folds
from classwise.compare.decisions.decide import DecisionPlan, plan_decision
from classwise.compare.leaderboard.bounds import Bounds
from classwise.compare.options import is_splitter
from classwise.compare.trials.problem import Problem
from classwise.compare.validation.extrapolation import withhold_advancing
from classwise.dataset.dataset import Dataset
from classwise.dataset.declared import describe_escapes
from classwise.dataset.labels import select_columns
from classwise.dataset.sampling import Sample
from classwise.dataset.source_rows import RowParser
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.features.extract import Extractor, fit_extractor
from classwise.features.images.screening import readable_rows
from classwise.features.rare import pool_schema
from classwise.features.table import Table
from classwise.io.raw import RawTable
from classwise.messages import suggest
from classwise.model.background import Background, fit_background
from classwise.runtime.progress import Progress
from classwise.workflow.copies import drop_copies, hashes_of_unseen, read_test_rows
from classwise.workflow.options import TrainOptions
from classwise.workflow.scorecard import read_request


@dataclass(frozen=True, eq=False)
class Prepared:
    """The data, and the parts of the model that are the same whichever classifier wins."""

    dataset: Dataset
    sample: Sample | None  # Which rows `dataset` has, if not all fit in memory.
    test: RawTable | None
    test_hashes: np.ndarray | None  # Of the test rows that no pass over the source may learn.
    schema: Schema  # That of `dataset`, with its rare categories pooled.
    extractor: Extractor
    background: Background
    plan: DecisionPlan
    problem: Problem
    bounds: Bounds

    def row_parser(self) -> RowParser:
        """Return the parser of the source's rows outside the sample."""
        return RowParser.of(self.dataset, self.schema, self.test_hashes)


def prepare(
    dataset: Dataset, sample: Sample | None, options: TrainOptions, progress: Progress
) -> Prepared:
    """Check the options against the data, and then extract the features and choose the folds."""
    if (target := dataset.target) is None:
        raise InputError(
            f"Name the column of {dataset.name} to predict with --target. "
            + suggest("", [column.name for column in dataset.columns])
        )
    constraints = _monotonic_constraints(options, dataset, target)
    dataset = _with_notes(dataset, describe_escapes(dataset.schema.columns, constraints))
    plan = plan_decision(options.decision, options.metric, target)
    test = None
    if options.test is not None:
        test = read_test_rows(options, dataset, target)
        dataset = drop_copies(dataset, target, test)

    dataset, schema, frame, table = _extract_features(dataset, constraints, options, progress)
    problem = _build_problem(dataset, target, schema, table, constraints, options)
    dataset = _with_kind_of_splitter(dataset, problem, options.compare.folds)
    extractor, background = (
        Extractor(table.layout),
        fit_background(schema, frame, table, problem.seed),
    )
    bounds = Bounds.of(problem, options.compare.max_size, (schema, extractor, target, background))
    test_hashes = hashes_of_unseen(test, schema, frame) if test and sample else None
    return Prepared(
        dataset, sample, test, test_hashes, schema, extractor, background, plan, problem, bounds
    )


def _extract_features(
    dataset: Dataset, constraints: dict[str, int], options: TrainOptions, progress: Progress
) -> tuple[Dataset, Schema, pl.DataFrame, Table]:
    """Return the usable rows, the schema to save, and those rows as it types and extracts them."""
    schema, frame = pool_schema(dataset.schema, dataset.frame)
    _, table = fit_extractor(schema, frame, options.embed, progress)
    if table.unreadable:
        keep, note = readable_rows(table, dataset.name)
        dataset = _with_notes(dataset.filter(keep), [note])
        frame, table = frame.filter(keep), table.take(keep)
    layout, notes = withhold_advancing(dataset, table, {*dataset.kept, *constraints})
    return _with_notes(dataset, notes), schema, frame, replace(table, layout=layout)


def _build_problem(
    dataset: Dataset,
    target: Target,
    schema: Schema,
    table: Table,
    constraints: dict[str, int],
    options: TrainOptions,
) -> Problem:
    validation = choose_folds(dataset, table, target.n_classes, options.compare)
    event = 1 if target.positive is None else target.positive
    used = _used_columns(dataset)
    problem = Problem(
        table=table,
        y=dataset.y,
        n_classes=target.n_classes,
        weight=None if dataset.weight is None else dataset.weight / dataset.weight.mean(),
        groups=validation.independent_units(dataset.groups),
        validation=validation,
        seed=options.compare.seed,
        monotone=constraints,
        scorecard=read_request(options.scale, options.bins, used, schema, table.layout, event),
    )
    problem.cache.max_bytes = min(problem.cache.max_bytes, options.memory.for_folds)
    return problem


def _with_kind_of_splitter(dataset: Dataset, problem: Problem, folds: Any) -> Dataset:
    """Record how a splitter validates, which only its folds show."""
    if not is_splitter(folds):
        return dataset
    reason = f"{type(folds).__name__} makes the folds."
    choice = replace(dataset.validation, kind=problem.validation.kind, reason=reason)
    return replace(dataset, validation=choice)


def _monotonic_constraints(
    options: TrainOptions, dataset: Dataset, target: Target
) -> dict[str, int]:
    """Return the direction, 1 or -1, of the second class's probability in constrained columns."""
    used = _used_columns(dataset)
    rising = select_columns(used, options.increasing or (), "--increasing")
    falling = select_columns(used, options.decreasing or (), "--decreasing")
    if both := set(rising) & set(falling):
        raise InputError(f"{min(both)!r} is in both --increasing and --decreasing. Give one.")
    if (rising or falling) and target.positive is None:
        raise InputError("--increasing and --decreasing need a target with two classes.")
    sign = 1 if target.positive else -1
    return dict.fromkeys(rising, sign) | dict.fromkeys(falling, -sign)


def _used_columns(dataset: Dataset) -> RawTable:
    """Return the table in which an option's column names are looked up."""
    return RawTable(dataset.frame, f"The used part of {dataset.name}")


def _with_notes(dataset: Dataset, notes: Iterable[str]) -> Dataset:
    return replace(dataset, notes=(*dataset.notes, *notes))
