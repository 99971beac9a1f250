"""The n-grams that a text column is counted by.

The vocabulary only saves each fold from reading the texts again: it holds every n-gram that two
rows share. Which of those a model uses, and their weights, are learned inside the fold.
"""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from classwise.features.table import stack_rows
from classwise.features.text.grams import (
    FIRST_CHARACTER_KEY,
    Grams,
    chunks,
    code_points,
    find_grams,
    normalise,
)
from classwise.runtime.pool import parallel_map
from classwise.runtime.progress import Progress, map_with_progress
from classwise.runtime.records import record, require, require_array

MIN_ROWS = 2

_MAX_TERMS = 1 << 18
_LONGEST_TERM = 60
# Character n-grams take six times the room of words, and add little once there is much text.
_CHARACTER_BUDGET = 8_000_000


@record("text.vocabulary")
class Vocabulary:
    """Ascending keys, words before character n-grams, and their spellings as lines of UTF-8."""

    kind: ClassVar[str] = "text"

    keys: np.ndarray
    spellings: np.ndarray

    @property
    def width(self) -> int:
        return len(self.keys)

    @cached_property
    def n_words(self) -> int:
        """How many of the terms are words or pairs of words."""
        return int(self.keys.searchsorted(FIRST_CHARACTER_KEY))

    @cached_property
    def terms(self) -> list[str]:
        return self.spellings.tobytes().decode(errors="replace").split("\n")[:-1]

    def extract(self, texts: pl.Series, progress: Progress | None = None) -> Any:
        """Return the CSR counts of the known n-grams in each text."""

        def count(chunk: pl.Series) -> Any:
            grams = find_grams(chunk, characters=self.n_words < self.width)
            return _counts(grams, *locate(self.keys, grams.keys), self.width)

        pieces = chunks(normalise(texts))
        return stack_rows(map_with_progress(count, pieces, "Reading texts", progress))

    def check(self) -> None:
        require_array(self.keys, "keys", np.uint64, (None,))
        require_array(self.spellings, "spellings", np.uint8, (None,))
        require((self.keys[1:] > self.keys[:-1]).all(), "ascending keys")
        require(np.count_nonzero(self.spellings == ord("\n")) == self.width, "a term for each key")


def locate(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of the `wanted` are among the ascending `keys`, and where those are."""
    at = keys.searchsorted(wanted)
    known = np.flatnonzero(keys.take(at, mode="clip") == wanted) if len(keys) else at[:0]
    return known, at[known].astype(np.int32)


def _counts(grams: Grams, known: np.ndarray, terms: np.ndarray, width: int) -> Any:
    from scipy.sparse import csc_array, csr_array

    shape = grams.n_texts, len(grams.keys)
    rows = csc_array((grams.counts, grams.rows, grams.indptr), shape)[:, known].tocsr()
    return csr_array((rows.data, terms[rows.indices], rows.indptr), (grams.n_texts, width))


def commonest(n_rows: np.ndarray, most: int) -> np.ndarray:
    """Return the ascending positions of up to `most` terms, of those that two rows share."""
    shared = np.flatnonzero(n_rows >= MIN_ROWS)
    if len(shared) <= most:
        return shared
    return np.sort(shared[np.argsort(-n_rows[shared], kind="stable")[:most]])


def fit_vocabulary(texts: pl.Series, progress: Progress | None = None) -> tuple[Vocabulary, Any]:
    """Return the vocabulary of a column, and the counts of its texts."""
    texts = normalise(texts)
    characters = int(texts.str.len_chars().cast(pl.Int64).sum()) <= _CHARACTER_BUDGET
    pieces = chunks(texts)
    found = map_with_progress(
        lambda p: find_grams(p, characters), pieces, "Reading texts", progress
    )
    every, term = np.unique(np.concatenate([grams.keys for grams in found]), return_inverse=True)
    n_rows = np.bincount(term, np.concatenate([np.diff(grams.indptr) for grams in found]))
    keys = every[commonest(n_rows, _MAX_TERMS)]
    places = parallel_map(lambda grams: locate(keys, grams.keys), found)
    counts = parallel_map(lambda i: _counts(found[i], *places[i], len(keys)), range(len(found)))
    return Vocabulary(keys, _spell(len(keys), pieces, found, places)), stack_rows(counts)


def _spell(
    width: int,
    pieces: list[pl.Series],
    found: list[Grams],
    places: list[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Read each term from the first chunk that has it."""
    spellings, is_spelled = [""] * width, np.zeros(width, bool)
    for piece, grams, (known, terms) in zip(pieces, found, places, strict=True):
        new = ~is_spelled[terms]
        is_spelled[terms] = True
        text = code_points(piece)[0].tobytes().decode("utf-32-le") if new.any() else ""
        spans = np.column_stack([terms[new], grams.starts[known[new]], grams.stops[known[new]]])
        for term, start, stop in spans.tolist():
            spellings[term] = text[start:stop][:_LONGEST_TERM] + "\n"
    return np.frombuffer("".join(spellings).encode(), np.uint8)
