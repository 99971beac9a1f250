"""Leaving out the rows that have too many cells, where that cannot change the answer."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import count_of, quote

_MAX_SHARE = 0.1
_FEW_ROWS = 2
# A class is shifted if it loses this much more of its rows than the others do, beyond chance.
_MAX_SHIFT, _SIGNIFICANCE = 0.02, 0.01
_REMEDY = "Put quotes around cells that hold the separator, or set --separator."


def aligned_rows(raw: RawTable, targets: Sequence[str], notes: list[str]) -> np.ndarray:
    """Mark the rows whose cells are under the right names; in a long row, some are not."""
    long = {row: n for row, n in raw.ragged_rows().items() if n > raw.frame.width}
    aligned = np.ones(raw.frame.height, bool)
    if not long:
        return aligned
    aligned[list(long)] = False
    first = min(long)
    problem = (
        f"{raw.name}, {raw.where(first)}: the row has {long[first]} cells for {raw.frame.width} "
        f"columns, and {len(long) - 1:,} more rows are too long."
    )
    if len(long) > max(_FEW_ROWS, _MAX_SHARE * raw.frame.height) or not aligned.any():
        raise InputError(f"{problem} {_REMEDY}")
    for name in targets:
        if loss := _describe_shift(raw, name, aligned):
            raise InputError(f"{problem} Leaving them out would lose {loss}. {_REMEDY}")
    notes.append(f"Left out {count_of(len(long), 'row')} with too many cells.")
    return aligned


def _describe_shift(raw: RawTable, name: str, aligned: np.ndarray) -> str | None:
    """Name a class that the long rows hold too much of, by Fisher's exact test."""
    from scipy.stats import hypergeom

    kept = Counter(raw.frame[name].filter(aligned).cast(pl.String).str.strip_chars().fill_null(""))
    at, lost = raw.frame.get_column_index(name), Counter[str | None]()
    for row in raw.frame.filter(~aligned).iter_rows():
        cells = [
            str(cell or "").strip() for cell in (*row[:-1], *str(row[-1]).split(raw.separator))
        ]
        # The label has moved right by at most the number of surplus cells.
        labels = [cell for cell in cells[at : at + len(cells) - len(row) + 1] if cell in kept]
        lost.update(set(labels) or [None])
    n_rows, n_lost = len(aligned), int((~aligned).sum())
    for label, count in lost.most_common():
        size = count + kept[label]
        shift = count / size - (n_lost - count) / max(1, n_rows - size)
        chance = hypergeom.sf(count - 1, n_rows, size, n_lost) * len(lost)
        if count > _FEW_ROWS and shift > _MAX_SHIFT and chance < _SIGNIFICANCE:
            if label is None:
                return f"{count:,} rows whose {name!r} no other row has"
            return f"{count:,} of the {size:,} rows whose {name!r} is {quote(label)}"
    return None
