"""The files of Stata, SPSS and SAS, parsed by pyreadstat, which blanks declared missing values."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from classwise.errors import InputError, missing_extra
from classwise.io.limits import check_cells, check_repeated_text, check_width
from classwise.io.raw import RawTable
from classwise.messages import first_line

# For each extension: the program, and pyreadstat's function.
FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
# pyreadstat makes a Python object of each cell, so a large file is converted in parts.
_PART_CELLS = 10_000_000


def read_statistical(path: Path, encoding: str | None) -> RawTable:
    """Read a data set. A column whose values all have labels becomes a category of those."""
    program, function = FORMATS[path.suffix.lower()]
    try:
        import pyreadstat
    except ImportError:
        raise missing_extra("stats", f"Reading the {program} file {path.name}") from None
    options = {"output_format": "polars"}
    if encoding and function != "read_por":
        options["encoding"] = encoding
    try:
        frame, metadata = _read_parts(getattr(pyreadstat, function), path, options)
        label_sets = metadata.value_labels
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if program == "SAS" and (catalog := next(filter(Path.is_file, catalogs), None)):
            label_sets = pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels  # type: ignore[call-overload]
    except InputError:
        raise
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as e:
        raise InputError(
            f"{path.name} cannot be read as {program} data ({first_line(e)}). Save it again, or "
            "name the code page of its text with --encoding."
        ) from None
    types = metadata.readstat_variable_types
    frame = pl.DataFrame([_plain(cells, types.get(cells.name)) for cells in frame])
    labels = {
        name: _distinct_labels(label_sets[key])
        for name, key in metadata.variable_to_label.items()
        if key in label_sets and name in frame
    }
    codes = {name: frame[name].drop_nulls().unique().cast(pl.String) for name in labels}
    kinds = {name: "category" for name in labels if set(codes[name]) <= labels[name].keys()}
    frame = frame.with_columns(frame[name].cast(pl.String).replace(labels[name]) for name in kinds)
    return RawTable(frame, path.name, folder=path.parent, kinds=kinds, value_labels=labels)


def _read_parts(read: Any, path: Path, options: Mapping[str, str]) -> tuple[pl.DataFrame, Any]:
    _, metadata = read(path, metadataonly=True, **options)
    width, size = len(metadata.column_names), path.stat().st_size
    check_width(width, path.name)
    parts: list[pl.DataFrame] = []
    limit, n_rows, n_bytes = 1 + _PART_CELLS // max(1, width), 0, 0
    while not parts or parts[-1].height == limit:
        check_cells(max(n_rows, metadata.number_rows or 0) * width, size, path.name)
        parts.append(read(path, row_offset=n_rows, row_limit=limit, **options)[0])
        n_rows += parts[-1].height
        n_bytes += int(parts[-1].select(pl.col(pl.String)).estimated_size())
        check_repeated_text(n_bytes, size, path.name)
    filled = [part for part in parts if part.height] or parts
    return pl.concat(filled, how="vertical_relaxed"), metadata


def _plain(cells: pl.Series, stored_as: str | None) -> pl.Series:
    """These formats store whole numbers as floats, and a missing text as an empty one."""
    if cells.dtype == pl.String:
        return cells.replace("", None)
    if cells.dtype == pl.Float64 and ((cells % 1 == 0) & (cells.abs() <= 2**53)).all():
        return cells.cast(pl.Int64)
    if cells.dtype == pl.Float64 and stored_as == "float":  # Stata's 5.1 widens to 5.0999999.
        return cells.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
    return cells


def _distinct_labels(labels: Mapping[Any, str]) -> dict[str, str]:
    """Return the labels by the text of their codes. Codes that share a label stay apart."""
    counts = Counter(labels.values())
    by_text = {
        code if isinstance(code, str) else str(code).removesuffix(".0"): label
        for code, label in labels.items()
    }
    return {
        code: label if counts[label] == 1 and label else f"{label} ({code})".strip()
        for code, label in by_text.items()
    }
