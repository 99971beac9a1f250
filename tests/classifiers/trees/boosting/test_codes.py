import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from classwise import HistGradientBoostingClassifier


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([None, np.asarray, sparse.csr_array]), st.booleans())
def test_compressed_columns_give_the_model_of_dense_ones(seed, validation_form, holds_out):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9000, 90)) * (rng.random((9000, 90)) < 0.04)
    X[:, 0] = rng.normal(size=9000)
    X[6000::3, 0] = 0  # The column has no zero in training.
    y = np.digitize(X[:, :30].sum(axis=1), [-1, 1])
    X[rng.random(X.shape) < 0.005] = np.nan
    validation = {"X_val": validation_form(X[6000:]), "y_val": y[6000:]} if validation_form else {}
    dense, compressed = (
        HistGradientBoostingClassifier(max_iter=3, early_stopping=holds_out, random_state=0).fit(
            form(X[:6000]), y[:6000], **validation
        )
        for form in (np.asarray, sparse.csr_array)
    )
    np.testing.assert_array_equal(compressed.decision_function(X), dense.decision_function(X))
    np.testing.assert_array_equal(compressed.validation_score_, dense.validation_score_)


def test_memory_follows_the_stored_cells():
    X = sparse.random_array((40_000, 2000), density=0.002, format="csr", rng=0).ceil()
    y = X[:, :500].sum(axis=1) > 0
    model = HistGradientBoostingClassifier(max_iter=1)
    model.fit(X[:2000], y[:2000])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1] / 5
