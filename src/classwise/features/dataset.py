"""From a table as it was saved to what training needs: typed inputs, labels, weights and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.features.checks import Verdicts, check_columns, describe_column
from classwise.features.kinds import Reading, read_columns
from classwise.features.labels import class_sizes, describe_balance, find_target, select_columns
from classwise.features.leaks import find_strong
from classwise.features.repeats import find_copies, group_codes, join_groups
from classwise.features.schema import Column, Schema
from classwise.features.target import Target
from classwise.readers.raw import RawTable, count_of, list_some, quote

_MAX_LONG_SHARE = 0.1
_BLANK_LABELS = ("unlabelled", "empty")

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
class ColumnReport:
    """What a column holds, whether it is an input, and why."""

    name: str
    kind: str
    used: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled rows of a table, ready for training.

    Attributes
    ----------
    schema, frame : Schema, polars.DataFrame
        The used columns, and their typed values.
    target, y : Target or None, ndarray
        The outputs, and int32 class indices of shape (n, n_outputs).
    weight, groups, order : ndarray or None
        Float64 weights; codes from 0 of rows that must share a fold; keys that sort rows in time.
    protected : polars.DataFrame
        The protected columns, typed.
    source_rows : ndarray
        Each row's position in the table that was read, from 0.
    columns : tuple of ColumnReport
        Every column but the target's.
    strong : tuple of str
        Used columns that come close to predicting the label alone.
    """

    name: str
    schema: Schema
    frame: pl.DataFrame
    target: Target | None
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    order: np.ndarray | None
    protected: pl.DataFrame
    source_rows: np.ndarray
    columns: tuple[ColumnReport, ...]
    strong: tuple[str, ...]
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Return the rows, classes, notes and columns as plain data for JSON."""
        sizes = class_sizes(self.target, self.y) if self.target else {}
        return {
            "rows": len(self.source_rows),
            "classes": dict(sorted(sizes.items(), key=lambda pair: -pair[1])),
            "notes": list(self.notes),
            "columns": [dict(vars(column)) for column in self.columns],
        }


def build_dataset(raw: RawTable, options: DataOptions) -> Dataset:
    """Read the labels, give every other column a kind, and decide which columns to use.

    >>> table = {"id": [1, 2, 3, 4], "pay": ["$900", "$1,200", "$700", "$2,000"], "ok": [*"nyny"]}
    >>> data = build_dataset(RawTable(pl.DataFrame(table)), DataOptions(target="ok"))
    >>> data.frame.to_dict(as_series=False), data.y.ravel().tolist()
    ({'pay': [900.0, 1200.0, 700.0, 2000.0]}, [0, 1, 0, 1])
    """
    notes = list(raw.notes)
    whole = _whole_rows(raw, notes)
    target, y, labelled = _read_labels(raw.filter(whole), options, notes)
    source_rows = np.flatnonzero(whole)[labelled]
    raw = raw.filter(whole).filter(labelled)
    labels = set(target.columns if target else ())
    names = [name for name in raw.frame.columns if name not in labels]
    roles = _Roles.find(raw, options, labels)
    readings = dict(zip(names, read_columns(raw, names, options.kind or {}), strict=True))
    candidates = [reading for name, reading in readings.items() if name not in roles.set_aside]
    verdicts = check_columns(candidates, target, y, roles.keep)
    left_out = roles.set_aside | verdicts.left_out
    used = [reading for name, reading in readings.items() if name not in left_out]
    if target and not used:
        reasons = list_some([f"{name!r} is {reason}" for name, reason in left_out.items()])
        raise InputError(
            f"{raw.name} has no column to learn from: {reasons or 'it holds only the target'}. "
            "Add columns, check --separator, or overrule a check with --keep."
        )
    strong = find_strong(used, target, y) if target else ()
    notes += [note for reading in used for note in reading.notes]
    notes += _describe_checks(verdicts, strong)
    return Dataset(
        name=raw.name,
        schema=Schema(tuple(reading.column for reading in used)),
        frame=pl.DataFrame([reading.values for reading in used]),
        target=target,
        y=y,
        weight=_weights(raw, readings[roles.weight]) if roles.weight else None,
        groups=_groups(raw, readings.get(roles.group or ""), verdicts, used, notes),
        order=_order(raw, readings[roles.order_by]) if roles.order_by else None,
        protected=pl.DataFrame([readings[name].values for name in roles.protected]),
        source_rows=source_rows,
        columns=tuple(_report(reading, left_out, roles, strong) for reading in readings.values()),
        strong=strong,
        notes=tuple(notes),
    )


@dataclass(frozen=True)
class _Roles:
    """The columns that the options name, and why each that is set aside is so."""

    weight: str | None
    group: str | None
    order_by: str | None
    protected: list[str]
    keep: set[str]
    set_aside: dict[str, str]

    @staticmethod
    def find(raw: RawTable, options: DataOptions, labels: set[str]) -> "_Roles":
        named = {}
        for role in ("ignore", "protected", "group", "weight", "order_by", "keep"):
            option = "--" + role.replace("_", "-")
            named[role] = select_columns(raw, getattr(options, role) or (), option)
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
        return _Roles(weight, group, order_by, named["protected"], set(named["keep"]), set_aside)


def _whole_rows(raw: RawTable, notes: list[str]) -> np.ndarray:
    """Mark the rows whose cells stand under the right names; in a long row, some do not."""
    if raw.frame.is_empty():
        raise InputError(f"{raw.name} has no rows under its header. Give a table with data.")
    misfits = raw.misfit_rows()
    long = [row for row, cells in misfits.items() if cells > raw.frame.width]
    if len(long) > max(2, _MAX_LONG_SHARE * raw.frame.height):
        raise InputError(
            f"{raw.name}, {raw.where(long[0])}: the row has {misfits[long[0]]} cells for "
            f"{raw.frame.width} columns, and {len(long) - 1:,} more rows are too long. Put quotes "
            "around cells that hold the separator, or set --separator."
        )
    whole = np.ones(raw.frame.height, bool)
    whole[long] = False
    if long:
        notes.append(f"Left out {count_of(len(long), 'row')} with too many cells.")
    return whole


def _read_labels(
    raw: RawTable, options: DataOptions, notes: list[str]
) -> tuple[Target | None, np.ndarray, np.ndarray]:
    """Return the target, the labelled rows' classes, and which rows those are."""
    wanted, n = options.target, raw.frame.height
    if wanted is None and raw.documents and "label" in raw.frame.columns:
        wanted = "label"
    if wanted is None or not (names := select_columns(raw, wanted, "--target")):
        return None, np.empty((n, 0), np.int32), np.ones(n, bool)
    blanks = options.blank_labels or "unlabelled"
    if blanks not in _BLANK_LABELS:
        raise InputError(f"--blank-labels must be unlabelled or empty, not {quote(blanks)}.")
    target, found = find_target(
        raw, names, options.label_separator, blanks == "empty", options.positive
    )
    y, labelled = target.encode(raw)
    notes += found
    remedy = (
        " If a blank means that no label applies, set --blank-labels empty." * target.multilabel
    )
    if not labelled.any():
        raise InputError(f"{raw.name} has no row with all of {list_some(names)} filled.{remedy}")
    if not labelled.all():
        lines = list_some(raw.line_numbers()[~labelled].tolist())
        count = count_of(n - int(labelled.sum()), "unlabelled row")
        notes.append(f"Left out {count}, at {raw.unit} {lines}.{remedy}")
        y = y[labelled]
    notes += describe_balance(target, y)
    return target, y, labelled


