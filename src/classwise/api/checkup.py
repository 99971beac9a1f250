"""A second pass over new rows, a batch at a time: for drift, and for the report on them."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.metrics.evaluation import Evaluation
from classwise.metrics.outcome import Outcome
from classwise.model.background import count_bins
from classwise.model.drift import Drift, measure_drift
from classwise.model.trained import Trained


def drift_of(trained: Trained, batches: Iterable[TypedRows]) -> tuple[Drift, ...]:
    """Return how far each column of these rows is from training."""
    schema, background = trained.schema, trained.background
    counts = [np.zeros_like(known) for known in background.counts]
    for typed in batches:
        parts = zip(counts, schema.columns, background.choices, typed.frame, strict=True)
        for total, column, choices, series in parts:
            total += count_bins(column, choices, series)
    return measure_drift(schema, background, counts) if counts[0].any() else ()


def report_on(
    trained: Trained,
    batches: Callable[[], Iterable[TypedRows]],
    outcome: Outcome,
    evaluation: Evaluation,
    show_rows: bool,
) -> str:
    """Return the page about the rows that `batches` reads, which `outcome` has scored."""
    from classwise.report.evaluating import EvaluationReport
    from classwise.report.mistakes import mistake_blocks, surest_mistakes
    from classwise.report.page import Block

    mistakes = list[Block]()
    if show_rows and len(places := surest_mistakes(outcome)):
        among_all = places if outcome.sample is None else outcome.sample[0][places]
        rows = _labelled_rows(trained, batches(), among_all)
        mistakes += mistake_blocks(outcome.take(places), *rows, trained)
    name, drift = next(iter(batches())).raw.name, drift_of(trained, batches())
    return EvaluationReport(trained, name, outcome, evaluation, drift, mistakes, show_rows).html()


def _labelled_rows(
    trained: Trained, batches: Iterable[TypedRows], places: np.ndarray
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the typed rows at these places among the labelled ones, and their numbers from 1."""
    frames, numbers, read, labelled = [], [], 0, 0
    for typed in batches:
        own = np.flatnonzero(trained.target.encode(typed.raw)[1])
        wanted = np.zeros(typed.raw.frame.height, bool)
        wanted[own[np.isin(labelled + np.arange(len(own)), places)]] = True
        frames.append(typed.filter(wanted).frame)
        numbers.append(read + np.flatnonzero(wanted) + 1)
        read, labelled = read + len(wanted), labelled + len(own)
    order = places.argsort().argsort()
    return pl.concat(frames)[order], np.concatenate(numbers)[order]
