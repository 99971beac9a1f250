"""From a typed frame to a `Table`. This step never sees the labels, so all folds share it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.bulk import BulkNumbers
from classwise.columns.schema import Schema, TypedRows
from classwise.columns.subsample import FEW_ROWS
from classwise.errors import InputError
from classwise.features.date_parts import DATE_PARTS, useful_parts
from classwise.features.images.builtin import BuiltinFeatures, fit_builtin
from classwise.features.images.decode import read_images
from classwise.features.pretrained.embedding import Embedding, fetch_embedding
from classwise.features.special_codes import code_part, is_code_part
from classwise.features.table import Block, Layout, Table
from classwise.features.text.vocabulary import Vocabulary, fit_vocabulary
from classwise.runtime.progress import Progress
from classwise.runtime.records import record, require

_Extracted = tuple[Any, dict[int, str]]  # A block, and the reason for each unreadable image in it.


@record("extractor")
class Extractor:
    """Turns frames of the training schema into tables of the training layout."""

    layout: Layout

    def extract(self, frame: pl.DataFrame, progress: Progress | None = None) -> Table:
        """Return the table of a typed frame."""
        columns = frame.get_columns()
        blocks = [_extract_block(b.maker, columns[b.column], progress) for b in self.layout.blocks]
        return _table(self.layout, columns, blocks)

    def extract_rows(self, typed: TypedRows, progress: Progress | None = None) -> Table:
        """Like `extract(typed.frame)`, but without building a wide frame."""
        columns = typed.series
        blocks = [_extract_block(b.maker, columns[b.column], progress) for b in self.layout.blocks]
        return _table(self.layout, columns, blocks, typed.bulk)

    def with_embedding(self, embed: str) -> "Extractor":
        """Return an extractor that finds its pretrained encoder under this name or folder."""
        if not any(isinstance(block.maker, Embedding) for block in self.layout.blocks):
            raise InputError("This model was trained without --embed, so it needs none. Drop it.")
        blocks = tuple(
            Block(b.column, b.maker.moved(str(embed))) if isinstance(b.maker, Embedding) else b
            for b in self.layout.blocks
        )
        return Extractor(replace(self.layout, blocks=blocks))

    def check(self) -> None:
        require(isinstance(self.layout, Layout), "a layout")
        parts = {part for part in self.layout.number_parts if not is_code_part(part)}
        require(parts <= {"", *DATE_PARTS}, "known parts of dates")
        for block in self.layout.blocks:
            require(isinstance(block.maker, Vocabulary | BuiltinFeatures | Embedding), "a block")


def fit_extractor(
    schema: Schema,
    frame: pl.DataFrame,
    embed: str | None = None,
    progress: Progress | None = None,
) -> tuple[Extractor, Table]:
    """Learn how to make a table of a typed frame, and make it.

    `embed` is the Hugging Face name or the folder of a pretrained encoder for the texts or images.

    Examples
    --------
    >>> from classwise.columns.column import Column
    >>> schema = Schema((Column("size", "number"), Column("note", "text")))
    >>> frame = pl.DataFrame({"size": [1.0, None], "note": ["good dog", "bad dog"]})
    >>> extractor, table = fit_extractor(schema, frame)
    >>> table.numbers.tolist(), extractor.layout.blocks[0].maker.terms[0]
    ([[1.0], [nan]], 'dog')
    """
    columns = frame.get_columns()
    kinds = [column.kind for column in schema.columns]
    numbers = [
        (i, part)
        for i, kind in enumerate(kinds)
        if kind in ("number", "date")
        for part in (useful_parts(columns[i].to_numpy()) if kind == "date" else [""])
    ]
    numbers += [(i, code_part(x)) for i, one in enumerate(schema.columns) for x in one.special]
    categorical = [i for i, kind in enumerate(kinds) if kind == "category"]
    embedding = None if embed is None else fetch_embedding(str(embed), kinds)
    blocks = list(_fit_blocks(kinds, columns, embedding, progress))
    layout = Layout(
        names=tuple(column.name for column in schema.columns),
        number_columns=np.array([i for i, _ in numbers], np.int64),
        number_parts=tuple(part for _, part in numbers),
        code_columns=np.array(categorical, np.int64),
        categories=tuple(schema.columns[i].levels for i in categorical),
        blocks=tuple(source for source, _ in blocks),
    )
    return Extractor(layout), _table(layout, columns, [block for _, block in blocks])


def _fit_blocks(
    kinds: list[str],
    columns: list[pl.Series],
    embedding: Embedding | None,
    progress: Progress | None,
) -> Iterator[tuple[Block, _Extracted]]:
    """A text's embedding goes beside its n-grams, but an image's replaces the far weaker pixels."""
    for i, (kind, column) in enumerate(zip(kinds, columns, strict=True)):
        if kind == "text":
            vocabulary, counts = fit_vocabulary(column, progress)
            yield Block(i, vocabulary), (counts, {})
        if embedding and kind == embedding.column_kind:
            yield Block(i, embedding), _extract_block(embedding, column, progress)
        elif kind == "image":
            builtin = fit_builtin(column)
            yield Block(i, builtin), _extract_block(builtin, column, progress)


def _extract_block(maker: Any, column: pl.Series, progress: Progress | None) -> _Extracted:
    if isinstance(maker, BuiltinFeatures):
        return read_images(maker, column, progress)
    if isinstance(maker, Embedding) and maker.column_kind == "image":
        return read_images(maker.runner, column, progress)
    return maker.extract(column, progress), {}


def _codes(layout: Layout, position: int, column: pl.Series) -> Any:
    if len(column) <= FEW_ROWS:
        return [layout.codes_by_category[position][name] for name in column.to_list()]
    physical = column.to_physical()
    return np.nan_to_num(physical.to_numpy(), nan=-1) if physical.has_nulls() else physical


def _table(
    layout: Layout,
    columns: Sequence[pl.Series] | Mapping[int, pl.Series],
    blocks: list[_Extracted],
    bulk: BulkNumbers | None = None,
) -> Table:
    n_rows = len(bulk.values) if bulk else len(columns[0]) if columns else 0
    numbers = np.empty((len(layout.number_columns), n_rows))
    codes = np.empty((len(layout.code_columns), n_rows), np.int32)
    other_numbers: Iterable[int] = range(len(numbers))
    other_codes: Iterable[int] = range(len(codes))
    if bulk:
        known = np.zeros((len(layout.names), n_rows))
        known[bulk.taken] = bulk.values.T
        numbers = known[layout.number_columns]
        codes[:] = np.fmax(known[layout.code_columns], -1)
        is_left = ~bulk.taken
        other_numbers = is_left[layout.number_columns].nonzero()[0].tolist()
        other_codes = is_left[layout.code_columns].nonzero()[0].tolist()
    for j in other_numbers:
        values, part = columns[layout.number_columns[j]].to_numpy(), layout.number_parts[j]
        numbers[j] = DATE_PARTS[part](values) if part in DATE_PARTS else values
    layout.special.split(numbers.T)
    numbers[np.isinf(numbers)] = np.nan
    for j in other_codes:
        codes[j] = _codes(layout, j, columns[layout.code_columns[j]])
    return Table(
        layout,
        np.ascontiguousarray(numbers.T),
        np.ascontiguousarray(codes.T),
        tuple(block for block, _ in blocks),
        {row: reason for _, reasons in blocks for row, reason in reasons.items()},
    )
