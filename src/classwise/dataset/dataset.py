"""From a table as it was saved to what training needs: typed inputs, labels, weights and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.declared_missing import blank_columns
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.lists import split_lists
from classwise.columns.schema import Schema
from classwise.dataset.checks import ColumnChecks, check_columns, describe_column
from classwise.dataset.declared import Declared, describe_codes, read_columns
from classwise.dataset.dependence.choice import ValidationChoice
from classwise.dataset.dependence.detect import choose_validation
from classwise.dataset.labels import class_sizes, describe_balance, find_target, select_columns
from classwise.dataset.leaks import leak_bins
from classwise.dataset.long_rows import aligned_rows
from classwise.dataset.options import DataOptions, Roles, read_weights
from classwise.dataset.strength import find_strong
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some, quote

_BLANK_LABELS = ("unlabelled", "empty")


@dataclass(frozen=True)
class ColumnReport:
    """What a column holds, whether it is an input and why, and the share that is missing."""

    name: str
    kind: str
    used: bool
    reason: str
    missing: float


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
        Positive weights; codes from 0 of rows that must share a fold; keys that sort rows in time.
    protected : polars.DataFrame
        The protected columns, typed.
    source_rows : ndarray
        Each row's position in the table that was read, from 0.
    columns : tuple of ColumnReport
        Every column but the target's.
    suspected_leaks : tuple of str
        Used columns that come close to predicting the label alone.
    leak_bins : dict of ndarray
        The binned values of each column that is left out as a leak, and may be honest.
    leak_notes : dict of str
        Those of the `notes` that are about a possible leak, by its column.
    n_read : int
        The rows that were read, with those that are left out.
    weight_column : str or None
        Where `weight` came from, as the table spells it.
    kept : frozenset of str
        The columns that `--keep` names.
    validation : ValidationChoice
        How `groups` and `order` are to be used, and why.
    group_column, time_column : ParsedColumn or None
        The columns that give `groups` and `order`, where there are such.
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
    suspected_leaks: tuple[str, ...]
    leak_bins: dict[str, np.ndarray]
    leak_notes: dict[str, str]
    notes: tuple[str, ...]
    n_read: int
    weight_column: str | None
    kept: frozenset[str]
    validation: ValidationChoice
    group_column: ParsedColumn | None = None
    time_column: ParsedColumn | None = None

    def filter(self, keep: np.ndarray) -> "Dataset":
        """Return the rows where the mask is true."""
        groups = self.groups
        group_column, time_column = (
            one and ParsedColumn(one.column, one.values.filter(keep))
            for one in (self.group_column, self.time_column)
        )
        return replace(
            self,
            frame=self.frame.filter(keep),
            y=self.y[keep],
            weight=None if self.weight is None else self.weight[keep],
            groups=None if groups is None else np.unique(groups[keep], return_inverse=True)[1],
            order=None if self.order is None else self.order[keep],
            protected=self.protected.filter(keep) if self.protected.width else self.protected,
            source_rows=self.source_rows[keep],
            leak_bins={name: bins[keep] for name, bins in self.leak_bins.items()},
            group_column=group_column,
            time_column=time_column,
        )

    def summary(self) -> dict[str, Any]:
        """Return the rows, classes, notes and columns as plain data for JSON."""
        sizes = class_sizes(self.target, self.y) if self.target else {}
        return {
            "rows": self.n_read,
            "labelled_rows": len(self.source_rows) if self.target else 0,
            "classes": dict(sorted(sizes.items(), key=lambda pair: -pair[1])),
            "validation": self.validation.to_dict() if self.target else None,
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
    if raw.frame.is_empty():
        raise InputError(f"{raw.name} has no rows under its header. Give a table with data.")
    targets = select_columns(raw, options.target or raw.target or (), "--target")
    aligned = aligned_rows(raw, targets, notes)
    target, y, labelled = _read_labels(raw.filter(aligned), targets, options, notes)
    source_rows = np.flatnonzero(aligned)[labelled]
    raw = raw.filter(aligned).filter(labelled)
    labels = set(target.columns if target else ())
    raw = split_lists(raw, {*labels, *_named_whole(raw, options)})
    names = [name for name in raw.frame.columns if name not in labels]
    roles = Roles.find(raw, options, labels)
    weight = _weights(raw, roles.weight, notes) if roles.weight else None
    if weight is not None and not (keep := weight > 0).all():
        raw, y, source_rows, weight = raw.filter(keep), y[keep], source_rows[keep], weight[keep]
    typed = read_columns(raw, names, options.kind or {}, options.missing, options.special)
    columns = dict(zip(names, typed, strict=True))
    candidates = [parsed for name, parsed in columns.items() if name not in roles.set_aside]
    checks = check_columns(candidates, target, y, roles.keep)
    left_out = roles.set_aside | checks.left_out
    used = [parsed for name, parsed in columns.items() if name not in left_out]
    if target and not used:
        reasons = list_some([f"{name!r} is {reason}" for name, reason in left_out.items()])
        raise InputError(
            f"{raw.name} has no column to learn from: {reasons or 'it holds only the target'}. "
            "Add columns, check --separator, or overrule a check with --keep."
        )
    dependence = choose_validation(raw, columns, used, y, checks, roles, options)
    if (name := dependence.names_groups) and name not in {*left_out, *roles.keep} and len(used) > 1:
        left_out[name] = "an ID that repeats"
        used = [parsed for parsed in used if parsed.column.name != name]
    kept_leaks = [name for name in checks.found_leaks if name not in left_out]
    strong = tuple(dict.fromkeys([*kept_leaks, *find_strong(used, target, y)])) if target else ()
    doubtful = [name for name in checks.leaks if not checks.found_leaks[name].is_certain]
    notes += [note for parsed in used for note in parsed.notes]
    notes += describe_codes(parsed.column for parsed in used)
    leak_notes = _describe_leaks(checks, strong)
    notes += leak_notes.values()
    notes += dependence.notes
    return Dataset(
        name=raw.name,
        schema=Schema(tuple(parsed.column for parsed in used)),
        frame=pl.DataFrame([parsed.values for parsed in used]),
        target=target,
        y=y,
        weight=weight,
        groups=dependence.groups,
        order=dependence.order,
        protected=pl.DataFrame([columns[name].values for name in roles.protected]),
        source_rows=source_rows,
        columns=tuple(_column_report(each, left_out, roles, strong) for each in columns.values()),
        suspected_leaks=strong,
        leak_bins={name: leak_bins(columns[name], y) for name in doubtful},
        leak_notes=leak_notes,
        notes=tuple(notes),
        n_read=len(aligned),
        weight_column=roles.weight,
        kept=frozenset(roles.keep),
        validation=dependence.choice,
        group_column=columns.get(roles.group or dependence.group_column or ""),
        time_column=dependence.time_column,
    )


def _named_whole(raw: RawTable, options: DataOptions) -> list[str]:
    """Return the columns that --ignore or --kind names, which stay whole if they hold lists."""
    ignored = [options.ignore] if isinstance(options.ignore, str) else options.ignore or ()
    named = [*ignored, *(options.kind or ())]
    return [name for item in named for name in str(item).split(",") if name in raw.frame]


def _read_labels(
    raw: RawTable, names: list[str], options: DataOptions, notes: list[str]
) -> tuple[Target | None, np.ndarray, np.ndarray]:
    """Return the target, the labelled rows' classes, and which rows those are."""
    n = raw.frame.height
    if not names:
        return None, np.empty((n, 0), np.int32), np.ones(n, bool)
    blanks = options.blank_labels or "unlabelled"
    if blanks not in _BLANK_LABELS:
        raise InputError(f"--blank-labels must be unlabelled or empty, not {quote(blanks)}.")
    missing = Declared.parse(raw, options.missing, "--missing").of_labels(names)
    raw = blank_columns(raw, dict.fromkeys(names, missing))
    target, found = find_target(
        raw, names, options.label_separator, blanks == "empty", options.positive
    )
    target = replace(target, missing=missing)
    y, labelled = target.encode(raw)
    notes += found
    hint = " If a blank means that no label applies, set --blank-labels empty."
    remedy = hint if target.multilabel else ""
    if not labelled.any():
        raise InputError(f"{raw.name} has no row with all of {list_some(names)} filled.{remedy}")
    if not labelled.all():
        lines = list_some(raw.line_numbers()[~labelled].tolist())
        count = count_of(n - int(labelled.sum()), "unlabelled row")
        notes.append(f"Left out {count}, at {raw.unit} {lines}.{remedy}")
        y = y[labelled]
    notes += describe_balance(target, y)
    return target, y, labelled


