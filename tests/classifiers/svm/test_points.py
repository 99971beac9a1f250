import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.svm import points as module
from classwise.classifiers.svm.kernel_setup import set_up_kernel
from classwise.runtime.tile import TILE_WIDTH


@pytest.mark.parametrize("shape", [(70, 5), (193, 600), (450, 5000), (300, 17_000)])
def test_the_kernel_matrix_is_whole_however_it_is_cut_into_bands(shape, monkeypatch):
    monkeypatch.setattr(module, "aligned_empty", lambda shape, dtype: np.full(shape, np.nan, dtype))
    X = np.random.default_rng(0).normal(size=shape)
    gram = set_up_kernel(X, "rbf", "auto", 0.0, 3, 1e-4).points.gram()
    assert_allclose(gram[:, : len(X)], rbf_kernel(X), atol=1e-12)
    assert np.isfinite(gram).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(shape=st.tuples(st.integers(1, 300), st.integers(1, 40)), density=st.floats(0, 1))
def test_sparse_rows_give_the_same_block_in_any_column_ranges(shape, density):
    rng = np.random.default_rng(0)
    X = as_matrix(sparse.random_array(shape, density=density, rng=rng, dtype=np.float32))
    points = set_up_kernel(X, "rbf", "auto", 0.0, 3, 1e-4).points
    own, others = rng.integers(shape[0], size=shape[0]), rng.integers(shape[0], size=9)
    points, queries = points.take(own), points.take(others)
    block = np.full((len(others), module.padded(len(own))), np.nan)
    for start in range(0, block.shape[1], TILE_WIDTH):
        points.fill(queries, block, np.arange(len(others)), start, start + TILE_WIDTH)
    dense = X.toarray().astype(np.float64)
    expected = rbf_kernel(dense[others], dense[own])
    assert_allclose(block[:, : len(own)], expected, rtol=0, atol=1e-12)
    assert_array_equal(points.kernel_block(queries), block)
