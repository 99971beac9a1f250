"""What the user says about the columns, and the columns that have a role other than input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from classwise.columns.column import Column
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.kinds import infer_columns
from classwise.dataset.labels import select_columns
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import list_some, quote

Names = str | Sequence[str]


@dataclass(frozen=True)
class DataOptions:
    """What the user says about the columns. Names may be patterns such as `label_*`.

    Attributes
    ----------
    target : str or list of str, optional
        The labels. A folder of classes needs none; elsewhere, None only describes the columns.
    ignore, keep : list of str
        Columns to leave out, and to use whatever the checks say.
    kind : dict
        A column's kind; also `number:comma`, `number:point`, `date:dmy`, `date:mdy`, `date:ymd`.
    weight, group, order_by : str, optional
        The columns with the rows' weights, their groups, and their order in time.
    protected : list of str
        Columns that are never inputs, by which results are compared.
    label_separator : str, optional
        What joins several labels in one cell; "none" takes each whole cell as a class.
    blank_labels : {"unlabelled", "empty"}
        What a blank cell of multi-label data means.
    positive : optional
        The positive one of two classes.
    """

    target: Names | None = None
    ignore: Names = ()
    keep: Names = ()
    kind: Mapping[str, str] = field(default_factory=dict)
    weight: str | None = None
    group: str | None = None
    order_by: str | None = None
    protected: Names = ()
    label_separator: str | None = None
    blank_labels: str = "unlabelled"
    positive: Any = None


@dataclass(frozen=True)
class Roles:
    """The columns that the options name, and why each that is set aside is so."""

    weight: str | None
    group: str | None
    order_by: str | None
    protected: list[str]
    keep: set[str]
    set_aside: dict[str, str]

    @staticmethod
    def find(raw: RawTable, options: DataOptions, labels: set[str]) -> "Roles":
        """Match the options' names to the table's columns, none of which may be in `labels`."""
        named = {}
        for role in ("ignore", "protected", "group", "weight", "order_by", "keep"):
            option = "--" + role.replace("_", "-")
            named[role] = select_columns(raw, getattr(options, role) or (), option, labels)
            if clash := labels.intersection(named[role]):
                raise InputError(f"Column {min(clash)!r} is the target, so it cannot be {option}.")
            if len(named[role]) > 1 and role in ("group", "weight", "order_by"):
                raise InputError(f"{option} takes one column, not {list_some(named[role])}.")
        set_aside = {"file": "the file's name"} if raw.documents else {}
        set_aside = {name: why for name, why in set_aside.items() if name not in named["keep"]}
        for role in ("ignore", "protected", "group", "weight"):
            set_aside |= dict.fromkeys(named[role], f"set aside by --{role}")
        if clash := set_aside.keys() & named["keep"]:
            raise InputError(f"Column {min(clash)!r} is {set_aside[min(clash)]}; leave out --keep.")
        weight, group, order_by = (
            min(named[r], default=None) for r in ("weight", "group", "order_by")
        )
        return Roles(weight, group, order_by, named["protected"], set(named["keep"]), set_aside)


def _refuse_cell(raw: RawTable, name: str, wrong: np.ndarray, need: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        cell = raw.frame.get_column(name)[row]
        shown = "a blank" if cell is None else quote(cell)
        raise InputError(f"{raw.name}, {raw.where(row)}: column {name!r} has {shown}, but {need}.")


def read_weights(raw: RawTable, name: str) -> np.ndarray:
    """Return the rows' weights from the named column."""
    (name,) = find_columns(raw, [name], "which holds the weights")
    (reading,) = infer_columns(raw, [name], {})
    column = reading.column if reading.column.kind == "number" else Column(name, "number")
    weights = column.parse(raw.frame.get_column(name))[0].to_numpy(writable=True)
    _refuse_cell(raw, name, ~(weights >= 0), "--weight needs a number, 0 or more, in every row")
    return weights


def read_order(raw: RawTable, reading: ParsedColumn) -> np.ndarray:
    """Return keys that sort the rows by a column of dates or numbers."""
    values = reading.values
    if reading.column.kind not in ("number", "date"):
        values, _ = Column(values.name, "number").parse(values)
    need = "--order-by needs a date or a number in every row"
    _refuse_cell(raw, values.name, values.is_null().to_numpy(), need)
    return values.to_physical().to_numpy()
