"""Several files with the same columns, read as one table."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.folders import IMAGE_SUFFIXES
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import list_some

# Pairs of forms that no one column can be read in, each with the cells that show it.
_RIVAL_FORMS = (
    {
        "a decimal point": r"^[^.,\d]{0,3}\d+\.\d+\D{0,3}$",
        "a comma": r"^[^.,\d]{0,3}\d+,\d+\D{0,3}$",
    },
    {
        "the day first": r"^(1[3-9]|[23]\d)[/-]\d\d?[/-]\d{4}",
        "the month first": r"^\d\d?[/-](1[3-9]|[23]\d)[/-]\d{4}",
    },
)
_COMPARED_COLUMNS, _COMPARED_ROWS = 200, 1_000


@dataclass(frozen=True)
class Files:
    """Paths to read one after another. To `predict`, a plain list of strings is rows of text."""

    paths: tuple[Path, ...]

    @property
    def name(self) -> str:
        return list_some([path.name for path in self.paths], 3, " + ")


def files_or_table(data: Any) -> Any:
    """Return a list of paths as `Files`, or as its only path, and anything else as it is."""
    if not is_path_list(data):
        return data
    return Files(tuple(Path(path).expanduser() for path in data)) if len(data) > 1 else data[0]


def is_path_list(data: Any) -> bool:
    """Tell whether `data` is a list of one or more paths."""
    is_list = isinstance(data, list | tuple) and len(data) > 0
    return is_list and all(isinstance(path, str | os.PathLike) for path in data)


def join_files(files: Iterable[Iterable[RawTable]], name: str) -> Iterator[RawTable]:
    """Yield each file's chunks under the first file's columns, with the rows counted through."""
    first, n_rows = None, 0
    forms: dict[tuple[str, int], tuple[str, str]] = {}
    for chunks in files:
        start = n_rows
        for number, raw in enumerate(chunks):
            first = first or raw
            notes = [f"In {raw.name}: {note}" for note in raw.notes]
            if n_rows and not number:
                notes.insert(0, f"The rows of {raw.name} are counted from {n_rows + 1:,}.")
            lines = np.arange(raw.frame.height) + n_rows + 1
            ragged = {int(lines[row]): n_cells for row, n_cells in raw.ragged_rows().items()}
            n_rows += raw.frame.height
            raw = replace(raw, frame=_under_columns(raw, first), folder=first.folder)
            raw = replace(raw, kinds=first.kinds, value_labels=first.value_labels)
            if 0 < raw.frame.height == n_rows - start:
                _check_forms(raw, forms)
            yield replace(
                raw, name=name, notes=tuple(notes), lines=lines, unit="row", ragged=ragged
            )


def _under_columns(raw: RawTable, first: RawTable) -> pl.DataFrame:
    wanted, remedy = first.frame.columns, "Give every file the same columns."
    names = find_columns(raw, wanted, f"which {first.name} has", remedy)
    if raw.frame.width > len(wanted):
        find_columns(first, raw.frame.columns, f"which {raw.name} has", remedy)
    raw, columns = replace(raw, value_labels={**first.value_labels, **raw.value_labels}), []
    for name, new in zip(names, wanted, strict=True):
        seen = set(first.frame[new].unique()) if name in raw.value_labels else ()
        columns.append(raw.cells_like(name, seen).alias(new))
    if raw.folder and raw.folder != first.folder:
        columns = [_with_absolute_images(cells, raw.folder) for cells in columns]
    frame = pl.DataFrame(columns)
    try:
        pl.concat([first.frame.head(1), frame.head(1)], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        differ = [repr(name) for name in wanted if frame[name].dtype != first.frame[name].dtype]
        raise InputError(
            f"{raw.name} and {first.name} store column {list_some(differ)} in different types. "
            "Save the files in the same way."
        ) from None
    return frame


def _check_forms(raw: RawTable, forms: dict[tuple[str, int], tuple[str, str]]) -> None:
    """Refuse a file that writes a column otherwise than an earlier one, as `forms` records."""
    some = raw.frame[:_COMPARED_ROWS, :_COMPARED_COLUMNS].select(pl.col(pl.String, pl.Float64))
    for cells in some.cast(pl.String):
        for pair, rivals in enumerate(_RIVAL_FORMS):
            shown = [
                form
                for form, cell in rivals.items()
                if cells.str.contains(cell).sum() * 5 > cells.count()
            ]
            if len(shown) != 1:
                continue
            form, file = forms.setdefault((cells.name, pair), (shown[0], raw.name))
            if form != shown[0]:
                raise InputError(
                    f"Column {cells.name!r} is written with {form} in {file}, and with {shown[0]} "
                    f"in {raw.name}. Save the files with the same regional settings."
                )


def _with_absolute_images(cells: pl.Series, folder: Path) -> pl.Series:
    """Relative image paths start at their own table's folder."""
    some = cells.drop_nulls().head(20) if cells.dtype == pl.String else ()
    if not any(cell.strip().lower().endswith(IMAGE_SUFFIXES) for cell in some):
        return cells
    paths = [cell and str(folder / cell.strip()) for cell in cells]
    return pl.Series(cells.name, paths, pl.String)