def _describe_leaks(checks: ColumnChecks, strong: Sequence[str]) -> dict[str, str]:
    notes = {
        name: f"Left out {name!r}, {checks.left_out[name]}. If it is known before the outcome, "
        "use it with --keep."
        for name in checks.leaks
    }
    return notes | {
        name: f"{name!r} alone comes close to predicting the label. It is used; if it is not known "
        "before the outcome, leave it out with --ignore."
        for name in strong
    }


def _column_report(
    parsed: ParsedColumn, left_out: Mapping[str, str], roles: Roles, strong: Sequence[str]
) -> ColumnReport:
    name, kind = parsed.column.name, parsed.column.kind
    missing = parsed.values.null_count() / len(parsed.values)
    if name in left_out:
        return ColumnReport(name, kind, False, left_out[name], missing)
    reason = describe_column(parsed)
    if name in roles.keep:
        reason += "; kept by --keep"
    if name in strong:
        reason += "; very strong"
    return ColumnReport(name, kind, True, reason, missing)


def _weights(raw: RawTable, name: str, notes: list[str]) -> np.ndarray:
    weights = read_weights(raw, name)
    if not weights.any():
        raise InputError(f"{raw.name}: every weight in column {name!r} is 0. Check --weight.")
    if n_zeros := int((weights == 0).sum()):
        notes.append(f"Left out {count_of(n_zeros, 'row')} with a weight of 0.")
    return weights
