import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from classwise.classifiers.linear.predictor import LinearPredictor


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 60),
    st.sampled_from([1, 5, 16, 70, 300]),
    st.sampled_from([1, 2, 16, 77]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_scores_are_the_product_in_float64(n, d, n_scores, form):
    rng = np.random.default_rng(n)
    X = (rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.5)).astype(np.float32)
    predictor = LinearPredictor(rng.normal(size=(d, n_scores)), rng.normal(size=n_scores))
    expected = X @ predictor.coef + predictor.intercept
    np.testing.assert_allclose(predictor.scores(form(X)), expected, atol=1e-12)
    assert predictor.predict_proba(form(X)).shape == (n, max(n_scores, 2))


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="intercept"):
        LinearPredictor(np.ones((3, 2)), np.ones(3)).check()
    with pytest.raises(ValueError, match="3 columns"):
        LinearPredictor(np.ones((3, 2)), np.ones(2)).scores(np.ones((1, 4)))
