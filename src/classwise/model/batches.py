"""New rows, in batches that bound the memory of any prediction."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from classwise.columns.schema import TypedRows
from classwise.errors import InputError
from classwise.io.cells import cells_in_memory
from classwise.io.raw import ReadOptions
from classwise.io.table import read_batches
from classwise.messages import count_of
from classwise.model.trained import TrainedModel

_BATCH_CELLS, _BATCH_IMAGES, _MIN_BATCH_ROWS = 2_000_000, 2_000, 100
_CELLS_PER_TEXT = 100


def batches_for(
    trained: TrainedModel,
    rows: Any,
    reading: ReadOptions,
    labelled: bool = False,
    other_columns: Sequence[str] = (),
    allow_blank: bool = False,
) -> Iterator[TypedRows]:
    """Yield the rows for a model. `labelled` rows are expected to have its target's columns.

    They may have `other_columns` too. `allow_blank` is that of `Schema.apply_batches`.
    """
    schema, target = trained.schema, trained.target
    label_columns = (*target.columns, *filter(None, [trained.weight])) if labelled else ()
    others = [
        name for name in dict.fromkeys([*label_columns, *other_columns]) if name not in schema.names
    ]
    expected = schema.names + tuple(others)
    batches = read_batches(rows, reading, expected, _batch_rows(trained))
    return schema.apply_batches(batches, allow_blank)


def batches_to_score(trained: TrainedModel, rows: Any, reading: ReadOptions) -> Iterable[TypedRows]:
    """Like `batches_for`, for a caller that does not need the cells as they were given."""
    cells = cells_in_memory(rows, trained.schema.names, _batch_rows(trained))
    typed = cells and trained.schema.apply_cells(cells)
    return [typed] if typed else batches_for(trained, rows, reading)


def _batch_rows(trained: TrainedModel) -> int:
    kinds = trained.schema.kinds
    width = len(trained.schema.columns) + sum(trained.target.n_classes)
    if "text" in kinds:
        width += _CELLS_PER_TEXT
    return _BATCH_IMAGES if "image" in kinds else max(_BATCH_CELLS // width, _MIN_BATCH_ROWS)


def pick_row(batches: Iterator[TypedRows], row: int) -> TypedRows:
    """Return one row, counted from 1, and read no further."""
    if not isinstance(row, int | np.integer) or row < 1:
        raise InputError(f"--row is {row!r}. Rows count from 1.")
    n_skipped = 0
    for typed in batches:
        raw = typed.raw
        if row <= n_skipped + raw.frame.height:
            return typed.filter(np.arange(raw.frame.height) == row - n_skipped - 1)
        n_skipped += raw.frame.height
    raise InputError(f"--row is {row:,}, but {raw.name} has {count_of(n_skipped, 'row')}.")
