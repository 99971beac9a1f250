"""The numeric form of a typed frame, made once for all folds and without the labels.

Numbers and the parts of dates share one float64 matrix, and categories one matrix of codes. Each
text, image or embedding has a block of its own. The layout says which schema column each came from.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from classwise.features.date_parts import ELAPSED
from classwise.features.special_codes import SpecialCodes, find_indicators
from classwise.runtime.records import record, require, require_array, require_indices


@record("table.block")
class Block:
    """One block's source: a schema column, and the record whose `extract` makes the block.

    The `maker` has a `kind` ("text", "image" or "embedding") and a `width`. A text block is a CSR
    array of n-gram counts; the others are dense.
    """

    column: int
    maker: Any


@record("table.layout")
class Layout:
    """Where each column of a `Table` comes from. Columns are positions in `names`.

    The numbers at the positions `withheld` are no features, though differences may come from them.
    """

    names: tuple[str, ...]
    number_columns: np.ndarray
    number_parts: tuple[str, ...]  # "" for a plain number, else a date's part or a special code.
    code_columns: np.ndarray
    categories: tuple[tuple[str, ...], ...]
    blocks: tuple[Block, ...] = ()
    withheld: tuple[int, ...] = ()

    @cached_property
    def shape(self) -> "Shape":
        """The sizes that an encoder depends on."""
        return Shape(
            len(self.number_columns),
            tuple(map(len, self.categories)),
            tuple(block.maker.width for block in self.blocks),
        )

    @cached_property
    def codes_by_category(self) -> tuple[dict[str | None, int], ...]:
        """Each category's code, for each column of `Table.codes`."""
        return tuple(
            {None: -1} | {name: code for code, name in enumerate(names)}
            for names in self.categories
        )

    @cached_property
    def special(self) -> SpecialCodes:
        """The columns of `Table.numbers` that indicate special codes."""
        return find_indicators(self.number_columns, self.number_parts)

    @cached_property
    def is_plain(self) -> np.ndarray:
        """The mask of the columns of `Table.numbers` that are no part of a date, and no code."""
        return np.array([not part for part in self.number_parts], bool)

    @cached_property
    def elapsed(self) -> np.ndarray:
        """The columns of `Table.numbers` that are the elapsed times of dates."""
        return np.flatnonzero([part == ELAPSED for part in self.number_parts])

    @cached_property
    def relative_dates(self) -> list[int]:
        """The date columns that act only through their calendar parts and their differences."""
        return [
            int(self.number_columns[j]) for j in self.withheld if self.number_parts[j] == ELAPSED
        ]

    def number_name(self, position: int) -> str:
        """Return the readable name of a column of `Table.numbers`."""
        name, part = self.names[self.number_columns[position]], self.number_parts[position]
        return f"{name} ({part})" if part else name

    def check(self) -> None:
        require_array(self.number_columns, "number_columns", np.int64, (len(self.number_parts),))
        require_array(self.code_columns, "code_columns", np.int64, (len(self.categories),))
        require(all(isinstance(block, Block) for block in self.blocks), "blocks")
        require(self.special.quantities.min(initial=0) >= 0, "a number for each special code")
        require(set(self.withheld) <= set(range(len(self.number_parts))), "withheld numbers")
        blocks = np.array([block.column for block in self.blocks], np.int64)
        for columns in (self.number_columns, self.code_columns, blocks):
            require_indices(columns, "the layout's columns", len(self.names))


@record("table.shape")
class Shape:
    """How many numbers a table has, the levels of each category, and the width of each block."""

    n_numbers: int
    n_levels: tuple[int, ...]
    widths: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as numbers (float64, NaN if missing), codes (int32, -1 if missing) and blocks.

    In a table that an extractor returns, `unreadable` gives the reason for each row whose image
    cannot be read. Such a row has the features of a blank image.
    """

    layout: Layout
    numbers: np.ndarray
    codes: np.ndarray
    blocks: tuple[Any, ...] = ()
    unreadable: dict[int, str] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> "Table":
        """Return the rows at these positions, under this mask, or in this slice."""
        blocks = tuple(block[rows] for block in self.blocks)
        return Table(self.layout, self.numbers[rows], self.codes[rows], blocks)

    def mix(self, rows: np.ndarray) -> "Table":
        """Return synthetic rows: row `i` takes schema column `c` from row `rows[i, c]`."""

        def gather(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(np.take_along_axis(matrix, rows[:, columns], axis=0))

        layout = self.layout
        blocks = zip(self.blocks, layout.blocks, strict=True)
        return Table(
            layout,
            gather(self.numbers, layout.number_columns),
            gather(self.codes, layout.code_columns),
            tuple(block[rows[:, source.column]] for block, source in blocks),
        )

    @staticmethod
    def concat(tables: Sequence["Table"]) -> "Table":
        """Return the rows of tables from one extractor, one table after another."""
        return Table(
            tables[0].layout,
            np.concatenate([table.numbers for table in tables]),
            np.concatenate([table.codes for table in tables]),
            tuple(map(stack_rows, zip(*(table.blocks for table in tables), strict=True))),
        )


def sparse_rows(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> Any:
    """Return the CSR array of some valid parts.

    SciPy takes longer to check one row than a model to score it, so a row fills an empty copy.
    """
    from scipy.sparse import csr_array

    if len(indptr) != 2 or indices.dtype != np.int32 or indptr.dtype != np.int32:
        return csr_array((data, indices, indptr), (len(indptr) - 1, width))
    row = copy(_empty_row(width))
    row.data, row.indices, row.indptr = data, indices, indptr
    return row


@lru_cache(maxsize=256)
def _empty_row(width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((1, width))


def stack_rows(blocks: Sequence[Any]) -> Any:
    """Return dense or CSR blocks one below another."""
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")