def _describe_checks(verdicts: Verdicts, strong: Sequence[str]) -> list[str]:
    notes = [
        f"Left out {name!r}, {verdicts.left_out[name]}. If it is known before the outcome, "
        "use it with --keep."
        for name in verdicts.leaks
    ]
    return notes + [
        f"{name!r} alone comes close to predicting the label. It is used; if it is not known "
        "before the outcome, leave it out with --ignore."
        for name in strong
    ]


def _report(
    reading: Reading, left_out: Mapping[str, str], roles: _Roles, strong: Sequence[str]
) -> ColumnReport:
    name, kind = reading.column.name, reading.column.kind
    if name in left_out:
        return ColumnReport(name, kind, False, left_out[name])
    remarks = ["kept by --keep"] * (name in roles.keep) + ["very strong"] * (name in strong)
    return ColumnReport(name, kind, True, "; ".join([describe_column(reading), *remarks]))


def _refuse_cell(raw: RawTable, name: str, wrong: np.ndarray, need: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        cell = raw.frame.get_column(name)[row]
        shown = "a blank" if cell is None else quote(cell)
        raise InputError(f"{raw.name}, {raw.where(row)}: column {name!r} has {shown}, but {need}.")


def _weights(raw: RawTable, reading: Reading) -> np.ndarray:
    name = reading.column.name
    weights = replace(reading.column, kind="number").parse(raw.frame.get_column(name))[0].to_numpy()
    _refuse_cell(raw, name, ~(weights >= 0), "--weight needs a number, 0 or more, in every row")
    if not weights.any():
        raise InputError(f"{raw.name}: every weight in column {name!r} is 0. Check --weight.")
    return weights.copy()


def _order(raw: RawTable, reading: Reading) -> np.ndarray:
    values = reading.values
    if reading.column.kind not in ("number", "date"):
        values, _ = Column(values.name, "number").parse(values)
    need = "--order-by needs a date or a number in every row"
    _refuse_cell(raw, values.name, values.is_null().to_numpy(), need)
    return values.to_physical().to_numpy()


def _groups(
    raw: RawTable,
    group: Reading | None,
    verdicts: Verdicts,
    used: Sequence[Reading],
    notes: list[str],
) -> np.ndarray | None:
    if group is not None:
        codes = group_codes(group.values)
        if not codes.any():
            raise InputError(
                f"{raw.name}: column {group.column.name!r} has one value, so no group can be held "
                "out. Give --group a column with several."
            )
        return codes
    # Several IDs can chain every row into one group, so the one with the fewest values stands.
    owner = min(verdicts.owners, key=lambda name: verdicts.owners[name].max(), default=None)
    groupings = [] if owner is None else [verdicts.owners[owner]]
    if owner is not None:
        notes.append(f"Rows with the same {owner!r} are kept in the same fold; see --group.")
    copies, remarks = find_copies(used) if used else (None, [])
    notes += remarks
    return join_groups(groupings if copies is None else [*groupings, copies])


def read_weights(raw: RawTable, name: str) -> np.ndarray:
    """Return the weights in a column of new rows."""
    return _weights(raw, read_columns(raw, [name], {})[0])
