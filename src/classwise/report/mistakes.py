"""The cards of doubted labels and confident mistakes. Rows are shown only on request."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.findings.label_issues import CONFIDENT, LabelIssues
from classwise.compare.findings.result import TrainResult
from classwise.explain.formatting import format_value, outcome_names
from classwise.features.images.decode import open_image, read_each
from classwise.messages import count_of
from classwise.metrics.outcome import Outcome
from classwise.model.decision import DecisionRule
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.report.page import Card, table

_MAX_MISTAKES, _MAX_CELLS, _MAX_TEXT_LENGTH, _THUMBNAIL = 12, 10, 240, 128


def label_cards(run: TrainResult, show_rows: bool) -> Iterator[Card]:
    """Yield the counts of the labels that may be wrong, and with `show_rows` the likeliest rows."""
    issues, comparison = run.doubted_labels, run.comparison
    yield _counts_card(issues)
    if show_rows:
        first = np.sort(np.unique(issues.positions, return_index=True)[1])[:_MAX_MISTAKES]
        positions = issues.positions[first]
        outcome = comparison.outcome(comparison.chosen.predictions.proba).take(positions)
        # A label is doubted for the likeliest class, whatever the decision rule.
        likeliest = DecisionRule(outcome.n_classes).decide(np.asarray(outcome.proba))
        frame = run.dataset.frame[comparison.problem.validation.rows[positions]]
        numbers = issues.source_rows[first] + 1
        yield from mistake_cards(replace(outcome, predicted=likeliest), frame, numbers, run.trained)


def _counts_card(issues: LabelIssues) -> Card:
    title, totals = "Labels that may be wrong", issues.to_dict()
    labels = count_of(totals["labels"], "label")
    if not totals["doubted"]:
        return table(title, f"The model agrees with all {labels}.", (), [])
    caption = (
        f"Of {labels}, the model doubts {totals['doubted']:,}: it finds another class likelier. "
        f"It is at least {CONFIDENT:.0%} sure of {totals['confident']:,}. A doubted row may be "
        f"mislabelled, or only unusual. Training with --show-rows lists them in label-issues.csv."
    )
    rows = [
        (str(label), str(likely), f"{doubted:,}", f"{confident:,}")
        for label, likely, doubted, confident in issues.counts().rows()
    ]
    headers = "Labelled", "Likelier", "Doubted", f"{CONFIDENT:.0%} sure"
    return table(title, caption, headers, rows, texts=2)


def most_confident_mistakes(outcome: Outcome) -> np.ndarray:
    """Return the wrongly decided rows that the model was most confident of, in that order."""
    confidence = _wrong_confidence(outcome).max(axis=1)
    return np.argsort(-confidence, kind="stable")[: min(_MAX_MISTAKES, (confidence >= 0).sum())]


def mistake_cards(
    outcome: Outcome, frame: pl.DataFrame, numbers: np.ndarray, trained: TrainedModel
) -> Iterator[Card]:
    """Yield a card for each row of `outcome`, with its typed cells and its number in the file."""
    names = outcome_names(trained.target)
    confidence = _wrong_confidence(outcome)
    cards = []
    for i, (number, cells) in enumerate(zip(numbers, frame.rows(), strict=True)):
        output = confidence[i].argmax()
        actual, predicted = (
            names[outcome.offsets[output] + np.asarray(part)[i, output]]
            for part in (outcome.y, outcome.predicted)
        )
        pairs = list(zip(trained.schema.columns, cells, strict=True))
        plain = [(c.name, _cell(cell)) for c, cell in pairs if c.kind != "image"]
        images = [cell for c, cell in pairs if c.kind == "image" and cell is not None]
        plain += [("file", Path(cell).name) for cell in images if isinstance(cell, str)]
        card = {"row": f"{number:,}", "actual": actual, "predicted": predicted}
        card |= {"probability": percent(confidence[i, output])}
        cards.append(card | {"cells": plain[:_MAX_CELLS], "images": _thumbnails(images[:2])})
    if cards:
        caption = "The model was sure of these and wrong. Check whether their labels are right."
        yield Card("mistakes", "Most confident mistakes", caption, cards, wide=True)


def _wrong_confidence(outcome: Outcome) -> np.ndarray:
    """Return the probability of each decision that is wrong, and -1 for the others."""
    cells = np.asarray(outcome.predicted) + outcome.offsets
    proba = np.take_along_axis(np.asarray(outcome.proba), cells, axis=1)
    return np.where(outcome.predicted != outcome.y, proba, -1.0)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value if len(value) <= _MAX_TEXT_LENGTH else value[:_MAX_TEXT_LENGTH] + "…"
    return format_value(value)


def _thumbnails(sources: list[Any]) -> list[str]:
    def encode(source: Any) -> str:
        image = open_image(source, _THUMBNAIL)
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        image.info.clear()
        image.save(data := io.BytesIO(), "JPEG", quality=85)
        return base64.b64encode(data.getvalue()).decode()

    return list(read_each(pl.Series(sources), range(len(sources)), encode)[0].values())
