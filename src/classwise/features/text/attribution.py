"""Attributing the effects of a row's n-gram features to the words of its text."""

import numpy as np
import polars as pl

from classwise.features.encode import Encoder
from classwise.features.encoders.tfidf import Tfidf
from classwise.features.table import Layout
from classwise.features.text.ngrams import LETTER, SPACE, code_points, normalize, occurrences
from classwise.features.text.vocabulary import locate


def _word_spans(text: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a text's code points and their classes, and where its words start and stop."""
    points, classes = code_points(normalize(pl.Series([text], dtype=pl.String)))
    joined = (classes[1:] == LETTER) & (classes[:-1] == LETTER)
    starts = np.flatnonzero((classes[1:] < SPACE) & ~joined) + 1
    stops = np.flatnonzero((classes[:-1] < SPACE) & ~joined) + 1
    return points, classes, starts, stops


def split_words(text: str | None) -> list[str]:
    """Return the words of a text, as the features see them.

    >>> split_words("Win £5, 今日!")
    ['win', '£', '5', ',', '今', '日', '!']
    """
    points, _, starts, stops = _word_spans(text)
    return [points[a:b].tobytes().decode("utf-32-le") for a, b in zip(starts, stops, strict=True)]


def word_effects(
    encoder: Encoder, layout: Layout, column: int, text: str | None, effects: np.ndarray
) -> np.ndarray:
    """Share a row's effects, one a feature, among `split_words(text)` of a schema column.

    An n-gram's effect goes equally to its occurrences, and each occurrence's to the words that it
    touches. Only n-grams that the text has are counted, and reduced features are not.
    """
    points, classes, starts, stops = _word_spans(text)
    differences, offset = np.zeros(len(starts) + 1), 0
    for part in encoder.parts:
        if isinstance(part, Tfidf) and layout.blocks[part.block].column == column:
            found = occurrences(points, classes, characters=True)
            known, features = locate(layout.blocks[part.block].maker.keys[part.terms], found.keys)
            first = stops.searchsorted(found.starts[known], "right")
            last = starts.searchsorted(found.stops[known], "left")
            shares = effects[offset + features] / np.bincount(features)[features] / (last - first)
            np.add.at(differences, first, shares)
            np.subtract.at(differences, last, shares)
        offset += part.width
    return np.cumsum(differences)[:-1]
