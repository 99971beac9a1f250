"""Finding the word and character n-grams of many texts at once, in any script.

A chunk of texts becomes one array of code points, with a boundary before and after each text. A
word is a run of letters and digits. Each symbol, emoji, or character of a script written without
spaces is a word of its own, so that word bigrams serve Chinese or Thai too. Character n-grams lie
within one run of non-spaces, padded with a space at each end, as with scikit-learn's `char_wb`.

An n-gram is identified by a hash, its key, whose top bit is set for characters. The kernel packs
each key above its index, so one sort groups equal n-grams in order of text: a CSC matrix. This
avoids the Python string that scikit-learn's vectorizers make for each n-gram.
"""

import unicodedata
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from classwise.runtime.jit import inline, kernel

MAX_CHARACTERS = 100_000  # Only so much of one text is read.
_MAX_NGRAM = 4  # The most characters in a character n-gram; the fewest is two.

_UNKNOWN, LETTER, SYMBOL, SPACE, END = range(5)
_INDEX_BITS = np.uint64(20)
_INDEX_MASK = (np.uint64(1) << _INDEX_BITS) - np.uint64(1)
_CHUNK_CHARACTERS = 1 << 16  # With one longest text more, a chunk still has under 2**20 n-grams.
_NGRAMS_PER_CHARACTER = 2 + _MAX_NGRAM - 1
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TOP_BIT = np.uint64(1 << 63)
FIRST_CHARACTER_KEY = _TOP_BIT >> _INDEX_BITS
_UNSPACED = ("CJK ", "HIRAGANA", "KATAKANA", "THAI ", "LAO ", "KHMER ", "MYANMAR ", "TIBETAN ")

_classes = np.zeros(0x110000, np.uint8)  # Filled in as code points are met.


def _classify(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc" or character == "\u200b":
        return SPACE
    name = unicodedata.name(character, "")
    is_letter = category[0] in "LNM" and not name.startswith((*_UNSPACED, "VARIATION "))
    return LETTER if is_letter or character == "_" else SYMBOL


def normalize(texts: pl.Series) -> list[str]:
    """Return texts in lower case and one Unicode form; a missing one is empty."""
    texts = texts if texts.dtype == pl.String else texts.cast(pl.String)
    strings = texts.to_list()
    if not all(map(str.isascii, filter(None, strings))):
        # Python's own normalisation takes quadratic time on a long run of accents.
        strings = texts.str.normalize("NFKC").to_list()
    return [(string or "").lower()[:MAX_CHARACTERS] for string in strings]


def chunks(texts: list[str]) -> list[list[str]]:
    """Cut normalised texts into at least one chunk, each short enough for `count_ngrams`."""
    if len(texts) == 1:
        return [texts]
    sizes = np.fromiter(map(len, texts), np.int64, len(texts)) + 1
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // _CHUNK_CHARACTERS)) + 1
    return [texts[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(texts)])]


def code_points(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return a chunk's code points, with every kind of space as a plain one, and their classes."""
    points = np.frombuffer(" ".join(["", *texts, ""]).encode("utf-32-le"), np.uint32)
    classes = _classes.take(points)
    if not classes.all():
        for point in np.unique(points[classes == _UNKNOWN]).tolist():
            _classes[point] = _classify(chr(point))
        classes = _classes.take(points)
    points = np.where(classes == SPACE, np.uint32(ord(" ")), points)
    classes[list(accumulate((len(text) + 1 for text in texts), initial=0))] = END
    return points, classes


@inline
def _hash_step(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _HASH_MULTIPLIER
    return state ^ (state >> np.uint64(29))


@inline
def _emit(out: tuple, count: int, state: np.uint64, kind: np.uint64, start: int, stop: int) -> int:
    packed, starts, stops = out
    key = ((state * _HASH_MULTIPLIER) >> np.uint64(1) | kind) >> _INDEX_BITS
    packed[count], starts[count], stops[count] = key << _INDEX_BITS | np.uint64(count), start, stop
    return count + 1


@kernel
def _scan(points: np.ndarray, classes: np.ndarray, max_ngram: int, out: tuple) -> int:
    count, start, previous_start = 0, 0, -1
    word = previous = _HASH_MULTIPLIER
    for i in range(len(points) - 1):
        if classes[i] == END:
            previous_start = -1
        if classes[i] >= SPACE:
            start, word = i + 1, _HASH_MULTIPLIER
        else:
            word = _hash_step(word, points[i])
            if classes[i] == SYMBOL or classes[i + 1] != LETTER:
                count = _emit(out, count, word, np.uint64(0), start, i + 1)
                if previous_start >= 0:
                    pair = _hash_step(previous * _HASH_MULTIPLIER, word)
                    count = _emit(out, count, pair, np.uint64(0), previous_start, i + 1)
                previous, previous_start, start, word = word, start, i + 1, _HASH_MULTIPLIER
        if classes[i] < SPACE or classes[i + 1] < SPACE:
            ngram = _hash_step(_HASH_MULTIPLIER, points[i])
            for j in range(i + 1, i + max_ngram):
                ngram = _hash_step(ngram, points[j])
                count = _emit(out, count, ngram, _TOP_BIT, i, j + 1)
                if classes[j] >= SPACE:  # The last boundary keeps `j` inside the array.
                    break
    return count


@dataclass(frozen=True, eq=False)
class Occurrences:
    """Every n-gram of a chunk, by key and then by position, with its span of code points."""

    keys: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


def occurrences(points: np.ndarray, classes: np.ndarray, characters: bool) -> Occurrences:
    """Find the words, pairs of words, and if asked the character n-grams, of a chunk."""
    capacity = _NGRAMS_PER_CHARACTER * len(points)
    packed, (starts, stops) = np.empty(capacity, np.uint64), np.empty((2, capacity), np.int32)
    max_ngram = _MAX_NGRAM if characters else 0
    packed = packed[: _scan(points, classes, max_ngram, (packed, starts, stops))]
    packed.sort()
    order = (packed & _INDEX_MASK).view(np.int64)
    return Occurrences(packed >> _INDEX_BITS, starts.take(order), stops.take(order))


@dataclass(frozen=True, eq=False)
class NgramCounts:
    """A chunk's counts, as the arrays of a CSC matrix with a column for each ascending key.

    `starts` and `stops` give one place where each n-gram occurs.
    """

    n_texts: int
    keys: np.ndarray
    indptr: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


def count_ngrams(texts: list[str], characters: bool) -> NgramCounts:
    """Count the n-grams in a chunk of normalised texts, up to 255 of each in one text."""
    points, classes = code_points(texts)
    found = occurrences(points, classes, characters)
    rows = ((classes == END).cumsum(dtype=np.int32) - 1).take(found.starts)
    is_new_key = _differs_from_previous(found.keys)
    bounds = (is_new_key | _differs_from_previous(rows)).nonzero()[0]
    cells = bounds[:-1]
    counts = np.minimum(bounds[1:] - cells, 255).astype(np.uint8)
    indptr = is_new_key.take(bounds).nonzero()[0].astype(np.int32)
    first = cells.take(indptr[:-1])
    keys, starts, stops = found.keys[first], found.starts[first], found.stops[first]
    return NgramCounts(len(texts), keys, indptr, rows.take(cells), counts, starts, stops)


def _differs_from_previous(values: np.ndarray) -> np.ndarray:
    """Mark where each run of equal values starts, and the end of the last."""
    changed = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:-1])
    return changed
