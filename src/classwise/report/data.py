"""The parts of a page about the rows: classes, columns, protected groups, drift and mistakes."""

import base64
import io
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.findings.fairness import FEWEST_IN_A_GROUP, GroupRates
from classwise.explain.wording import outcome_names, written
from classwise.features.dataset import Dataset
from classwise.features.images.decode import open_image, read_each
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import Interval
from classwise.model.drift import Drift
from classwise.model.trained import Trained
from classwise.plots.matrices import MOST_ROWS, draw_drift, draw_sizes
from classwise.readers.raw import count_of
from classwise.report.cells import percent, rate_headers
from classwise.report.page import Block, figure, table

_MOST_MISTAKES, _MOST_CELLS, _LONGEST_TEXT, _THUMBNAIL = 12, 10, 240, 128


def balance_block(sizes: dict[str, int], multilabel: bool) -> Block:
    """Return the figure of the classes' sizes."""
    most, least = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    reading = f"“{most}” has {count_of(sizes[most], 'row')} and “{least}” has {sizes[least]:,}."
    if sizes[most] == sizes[least]:
        reading = f"Each has {count_of(sizes[most], 'row')}."
    rows = len(sizes) if len(sizes) <= MOST_ROWS else None
    title = "Label balance" if multilabel else "Class balance"
    return figure(title, reading, partial(draw_sizes, sizes=sizes), rows)


def columns_block(dataset: Dataset, reasons: Sequence[str]) -> Block:
    """Return the table of columns, those left out first.

    A used column's reason is not shown, since its range is the values of two single rows.
    """
    uses = [
        ("Used; very strong" if one.name in dataset.strong else "Used")
        if one.used
        else f"Left out: {reason}"
        for one, reason in zip(dataset.columns, reasons, strict=True)
    ]
    pairs = sorted(zip(dataset.columns, uses, strict=True), key=lambda pair: pair[0].used)
    rows = [(one.name, one.kind, use, percent(one.missing)) for one, use in pairs]
    reading = f"The model uses {dataset.frame.width:,} of {count_of(len(rows), 'column')}."
    return table("Columns", reading, ("Column", "Kind", "Use", "Missing"), rows, texts=3)


def group_blocks(groups: Sequence[GroupRates], show_rows: bool) -> Iterator[Block]:
    """Yield the rates for the groups of each protected column."""
    for column in dict.fromkeys(one.column for one in groups):
        own = [one for one in groups if one.column == column]
        if not (shown := [one for one in own if show_rows or one.rows >= FEWEST_IN_A_GROUP]):
            continue
        names = rate_headers(shown[0])
        errors = [one.rates["error_rate"].value for one in shown]
        reading = (
            f"Error rates run from {percent(min(errors))} to {percent(max(errors))}; brackets hold "
            "95% intervals. The rates describe, and do not prove the model fair or unfair."
        ) + f" Groups of under {FEWEST_IN_A_GROUP} rows are hidden." * (len(shown) < len(own))
        rows = [
            (one.group, f"{one.rows:,}", *(_rate(one.rates[name]) for name in names))
            for one in shown
        ]
        yield table(f"Rates by {column}", reading, ("Group", "Rows", *names.values()), rows)


def _rate(rate: Interval) -> str:
    return (
        "–" if np.isnan(rate.value) else f"{rate.value:.0%}\n({100 * rate.low:.0f}–{rate.high:.0%})"
    )


def drift_blocks(found: Sequence[Drift]) -> Iterator[Block]:
    """Yield the figure and the table of how the columns have moved."""
    top, count = found[:MOST_ROWS], sum(one.drifted for one in found)
    if not found:
        return
    reading = "No column has clearly drifted from training."
    if count:
        reading = f"{count:,} of {count_of(len(found), 'column')} drifted from training (hatched)."
    yield figure("How far each column moved", reading, partial(draw_drift, found=top), len(top))
    rows = [
        (one.column, "Drifted" if one.drifted else "No", one.change, f"{one.psi:.2f}")
        for one in found
    ]
    reading = "A column has drifted if its index is 0.1 or more, and chance cannot explain that."
    yield table("What changed", reading, ("Column", "Drift", "Largest change", "PSI"), rows, 3)


def surest_mistakes(outcome: Outcome) -> np.ndarray:
    """Return the wrongly decided rows that the model was surest of, surest first."""
    sureness = _sureness(outcome).max(axis=1)
    return np.argsort(-sureness, kind="stable")[: min(_MOST_MISTAKES, (sureness >= 0).sum())]


def mistake_blocks(
    outcome: Outcome, frame: pl.DataFrame, numbers: np.ndarray, trained: Trained
) -> Iterator[Block]:
    """Yield a card for each row of `outcome`, with its typed cells and its number in the file."""
    names, sureness, cards = outcome_names(trained.target), _sureness(outcome), []
    for i, (number, cells) in enumerate(zip(numbers, frame.rows(), strict=True)):
        output = sureness[i].argmax()
        actual, predicted = (
            names[outcome.offsets[output] + np.asarray(part)[i, output]]
            for part in (outcome.y, outcome.predicted)
        )
        pairs = list(zip(trained.schema.columns, cells, strict=True))
        plain = [(c.name, _cell(cell)) for c, cell in pairs if c.kind != "image"]
        images = [cell for c, cell in pairs if c.kind == "image" and cell is not None]
        plain += [("file", Path(cell).name) for cell in images if isinstance(cell, str)]
        card = {"row": f"{number:,}", "actual": actual, "predicted": predicted}
        card |= {"probability": percent(sureness[i, output])}
        cards.append(card | {"cells": plain[:_MOST_CELLS], "images": _thumbnails(images[:2])})
    if cards:
        reading = "The model was sure of these and wrong. Check whether their labels are right."
        yield Block("mistakes", "Most confident mistakes", reading, cards, wide=True)


def _sureness(outcome: Outcome) -> np.ndarray:
    """Return the probability of each decision that is wrong, and -1 for the others."""
    cells = np.asarray(outcome.predicted) + outcome.offsets
    proba = np.take_along_axis(np.asarray(outcome.proba), cells, axis=1)
    return np.where(outcome.predicted != outcome.y, proba, -1.0)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value[:_LONGEST_TEXT] + "…" * (len(value) > _LONGEST_TEXT)
    return written(value)


def _thumbnails(sources: list[Any]) -> list[str]:
    def encode(source: Any) -> str:
        image = open_image(source, _THUMBNAIL)
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        image.info.clear()
        image.save(data := io.BytesIO(), "JPEG", quality=85)
        return base64.b64encode(data.getvalue()).decode()

    return list(read_each(pl.Series(sources), range(len(sources)), encode)[0].values())
