"""Evaluating rows that take some columns from themselves and the rest from the background."""

from collections.abc import Callable

import numpy as np

from classwise.features.table import Table
from classwise.runtime.stopping import checkpoint

_CELLS_A_CALL = 1_000_000
_ENCODED_CELLS = 100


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
