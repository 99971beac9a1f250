import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.runtime import vector as v
from classwise.runtime.elementary import exp, log, log1p
from classwise.runtime.jit import kernel
from classwise.runtime.random import random_unit, shuffle, stream
from classwise.runtime.scalar import (
    atomic_load,
    atomic_store,
    atomic_swap_if,
    leading_zeros,
    pause,
    popcount,
    prefetch,
    trailing_zeros,
    write,
)
from classwise.runtime.tile import (
    TILE_ROWS,
    TILE_WIDTH,
    aligned_empty,
    aligned_zeros,
    load_columns,
    product_tile,
    store_columns,
    wide_zeros,
)
from classwise.runtime.views import matrix_at


@kernel
def _arithmetic(a, b, out):
    for j in range(0, len(a), 16):
        x, y = v.load_part(a, j, len(a) - j, 16), v.load_part(b, j, len(a) - j, 16)
        z = v.where((x < y) & ~(x == 1), 2 * x - y / 4, v.maximum(-x, v.sqrt(abs(y))))
        z += v.floor(x)
        v.store_part(out, j, v.convert(z, out.dtype), len(a) - j)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 70), st.integers(0, 99))
def test_arithmetic_matches_numpy_and_stays_inside_the_arrays(n, seed):
    a, b = np.random.default_rng(seed).normal(size=(2, n)).astype(np.float32)
    out = np.full(n + 16, 7.0)
    _arithmetic(a, b, out)
    expected = np.where(a < b, 2 * a - b / 4, np.maximum(-a, np.sqrt(abs(b)))) + np.floor(a)
    np.testing.assert_allclose(out, np.r_[expected, [7.0] * 16], atol=1e-6)


@kernel
def _lanes(a, out):
    x = v.load(a, (1, 0), 8)
    v.store(out, (0, 0), v.gather(a[0], v.iota(np.int32, x) >> 1))
    v.store(out, (1, 0), v.section(x, -2, x))
    v.store(out, (2, 0), v.convert(x > 0, x) + v.splat(np.int16(3), 8))
    mask = v.bits(x > 0)
    counts = popcount(mask), trailing_zeros(mask), leading_zeros(mask)
    return v.total(x), v.largest(x), v.smallest(x), v.lane(v.load(a[1], 0), 3), mask, counts


def test_lane_operations():
    a = np.zeros((2, 32), np.int16)
    a[0, :4], a[1, :8] = [5, 6, 7, 8], [-1, 2, -3, 4, 0, 9, -8, 0]
    out = np.zeros((3, 8), np.int16)
    assert _lanes(a, out) == (3, 9, -8, 4, 0b101010, (3, 1, 58))
    assert out.tolist() == [
        [5, 5, 6, 6, 7, 7, 8, 8],
        [0, 0, -1, 2, -3, 4, 0, 9],
        [3, 4, 3, 4, 3, 4, 3, 3],
    ]


@kernel
def _elementary(x, out):
    for j in range(0, len(x), 8):
        power = exp(v.load(x, j, 8))
        v.store(out, (0, j), power)
        v.store(out, (1, j), log(power))
        v.store(out, (2, j), log1p(power))


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 87), (np.float64, 708)])
def test_exp_and_log_are_accurate_over_the_whole_range(dtype, reach):
    x = np.r_[np.linspace(-reach, reach, 8000), np.linspace(-1, 1, 8000)].astype(dtype)
    out = np.empty((3, len(x)), dtype)
    _elementary(x, out)
    power = out[0].astype(np.float64)
    expected = [np.exp(x.astype(np.float64)), np.log(power), np.log1p(power)]
    np.testing.assert_allclose(out, expected, rtol=4 * np.finfo(dtype).eps)

    _elementary(np.array([-np.inf, -1e4, 0, np.nan, 1e4, np.inf, 0, 0], dtype), out)
    np.testing.assert_array_equal(out[0, :4], [0, 0, 1, np.nan])
    assert np.isfinite(out[0, 4:6]).all() and out[0, 4] > 1e37


