"""Scoring every cut among ordered entries, at a cost that does not grow with the classes.

Moving one entry to the left changes one class's weight there, so a scalar pass can keep the sums
that the criterion needs up to date. A vector pass then scores the places where the code changes.
The passes take turns on blocks, whose sums stay in the fastest cache.
"""

import numpy as np
from numba import uint32

from classwise.classifiers.trees.cart.gain import NO_SCORE, gini_score, mixing, offer, weight_of
from classwise.classifiers.trees.cart.layout import Classes, Entries, Record, Running
from classwise.runtime.jit import inline
from classwise.runtime.vector import LANES, Vec, convert, iota, load, where

BLOCK = 512


@inline
def scan(
    keys: np.ndarray,
    count: int,
    lowest: int,
    entries: Entries,
    classes: Classes,
    running: Running,
    search: Record,
    entropy: bool,
) -> None:
    """Offer the cut after each code but the last."""
    two_classes = search.n_present == 2
    for label in range(search.n_present):
        classes.left[label] = classes.terms[label] = 0
    left, first_left, terms, squares = 0, 0, 0.0, (0.0, search.squares)
    for start in range(0, count - 1, BLOCK):
        block = keys[start : min(start + BLOCK, count - 1)]
        if two_classes:
            first_left = _sum_first_class(block, entries, running, left, first_left)
        if entropy:
            terms = _sum_entropy(block, entries, classes, running, search, left, terms)
        elif not two_classes:
            squares = _sum_squares(block, entries, classes, running, search, left, squares)
        left = running.left[len(block) - 1]
        _offer_block(keys[start:], len(block), lowest, running, search, entropy)


@inline
def _offer_block(
    keys: np.ndarray, n_places: int, lowest: int, running: Running, search: Record, entropy: bool
) -> None:
    for i in range(0, n_places, LANES):
        left, first_left = load(running.left, i, LANES), load(running.first_left, i, LANES)
        left_squares = scores = load(running.left_squares, i, LANES)
        right_squares = load(running.right_squares, i, LANES)
        if not entropy:
            if search.n_present == 2:
                left_squares = _two_squares(left, first_left, search)
                right_squares = _two_squares(search.total - left, search.first - first_left, search)
            scores = gini_score(left, left_squares, right_squares, search)
        codes, following = load(keys, i, LANES) >> 32, load(keys, i + 1, LANES) >> 32
        is_cut = (codes != following) & (iota(np.int32) < n_places - i)
        cuts = convert(codes, np.int32) + lowest
        offer(cuts, where(is_cut, scores, NO_SCORE), left, first_left, search)


@inline
def _two_squares(mass: Vec, first_class: Vec, search: Record) -> Vec:
    first, second = weight_of(first_class, search), weight_of(mass - first_class, search)
    return first * first + second * second


@inline
def _sum_first_class(
    keys: np.ndarray, entries: Entries, running: Running, left: int, first_left: int
) -> int:
    for i in range(len(keys)):
        mass = entries.masses[uint32(keys[i])]
        left += mass
        first_left += mass & (entries.labels[uint32(keys[i])] - 1)
        running.left[i], running.first_left[i] = left, first_left
    return first_left


@inline
def _sum_squares(
    keys: np.ndarray,
    entries: Entries,
    classes: Classes,
    running: Running,
    search: Record,
    left: int,
    squares: tuple[float, float],
) -> tuple[float, float]:
    bits, (left_squares, right_squares) = search.count_bits, squares
    for i in range(len(keys)):
        label, mass = entries.labels[uint32(keys[i])], entries.masses[uint32(keys[i])]
        before, weight = classes.left[label], mass >> bits
        classes.left[label] = before + weight
        left += mass
        left_squares += float(weight) * (2 * before + weight)
        right_squares -= float(weight) * (2 * ((classes.totals[label] >> bits) - before) - weight)
        running.left[i] = left
        running.left_squares[i], running.right_squares[i] = left_squares, right_squares
    return left_squares, right_squares


@inline
def _sum_entropy(
    keys: np.ndarray,
    entries: Entries,
    classes: Classes,
    running: Running,
    search: Record,
    left: int,
    terms: float,
) -> float:
    """Write the fall in entropy, a sum of `x log x` terms, in place of the squares."""
    bits, table = search.count_bits, classes.x_log_x
    for i in range(len(keys)):
        label, mass = entries.labels[uint32(keys[i])], entries.masses[uint32(keys[i])]
        classes.left[label] += mass >> bits
        left += mass
        term = mixing(table, classes.left[label], classes.totals[label] >> bits)
        terms += term - classes.terms[label]
        classes.terms[label] = term
        running.left[i] = left
        running.left_squares[i] = terms - mixing(table, left >> bits, search.total >> bits)
    return terms
