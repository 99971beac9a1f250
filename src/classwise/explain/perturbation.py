"""Rows made up to probe a model: with a cell put in, or with columns from the background."""

from collections.abc import Callable, Sequence

import numpy as np

from classwise.features.encode import Encoder
from classwise.features.table import Table
from classwise.model.background import set_cells
from classwise.model.trained import Trained
from classwise.runtime.stopping import checkpoint

_CELLS_A_CALL = 1_000_000
_ENCODED_CELLS = 100


def varied(rows: Table, grids: Sequence[tuple[int, np.ndarray]]) -> Table:
    """Return all of `rows` once for each cell of each (column, cells), with that cell put in."""
    table = rows.take(np.tile(np.arange(rows.n_rows), sum(len(cells) for _, cells in grids)))
    start = 0
    for column, cells in grids:
        stop = start + len(cells) * rows.n_rows
        set_cells(table, column, np.repeat(cells, rows.n_rows), slice(start, stop))
        start = stop
    return table


def encoded_cells(
    trained: Trained, encoder: Encoder, grids: Sequence[tuple[int, np.ndarray]]
) -> np.ndarray:
    """Return the features of a typical row with each cell of each (column, cells) put in."""
    row = trained.background.table(trained.extractor.layout).take(slice(1))
    return encoder.transform(varied(row, grids))


def mixed(
    function: Callable[[Table, np.ndarray], np.ndarray],
    table: Table,
    background: Table,
    donors: np.ndarray,
    own: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return (n_rows, n_mixes, width): `function` of each mix of each row.

    Mix `k` keeps the columns `own(k)`, and takes the others from background row `donors[k]`.
    `function` is given some mixed rows, and the row of `table` that each came from.
    """
    both, count, found = Table.concat([table, background]), table.n_rows * len(donors), []
    blocks = sum(
        b.shape[1] if isinstance(b, np.ndarray) else b.nnz // table.n_rows for b in table.blocks
    )
    size = 1 + _CELLS_A_CALL // (len(table.layout.names) + blocks + _ENCODED_CELLS)
    for start in range(0, count, size):
        checkpoint()
        rows, mixes = np.divmod(np.arange(start, min(start + size, count)), len(donors))
        sources = np.where(own(mixes), rows[:, None], table.n_rows + donors[mixes, None])
        found.append(function(both.mix(sources), rows))
    return np.concatenate(found).reshape(table.n_rows, len(donors), -1)
