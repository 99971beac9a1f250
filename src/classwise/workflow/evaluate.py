"""The report of `classwise evaluate`, which makes further passes over the rows, in batches."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.metrics.evaluation import Evaluation
from classwise.metrics.outcome import Outcome
from classwise.model.evaluation import drift_of
from classwise.model.trained import Trained
from classwise.report.evaluation import evaluation_page
from classwise.report.mistakes import mistake_cards, most_confident_mistakes
from classwise.report.page import Card


def evaluation_report(
    trained: Trained,
    batches: Callable[[], Iterable[TypedRows]],
    outcome: Outcome,
    evaluation: Evaluation,
    show_rows: bool,
) -> str:
    """Return the page about the rows that `batches` reads, which `outcome` has scored."""
    mistakes = list[Card]()
    if show_rows and len(positions := most_confident_mistakes(outcome)):
        among_all = positions if outcome.sample is None else outcome.sample[0][positions]
        rows = _labelled_rows(trained, batches(), among_all)
        mistakes += mistake_cards(outcome.take(positions), *rows, trained)
    name = next(iter(batches())).raw.name
    drift = drift_of(trained, batches())
    return evaluation_page(trained, name, outcome, evaluation, drift, mistakes, show_rows)


def _labelled_rows(
    trained: Trained, batches: Iterable[TypedRows], positions: np.ndarray
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the typed rows at these positions among the labelled, and their numbers from 1."""
    frames, numbers = [], []
    n_read = n_labelled = 0
    for typed in batches:
        labelled_rows = np.flatnonzero(trained.target.encode(typed.raw)[1])
        wanted = np.zeros(typed.raw.frame.height, bool)
        wanted[labelled_rows[np.isin(n_labelled + np.arange(len(labelled_rows)), positions)]] = True
        frames.append(typed.filter(wanted).frame)
        numbers.append(n_read + np.flatnonzero(wanted) + 1)
        n_read += len(wanted)
        n_labelled += len(labelled_rows)
    order = positions.argsort().argsort()
    return pl.concat(frames)[order], np.concatenate(numbers)[order]
