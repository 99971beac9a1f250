"""The card of a model's most confident mistakes. It shows rows, so only on request."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.explain.formatting import format_value, outcome_names
from classwise.features.images.decode import open_image, read_each
from classwise.metrics.outcome import Outcome
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.report.page import Card

_MAX_MISTAKES, _MAX_CELLS, _MAX_TEXT_LENGTH, _THUMBNAIL = 12, 10, 240, 128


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
