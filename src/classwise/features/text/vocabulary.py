"""The n-grams that a text column is counted by.

The vocabulary only saves each fold from reading the texts again: it holds every n-gram that two
rows share. Which of those a model uses, and their weights, are learned inside the fold.
"""

from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import polars as pl

from classwise.features.table import sparse_rows, stack_rows
from classwise.features.text import ngrams
from classwise.features.text.ngrams import NgramCounts, code_points, count_ngrams, normalize
from classwise.runtime.pool import parallel_map
from classwise.runtime.progress import Progress, map_with_progress
from classwise.runtime.records import record, require, require_array

_MIN_DOCUMENT_FREQUENCY = 2

_MAX_TERMS = 1 << 18
_LONGEST_TERM = 60
# Character n-grams take six times the memory of words, and add little once there is much text.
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
        return int(self.keys.searchsorted(ngrams.FIRST_CHARACTER_KEY))

    @cached_property
    def terms(self) -> list[str]:
        return self.spellings.tobytes().decode(errors="replace").split("\n")[:-1]

    def extract(self, texts: pl.Series, progress: Progress | None = None) -> Any:
        """Return the CSR counts of the known n-grams in each text."""

        def count(chunk: list[str]) -> Any:
            counted = count_ngrams(chunk, characters=self.n_words < self.width)
            return _counts(counted, *locate(self.keys, counted.keys), self.width)

        chunks = ngrams.chunks(normalize(texts))
        return stack_rows(map_with_progress(count, chunks, "Reading texts", progress))

    def check(self) -> None:
        require_array(self.keys, "keys", np.uint64, (None,))
        require_array(self.spellings, "spellings", np.uint8, (None,))
        require((self.keys[1:] > self.keys[:-1]).all(), "ascending keys")
        require(np.count_nonzero(self.spellings == ord("\n")) == self.width, "a term for each key")


def locate(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of the `wanted` are among the ascending `keys`, and where those are."""
    index = keys.searchsorted(wanted)
    known = np.flatnonzero(keys.take(index, mode="clip") == wanted) if len(keys) else index[:0]
    return known, index[known].astype(np.int32)


def _counts(counted: NgramCounts, known: np.ndarray, terms: np.ndarray, width: int) -> Any:
    from scipy.sparse import csc_array

    if counted.n_texts == 1:  # Each key then has one count.
        return sparse_rows(counted.counts[known], terms, np.array([0, len(known)], np.int32), width)
    shape = counted.n_texts, len(counted.keys)
    rows = csc_array((counted.counts, counted.rows, counted.indptr), shape)[:, known].tocsr()
    return sparse_rows(rows.data, terms[rows.indices], rows.indptr, width)


def most_frequent(frequency: np.ndarray, limit: int) -> np.ndarray:
    """Return the ascending positions of up to `limit` terms, of those that two rows share."""
    shared = np.flatnonzero(frequency >= _MIN_DOCUMENT_FREQUENCY)
    if len(shared) <= limit:
        return shared
    return np.sort(shared[np.argsort(-frequency[shared], kind="stable")[:limit]])


def fit_vocabulary(texts: pl.Series, progress: Progress | None = None) -> tuple[Vocabulary, Any]:
    """Return the vocabulary of a column, and the counts of its texts."""
    normalized = normalize(texts)
    characters = sum(map(len, normalized)) <= _CHARACTER_BUDGET
    chunks = ngrams.chunks(normalized)
    count = partial(count_ngrams, characters=characters)
    found = map_with_progress(count, chunks, "Reading texts", progress)
    chunk_keys = np.concatenate([counted.keys for counted in found])
    all_keys, term = np.unique(chunk_keys, return_inverse=True)
    frequency = np.bincount(term, np.concatenate([np.diff(counted.indptr) for counted in found]))
    keys = all_keys[most_frequent(frequency, _MAX_TERMS)]
    located = parallel_map(lambda counted: locate(keys, counted.keys), found)
    counts = parallel_map(lambda i: _counts(found[i], *located[i], len(keys)), range(len(found)))
    return Vocabulary(keys, _encode_terms(len(keys), chunks, found, located)), stack_rows(counts)


def _encode_terms(
    width: int,
    chunks: list[list[str]],
    found: list[NgramCounts],
    located: list[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Read each term from the first chunk that has it."""
    spellings, is_read = [""] * width, np.zeros(width, bool)
    for chunk, counted, (known, terms) in zip(chunks, found, located, strict=True):
        new = ~is_read[terms]
        is_read[terms] = True
        text = code_points(chunk)[0].tobytes().decode("utf-32-le") if new.any() else ""
        spans = np.column_stack([terms[new], counted.starts[known[new]], counted.stops[known[new]]])
        for term, start, stop in spans.tolist():
            spellings[term] = text[start:stop][:_LONGEST_TERM] + "\n"
    return np.frombuffer("".join(spellings).encode(), np.uint8)
