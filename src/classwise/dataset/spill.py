"""The rows outside the in-memory sample, typed and shuffled on disk for incremental training.

A file may be sorted, by its label at worst, and a model that learns from it in order forgets the
start. So the rows go to a temporary file as small Arrow record batches, which are read back in a
random order (a block shuffle).
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from classwise.dataset.sampling import Sample
from classwise.dataset.source_rows import LabelledRows

_BLOCKS_PER_CHUNK, _MAX_CHUNK_ROWS = 256, 200_000

_CLASS, _WEIGHT = "class", "weight"  # The inputs' columns are named by their positions.

Chunk = tuple[pl.DataFrame, np.ndarray, np.ndarray | None]  # Inputs, classes and weights.


class Spill:
    """Blocks of rows in a file, to be read a chunk at a time."""

    def __init__(self, file: Any, chunk_rows: int) -> None:
        self._file, self._block_rows = file, max(1, chunk_rows // _BLOCKS_PER_CHUNK)
        self._offsets = [0]
        self._schema: Any = None
        self.n_rows = 0

    def write(self, rows: LabelledRows) -> None:
        columns: dict[str, Any] = {
            str(i): values.to_physical() if values.dtype == pl.Enum else values
            for i, values in enumerate(rows.frame)
        }
        columns[_CLASS] = rows.y[:, 0]
        if rows.weight is not None:
            columns[_WEIGHT] = rows.weight
        table = pl.DataFrame(columns).to_arrow().combine_chunks()
        self._schema, self.n_rows = table.schema, self.n_rows + len(rows.y)
        for block in table.to_batches(self._block_rows):
            self._offsets.append(self._offsets[-1] + self._file.write(block.serialize()))

    def chunks(self, seed: int) -> Iterator[Chunk]:
        """Yield every row once, in chunks that are each a random sample of them."""
        order = np.random.default_rng(seed).permutation(len(self._offsets) - 1)
        for blocks in np.array_split(order, math.ceil(len(order) / _BLOCKS_PER_CHUNK)):
            frame = pl.DataFrame(pa.Table.from_batches(map(self._read, np.sort(blocks))))
            weight = frame[_WEIGHT].to_numpy() if _WEIGHT in frame else None
            yield frame.drop(_CLASS, _WEIGHT, strict=False), frame[_CLASS].to_numpy(), weight

    def _read(self, block: int) -> Any:
        self._file.seek(self._offsets[block])
        data = self._file.read(self._offsets[block + 1] - self._offsets[block])
        return pa.ipc.read_record_batch(pa.py_buffer(data), self._schema)


@contextmanager
def spill(batches: Iterable[LabelledRows], sample: Sample, near: Path | None) -> Iterator[Spill]:
    """Put the rows on disk, in the folder `near` or else the system's, until the block ends."""
    with tempfile.TemporaryFile(dir=near) as file:
        spilled = Spill(file, min(_MAX_CHUNK_ROWS, len(sample.rows) // 2, sample.batch_rows))
        for rows in batches:
            spilled.write(rows)
        yield spilled
