import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from classwise.classifiers.svm import points as module
from classwise.classifiers.svm.space import choose_space


@pytest.mark.parametrize("shape", [(70, 5), (193, 600), (450, 600), (300, 17_000)])
def test_the_kernel_matrix_is_whole_however_it_is_cut_into_bands(shape, monkeypatch):
    monkeypatch.setattr(module, "aligned_empty", lambda shape, dtype: np.full(shape, np.nan, dtype))
    X = np.random.default_rng(0).normal(size=shape)
    gram = choose_space(X, "rbf", "auto", 0.0, 3, 1e-4).points.gram()
    assert_allclose(gram[:, : len(X)], rbf_kernel(X), atol=1e-12)
    assert np.isfinite(gram).all()
