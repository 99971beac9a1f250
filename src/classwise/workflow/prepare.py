"""From the user's data to the problem that the search works on."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from classwise.columns.schema import Schema
from classwise.compare.comparison import build_problem
from classwise.compare.decisions.decide import DecisionPlan, plan_decision
from classwise.compare.options import is_splitter
from classwise.compare.trials.problem import Problem
from classwise.compare.validation.extrapolation import withhold_advancing
from classwise.dataset.dataset import Dataset
from classwise.dataset.declared import describe_escapes
from classwise.dataset.labels import select_columns
from classwise.dataset.sampling import Sample
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.features.extract import Extractor, fit_extractor
from classwise.features.images.screening import drop_unreadable
from classwise.features.rare import pool_schema
from classwise.io.raw import RawTable
from classwise.io.table import read_table
from classwise.messages import count_of, suggest
from classwise.model.background import Background, fit_background
from classwise.runtime.progress import Progress
from classwise.workflow.options import TrainOptions
from classwise.workflow.scorecard import read_request


@dataclass(frozen=True, eq=False)
class Prepared:
    """The data, and the parts of the model that are the same whichever classifier wins."""

    dataset: Dataset
    sample: Sample | None  # Which rows `dataset` has, if not all fit in memory.
    test: RawTable | None
    repeats_test: bool  # Whether the data had copies of test rows, which `dataset` leaves out.
    schema: Schema  # That of `dataset`, with its rare categories pooled.
    extractor: Extractor
    background: Background
    plan: DecisionPlan
    problem: Problem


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
    escapes = describe_escapes(dataset.schema.columns, constraints)
    dataset = replace(dataset, notes=(*dataset.notes, *escapes))
    plan = plan_decision(options.decision, options.metric, target)
    test = None
    n_rows = len(dataset.y)
    if options.test is not None:
        test, dataset = _read_test_rows(options, dataset, target)
    repeats_test = len(dataset.y) < n_rows
    schema, frame = pool_schema(dataset.schema, dataset.frame)
    extractor, table = fit_extractor(schema, frame, options.embed, progress)
    if table.unreadable:
        frame = frame.filter(~np.isin(np.arange(frame.height), list(table.unreadable)))
    dataset, table = drop_unreadable(dataset, table)
    layout, notes = withhold_advancing(dataset, table, {*dataset.kept, *constraints})
    extractor, table = Extractor(layout), replace(table, layout=layout)
    dataset = replace(dataset, notes=(*dataset.notes, *notes))
    problem = build_problem(dataset, table, target.n_classes, constraints, options.compare)
    used = RawTable(dataset.frame, f"The used part of {dataset.name}")
    event = 1 if target.positive is None else target.positive
    request = read_request(options.scale, options.bins, used, schema, layout, event)
    problem = replace(problem, scorecard=request)
    if is_splitter(splitter := options.compare.folds):
        reason = f"{type(splitter).__name__} makes the folds."
        choice = replace(dataset.validation, kind=problem.validation.kind, reason=reason)
        dataset = replace(dataset, validation=choice)
    problem.cache.max_bytes = min(problem.cache.max_bytes, options.memory.for_folds)
    background = fit_background(schema, frame, table, problem.seed)
    return Prepared(
        dataset, sample, test, repeats_test, schema, extractor, background, plan, problem
    )


def _monotonic_constraints(
    options: TrainOptions, dataset: Dataset, target: Target
) -> dict[str, int]:
    """Return the direction, 1 or -1, of the second class's probability in constrained columns."""
    used = RawTable(dataset.frame, f"The used part of {dataset.name}")
    rising = select_columns(used, options.increasing or (), "--increasing")
    falling = select_columns(used, options.decreasing or (), "--decreasing")
    if both := set(rising) & set(falling):
        raise InputError(f"{min(both)!r} is in both --increasing and --decreasing. Give one.")
    if (rising or falling) and target.positive is None:
        raise InputError("--increasing and --decreasing need a target with two classes.")
    sign = 1 if target.positive else -1
    return dict.fromkeys(rising, sign) | dict.fromkeys(falling, -sign)


def _read_test_rows(
    options: TrainOptions, dataset: Dataset, target: Target
) -> tuple[RawTable, Dataset]:
    """Return the rows of `--test`, read early to fail early, and the data without their copies."""
    raw = read_table(options.test, options.reading, (*dataset.schema.names, *target.columns))
    if not target.encode(raw)[1].any():
        raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
    typed = dataset.schema.apply(raw)
    if not (leaked := _find_leaked_rows(dataset.frame, typed.frame)).any():
        return raw, dataset
    rows = count_of(int(leaked.sum()), "training row")
    n_classes_left = min(len(np.unique(y[~leaked])) for y in dataset.y.T)
    if leaked.mean() > 0.5 or (n_classes_left < 2 and not target.multilabel):
        raise InputError(
            f"--test repeats {rows} of the {len(leaked):,} in {dataset.name}. Give it rows that "
            "are not in the training data, or leave it out: the estimate does not need it."
        )
    notes = (*dataset.notes, f"Left out {rows} with a copy among the rows of --test.")
    return raw, replace(dataset.filter(~leaked), notes=notes)


def _find_leaked_rows(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    """Mark the training rows that the test rows repeat, if they repeat more than new rows would.

    A new row has a copy in training about as often as a training row has one among the others.
    """
    hashes = pl.concat([train, test], how="vertical_relaxed").hash_rows().to_numpy()
    train_hashes, test_hashes = np.split(hashes, [train.height])
    counts = np.unique(train_hashes, return_counts=True)[1]
    copy_rate = counts[counts > 1].sum() / train.height
    # Copies come in pairs, which doubles the variance of their share in training.
    standard_error = np.sqrt(copy_rate * (1 - copy_rate) * (1 / test.height + 2 / train.height))
    is_leak = np.isin(test_hashes, train_hashes).mean() > copy_rate + 3 * standard_error
    return np.isin(train_hashes, test_hashes) & is_leak
