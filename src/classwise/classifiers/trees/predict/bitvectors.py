"""Finding each row's exit from a tree's top levels with bit vectors.

As in QuickScorer (Lucchese et al., 2015), every condition is evaluated whether a row reaches it or
not, and bitwise operations then give the exit node. Here, though, a vector has a bit for each row
of a block, where QuickScorer's has one for each leaf.

A condition's vector `goes_right` marks the rows that fail it. Vector `e` of `at_least` marks the
rows that leave by exit `e` or a later one. For a split with the exits `first:middle:stop`,

    at_least[middle] = at_least[stop] | (at_least[first] & goes_right)

which is one instruction for a whole register of rows. A row's exit is the number of vectors after
the first that mark it, so bit `b` of its exit is the parity of every `2 ** b`-th vector.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int32, uint8, uint64

from classwise.classifiers.trees.predict.packed import MISSING_RIGHT, SET_WORD_BITS
from classwise.classifiers.trees.predict.top_levels import MAX_EXITS, TopLevels
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.lookup import LOOKUP_LANES, flags, look_up
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.tile import aligned_empty, round_up
from classwise.runtime.vector import REGISTER_BYTES, Vec, bits, convert, load, splat, store, where

# One comparison fills a word. Longer masks than this are taken apart lane by lane on some CPUs.
WORD_BITS = REGISTER_BYTES
REGISTER_BITS = 8 * REGISTER_BYTES

_Word = np.dtype(f"u{WORD_BITS // 8}").type
_WORDS_PER_REGISTER = REGISTER_BITS // WORD_BITS


class TransposedRows(NamedTuple):
    """A block of rows: feature `f` of row `i` is `values[positions[f], i]`."""

    values: np.ndarray
    positions: np.ndarray
    n_rows: int
    is_plain: bool  # dense, with no NaN and no categorical split, so `value > threshold` decides


class BitVectors(NamedTuple):
    """Some trees' top levels, and the working memory to take one block of rows through them."""

    top: TopLevels
    goes_right: np.ndarray  # a vector for each shared condition, and a last one for any other
    at_least: np.ndarray
    exits: np.ndarray  # of each row, from the tree last evaluated
    sums: np.ndarray  # (rows, 1): one score of each row


