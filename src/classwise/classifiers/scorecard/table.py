"""A scorecard as the table that people read, with each bin in words."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from classwise.classifiers.scorecard.predictor import Bins, ScorecardPredictor

_OTHER = "any other value"
_SCHEMA = {"column": str, "bin": str, "rows": int, "event_rate": float, "woe": float, "points": int}


def show_number(number: float) -> str:
    """Return the shortest text that reads back as exactly this number."""
    return repr(float(number)).removesuffix(".0")


@dataclass(frozen=True)
class Wording:
    """How a feature's bins are written.

    Attributes
    ----------
    categories
        The label of each code, if codes stand for labels.
    other_code
        The code that every other label takes, if there is one.
    show_edge, unit
        How an edge is written, and what follows an interval.
    missing
        The name of the bin of NaN.
    """

    name: str
    categories: Mapping[float, Any] | None = None
    other_code: float = -np.inf
    show_edge: Callable[[float], str] = show_number
    unit: str = ""
    missing: str = "missing"


def points_table(card: ScorecardPredictor, wording: Callable[[int], Wording]) -> pl.DataFrame:
    """Return a row for each bin that a value can fall in, given each feature's wording."""
    rows = []
    for one in card.characteristics:
        words, labels = wording(one.feature), dict[int, list[str]]()
        for index, label in _labels(one.bins, words):
            labels.setdefault(int(index), []).append(label)
        for index in sorted(labels):
            figures = (
                part[index].item() for part in (one.rows, one.event_rate, one.woe, one.points)
            )
            rows.append((words.name, ", ".join(labels[index]), *figures))
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)


def _labels(bins: Bins, words: Wording) -> Iterator[tuple[int, str]]:
    """Yield bins, each with something that it holds. Categories are quoted, so none is mistaken."""
    if bins.is_categorical:
        names = words.categories
        if names is None:
            names = {code: show_number(code) for code in bins.levels}
        (other,) = bins.find(np.array([words.other_code]))
        for index, code in zip(bins.find(np.array(list(names))), names, strict=True):
            if index != other or code in bins.levels:
                yield index, json.dumps(str(names[code]), ensure_ascii=False)
        yield other, _OTHER
    else:
        ends = ["-inf", *map(words.show_edge, bins.edges), "inf"]
        for slot, (low, high) in enumerate(pairwise(ends)):
            yield bins.slots[slot], f"{'[' if slot else '('}{low}, {high}) {words.unit}".rstrip()
        for index, code in zip(bins.find(bins.levels), bins.levels, strict=True):
            yield index, f"code {show_number(code)}"
    yield bins.slots[-1], words.missing
