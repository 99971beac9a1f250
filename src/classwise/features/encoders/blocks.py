"""Texts, images and embeddings, whole or as principal components (for text, LSA).

Components share one scale, so they keep the distances between rows, and their mean variance is 1.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from classwise.features.encoders.part import Encoding, Feature, Part, TrainingRows
from classwise.features.encoders.svd import project, randomized_svd
from classwise.features.encoders.tfidf import Tfidf, fit_tfidf
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.records import record, require, require_array

_SAMPLE_ROWS = 5000
_REDUCED_TERMS = 6000  # Rarer terms hardly move the components, and each would add a saved row.


def _describe(layout: Layout, block: int, what: str, width: int) -> list[Feature]:
    column, kind = layout.blocks[block].column, layout.blocks[block].maker.kind
    name = layout.names[column]
    return [Feature(f"{name} ({kind} {what} {i + 1})", (column,)) for i in range(width)]


def _block_width(shape: Shape, block: int) -> int:
    require(isinstance(block, int) and 0 <= block < len(shape.widths), "a block")
    return shape.widths[block]


@record("encoder.whole")
class ScaledBlock:
    """Every column of a dense block, shifted and scaled, and if asked kept from going below 0."""

    block: int
    offset: np.ndarray
    factor: np.ndarray
    non_negative: bool

    @property
    def width(self) -> int:
        return len(self.offset)

    def transform(self, table: Table) -> np.ndarray:
        out = table.blocks[self.block] - self.offset
        out *= self.factor
        return np.maximum(out, 0, out=out) if self.non_negative else out

    def describe(self, layout: Layout) -> list[Feature]:
        return _describe(layout, self.block, "feature", self.width)

    def check_against(self, shape: Shape) -> None:
        require_array(self.offset, "offset", np.float32, (_block_width(shape, self.block),))
        require_array(self.factor, "factor", np.float32, self.offset.shape)


@record("encoder.reduced")
class BlockComponents:
    """The components of a dense block, or of a text block under `tfidf`."""

    block: int
    tfidf: Tfidf | None
    directions: np.ndarray
    offset: np.ndarray

    @property
    def width(self) -> int:
        return len(self.offset)

    def transform(self, table: Table) -> np.ndarray:
        block = self.tfidf.transform(table) if self.tfidf else table.blocks[self.block]
        return project(block, self.directions) - self.offset

    def describe(self, layout: Layout) -> list[Feature]:
        return _describe(layout, self.block, "component", self.width)

    def check_against(self, shape: Shape) -> None:
        n_inputs = _block_width(shape, self.block)
        if self.tfidf is not None:
            require(isinstance(self.tfidf, Tfidf), "term weights")
            self.tfidf.check_against(shape)
            n_inputs = self.tfidf.width
        require_array(self.offset, "offset", np.float32, (None,))
        require_array(self.directions, "directions", np.float32, (n_inputs, self.width))


def fit_blocks(encoding: Encoding, train: TrainingRows) -> Iterator[Part]:
    """Yield a part for each block of the table."""
    table, count = train.table, None if encoding.non_negative else encoding.reduce
    has_text = any(source.maker.kind == "text" for source in table.layout.blocks)
    for block, source in enumerate(table.layout.blocks):
        if source.maker.kind == "text" and count is None:
            yield fit_tfidf(table, block, encoding.max_terms, encoding.characters)
            continue
        sample = table.blocks[block][train.sample(_SAMPLE_ROWS)]
        if source.maker.kind == "text" and count is not None:
            limit = min(encoding.max_terms, _REDUCED_TERMS)
            tfidf = fit_tfidf(table, block, limit, encoding.characters)
            weights = tfidf.weigh(sample)
            directions = randomized_svd(weights, count, train.rng())
            yield _components(block, tfidf, weights, directions)
            continue
        mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = sample - mean
        factor = _section_factors(centred, source.maker.sections)
        if encoding.non_negative:
            minimum = sample.min(axis=0).astype(np.float32)
            yield ScaledBlock(block, minimum, factor, non_negative=True)
        elif count is None:  # Beside TF-IDF, whose rows have length 1, a block's have too.
            row_norm = 1.0 if has_text else len(mean) ** 0.5
            yield ScaledBlock(block, mean, factor * row_norm, non_negative=False)
        else:
            centred *= factor
            directions = randomized_svd(centred, count, train.rng()) * factor[:, None]
            yield _components(block, None, sample, directions)


def _section_factors(centred: np.ndarray, sections: tuple[tuple[int, float], ...]) -> np.ndarray:
    """Return the factors that give each (width, weight) section its share of a variance of 1."""
    widths, weights = np.transpose(sections)
    variance = np.einsum("ij,ij->j", centred, centred) / len(centred)
    totals = np.array([variance[a:b].sum() for a, b in pairwise([0, *widths.cumsum().astype(int)])])
    squares = np.divide(weights / weights.sum(), totals, np.zeros(len(totals)), where=totals > 0)
    return np.repeat(np.sqrt(squares), widths.astype(int)).astype(np.float32)


def _components(
    block: int, tfidf: Tfidf | None, sample: Any, directions: np.ndarray
) -> BlockComponents:
    components = project(sample, directions)
    variance = float(components.var(axis=0).sum()) / max(1, directions.shape[1])
    factor = variance**-0.5 if variance > 1e-10 else 1.0
    return BlockComponents(block, tfidf, directions * factor, components.mean(axis=0) * factor)
