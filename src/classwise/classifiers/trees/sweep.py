"""Finding the exit by which each row leaves a crown, with one bit for a row.

A test is *answered* for all the lanes of a tile, whether they reach it or not, by a line of bits
that are set where the lane goes right. Line `e` of `beyond` then marks the lanes that leave by exit
`e` or a later one. Of the lanes that reach a split, those that go right are beyond its middle:

    beyond[middle] = beyond[stop] | beyond[first] & answer

That is one instruction for a whole register of rows. A lane's exit is the number of lines after
the first in which it is marked, so its bit `b` is the parity of every `2 ** b`-th line.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int32, uint8, uint64

from classwise.classifiers.trees.crowns import MOST_EXITS, Crowns
from classwise.classifiers.trees.routes import MISSING_RIGHT, SET_WORD
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.lookup import LOOKUP_LANES, flags, look_up
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.tile import aligned_empty, round_up
from classwise.runtime.vector import (
    REGISTER_BYTES,
    Vec,
    bits,
    convert,
    load,
    splat,
    store,
    where,
)

# One comparison fills a word. Longer masks than this are taken apart lane by lane on some CPUs.
WORD = REGISTER_BYTES
REGISTER_BITS = 8 * REGISTER_BYTES

_Word = np.dtype(f"u{WORD // 8}").type
_WORDS = REGISTER_BITS // WORD


class Tile(NamedTuple):
    """Some rows, transposed so that each is a lane."""

    values: np.ndarray
    rows: np.ndarray  # of `values`, for each feature in use
    n_lanes: int
    plain: bool  # dense, with no NaN among the lanes and no categorical split


class Sweep(NamedTuple):
    """Crowns, and the bits of a tile's lanes."""

    crowns: Crowns
    answers: np.ndarray  # a line for each shared test, and one for any other
    beyond: np.ndarray
    exits: np.ndarray  # of each lane, from the crown last swept
    sums: np.ndarray  # (lanes, 1): room for one score


def empty_sweep(crowns: Crowns, n_lanes: int) -> Sweep:
    """Make room for so many lanes."""
    n_lanes, n_answers = round_up(n_lanes, REGISTER_BITS), len(crowns.shared) + 1
    n_lines = n_answers + MOST_EXITS + 1
    # One block holds them all: a byte for each lane takes 8 lines, and a float64 takes 64.
    lines = aligned_empty((n_lines + 8 + 64, n_lanes // WORD), _Word)
    exits = lines[n_lines:-64].ravel().view(np.uint8)
    sums = lines[-64:].ravel().view(np.float64)[:, None]
    sums.fill(0)  # Spare lanes could hold subnormal numbers, which are slow to add.
    return Sweep(crowns, lines[:n_answers], lines[n_answers:n_lines], exits, sums)


@kernel
def answer_shared(sweep: Sweep, tile: Tile, category_sets: np.ndarray) -> None:
    """Answer the shared tests, a feature at a time, so that its values stay in the cache."""
    for number in sweep.crowns.shared:
        _answer(sweep.crowns.tests[number], tile, category_sets, sweep.answers[number])


@inline
def _answer(test: Any, tile: Tile, category_sets: np.ndarray, answer: np.ndarray) -> None:
    values, threshold = tile.values[tile.rows[test.row]], test.threshold
    words = answer[: (tile.n_lanes + WORD - 1) // WORD]
    if tile.plain or not test.flags:
        for i in range(len(words)):
            words[i] = bits(load(values, i * WORD, WORD) > threshold)
    elif test.flags == MISSING_RIGHT:
        for i in range(len(words)):
            words[i] = ~bits(load(values, i * WORD, WORD) <= threshold)
    else:
        _answer_set(values, category_sets[uint64(threshold)], test.flags & MISSING_RIGHT, words)


@subroutine
def _answer_set(
    line: np.ndarray, members: np.ndarray, missing_right: int, words: np.ndarray
) -> None:
    for i in range(len(words)):
        values = load(line, i * WORD, WORD)
        codes = convert(where((values >= 0) & (values < 256), values, 0), np.int32)
        own = splat(int32(0), WORD)
        for j in range(256 // SET_WORD):
            own = where((codes & -SET_WORD) == j * SET_WORD, members[j], own)
        is_code = convert(codes, values) == values
        words[i] = bits(where(is_code, ~own >> (codes & SET_WORD - 1) & 1, missing_right) != 0)


@inline
def find_exits(sweep: Sweep, tile: Tile, category_sets: np.ndarray, tree: int) -> None:
    """Write the exit of each lane, if the sweep has any lanes."""
    crowns, answers, beyond, exits, _ = sweep
    if len(exits) == 0:
        return
    start, n_exits, n_words = crowns.first_exit[tree], crowns.n_exits[tree], beyond.shape[1]
    for word in range(0, n_words, _WORDS):
        store(beyond, (0, word), ~splat(_Word(0)))
        store(beyond, (n_exits, word), splat(_Word(0)))
    for split in crowns.splits[start : start + n_exits - 1]:
        first, middle, stop = split.first, split.middle, split.stop
        line = min(split.test, len(answers) - 1)
        if line == len(answers) - 1:
            _answer(crowns.tests[split.test], tile, category_sets, answers[line])
        word = 0
        while word < n_words:
            right = load(beyond, (first, word)) & load(answers, (line, word))
            store(beyond, (middle, word), load(beyond, (stop, word)) | right)
            word += _WORDS
    for word in range(0, n_words, _WORDS):
        store(exits, word * WORD, _count_marks(beyond, word, n_exits))


@inline
def _count_marks(beyond: np.ndarray, word: int, n_exits: int) -> Vec:
    counts, bit = splat(uint8(0), REGISTER_BITS), 1
    while bit < n_exits:
        # From a constant zero, LLVM would carry the mask out of the loop, lane by lane on AVX2.
        parity, line = load(beyond, (bit, word)), 2 * bit
        while line < n_exits:
            parity, line = parity ^ load(beyond, (line, word)), line + bit
        counts, bit = where(flags(parity), counts | bit, counts), 2 * bit
    return counts


@inline
def fetch_crown(crowns: Crowns, tree: int) -> None:
    """Start to bring the first splits and leaves of a crown into the cache."""
    start = read(crowns.first_exit, tree)
    for i in range(0, 32, 4):
        prefetch(crowns.splits, start + i)
        prefetch(crowns.exit_values, start + i)


@inline
def add_exit_values(sweep: Sweep, tree: int, n_lanes: int) -> None:
    """Add each lane's leaf to its sum, for a tree that is all crown."""
    crowns, sums = sweep.crowns, sweep.sums[:, 0]
    table, n_exits = crowns.exit_values[crowns.first_exit[tree] :], crowns.n_exits[tree]
    for lane in range(0, n_lanes, LOOKUP_LANES):
        values = look_up(table, n_exits, load(sweep.exits, lane, LOOKUP_LANES))
        store(sums, lane, load(sums, lane, values) + values)
