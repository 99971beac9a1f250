"""Divide a text's effect among its words, and an image's among its regions.

Models that are linear in n-grams give their words' effects exactly. Otherwise the method is
occlusion (Zeiler and Fergus, 2014): a piece's weight is the predicted class's loss of log-odds when
it is hidden, plus the gain when it alone is shown. The second term finds the redundant pieces.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from classwise.explain.results import Piece
from classwise.explain.shap.ensemble import EnsembleShap, ShapValues
from classwise.explain.shap.exact import ExactShap
from classwise.explain.shap.link import rescale_to_total
from classwise.features.encoders.tfidf import Tfidf
from classwise.features.images.decode import read_each
from classwise.features.table import Table, stack_rows
from classwise.features.text.attribution import split_words, word_effects
from classwise.runtime.outputs import first_columns

_REGIONS = (
    "top left", "top", "top right",
    "left", "centre", "right",
    "bottom left", "bottom", "bottom right",
)  # fmt: skip
_MAX_OCCLUDED_WORDS = 100

PieceWeights = tuple[list[str], np.ndarray]  # A row's pieces, and (n_outputs, n_pieces) weights.


def find_pieces(
    model: EnsembleShap, table: Table, cells: pl.Series, column: int, shap: ShapValues
) -> list[list[tuple[Piece, ...]]]:
    """Return the pieces of one text or image column for each row and output, strongest first."""
    is_text = model.trained.schema.columns[column].kind == "text"
    linear = _ngram_members(model) if is_text else []
    if sum(weight for weight, _ in linear) >= 0.5:
        rows = _exact_word_weights(linear, table, cells, column, shap)
    else:
        rows = _occlusion_weights(model, table, cells, column, shap)
    pieces = []
    for (names, weights), totals in zip(rows, shap.effects[:, :, column], strict=True):
        scale = np.abs(totals) / np.abs(weights).sum(axis=1).clip(1e-300)
        effects = rescale_to_total(weights * scale[:, None], totals)
        pieces.append([_strongest_first(names, output) for output in effects])
    return pieces


def _strongest_first(names: list[str], effects: np.ndarray) -> tuple[Piece, ...]:
    order = np.argsort(-np.abs(effects), kind="stable")[: np.count_nonzero(effects)]
    return tuple(Piece(names[index], float(effects[index])) for index in order)


def _ngram_members(model: EnsembleShap) -> list[tuple[float, ExactShap]]:
    """Return the weight and first fold's method of each member that is exact on TF-IDF features."""
    methods = {method.pipeline: method for _, method in model.methods}
    first_folds = (methods[member.pipelines[0]] for member in model.ensemble.members)
    return [
        (weight, method)
        for weight, method in zip(model.ensemble.weights, first_folds, strict=True)
        if isinstance(method, ExactShap) and Tfidf in map(type, method.pipeline.encoder.parts)
    ]


def _exact_word_weights(
    members: list[tuple[float, ExactShap]],
    table: Table,
    texts: pl.Series,
    column: int,
    shap: ShapValues,
) -> Iterator[PieceWeights]:
    words = [split_words(text) for text in texts]
    totals = [np.zeros((shap.score.shape[1], len(row))) for row in words]
    for weight, method in members:
        encoder = method.pipeline.encoder
        for output, effects in method.feature_effects(encoder.transform(table), shap.multipliers):
            for text, row, total in zip(texts, effects, totals, strict=True):
                total[output] += weight * word_effects(encoder, table.layout, column, text, row)
    for row, total in zip(words, totals, strict=True):
        vocabulary = {word: code for code, word in enumerate(dict.fromkeys(row))}
        codes = np.array([vocabulary[word] for word in row], np.int64)
        yield list(vocabulary), np.array([np.bincount(codes, output) for output in total], float)


def _occlusion_weights(
    model: EnsembleShap, table: Table, cells: pl.Series, column: int, shap: ShapValues
) -> Iterator[PieceWeights]:
    is_text = model.trained.schema.columns[column].kind == "text"
    occlude = _occlude_words if is_text else _occlude_regions
    makers = {index: b.maker for index, b in enumerate(table.layout.blocks) if b.column == column}
    occluded = [occlude(cells[row : row + 1], makers) for row in range(len(cells))]
    n_variants = [2 * (len(names) + 1) for names, _ in occluded]
    rows = np.repeat(np.arange(table.n_rows), n_variants)
    variants = table.take(rows)
    blocks = list(variants.blocks)
    for index in makers:
        blocks[index] = stack_rows([row_blocks[index] for _, row_blocks in occluded])
    proba = model.ensemble.predict_proba(replace(variants, blocks=tuple(blocks)))
    explained = shap.predicted + first_columns(model.trained.target.n_classes)
    proba = np.take_along_axis(proba, explained[rows], axis=1)
    log_odds = np.log(proba + 1e-15) - np.log((1 - proba).clip(0) + 1e-15)
    by_row = np.split(log_odds, np.cumsum(n_variants)[:-1])
    for (names, _), row in zip(occluded, by_row, strict=True):
        hiding, showing = np.split(row, 2)
        yield names, (hiding[0] - hiding[1:] + showing[1:] - showing[0]).T


def _visible(n_pieces: int) -> np.ndarray:
    """Return which pieces each variant shows: all, all but each, none, and each alone."""
    alone = np.eye(n_pieces + 1, n_pieces, -1, bool)
    return np.vstack([~alone, alone])


def _occlude_words(cell: pl.Series, makers: dict[int, Any]) -> tuple[list[str], dict[int, Any]]:
    """Return a text's first words, and its variants' blocks. Later words are left out of all."""
    words = split_words(cell[0])
    names = list(dict.fromkeys(words))[:_MAX_OCCLUDED_WORDS]
    variants = (set(compress(names, shown)) for shown in _visible(len(names)))
    texts = pl.Series([" ".join(word for word in words if word in kept) for kept in variants])
    return names, {index: maker.extract(texts) for index, maker in makers.items()}


def _occlude_regions(cell: pl.Series, makers: dict[int, Any]) -> tuple[list[str], dict[int, Any]]:
    """Return the regions, and the variants' block. A hidden region takes the border's colour."""
    ((index, maker),) = makers.items()
    reader = maker.runner if maker.kind == "embedding" else maker
    pixels = read_each(cell, range(1), reader.pixels)[0].get(0, reader.pixels(None))
    thirds = 3 * np.arange(len(pixels)) // len(pixels)
    is_hidden = ~_visible(len(_REGIONS))[:, 3 * thirds[:, None] + thirds]
    images = np.repeat(pixels[None], len(is_hidden), axis=0)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    images[is_hidden] = np.median(border, axis=0)
    return list(_REGIONS), {index: reader.features(images)}
