"""The page about a saved model on new rows, for `evaluate` and `monitor`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from classwise.columns.schema import TypedRows
from classwise.dataset.labels import class_sizes
from classwise.explain.partial_dependence import PartialDependence, partial_dependence
from classwise.messages import count_of
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.model.trained import TrainedModel
from classwise.monitor.result import ModelEvaluation, Monitoring
from classwise.monitor.scan import Scan
from classwise.plots.inputs import NamedOutcome
from classwise.report import data, errors, explanations, method, mistakes, monitoring, overview
from classwise.report.monitor_cells import estimate_sentence
from classwise.report.page import Card, Overview, render_page
from classwise.report.threshold import threshold_cards
from classwise.report.validation import constraint_cards

_MAX_TRIED, _MAX_CURVES = 40, 3


def evaluation_page(
    trained: TrainedModel,
    batches: Callable[[], Iterable[TypedRows]],
    scan: Scan,
    found: Monitoring,
    evaluation: ModelEvaluation | None,
    show_rows: bool,
) -> str:
    """Return the page about the rows of `scan`. `batches` reads them again, to show mistakes."""
    target, outcome = trained.target, scan.labelled.outcome
    all_rows = f"{count_of(found.rows, 'row')} of {scan.source}"
    labelled_rows = f"{count_of(found.labelled_rows, 'labelled row')} of {scan.source}"
    facts = {
        "Model": trained.name,
        "Rows": labelled_rows if found.labelled_rows == found.rows else all_rows,
        "Decision": trained.decision.describe(target.class_names),
    }
    names = [*trained.schema.names, *target.columns, *target.class_names, trained.weight]
    notes = (evaluation or found).notes
    notes = tuple(notes if show_rows else overview.redact_cells(notes, names))
    subject = f"{scan.source} · {count_of(found.rows, 'row')}"
    opening = Overview(subject, found.summary, estimate_sentence(found), (), found.reasons + notes)
    sections: dict[str, Iterable[Card]] = {
        "Checks": monitoring.training_cards(found, trained),
        "Periods": monitoring.period_cards(found),
        "Against": monitoring.against_cards(evaluation, show_rows) if evaluation else [],
        "Drift": monitoring.drift_cards(found),
    }
    if evaluation is not None:
        baseline = _baseline(trained, outcome, evaluation.metrics)
        named = NamedOutcome(outcome, target.class_names)
        opening = _with_scores(opening, trained, evaluation, baseline)
        facts["Baseline"] = "the class shares of these rows"
        sections["Errors"] = errors.error_cards(named, evaluation, baseline)
        sections["Threshold"] = threshold_cards(named, trained.decision)
        sections["Mistakes"] = _mistake_cards(trained, batches(), outcome) if show_rows else []
    sections["Model"] = constraint_cards(trained)
    curves = _steepest_curves(trained, found.columns["name"].to_list())
    sections["Why"] = explanations.effect_cards(curves, trained)
    if evaluation is not None:
        sections["Data"] = [
            data.balance_card(class_sizes(target, outcome.y), target.multilabel),
            *data.group_cards(evaluation.groups, show_rows),
        ]
    sections["Method"] = [method.method_card(facts)]
    labelled_sections = "Against", "Errors", "Threshold", "Mistakes", "Data"
    sources = dict.fromkeys(labelled_sections, f"From {labelled_rows}.")
    sources |= dict.fromkeys(("Checks", "Periods", "Drift"), f"From {all_rows}, against training.")
    sources["Why"] = "From made-up rows that are typical of the training rows."
    return render_page(opening, sections, sources)


def _with_scores(
    opening: Overview, trained: TrainedModel, evaluation: ModelEvaluation, baseline: Evaluation
) -> Overview:
    """Add how well the model does. The verdict leads the headline."""
    headline, uncertainty = overview.verdict(trained, evaluation, baseline, "these rows")
    sentences = [uncertainty, *opening.sentences]
    headline = f"{opening.headline} {headline}"
    if evaluation.against:
        sentences.append(evaluation.against.summary)
    sentences.append("These figures hold only if the model was not trained on these rows.")
    tiles = overview.tiles(evaluation, baseline, trained.metric, trained.decision.is_plain)
    return replace(opening, headline=headline, sentences=sentences, tiles=tiles)


def _baseline(trained: TrainedModel, outcome: Outcome, metrics: Iterable[str]) -> Evaluation:
    """Return the scores of predicting the class shares of these rows."""
    weights = outcome.row_weights
    outputs = zip(outcome.y.T, outcome.n_classes, strict=True)
    shares = np.concatenate([np.bincount(y, weights, k) for y, k in outputs]) / weights.sum()
    proba = np.tile(shares, (len(weights), 1))
    baseline = replace(outcome, proba=proba, predicted=trained.decision.decide(proba))
    return evaluate_outcome(baseline, trained.target.class_names, extra_metrics=metrics)


def _steepest_curves(trained: TrainedModel, columns: Sequence[str]) -> list[PartialDependence]:
    """Return the partial dependence curves that vary most, among the first columns."""
    curves = partial_dependence(trained, columns[:_MAX_TRIED], 0.5)
    return sorted(curves, key=lambda c: -np.ptp(c.probabilities, axis=0).max())[:_MAX_CURVES]


def _mistake_cards(
    trained: TrainedModel, batches: Iterable[TypedRows], outcome: Outcome
) -> Iterator[Card]:
    positions, outputs = mistakes.most_confident_mistakes(outcome)
    if len(positions):
        among_all = positions if outcome.sample is None else outcome.sample[0][positions]
        rows = _labelled_rows(trained, batches, among_all)
        yield from mistakes.mistake_cards(outcome.take(positions), outputs, *rows, trained)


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
