"""Choosing the validation: as the user asks, or else on the evidence of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from classwise.columns.format_inference import ParsedColumn
from classwise.dataset.checks import ColumnChecks
from classwise.dataset.dependence import order
from classwise.dataset.dependence.choice import ValidationChoice
from classwise.dataset.dependence.groups import find_groups, find_recurring, shared_code_notes
from classwise.dataset.dependence.near_copies import find_near_copies
from classwise.dataset.dependence.rows import Rows
from classwise.dataset.duplicates import find_duplicates, group_codes, merge_groups
from classwise.dataset.options import DataOptions, Roles, read_order
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.runtime.pool import serial_blas

_MIN_ROWS = 40
_MANY_COPIES = 0.3


@dataclass(frozen=True, eq=False)
class Dependence:
    """The validation, with the `groups` and `order` that it goes by, as `Dataset` has them.

    `names_groups` is a column that only names the groups, and so is no input. `group_column` is
    the one in which groups were found, and `time_column` gives the order.
    """

    choice: ValidationChoice
    groups: np.ndarray | None = None
    order: np.ndarray | None = None
    names_groups: str | None = None
    notes: Sequence[str] = ()
    group_column: str | None = None
    time_column: ParsedColumn | None = None


def choose_validation(
    raw: RawTable,
    columns: Mapping[str, ParsedColumn],
    used: Sequence[ParsedColumn],
    y: np.ndarray,
    checks: ColumnChecks,
    roles: Roles,
    options: DataOptions,
) -> Dependence:
    """Return what the options ask for, or else what the `columns` show of a model of the `used`."""
    notes: list[str] = []
    groups: np.ndarray | None
    if roles.group:
        groups = _given_groups(raw, columns[roles.group])
    else:
        groups = find_duplicates(used, y, notes, options.shuffle) if used else None
    if roles.order_by:
        choice = ValidationChoice("time", roles.order_by, "--order-by asks for it.")
        time = read_order(raw, columns[roles.order_by])
        found = Dependence(choice, groups, time.values.to_physical().to_numpy(), time_column=time)
    elif roles.group:
        found = Dependence(ValidationChoice("groups", roles.group, "--group asks for it."), groups)
    elif options.shuffle or options.has_splitter:
        found = Dependence(ValidationChoice("shuffled", None, "--shuffle asks for it."), groups)
    else:
        excluded = {*checks.leaks, *roles.protected, roles.weight}
        tested = [parsed for name, parsed in columns.items() if name not in excluded]
        found = _on_evidence(tested, used, y, checks, groups)
    return replace(found, notes=[*notes, *found.notes])


def _given_groups(raw: RawTable, group: ParsedColumn) -> np.ndarray:
    codes = group_codes(group.values)
    if not codes.any():
        raise InputError(
            f"{raw.name}: column {group.column.name!r} has one value, so no group can be held "
            "out. Give --group a column with several."
        )
    return codes


def _on_evidence(
    columns: Sequence[ParsedColumn],
    used: Sequence[ParsedColumn],
    y: np.ndarray,
    checks: ColumnChecks,
    copies: np.ndarray | None,
) -> Dependence:
    """Later rows come before groups, since people who recur in them will recur in new rows too."""
    n_distinct = len(y) if copies is None else int(copies.max()) + 1
    if n_distinct < _MIN_ROWS or not y.shape[1]:
        return _independent(checks, copies, "There are too few rows to test for dependence.")
    time = order.find_time(columns)
    rows = Rows.of(used, y, copies, time.column.name if time else None)
    with serial_blas():
        recurring = find_recurring(columns, checks.ids, rows)
        grouping = find_groups(recurring, rows) or find_near_copies(rows)
        groups = grouping.groups if grouping else None
        if time and (reason := order.evidence_for_time(rows, order.time_keys(time), groups)):
            choice = ValidationChoice("time", time.column.name, reason)
            return Dependence(choice, copies, order.time_keys(time), time_column=time)
        names_groups = grouping.column if grouping and grouping.is_label else None
        together = merge_groups(groups, copies)
        if reason := order.evidence_for_blocks(rows, groups):
            return Dependence(
                ValidationChoice("blocks", None, reason), together, None, names_groups
            )
        if grouping:
            choice = ValidationChoice("groups", grouping.column, grouping.reason)
            return Dependence(choice, together, None, names_groups, group_column=grouping.column)
        notes = shared_code_notes(recurring, rows)
    causes = "a date, on their order or on a recurring ID"
    if checks.repeating_ids:
        causes = "a date or on their order"
    return _independent(checks, copies, f"No sign was found that rows depend on {causes}.", notes)


def _independent(
    checks: ColumnChecks, copies: np.ndarray | None, reason: str, notes: Sequence[str] = ()
) -> Dependence:
    """Shuffle, but keep copies and the rows of an ID together, which costs nothing."""
    choice = ValidationChoice("shuffled", None, reason)
    if copies is not None and (share := 1 - (copies.max() + 1) / len(copies)) > _MANY_COPIES:
        choice = ValidationChoice("groups", None, f"{share:.0%} of the rows are copies of others.")
    if not (ids := checks.repeating_ids):
        return Dependence(choice, copies, notes=notes)
    # Several IDs can chain every row into one group, so only the one with fewest values is used.
    name = min(ids, key=lambda name: ids[name].max())
    kept_together = f"Rows with the same {name!r} are kept in the same fold; see --group."
    choice = replace(choice, reason=f"{choice.reason} {kept_together}")
    return Dependence(choice, merge_groups(ids[name], copies), notes=notes, group_column=name)
