import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from classwise.classifiers.svm.kernel_setup import set_up_kernel
from classwise.classifiers.svm.matrix import kernel_matrix

SIZE = 128


@pytest.mark.parametrize("n_features", [3, 200, 400])
@pytest.mark.parametrize("n_bytes", [0, 1e6, 1e8])
def test_products_are_right_whether_rows_are_new_cached_or_evicted(n_features, n_bytes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2601, n_features))
    K, gradient, expected = rbf_kernel(X[:400], X), np.zeros(len(X)), np.zeros(len(X))
    points = set_up_kernel(X, "rbf", "auto", 0.0, 3, 1e-12).points
    matrix = kernel_matrix(points, gradient, n_bytes, SIZE)

    def iterate():
        for count in [1, SIZE, 0, 7, *[3 * SIZE + 1] * 9, 50]:
            rows, steps = rng.permutation(400)[:count], rng.normal(size=count)
            matrix.subtract(steps, rows)
            expected[:] -= steps @ K[rows]
            assert_allclose(gradient, expected, atol=1e-9)
            if 0 < count <= SIZE:
                assert_allclose(matrix.gram(rows)[:, :count], K[np.ix_(rows, rows)], atol=1e-12)

    assert matrix.cache.enabled == (n_features == 400)
    matrix.run(iterate)
    assert matrix.cache.enabled == (n_features > 3)
