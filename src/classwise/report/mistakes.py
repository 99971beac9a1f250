"""The cards of doubted labels and confident mistakes. Rows are shown only on request."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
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
    yield _counts_card(run.doubted_labels)
    if show_rows:
        comparison, dataset = run.comparison, run.dataset
        rows, first = comparison.problem.validation.distinct_rows
        proba = comparison.chosen.predictions.proba[first]
        outcome = comparison.plan.outcome(dataset.y[rows], proba, None)
        # A label is doubted for the likeliest class, whatever the decision rule.
        outcome = replace(outcome, predicted=DecisionRule(outcome.n_classes).decide(proba))
        positions, outputs = most_confident_mistakes(outcome)
        frame, numbers = dataset.frame[rows[positions]], dataset.source_rows[rows[positions]] + 1
        yield from mistake_cards(outcome.take(positions), outputs, frame, numbers, run.trained)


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


def most_confident_mistakes(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the output of the wrong decisions that the model was surest of.

    Any model is sure that a rare label is absent. So that such misses do not fill the list, the
    outputs take turns, and in each turn those with most mistakes come first.
    """
    is_wrong = np.not_equal(np.asarray(outcome.predicted), outcome.y)
    confidence = np.where(is_wrong, _confidence(outcome), -1)
    surest = np.argsort(-confidence, axis=0, kind="stable")[:_MAX_MISTAKES]
    output_of_row: dict[int, int] = {}
    for rows, output in product(surest, np.argsort(-is_wrong.sum(axis=0), kind="stable")):
        if is_wrong[rows[output], output]:
            output_of_row.setdefault(rows[output], output)
    rows, outputs = np.array([*output_of_row.items()][:_MAX_MISTAKES], int).reshape(-1, 2).T
    return rows, outputs


def mistake_cards(
    outcome: Outcome,
    outputs: np.ndarray,
    frame: pl.DataFrame,
    numbers: np.ndarray,
    trained: TrainedModel,
) -> Iterator[Card]:
    """Yield a card for one output of each row, with its typed cells and its number in the file."""
    names = outcome_names(trained.target)
    confidence = _confidence(outcome)
    cards = []
    for i, (output, number, cells) in enumerate(zip(outputs, numbers, frame.rows(), strict=True)):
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


def _confidence(outcome: Outcome) -> np.ndarray:
    """Return the probability of each decision."""
    cells = np.asarray(outcome.predicted) + outcome.offsets
    return np.take_along_axis(np.asarray(outcome.proba), cells, axis=1)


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
