import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from classwise.classifiers.fourier.predictor import FourierPredictor, fourier_features
from classwise.classifiers.linear.predictor import LinearPredictor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))


def test_the_features_inner_products_approach_the_rbf_kernel():
    gamma = 0.2
    frequencies = RNG.normal(0, (2 * gamma) ** 0.5, (5, 8000)).astype(np.float32)
    features = fourier_features(X, frequencies)
    assert_allclose(features @ features.T, rbf_kernel(X, gamma=gamma), atol=0.05)


def test_a_row_scores_alone_as_in_a_batch_for_each_output():
    outputs = tuple(LinearPredictor(RNG.normal(size=(14, k)), np.zeros(k)) for k in (1, 3))
    predictor = FourierPredictor(RNG.normal(size=(5, 7)).astype(np.float32), outputs)
    proba = predictor.predict_proba(X)
    assert_allclose([proba[:, :2].sum(axis=1), proba[:, 2:].sum(axis=1)], 1)
    assert_allclose(predictor.predict_proba(X[299:]), proba[299:], rtol=1e-6)