@kernel
def _product(A, B, out):
    for row in range(0, len(A), TILE_ROWS):
        for column in range(0, B.shape[1], TILE_WIDTH):
            tile = product_tile(A, row, B, column, 0, len(B), v.splat(np.float32(0), TILE_WIDTH))
            for r in range(min(TILE_ROWS, len(A) - row)):
                v.store(out, (row + r, column), tile[r])


@pytest.mark.parametrize("order", "CF")
def test_tiles_make_the_matrix_product(order):
    rng = np.random.default_rng(0)
    A = np.asarray(rng.normal(size=(20, 9)), np.float32, order=order)
    B = rng.normal(size=(9, 2 * TILE_WIDTH)).astype(np.float32)
    out = aligned_zeros((20, B.shape[1]), np.float32)
    _product(A, B, out)
    np.testing.assert_allclose(out, A @ B, atol=1e-5)
    assert out.ctypes.data % v.REGISTER_BYTES == 0


@kernel
def _atomics(shared):
    prefetch(shared, 10**9)
    pause()
    write(shared, 1, 9)
    atomic_store(shared, 0, 7)
    swapped = atomic_swap_if(shared, 0, 4, 0), atomic_swap_if(shared, 0, 7, 8)
    return swapped, atomic_load(shared, 0), shared[1]


def test_atomics():
    assert _atomics(np.zeros(2, np.int64)) == ((False, True), 8, 9)


@kernel
def _draw(state, out):
    for i in range(len(out)):
        out[i] = random_unit(state)


def test_streams_are_uniform_repeatable_and_unrelated():
    draws = np.empty((4, 20_000))
    for out, key in zip(draws, [(1, 0), (1, 0), (1, 1), (2, 0)], strict=True):
        _draw(stream(*key), out)
    np.testing.assert_array_equal(draws[0], draws[1])
    assert abs(np.corrcoef(draws[1:]) - np.eye(3)).max() < 0.03
    assert abs(np.sort(draws[0]) - np.linspace(0, 1, 20_000)).max() < 0.015


def test_every_order_is_equally_likely():
    state, seen = stream(0), []
    for _ in range(6000):
        items = np.arange(3)
        shuffle(state, items, 3)
        seen.append(items @ [9, 3, 1])
    np.testing.assert_allclose(np.unique(seen, return_counts=True)[1], [1000] * 6, atol=100)


@kernel
def _pairs(a, b, products, mixed, bits):
    x, y = v.load(a, 0, 16), v.load(b, 0, 16)
    v.store(products, 0, v.pair_products(x, y))
    v.store(mixed, 0, v.interleave(x, y))
    v.store(bits, 0, v.reinterpret(x, bits.dtype))
    return v.lane_count(v.interleave(x, y))


def test_operations_that_change_the_number_of_lanes():
    a, b = np.random.default_rng(0).integers(-32767, 32768, (2, 16), np.int16)
    products, bits = np.zeros((2, 8), np.int32)
    mixed = np.zeros(32, np.int16)
    assert _pairs(a, b, products, mixed, bits) == 32
    assert products.tolist() == (a.astype(int) * b).reshape(8, 2).sum(axis=1).tolist()
    assert mixed.tolist() == np.column_stack([a, b]).ravel().tolist()
    assert bits.tolist() == a.view(np.int32).tolist()


@kernel
def _move_row(X, out, flat):
    for column in range(0, X.shape[1], v.LANES):
        store_columns(out, 0, column, load_columns(X, 0, column))
    matrix_at(flat, 1, 2, 2, 3)[1, 1] = 1
    return v.total(load_columns(X, 0, X.shape[1] - 1)) + v.total(wide_zeros(X))


@pytest.mark.parametrize("width", [1, 16, 21])
def test_columns_and_views_stay_inside_their_rows(width):
    X = np.arange(1, 2 * width + 1, dtype=np.float32).reshape(2, width)
    out, flat = aligned_empty(X.shape, X.dtype), np.zeros(8)
    out[:] = -1
    assert _move_row(X, out, flat) == width and out.ctypes.data % v.REGISTER_BYTES == 0
    assert out.tolist() == [X[0].tolist(), [-1] * width]
    assert np.flatnonzero(flat).tolist() == [5]
