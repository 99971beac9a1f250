"""Finding the best cut among ordered entries, at a cost that does not grow with the classes.

With `L` and `T` the class weights on the left and in the node, and `l`, `r`, `w` the weights of
the two sides and the node, Gini falls by `sum((L w - T l)^2) / (l r w)`. Moving one entry changes
one `L`, so `sum(L^2)` and `sum(L T)` are kept up to date; with two classes, one `L` says it all.
Entropy falls by a sum of `x log x` terms, of which one entry changes four.
"""

import numpy as np
from numba import uint32, uint64

from classwise.classifiers.trees.cart.layout import Classes, Record
from classwise.runtime.jit import inline, subroutine


def x_log_x_table(largest: int) -> np.ndarray:
    """Tabulate `x log x`, rounded so that sums of it are exact and equal splits tie exactly."""
    x = np.arange(largest + 1.0)
    table = x * np.log(np.maximum(x, 1))
    headroom = 2.0 ** (np.frexp(table[-1])[1] + 2)
    return (table + headroom) - headroom


@inline
def _x_log_x(table: np.ndarray, x: int) -> float:
    return table[uint64(x)] if len(table) else x * np.log(max(x, 1))


@inline
def impurity_drop(search: Record, rules: Record) -> float:
    """Convert the best score to the fall in weight times impurity."""
    if rules.entropy:
        return max(search.best, 0.0) / search.scale / (np.log(2.0) * rules.n_outputs)
    weight = (search.total >> search.count_bits) * search.scale
    return max(search.best, 0.0) / weight * (2 if search.n_present == 2 else 1)


@inline
def _allows(
    node: Record, search: Record, rules: Record, left: int, first_left: int, first: int
) -> bool:
    """Check the size limits and the monotonic constraint; `first` is the first class's mass."""
    bits, right = search.count_bits, search.total - left
    counts = (1 << bits) - 1
    if min(left & counts, right & counts) < rules.min_leaf:
        return False
    if min(left, right) >> bits < search.min_weight:
        return False
    if search.direction:
        left_share = 1 - (first_left >> bits) / (left >> bits)
        right_share = 1 - (first - first_left >> bits) / (right >> bits)
        low, high = (left_share, right_share) if search.direction > 0 else (right_share, left_share)
        if not node.least <= low <= high <= node.most:
            return False
        search.middle = (low + high) / 2
    return True


@subroutine
def scan(
    keys: np.ndarray,
    labels: np.ndarray,
    masses: np.ndarray,
    classes: Classes,
    node: Record,
    search: Record,
    rules: Record,
) -> int:
    """Give the last key on the left of a cut that beats `search.best` and replaces it, or -1."""
    bits, best, found = search.count_bits, search.best, -1
    entropy, two_classes, table = rules.entropy, search.n_present == 2, classes.x_log_x
    whole, all_squares = search.total >> bits, search.squares
    w, first = float(whole), float(classes.totals[0] >> bits)
    if entropy or not two_classes:
        for label in range(search.n_present):
            classes.left[label] = 0
    left = first_left = 0
    squares = products = 0.0
    terms = _x_log_x(table, whole) if entropy else 0.0
    for i in range(len(keys) - 1):
        entry = uint32(keys[i])
        label, mass = labels[entry], masses[entry]
        left += mass
        first_left += mass if label == 0 else 0
        on_left = float(left >> bits)
        divisor = on_left * (w - on_left)
        if two_classes and not entropy:
            score = ((first_left >> bits) * w - first * on_left) ** 2
        else:
            before, total = classes.left[label], classes.totals[label] >> bits
            classes.left[label] = after = before + (mass >> bits)
            if entropy:
                terms += _x_log_x(table, after) + _x_log_x(table, total - after)
                terms -= _x_log_x(table, before) + _x_log_x(table, total - before)
                sides = _x_log_x(table, left >> bits) + _x_log_x(table, whole - (left >> bits))
                score, divisor = terms - sides, 1.0
            else:
                squares += float(mass >> bits) * (before + after)
                products += float(mass >> bits) * total
                score = (squares * w - 2 * products * on_left) * w + all_squares * on_left**2
        # Adding the flag, not branching on it, leaves one branch that is seldom taken.
        inside_code = (keys[i] ^ keys[i + 1]) >> 32 == 0
        if score > best * divisor + inside_code * 1e300 and _allows(
            node, search, rules, left, first_left, classes.totals[0]
        ):
            best, found = score / divisor, i
    search.best = best
    return found
