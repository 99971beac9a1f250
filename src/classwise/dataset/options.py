"""What the user says about the columns, and the columns that have a role other than input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from classwise.columns.column import Column
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.kinds import infer_columns
from classwise.dataset.declared import Values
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
    missing, special : list or dict, optional
        Values that are blanks, and numbers that are special codes: everywhere, or by column.
    weight, group, order_by : str, optional
        The columns with the rows' weights, their groups, and their order in time.
    shuffle : bool
        Whether to take the rows as independent, whatever they show.
    has_splitter : bool
        Whether the user's own splitter makes the folds, so that there is nothing to choose.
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
    missing: Values = ()
    special: Values = ()
    weight: str | None = None
    group: str | None = None
    order_by: str | None = None
    shuffle: bool = False
    has_splitter: bool = False
    protected: Names = ()
    label_separator: str | None = None
    blank_labels: str = "unlabelled"
    positive: Any = None

    def __post_init__(self) -> None:
        if self.shuffle and (self.group or self.order_by):
            other = "--group" if self.group else "--order-by"
            raise InputError(f"--shuffle and {other} each set the validation. Give one.")
        if self.has_splitter and (self.shuffle or self.order_by):
            other = "shuffle" if self.shuffle else "order_by"
            raise InputError(f"A splitter and `{other}` each set the validation. Give one.")


@dataclass(frozen=True)
class Roles:
    """The columns that the options name, with the reason for each that is no input."""

    weight: str | None
    group: str | None
    order_by: str | None
    protected: list[str]
    keep: set[str]
    set_aside: dict[str, str]

    @staticmethod
    def find(raw: RawTable, options: DataOptions, labels: set[str]) -> "Roles":
        """Match the options' names to the table's columns, none of which may be in `labels`."""

        def select(option: str, wanted: Names | None, single: bool = False) -> list[str]:
            names = select_columns(raw, wanted or (), option, labels)
            if clash := labels.intersection(names):
                raise InputError(f"Column {min(clash)!r} is the target, so it cannot be {option}.")
            if single and len(names) > 1:
                raise InputError(f"{option} takes one column, not {list_some(names)}.")
            return names

        ignore = select("--ignore", options.ignore)
        protected = select("--protected", options.protected)
        group = select("--group", options.group, single=True)
        weight = select("--weight", options.weight, single=True)
        order_by = select("--order-by", options.order_by, single=True)
        keep = set(select("--keep", options.keep))
        set_aside = {"file": "the file's name"} if raw.documents and "file" not in keep else {}
        excluded = {"ignore": ignore, "protected": protected, "group": group, "weight": weight}
        for role, names in excluded.items():
            set_aside |= dict.fromkeys(names, f"set aside by --{role}")
        if clash := set_aside.keys() & keep:
            raise InputError(f"Column {min(clash)!r} is {set_aside[min(clash)]}; leave out --keep.")
        return Roles(_only(weight), _only(group), _only(order_by), protected, keep, set_aside)


def _only(names: list[str]) -> str | None:
    return names[0] if names else None


def _refuse_cell(raw: RawTable, name: str, is_invalid: np.ndarray, requirement: str) -> None:
    if is_invalid.any():
        row = int(is_invalid.argmax())
        cell = raw.frame.get_column(name)[row]
        shown = "a blank" if cell is None else quote(cell)
        raise InputError(
            f"{raw.name}, {raw.where(row)}: column {name!r} has {shown}, but {requirement}."
        )


def read_weights(raw: RawTable, name: str) -> np.ndarray:
    """Return the rows' weights from the named column."""
    (name,) = find_columns(raw, [name], "which holds the weights")
    (parsed,) = infer_columns(raw, [name], {})
    column = parsed.column if parsed.column.kind == "number" else Column(name, "number")
    weights = column.parse(raw.frame.get_column(name))[0].to_numpy(writable=True)
    _refuse_cell(raw, name, ~(weights >= 0), "--weight needs a number, 0 or more, in every row")
    return weights


def read_order(raw: RawTable, parsed: ParsedColumn) -> ParsedColumn:
    """Return the column that orders the rows, as dates or numbers."""
    name = parsed.column.name
    if parsed.column.kind not in ("number", "date"):
        column = Column(name, "number")
        parsed = ParsedColumn(column, column.parse(parsed.values)[0])
    requirement = "--order-by needs a date or a number in every row"
    _refuse_cell(raw, name, parsed.values.is_null().to_numpy(), requirement)
    return parsed


def parse_kinds(kind: Any) -> dict[str, str]:
    """Return each column's kind, from a dict or from texts of the form COLUMN=KIND.

    A comma separates pairs only if every part is one, since a column's name may have a comma.

    >>> parse_kinds(["zip=category,a=b=text", "size, cm=number"])
    {'zip': 'category', 'a=b': 'text', 'size, cm': 'number'}
    """
    if isinstance(kind, Mapping):
        return dict(kind)
    kinds = {}
    for text in [kind] if isinstance(kind, str) else kind or ():
        parts = text.split(",")
        for pair in parts if all("=" in part for part in parts) else [text]:
            column, equals, value = pair.rpartition("=")
            if not equals:
                raise InputError(f"--kind is {pair!r}. Give COLUMN=KIND, such as zip=category.")
            kinds[column.strip()] = value.strip()
    return kinds
