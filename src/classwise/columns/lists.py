"""A column that holds as many numbers in each cell, such as an embedding, as that many columns.

The numbers of `vector` are named `vector[0]`, `vector[1]`, … The cells may be lists, or their text.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from classwise.columns.column import Column
from classwise.columns.markers import MISSING
from classwise.errors import InputError
from classwise.io.limits import check_width
from classwise.io.raw import RawTable

_NUMBER = r"(?:[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?|nan|NaN|None|null)"
_LIST_TEXT = rf"^\s*\[\s*{_NUMBER}(?:[,\s]+{_NUMBER})+\s*\]\s*$"
_MIN_TEXT_ITEMS = 3  # "[0, 10]" may be a range.


def split_lists(raw: RawTable, whole: Collection[str] = ()) -> RawTable:
    """Return a training table with each list of numbers split, but for the columns in `whole`.

    >>> split_lists(RawTable(pl.DataFrame({"v": [[1, 2], [3, 4]]}))).frame.columns
    ['v[0]', 'v[1]']
    """
    items, frame = {}, raw.frame
    for name, first in zip(frame.columns, frame.row(0) if frame.height else (), strict=False):
        if name in whole or not _may_be_list(first) or (lists := _as_lists(frame[name])) is None:
            continue
        lengths = lists.list.len().drop_nulls().unique()
        shortest = _MIN_TEXT_ITEMS if frame[name].dtype == pl.String else 1
        if len(lengths) == 1 and lengths[0] >= shortest and f"{name}[0]" not in frame:
            check_width(frame.width + lengths[0], raw.name)
            items[name] = _items(lists, lengths[0])
    return _with_items(raw, items)


def list_lengths(columns: Iterable[Column]) -> dict[str, int]:
    """Return the names and lengths of the lists that a model's columns come from."""
    return {item.name.rpartition("[")[0]: item.list_length for item in columns if item.list_length}


def split_as_trained(raw: RawTable, lengths: dict[str, int]) -> RawTable:
    """Return new rows with their lists split as in training, or refuse one of another length."""
    items = {}
    for name, length in lengths.items():
        if name not in raw.frame or f"{name}[{length - 1}]" in raw.frame:
            continue
        cells = raw.frame[name]
        lists = _as_lists(cells) if cells.count() else pl.Series(name, [None] * len(cells))
        if lists is None:
            raise InputError(f"{raw.name}: column {name!r} needs a list of {length} numbers a row.")
        lists = lists.cast(pl.List(pl.Float64))
        if len(wrong := (lists.list.len() != length).arg_true()):
            raise InputError(
                f"{raw.name}, {raw.where(wrong[0])}: column {name!r} has a list of "
                f"{len(lists[wrong[0]])} numbers, and in training each had {length}."
            )
        items[name] = _items(lists, length)
    return _with_items(raw, items)


def _may_be_list(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.lstrip().startswith("[") or cell.lower() in MISSING
    return cell is None or isinstance(cell, list)


def _as_lists(cells: pl.Series) -> pl.Series | None:
    """Return a column as lists of numbers, if every filled cell is one."""
    dtype = cells.dtype
    if isinstance(dtype, pl.List | pl.Array):
        return cells.cast(pl.List(pl.Float64)) if dtype.inner.is_numeric() else None
    if dtype != pl.String or not cells.count():
        return None
    if not _may_be_list(cells[0] or cells[cells.is_not_null().arg_max() or 0]):
        return None
    is_list = cells.str.contains(_LIST_TEXT)
    if not is_list.any() or not cells.filter(~is_list).str.to_lowercase().is_in(MISSING).all():
        return None
    texts = cells.set(~is_list.fill_null(False), None).str.extract_all(_NUMBER)
    return texts.cast(pl.List(pl.Float64), strict=False)


def _items(lists: pl.Series, length: int) -> list[pl.Series]:
    matrix = lists.list.to_array(length).to_numpy()
    return [pl.Series(f"{lists.name}[{i}]", matrix[:, i], nan_to_null=True) for i in range(length)]


def _with_items(raw: RawTable, items: dict[str, list[pl.Series]]) -> RawTable:
    if not items:
        return raw
    columns = [part for cells in raw.frame.get_columns() for part in items.get(cells.name, [cells])]
    lengths = {part.name: len(parts) for parts in items.values() for part in parts}
    kinds = {**raw.kinds, **dict.fromkeys(lengths, "number")}
    return replace(raw, frame=pl.DataFrame(columns), kinds=kinds, items=lengths)
