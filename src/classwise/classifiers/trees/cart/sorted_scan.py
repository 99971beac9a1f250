"""Scoring every split of sorted entries, at a cost that does not grow with the number of classes.

Moving one entry to the left changes one class's weight there, so a scalar pass can keep the sums
that the criterion needs up to date. A vector pass then scores the positions where the code changes.
The passes take turns on blocks, whose prefix sums stay in the first-level cache.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32

from classwise.classifiers.trees.cart import criterion
from classwise.classifiers.trees.cart.sorting import sort_entries
from classwise.classifiers.trees.cart.state import Entries, NodeClasses, ScanBuffers
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.structs import Struct
from classwise.runtime.vector import LANES, Vec, convert, iota, load, where

BLOCK = 512


class ScanState(NamedTuple):
    """The part of a workspace that the scan uses; the whole would be slow to pass to a call."""

    entries: Entries
    buffers: ScanBuffers
    classes: NodeClasses
    search: Struct


@subroutine
def scan_sorted(first: int, stop: int, lowest: int, highest: int, scan: ScanState) -> None:
    """Sort the entries `first:stop`, and score the split after each code but the last."""
    entries, buffers, classes, search = scan
    span = highest - lowest + 1
    n_splits = sort_entries(entries, first, stop, lowest, span, search.n_present, buffers) - 1
    two_classes = search.n_present == 2
    for label in range(search.n_present):
        classes.left[label] = classes.terms[label] = 0
    left = first_left = 0
    terms, squares = 0.0, (0.0, search.squares)
    for start in range(0, n_splits, BLOCK):
        block = buffers.keys[start : min(start + BLOCK, n_splits)]
        if two_classes:
            first_left = _sum_first_class(block, left, first_left, scan)
        if search.entropy:
            terms = _sum_entropy(block, left, terms, scan)
        elif not two_classes:
            squares = _sum_squares(block, left, squares, scan)
        left = buffers.left[len(block) - 1]
        _score_block(buffers.keys[start:], len(block), lowest, buffers, search)


@inline
def _score_block(
    keys: np.ndarray, size: int, lowest: int, sums: ScanBuffers, search: Struct
) -> None:
    for i in range(0, size, LANES):
        left, first_left = load(sums.left, i, LANES), load(sums.first_left, i, LANES)
        left_squares = scores = load(sums.left_squares, i, LANES)
        right_squares = load(sums.right_squares, i, LANES)
        if not search.entropy:
            if search.n_present == 2:
                right, first_right = search.total - left, search.first_total - first_left
                left_squares = _two_class_squares(left, first_left, search)
                right_squares = _two_class_squares(right, first_right, search)
            scores = criterion.gini_score(left, left_squares, right_squares, search)
        codes, next_codes = load(keys, i, LANES) >> 32, load(keys, i + 1, LANES) >> 32
        is_split = (codes != next_codes) & (iota(np.int32) < size - i)
        scores = where(is_split, scores, criterion.NO_SCORE)
        criterion.keep_best(convert(codes, np.int32) + lowest, scores, left, first_left, search)


@inline
def _two_class_squares(both: Vec, first_class: Vec, search: Struct) -> Vec:
    first = criterion.unpack_weight(first_class, search)
    second = criterion.unpack_weight(both - first_class, search)
    return first * first + second * second


@inline
def _sum_first_class(keys: np.ndarray, left: int, first_left: int, scan: ScanState) -> int:
    entries, sums, _, _ = scan
    for i in range(len(keys)):
        packed = entries.packed[uint32(keys[i])]
        left += packed
        first_left += packed & (entries.labels[uint32(keys[i])] - 1)  # All ones for label 0.
        sums.left[i], sums.first_left[i] = left, first_left
    return first_left


@inline
def _sum_squares(
    keys: np.ndarray, left: int, squares: tuple[float, float], scan: ScanState
) -> tuple[float, float]:
    entries, sums, classes, search = scan
    bits, (left_squares, right_squares) = search.count_bits, squares
    for i in range(len(keys)):
        label, packed = entries.labels[uint32(keys[i])], entries.packed[uint32(keys[i])]
        before, weight = classes.left[label], packed >> bits
        classes.left[label] = before + weight
        left += packed
        left_squares += float(weight) * (2 * before + weight)
        right_squares -= float(weight) * (2 * ((classes.totals[label] >> bits) - before) - weight)
        sums.left[i] = left
        sums.left_squares[i], sums.right_squares[i] = left_squares, right_squares
    return left_squares, right_squares


@inline
def _sum_entropy(keys: np.ndarray, left: int, terms: float, scan: ScanState) -> float:
    """Write the entropy scores themselves in place of the left squares."""
    entries, sums, classes, search = scan
    bits, table = search.count_bits, classes.x_log_x
    for i in range(len(keys)):
        label, packed = entries.labels[uint32(keys[i])], entries.packed[uint32(keys[i])]
        classes.left[label] += packed >> bits
        left += packed
        term = criterion.entropy_term(table, classes.left[label], classes.totals[label] >> bits)
        terms += term - classes.terms[label]
        classes.terms[label] = term
        node_term = criterion.entropy_term(table, left >> bits, search.total >> bits)
        sums.left[i], sums.left_squares[i] = left, terms - node_term
    return terms
