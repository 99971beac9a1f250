"""The limits on the size of a table, and the checks that the readers share."""

import polars as pl

from classwise.errors import InputError
from classwise.io.raw import RawTable

MAX_COLUMNS = 100_000
MAX_CELL_BYTES = 10_000_000
MAX_ROW_BYTES = 64_000_000
MAX_ABSENT_CELLS = 30_000_000
MAX_CELLS, MAX_CELLS_PER_BYTE = 100_000_000, 100
MAX_JSON_DEPTH = 32
# Real tables compress about ten to one. The allowance lets small, repetitive files through.
MAX_COMPRESSION_RATIO = 250
DECOMPRESSION_ALLOWANCE = 32_000_000
MAX_REPEATED_TEXT = 500_000_000


def max_decompressed_bytes(size: int) -> int:
    """Return the most that `size` compressed bytes may expand to."""
    return DECOMPRESSION_ALLOWANCE + MAX_COMPRESSION_RATIO * size


def check_width(n_columns: int, table: str) -> None:
    """Refuse a table with more columns than the limit."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{table} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep fewer columns, or check --separator."
        )


def check_absent_cells(n_rows: int, n_columns: int, n_bytes: int, table: str) -> None:
    """Refuse text that would become a table of far more cells than it has bytes."""
    if n_rows * n_columns > n_bytes + MAX_ABSENT_CELLS:
        raise InputError(
            f"{table} has {n_columns:,} columns, but its rows leave out over {MAX_ABSENT_CELLS:,} "
            "of their cells, which is the limit. Give every row the same columns."
        )


def check_sparse_cells(n_rows: int, n_columns: int, n_bytes: int, table: str) -> None:
    """Refuse a sparse file that would become a table of far more cells than it has bytes."""
    if n_rows * n_columns > n_bytes + MAX_ABSENT_CELLS:
        raise InputError(
            f"{table} has {n_columns:,} columns, and its rows leave out over {MAX_ABSENT_CELLS:,} "
            "zeros, which is the limit. Keep fewer columns, or give a sparse matrix to one of the "
            "classifiers in Python."
        )


def check_cells(n_cells: int, size: int, table: str) -> None:
    """Refuse a compressed file of `size` bytes that holds far more cells than that."""
    if n_cells > MAX_CELLS + MAX_CELLS_PER_BYTE * size:
        raise InputError(
            f"{table} expands to {n_cells:,} cells or more, and the limit is {MAX_CELLS:,} plus "
            f"{MAX_CELLS_PER_BYTE} for each byte of the file. Keep fewer rows or columns, or "
            "save the table as CSV."
        )


def check_cell_lengths(raw: RawTable) -> None:
    """Refuse a table of text with a cell that is longer than the limit."""
    if raw.frame.estimated_size() <= MAX_CELL_BYTES:
        return
    for column in raw.frame.get_columns():
        if column.estimated_size() <= MAX_CELL_BYTES or column.dtype != pl.String:
            continue
        rows = (column.str.len_bytes() > MAX_CELL_BYTES).arg_true()
        if len(rows):
            raise InputError(
                f"{raw.name}, {raw.where(rows[0])}: the cell in column {column.name!r} is over "
                f"{MAX_CELL_BYTES:,} bytes, which is the limit. Shorten it, or check its quotes."
            )


def check_repeated_text(n_bytes: int, size: int, table: str) -> None:
    """Refuse a file of `size` bytes whose texts, each stored once, fill cells with `n_bytes`."""
    if n_bytes > MAX_REPEATED_TEXT + MAX_COMPRESSION_RATIO * size:
        raise InputError(
            f"{table} expands to {n_bytes:,} bytes of text, and the limit is "
            f"{MAX_REPEATED_TEXT:,} plus {MAX_COMPRESSION_RATIO} times its size. Remove or shorten "
            "the texts that repeat, or save the table as CSV."
        )
