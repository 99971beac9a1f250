"""TF-IDF, with the terms and their weights learned from one fold's training rows.

A count `c` has the weight `(1 + log c) * idf`, with `idf = 1 + log((1 + n) / (1 + df))`: sublinear
term frequency and smoothed IDF. Unlike in scikit-learn's `TfidfTransformer`, a row's words and its
character n-grams are each scaled to the same norm, so that the many n-grams do not outweigh the few
words. The whole row has norm 1.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.features.encoders.part import Feature
from classwise.features.table import Layout, Shape, Table, sparse_rows
from classwise.features.text.vocabulary import most_frequent
from classwise.runtime.jit import kernel
from classwise.runtime.records import record, require, require_array, require_indices
from classwise.runtime.scalar import read
from classwise.runtime.stopping import checkpoint

_SUBLINEAR_TF = np.log(np.arange(256).clip(1), dtype=np.float32) + 1
_ROWS_PER_CALL = 16_384


@kernel
def _tfidf_rows(
    counts: tuple, features: np.ndarray, idf: np.ndarray, n_words: int, out: tuple
) -> None:
    """Append rows to the CSR arrays `out`, from the position that its `indptr` starts with."""
    data, indices, indptr = counts
    out_data, out_indices, out_indptr = out
    end = out_indptr[0]
    for i in range(len(indptr) - 1):
        start, words, characters = end, 0.0, 0.0
        for k in range(indptr[i], indptr[i + 1]):
            feature = read(features, read(indices, k))
            if feature >= 0:
                value = _SUBLINEAR_TF[read(data, k)] * read(idf, feature)
                out_data[end], out_indices[end] = value, feature
                words += value * value * (feature < n_words)
                characters += value * value * (feature >= n_words)
                end += 1
        n_kinds = 2.0 if words > 0 and characters > 0 else 1.0
        word_scale, scale = 1 / math.sqrt(n_kinds * words), 1 / math.sqrt(n_kinds * characters)
        for k in range(start, end):
            out_data[k] *= word_scale if out_indices[k] < n_words else scale
        out_indptr[i + 1] = end


@record("encoder.tfidf")
class Tfidf:
    """The ascending `terms` of a text block that are used. The first `n_words` are words."""

    block: int
    terms: np.ndarray
    idf: np.ndarray
    n_words: int

    @property
    def width(self) -> int:
        return len(self.terms)

    @cached_property
    def _features(self) -> dict[int, np.ndarray]:
        """Each term's feature or -1, under the number of terms, kept for the next row."""
        return {}

    def transform(self, table: Table) -> Any:
        return self.weigh(table.blocks[self.block])

    def weigh(self, counts: Any) -> Any:
        """Return the CSR weights of CSR counts."""
        n_rows, n_terms = counts.shape
        if (features := self._features.get(n_terms)) is None:
            features = np.full(n_terms, -1, np.int32)
            features[self.terms] = np.arange(self.width)
            self._features[n_terms] = features
        data, indices = np.empty(counts.nnz, np.float32), np.empty(counts.nnz, counts.indices.dtype)
        indptr = np.zeros(n_rows + 1, counts.indptr.dtype)
        for start in range(0, n_rows, _ROWS_PER_CALL):
            checkpoint()
            rows = slice(start, start + _ROWS_PER_CALL + 1)
            source = tuple(map(read_only, (counts.data, counts.indices, counts.indptr[rows])))
            out = data, indices, indptr[rows]
            _tfidf_rows(source, features, read_only(self.idf), self.n_words, out)
        return sparse_rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, self.width)

    def describe(self, layout: Layout) -> list[Feature]:
        source = layout.blocks[self.block]
        name, terms = layout.names[source.column], [source.maker.terms[t] for t in self.terms]
        columns, words, ngrams = (source.column,), terms[: self.n_words], terms[self.n_words :]
        return [
            *(Feature(f'{name} has "{word}"', columns, "word", values=(word,)) for word in words),
            *(Feature(f'{name} has "…{s}…"', columns, "letters", values=(s,)) for s in ngrams),
        ]

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.block, int) and 0 <= self.block < len(shape.widths), "a block")
        require(isinstance(self.n_words, int) and 0 <= self.n_words <= self.width, "a word count")
        require_array(self.terms, "terms", np.int32, (None,))
        require_array(self.idf, "idf", np.float32, self.terms.shape)
        require_indices(self.terms, "terms", shape.widths[self.block])


def fit_tfidf(table: Table, block: int, max_terms: int, characters: bool) -> Tfidf:
    """Keep the terms of highest document frequency, at least 2 in these rows, and fit their IDF."""
    n_words = table.layout.blocks[block].maker.n_words
    counts = table.blocks[block]
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    candidates = frequency if characters else frequency[:n_words]
    terms = most_frequent(candidates, max_terms).astype(np.int32)
    idf = 1 + np.log((1 + table.n_rows) / (1 + frequency[terms]), dtype=np.float32)
    return Tfidf(block, terms, idf, int(terms.searchsorted(n_words)))
