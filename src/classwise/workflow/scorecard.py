"""Reading a scorecard's options, `--scale` and `--bins`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from classwise import defaults
from classwise.classifiers.scorecard.predictor import Scale
from classwise.columns.column import RARE, Column
from classwise.columns.declared_missing import plain_number
from classwise.columns.schema import Schema
from classwise.compare.trials.scorecard_request import ScorecardRequest
from classwise.dataset.declared import Declared
from classwise.dataset.labels import select_columns
from classwise.errors import InputError
from classwise.features.date_parts import DATE_PARTS, ELAPSED
from classwise.features.table import Layout
from classwise.io.raw import RawTable
from classwise.messages import quote, suggest


def parse_scale(given: Any) -> Scale:
    """Return the scale for three numbers, or for their text.

    >>> parse_scale("500,20,40")
    Scale(points=500.0, odds=20.0, to_double=40.0)
    """
    texts = [text for item in _as_list(given) or defaults.SCALE for text in str(item).split(",")]
    numbers = [number for number in map(plain_number, map(str.strip, texts)) if number is not None]
    wanted = "three numbers"
    if len(numbers) == len(texts) == 3:
        try:
            (scale := Scale(*map(float, numbers))).check()
            return scale
        except ValueError as error:
            wanted = str(error).removeprefix("expected ")
    raise InputError(
        f"--scale is {','.join(texts)}, but needs {wanted}. Give the points, the odds against the "
        "positive class at those points, and the points that double the odds, as in 600,50,20."
    )


def read_request(
    scale: Scale, bins: Any, used: RawTable, schema: Schema, layout: Layout, event: int
) -> ScorecardRequest:
    """Check `--bins` against the columns that are `used`."""
    if isinstance(bins, Mapping):
        by_column = {
            name: _as_list(values)
            for key, values in bins.items()
            for name in select_columns(used, str(key), "--bins")
        }
    else:
        declared = Declared.parse(used, bins, "--bins")
        if declared.everywhere:
            raise InputError(
                "--bins needs a column, as in age=25,40,60 or 'area=north|east,south'."
            )
        by_column = {name: list(values) for name, values in declared.by_column.items()}
    request = ScorecardRequest(scale, event)
    for name, values in by_column.items():
        column = schema.columns[index := schema.names.index(name)]
        # A column's first number is its quantity, or a date's elapsed time.
        numbers = np.flatnonzero(layout.number_columns == index).tolist()
        if column.kind == "category":
            request.groups[layout.code_columns.tolist().index(index)] = _groups(column, values)
        elif numbers and numbers[0] not in layout.withheld:
            request.edges[numbers[0]] = [_edge(column, value) for value in values]
        else:
            hint = f" Add --keep {name} to use the date itself." if numbers else ""
            raise InputError(f"--bins names {name!r}, which a scorecard does not use.{hint}")
    return request


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _edge(column: Column, given: Any) -> float:
    """Read an edge as a plain number, or else as a cell of its column."""
    if column.kind == "number" and (number := plain_number(str(given))) is not None:
        return float(number)
    values, _ = column.parse(pl.Series([str(given)]))
    if values.has_nulls():
        raise InputError(
            f"--bins has {quote(str(given))} for {column.name!r}, which is not a {column.kind}."
        )
    edges = DATE_PARTS[ELAPSED](values.to_numpy()) if column.kind == "date" else values
    return float(edges[0])


def _groups(column: Column, given: Sequence[Any]) -> list[list[str]]:
    """Read each group of categories from a list, or from a text that joins them with `|`."""
    groups: list[list[str]] = []
    for group in given:
        is_joined = isinstance(group, str) and group not in column.categories
        groups.append([])
        for text in map(str, group.split("|") if is_joined else _as_list(group)):
            (name,) = column.parse(pl.Series([text]))[0]
            if name in (None, RARE):
                raise InputError(
                    f"--bins has {quote(text)} for {column.name!r}, which is not a category of two "
                    f"rows or more. {suggest(text, column.categories)}"
                )
            if any(name in one for one in groups):
                raise InputError(f"--bins has {quote(text)} twice for {column.name!r}.")
            groups[-1].append(name)
    return groups
