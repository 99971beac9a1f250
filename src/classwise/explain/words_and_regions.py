"""A text's effect, shared among its words, and an image's among its regions.

Models that are linear in n-grams give their words exactly. Otherwise a word or region weighs what
the decided class's log-odds lose when it is hidden, plus what they gain when it alone is shown. The
second part finds the pieces that matter where the others would be enough without them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from classwise.explain.results import Piece
from classwise.explain.shap.ensemble import Contributions, Effects
from classwise.explain.shap.exact import Exact
from classwise.explain.shap.link import stretch
from classwise.features.encoders.tfidf import Tfidf
from classwise.features.images.decode import read_each
from classwise.features.table import Table, stack_rows
from classwise.features.text.words import split_words, word_effects
from classwise.runtime.outputs import first_columns

REGIONS = (
    *("top left", "top", "top right"),
    *("left", "centre", "right"),
    *("bottom left", "bottom", "bottom right"),
)

_MOST_HIDDEN_WORDS = 100

Weighed = tuple[list[str], np.ndarray]  # A row's pieces, and their weights for each output.


def find_pieces(
    model: Contributions, table: Table, cells: pl.Series, column: int, effects: Effects
) -> list[list[tuple[Piece, ...]]]:
    """Return the pieces of one text or image column for each row and output, strongest first."""
    is_text = model.trained.schema.columns[column].kind == "text"
    linear = _linear_in_words(model) if is_text else []
    if sum(weight for weight, _ in linear) >= 0.5:
        weighed = _exact_words(linear, table, cells, column, effects)
    else:
        weighed = _by_hiding(model, table, cells, column, effects)
    found = []
    for (names, weights), totals in zip(weighed, effects.columns[:, :, column], strict=True):
        scale = np.abs(totals) / np.abs(weights).sum(axis=1).clip(1e-300)
        shares = stretch(weights * scale[:, None], totals)
        found.append([_strongest_first(names, output) for output in shares])
    return found


def _strongest_first(names: list[str], effects: np.ndarray) -> tuple[Piece, ...]:
    order = np.argsort(-np.abs(effects), kind="stable")[: np.count_nonzero(effects)]
    return tuple(Piece(names[at], float(effects[at])) for at in order)


def _linear_in_words(model: Contributions) -> list[tuple[float, Exact]]:
    """Return the weight and one fold model of each member that reads n-grams as they are."""
    methods = {id(method.pipeline): method for _, method in model.methods}
    firsts = (methods[id(member.pipelines[0])] for member in model.ensemble.members)
    return [
        (weight, method)
        for weight, method in zip(model.ensemble.weights, firsts, strict=True)
        if isinstance(method, Exact) and Tfidf in map(type, method.pipeline.encoder.parts)
    ]


def _exact_words(
    linear: list[tuple[float, Exact]], table: Table, texts: pl.Series, column: int, effects: Effects
) -> Iterator[Weighed]:
    words = [split_words(text) for text in texts]
    sums = [np.zeros((effects.score.shape[1], len(row))) for row in words]
    for weight, method in linear:
        encoder = method.pipeline.encoder
        for output, found in method.feature_effects(encoder.transform(table), effects.slopes):
            for text, row, total in zip(texts, found, sums, strict=True):
                total[output] += weight * word_effects(encoder, table.layout, column, text, row)
    for row, total in zip(words, sums, strict=True):
        places = {word: at for at, word in enumerate(dict.fromkeys(row))}
        owners = np.array([places[word] for word in row], np.int64)
        yield list(places), np.array([np.bincount(owners, output) for output in total], float)


def _by_hiding(
    model: Contributions, table: Table, cells: pl.Series, column: int, effects: Effects
) -> Iterator[Weighed]:
    hide = _hide_words if model.trained.schema.columns[column].kind == "text" else _hide_regions
    firsts = first_columns(model.trained.target.n_classes)
    origins = {at: b.maker for at, b in enumerate(table.layout.blocks) if b.column == column}
    names, blocks = zip(
        *(hide(cells[row : row + 1], origins) for row in range(len(cells))), strict=True
    )
    counts = [2 * (len(row) + 1) for row in names]
    rows = np.repeat(np.arange(table.n_rows), counts)
    variants = table.take(rows)
    changed = (
        stack_rows([row[at] for row in blocks]) if at in origins else block
        for at, block in enumerate(variants.blocks)
    )
    proba = model.ensemble.predict_proba(replace(variants, blocks=tuple(changed)))
    decided = np.take_along_axis(proba, (effects.decided + firsts)[rows], axis=1)
    odds = np.log(decided + 1e-15) - np.log((1 - decided).clip(0) + 1e-15)
    for row, found in zip(names, np.split(odds, np.cumsum(counts)[:-1]), strict=True):
        hiding, showing = np.split(found, 2)
        yield row, (hiding[0] - hiding[1:] + showing[1:] - showing[0]).T


def _visible(count: int) -> np.ndarray:
    """Return which pieces each variant shows: all, all but each, none, and each alone."""
    alone = np.eye(count + 1, count, -1, bool)
    return np.vstack([~alone, alone])


def _hide_words(cell: pl.Series, makers: dict[int, Any]) -> tuple[list[str], dict[int, Any]]:
    """Return a text's first words, and its variants' blocks. Later words are left out of all."""
    words = split_words(cell[0])
    names = list(dict.fromkeys(words))[:_MOST_HIDDEN_WORDS]
    variants = (set(compress(names, shown)) for shown in _visible(len(names)))
    texts = pl.Series([" ".join(word for word in words if word in kept) for kept in variants])
    return names, {at: maker.extract(texts) for at, maker in makers.items()}


def _hide_regions(cell: pl.Series, makers: dict[int, Any]) -> tuple[list[str], dict[int, Any]]:
    """Return the regions, and the variants' block. A hidden region takes the border's colour."""
    ((at, maker),) = makers.items()
    reader = maker.runner if maker.kind == "embedding" else maker
    pixels = read_each(cell, range(1), reader.pixels)[0].get(0, reader.pixels(None))
    thirds = 3 * np.arange(len(pixels)) // len(pixels)
    hidden = ~_visible(len(REGIONS))[:, 3 * thirds[:, None] + thirds]
    images = np.repeat(pixels[None], len(hidden), axis=0)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    images[hidden] = np.median(border, axis=0)
    return list(REGIONS), {at: reader.features(images)}
