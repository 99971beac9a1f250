"""Each kernel is checked against its own source, run by Python."""

from itertools import product

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from classwise.runtime.jit import inline, kernel, subroutine


@kernel
def walk(start, stop, step):
    digest = 0
    for i in range(stop):
        digest = (3 * digest + i + 1) % 10_007
    for i in range(start, stop):
        for j in range(i, stop, 3):
            digest = (3 * digest + j + 1) % 10_007
    for i in range(stop, start, -2):
        digest = (3 * digest + i + 1) % 10_007
    kept = range(start, stop, step)
    for i in kept:
        digest = (3 * digest + i + 1) % 10_007
    return digest, len(kept)


def test_ranges_count_as_in_python():
    for bounds in product(range(-4, 8), range(-4, 8), (-3, 1, 2)):
        assert walk(*bounds) == walk.py_func(*bounds)
    with pytest.raises(ValueError, match="must not be zero"):
        walk(0, 1, 0)


@kernel
def move(X, row, column):
    cells = X[row]
    X[row, column] = X[-1, 0] + cells[np.uint64(1)] + 0.5
    cells[-1] = 100 * len(X) + 10 * X.shape[1] + cells[1:][0]


@pytest.mark.parametrize("arrange", [np.array, np.asfortranarray, lambda X: X.copy()[::-1, ::2]])
def test_indices_reach_the_cells_that_numpy_does(arrange):
    for row, column in product((-3, 0, 2), (-2, 0, 2)):
        found, expected = (arrange(np.arange(24, dtype=np.int32).reshape(4, 6)) for _ in "ab")
        move(found, row, column)
        move.py_func(expected, row, column)
        np.testing.assert_array_equal(found, expected)


def test_a_read_only_array_is_not_written():
    X = np.zeros((3, 3))
    X.flags.writeable = False
    with pytest.raises(TypingError):
        move(X, 0, 0)


@kernel
def extremes(a, b, count):
    return min(a, b), max(a, b), min(count, a, b), max(b, count, 2), max(count, 1)


def test_min_and_max_treat_nan_and_mixed_types_as_python_does():
    for arguments in product((np.nan, -np.inf, 1.5), (np.nan, 0.5), (-1, 3)):
        np.testing.assert_array_equal(extremes(*arguments), extremes.py_func(*arguments))
        assert isinstance(extremes(*arguments)[-1], int)


@subroutine
def leaf(x):
    return x + 1


@kernel
def inner(x):
    return 2 * leaf(x)


@inline
def branch(x):
    return 3 * leaf(x) + inner(x)


@kernel
def root(x):
    return leaf(x) + 10 * branch(x)


def test_a_helper_that_is_reached_by_several_paths_is_linked():
    assert (root(1), inner(1)) == (102, 4)


def test_other_numba_code_compiles_as_usual():
    extremes(1.0, 2.0, 3)
    assert numba.njit(lambda n: max([min(i, 2) for i in range(n)]))(5) == 2
