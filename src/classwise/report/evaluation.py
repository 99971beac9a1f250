"""The page about a saved model on new labelled rows, which it reads again in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.dataset.labels import class_sizes
from classwise.explain.partial_dependence import PartialDependence, partial_dependence
from classwise.messages import count_of, list_some
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.model.drift import Drift
from classwise.model.evaluation import drift_of
from classwise.model.trained import TrainedModel
from classwise.plots.inputs import NamedOutcome
from classwise.report import data, errors, explanations, method, mistakes, overview
from classwise.report.page import Card, Overview, render_page
from classwise.report.validation import constraint_cards

_MAX_TRIED, _MAX_CURVES = 40, 3


def evaluation_page(
    trained: TrainedModel,
    batches: Callable[[], Iterable[TypedRows]],
    outcome: Outcome,
    evaluation: Evaluation,
    show_rows: bool,
) -> str:
    """Return the page about the rows that `batches` reads, which `outcome` has scored."""
    source = next(iter(batches())).raw.name
    drift = drift_of(trained, batches())
    target = trained.target
    baseline = _baseline(trained, outcome)
    headline, uncertainty = overview.verdict(trained, evaluation, baseline, "these rows")
    names = [*trained.schema.names, *target.columns, *target.class_names, trained.weight]
    notes = list(evaluation.notes) if show_rows else overview.redact_cells(evaluation.notes, names)
    if drifted := [repr(one.column) for one in drift if one.drifted]:
        notes.insert(0, f"These columns have drifted from training: {list_some(drifted)}.")
    subject = f"{source} · {count_of(evaluation.rows, 'row')}"
    sentences = [uncertainty, "These figures hold only if the model was not trained on these rows."]
    tiles = overview.tiles(evaluation, baseline, trained.metric)
    facts = {
        "Model": trained.name,
        "Rows": f"{evaluation.rows:,} labelled rows of {source}",
        "Baseline": "the class shares of these rows",
        "Decision": trained.decision.describe(target.class_names),
    }
    named = NamedOutcome(outcome, target.class_names)
    sections = {
        "Drift": data.drift_cards(drift),
        "Errors": errors.error_cards(named, evaluation, baseline),
        "Threshold": errors.threshold_cards(named, trained.decision),
        "Mistakes": _mistake_cards(trained, batches(), outcome) if show_rows else [],
        "Model": constraint_cards(trained),
        "Why": explanations.effect_cards(_steepest_curves(trained, drift), trained),
        "Data": [
            data.balance_card(class_sizes(target, outcome.y), target.multilabel),
            *data.group_cards(evaluation.groups, show_rows),
        ],
        "Method": [method.method_card(facts)],
    }
    sources = dict.fromkeys(("Errors", "Threshold", "Mistakes", "Data"), f"From {facts['Rows']}.")
    sources["Drift"] = f"From the rows of {source}, against the training rows."
    sources["Why"] = "From made-up rows that are typical of the training rows."
    return render_page(Overview(subject, headline, sentences, tiles, notes), sections, sources)


def _baseline(trained: TrainedModel, outcome: Outcome) -> Evaluation:
    """Return the scores of predicting the class shares of these rows."""
    weights = outcome.row_weights
    outputs = zip(outcome.y.T, outcome.n_classes, strict=True)
    shares = np.concatenate([np.bincount(y, weights, k) for y, k in outputs]) / weights.sum()
    proba = np.tile(shares, (len(weights), 1))
    baseline = replace(outcome, proba=proba, predicted=trained.decision.decide(proba))
    return evaluate_outcome(baseline, trained.target.class_names, extra_metrics=[trained.metric])


def _steepest_curves(trained: TrainedModel, drift: Sequence[Drift]) -> list[PartialDependence]:
    """Return the partial dependence curves that vary most, trying the drifted columns first."""
    curves = partial_dependence(trained, [one.column for one in drift[:_MAX_TRIED]], 0.5)
    return sorted(curves, key=lambda c: -np.ptp(c.probabilities, axis=0).max())[:_MAX_CURVES]


def _mistake_cards(
    trained: TrainedModel, batches: Iterable[TypedRows], outcome: Outcome
) -> Iterator[Card]:
    if len(positions := mistakes.most_confident_mistakes(outcome)):
        among_all = positions if outcome.sample is None else outcome.sample[0][positions]
        rows = _labelled_rows(trained, batches, among_all)
        yield from mistakes.mistake_cards(outcome.take(positions), *rows, trained)


def _labelled_rows(
    trained: TrainedModel, batches: Iterable[TypedRows], positions: np.ndarray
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
