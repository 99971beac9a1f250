"""Rows that probe a model: with one cell replaced, or with some columns from the background."""

from collections.abc import Callable, Sequence

import numpy as np

from classwise.features.encode import Encoder
from classwise.features.table import Table
from classwise.model.background import set_cells
from classwise.model.trained import TrainedModel
from classwise.runtime.stopping import checkpoint

_CELLS_PER_CALL = 1_000_000
_ENCODED_CELLS = 100

Grids = Sequence[tuple[int, np.ndarray]]  # Columns, each with the cells to try in it.


def repeat_over_grids(rows: Table, grids: Grids) -> Table:
    """Return a copy of `rows` for each cell of each grid, with that cell put in."""
    table = rows.take(np.tile(np.arange(rows.n_rows), sum(len(cells) for _, cells in grids)))
    start = 0
    for column, cells in grids:
        stop = start + len(cells) * rows.n_rows
        set_cells(table, column, np.repeat(cells, rows.n_rows), slice(start, stop))
        start = stop
    return table


def split_grids(grids: Grids, size: int) -> list[Grids]:
    """Return the grids in batches of bounded memory, where a grid's cell makes `size` numbers."""
    step = 1 + _CELLS_PER_CALL // size
    if sum(len(cells) for _, cells in grids) <= step:
        return [grids]
    return [
        [(column, cells[start : start + step])]
        for column, cells in grids
        for start in range(0, len(cells), step)
    ]


def encode_grids(trained: TrainedModel, encoder: Encoder, grids: Grids) -> np.ndarray:
    """Return the features of one background row, with each cell of each grid put in."""
    return encoder.transform(repeat_over_grids(trained.background_table().take(slice(1)), grids))


def evaluate_coalitions(
    function: Callable[[Table, np.ndarray], np.ndarray],
    table: Table,
    background: Table,
    references: np.ndarray,
    members: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return (n_rows, n_coalitions, width): `function` of each coalition of each row's columns.

    Coalition `k` keeps the columns in the mask `members(k)`, and takes the others from background
    row `references[k]`. `function` is given a batch of such rows, and the row that each came from.
    """
    stacked = Table.concat([table, background])
    block_cells = sum(
        b.shape[1] if isinstance(b, np.ndarray) else b.nnz // table.n_rows for b in table.blocks
    )
    batch_size = 1 + _CELLS_PER_CALL // (len(table.layout.names) + block_cells + _ENCODED_CELLS)
    count, results = table.n_rows * len(references), []
    for start in range(0, count, batch_size):
        checkpoint()
        rows, ks = np.divmod(np.arange(start, min(start + batch_size, count)), len(references))
        sources = np.where(members(ks), rows[:, None], table.n_rows + references[ks, None])
        results.append(function(stacked.mix(sources), rows))
    return np.concatenate(results).reshape(table.n_rows, len(references), -1)