def allocate_bitvectors(top: TopLevels, n_rows: int) -> BitVectors:
    """Allocate the working memory for a block of rows."""
    n_rows, n_conditions = round_up(n_rows, REGISTER_BITS), len(top.shared) + 1
    n_vectors = n_conditions + MAX_EXITS + 1
    # One allocation holds them all: a byte for each row takes 8 vectors, and a float64 takes 64.
    vectors = aligned_empty((n_vectors + 8 + 64, n_rows // WORD_BITS), _Word)
    exits = vectors[n_vectors:-64].ravel().view(np.uint8)
    sums = vectors[-64:].ravel().view(np.float64)[:, None]
    sums.fill(0)  # The padding could hold subnormal numbers, which are slow to add.
    return BitVectors(top, vectors[:n_conditions], vectors[n_conditions:n_vectors], exits, sums)


@kernel
def evaluate_shared(vectors: BitVectors, rows: TransposedRows, category_sets: np.ndarray) -> None:
    """Evaluate the shared conditions a feature at a time, so that its values stay in the cache."""
    for number in vectors.top.shared:
        _evaluate(vectors.top.conditions[number], rows, category_sets, vectors.goes_right[number])


@inline
def _evaluate(
    condition: Any, rows: TransposedRows, category_sets: np.ndarray, goes_right: np.ndarray
) -> None:
    values, threshold = rows.values[rows.positions[condition.feature]], condition.threshold
    words = goes_right[: (rows.n_rows + WORD_BITS - 1) // WORD_BITS]
    if rows.is_plain or not condition.flags:
        for i in range(len(words)):
            words[i] = bits(load(values, i * WORD_BITS, WORD_BITS) > threshold)
    elif condition.flags == MISSING_RIGHT:
        for i in range(len(words)):
            words[i] = ~bits(load(values, i * WORD_BITS, WORD_BITS) <= threshold)
    else:
        left_codes = category_sets[uint64(threshold)]
        _evaluate_categorical(values, left_codes, condition.flags & MISSING_RIGHT, words)


@subroutine
def _evaluate_categorical(
    column: np.ndarray, left_codes: np.ndarray, missing_right: int, words: np.ndarray
) -> None:
    for i in range(len(words)):
        values = load(column, i * WORD_BITS, WORD_BITS)
        codes = convert(where((values >= 0) & (values < 256), values, 0), np.int32)
        set_words = splat(int32(0), WORD_BITS)
        for j in range(256 // SET_WORD_BITS):
            in_word = (codes & -SET_WORD_BITS) == j * SET_WORD_BITS
            set_words = where(in_word, left_codes[j], set_words)
        not_in_set = (~set_words >> (codes & (SET_WORD_BITS - 1))) & 1
        is_code = convert(codes, values) == values
        words[i] = bits(where(is_code, not_in_set, missing_right) != 0)


@inline
def find_exits(
    vectors: BitVectors, rows: TransposedRows, category_sets: np.ndarray, tree: int
) -> None:
    """Write each row's exit from one tree's top levels to `vectors.exits`."""
    top, goes_right, at_least, exits, _ = vectors
    start, n_exits, n_words = top.starts[tree], top.n_exits[tree], at_least.shape[1]
    for word in range(0, n_words, _WORDS_PER_REGISTER):
        store(at_least, (0, word), ~splat(_Word(0)))
        store(at_least, (n_exits, word), splat(_Word(0)))
    unshared = len(goes_right) - 1
    for split in top.splits[start : start + n_exits - 1]:
        first, middle, stop = split.first, split.middle, split.stop
        vector = min(split.condition, unshared)
        if vector == unshared:
            _evaluate(top.conditions[split.condition], rows, category_sets, goes_right[vector])
        word = 0
        while word < n_words:
            right = load(at_least, (first, word)) & load(goes_right, (vector, word))
            store(at_least, (middle, word), load(at_least, (stop, word)) | right)
            word += _WORDS_PER_REGISTER
    for word in range(0, n_words, _WORDS_PER_REGISTER):
        store(exits, word * WORD_BITS, _decode_exits(at_least, word, n_exits))


@inline
def _decode_exits(at_least: np.ndarray, word: int, n_exits: int) -> Vec:
    """Return the exits of one register of rows, as bytes."""
    exits = splat(uint8(0), REGISTER_BITS)
    bit = 1
    while bit < n_exits:
        # From a constant zero, LLVM would carry the mask out of the loop, lane by lane on AVX2.
        parity, vector = load(at_least, (bit, word)), 2 * bit
        while vector < n_exits:
            parity = parity ^ load(at_least, (vector, word))
            vector += bit
        exits = where(flags(parity), exits | bit, exits)
        bit *= 2
    return exits


@inline
def prefetch_top_levels(top: TopLevels, tree: int) -> None:
    """Start to bring the first splits and leaves of a tree into the cache."""
    start = read(top.starts, tree)
    for i in range(0, 32, 4):
        prefetch(top.splits, start + i)
        prefetch(top.exit_values, start + i)


@inline
def add_exit_values(vectors: BitVectors, tree: int, n_rows: int) -> None:
    """Add each row's leaf value to its sum, for a tree whose exits are all leaves."""
    top, sums = vectors.top, vectors.sums[:, 0]
    table, n_exits = top.exit_values[top.starts[tree] :], top.n_exits[tree]
    for row in range(0, n_rows, LOOKUP_LANES):
        values = look_up(table, n_exits, load(vectors.exits, row, LOOKUP_LANES))
        store(sums, row, load(sums, row, values) + values)
