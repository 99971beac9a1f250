"""Reading the cost of each decision from a table with the columns actual, predicted and cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from classwise.columns.format_inference import find_decimal_mark
from classwise.columns.numbers import parse_number, possible_marks
from classwise.dataset.target import Output
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.table import read_table
from classwise.messages import quote, suggest

_COLUMNS = ("actual", "predicted", "cost")


def read_costs(source: Any, output: Output) -> np.ndarray:
    """Return the costs, indexed [actual, predicted], from a file, a frame or a dict of pairs.

    A right decision costs 0 unless it is listed. Every mistake must be listed, since any default
    would silently decide in units that the user did not choose.

    >>> pairs = {("bad", "good"): 5, ("good", "bad"): 1}
    >>> read_costs(pairs, Output("risk", ("bad", "good"))).tolist()
    [[0.0, 5.0], [1.0, 0.0]]
    """
    if isinstance(source, Mapping) and all(isinstance(pair, tuple) for pair in source):
        source = [dict(zip(_COLUMNS, map(str, (*k, v)), strict=False)) for k, v in source.items()]
    raw = read_table(source, expected=_COLUMNS)
    columns = find_columns(raw, _COLUMNS, "which a table of costs needs")
    for row in raw.ragged_rows():
        raise InputError(
            f"{raw.name}, {raw.where(row)} has the wrong number of cells. Give actual, predicted "
            "and cost, with the cost as a plain number such as 1200.5."
        )
    classes = output.classes
    mark, _ = find_decimal_mark(list(map(str, raw.frame.get_column(columns[2]))))
    costs = np.full((len(classes), len(classes)), np.nan)
    for row, (actual, predicted, cost) in enumerate(raw.frame.select(columns).iter_rows()):
        location = f"{raw.name}, {raw.where(row)}"
        pair = _find_class(actual, output, location), _find_class(predicted, output, location)
        if not np.isnan(costs[pair]):
            raise InputError(f"{location} repeats the pair {actual!r}, {predicted!r}. Keep one.")
        costs[pair] = _read_cost(cost, mark, location)
    np.fill_diagonal(costs, np.nan_to_num(costs.diagonal()))
    for actual, predicted in np.argwhere(np.isnan(costs)):
        raise InputError(
            f"{raw.name} gives no cost for actual {classes[actual]!r}, predicted "
            f"{classes[predicted]!r}. Add a row for each kind of mistake."
        )
    if (costs.diagonal() >= costs.max(axis=1)).all():
        raise InputError(
            f"In {raw.name} no mistake costs more than the right decision. "
            "Write losses as positive costs, and gains as negative ones."
        )
    return costs


def _find_class(cell: Any, output: Output, location: str) -> int:
    text = "" if cell is None else cell
    if (index := output.find(text)) is None:
        hint = suggest(str(text), map(str, output.classes))
        raise InputError(f"{location} names {quote(text)}, which is no class. {hint}")
    return index


def _read_cost(cell: Any, mark: str | None, location: str) -> float:
    cost = None if cell is None else parse_number(cell, mark or ".")
    is_ambiguous = mark is None and "," in str(cell) and len(possible_marks(str(cell))) > 1
    if not isinstance(cost, float) or abs(cost) > 1e100 or is_ambiguous:
        raise InputError(
            f"{location} has the cost {quote(cell or '')}. Write a plain number, such as 1200.5."
        )
    return cost
