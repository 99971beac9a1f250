import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.classifiers.arrays import read_only
from classwise.classifiers.products import multiply, multiply_transposed


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.integers(1, 20), st.integers(1, 700), st.integers(1, 5) | st.integers(1, 110))
def test_products_of_any_shape_are_numpys(dtype, n, d, k):
    random = np.random.default_rng(0)
    A, B, bias = (random.integers(-9, 9, shape).astype(dtype) for shape in ((n, d), (d, k), k))
    out = np.full((n, k), np.nan, dtype)
    multiply(read_only(A), B, bias, out)
    np.testing.assert_array_equal(out, A @ B + bias)
    multiply_transposed(read_only(A.T), B, out)
    np.testing.assert_array_equal(out, A @ B)
