"""Refusing a small Parquet file that expands to a huge table, before any of it is decoded.

A run of equal cells takes a few bytes, and a repeated text is stored once, in a dictionary. The
footer counts the cells. The text is measured by reading the dictionaries' indices as they are.
"""

from pathlib import Path
from typing import Any

import polars as pl

from classwise.io.limits import check_cells, check_repeated_text

_UNCHECKED_BYTES = 50_000_000


def check_parquet(parts: list[Path], name: str) -> None:
    """Refuse files that hold far more cells, or far more text, than they have bytes."""
    from pyarrow.parquet import read_metadata

    size = sum(part.stat().st_size for part in parts)
    n_cells = n_bytes = 0
    for part in parts:
        footer = read_metadata(part)
        groups = map(footer.row_group, range(footer.num_row_groups))
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        n_cells += max(footer.num_rows, sum(chunk.num_values for chunk in chunks))
        check_cells(n_cells, size, name)
        texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        check_repeated_text(n_bytes + sum(t.total_uncompressed_size for t in texts), size, name)
        n_bytes += _text_bytes(part, texts)
        check_repeated_text(n_bytes, size, name)


def _text_bytes(part: Path, chunks: list[Any]) -> int:
    from pyarrow.parquet import ParquetFile

    # No text is longer than its chunk, so small chunks need not be read.
    paths = {
        chunk.path_in_schema
        for chunk in chunks
        if chunk.has_dictionary_page
        and chunk.num_values * chunk.total_uncompressed_size * len(chunks) > _UNCHECKED_BYTES
    }
    # PyArrow cannot read the delta encodings as a dictionary.
    paths -= {chunk.path_in_schema for chunk in chunks if "DELTA" in "".join(chunk.encodings)}
    total = sum(c.total_uncompressed_size for c in chunks if c.path_in_schema not in paths)
    with ParquetFile(part, read_dictionary=list(paths), pre_buffer=False) as file:
        for path in paths:
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(1 << 20, [group], [path]):
                    total += sum(map(_expanded_bytes, batch.columns))
    return total


def _expanded_bytes(cells: Any) -> int:
    import pyarrow as pa

    if isinstance(cells, pa.DictionaryArray):
        lengths = pl.Series(cells.dictionary).cast(pl.Binary).bin.size().cast(pl.Int64)
        return int(lengths.gather(pl.Series(cells.indices)).sum())
    if isinstance(cells, pa.StructArray):
        return sum(map(_expanded_bytes, cells.flatten()))
    return _expanded_bytes(cells.values) if pa.types.is_nested(cells.type) else int(cells.nbytes)
