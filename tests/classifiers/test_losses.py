import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, log_softmax, softmax

from classwise.classifiers import losses
from classwise.runtime.jit import kernel
from classwise.runtime.vector import lane, splat

EPSILON = 0.3
DEFINITIONS = {
    losses.LOG: lambda z: np.logaddexp(0, -z),
    losses.HINGE: lambda z: max(0, 1 - z),
    losses.SQUARED_HINGE: lambda z: max(0, 1 - z) ** 2,
    losses.MODIFIED_HUBER: lambda z: max(0, 1 - z) ** 2 if z >= -1 else -4 * z,
    losses.PERCEPTRON: lambda z: max(0, -z),
    losses.SQUARED_ERROR: lambda z: (z - 1) ** 2 / 2,
    losses.HUBER: lambda z: (
        (z - 1) ** 2 / 2 if abs(z - 1) <= EPSILON else EPSILON * (abs(z - 1) - EPSILON / 2)
    ),
    losses.INSENSITIVE: lambda z: max(0, abs(z - 1) - EPSILON),
    losses.SQUARED_INSENSITIVE: lambda z: max(0, abs(z - 1) - EPSILON) ** 2,
}


@kernel
def loss_at(kind, z):
    value, slope, curvature = losses.margin_loss(kind, splat(z, 1), EPSILON)
    return lane(value, 0), lane(slope, 0), lane(curvature, 0)


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_each_loss_matches_its_definition_and_finite_differences(kind):
    f, h = DEFINITIONS[kind], 1e-4
    for z in (-30.0, -1.5, -0.4, 0.2, 0.9, 1.1, 2.5, 30.0):
        expected = f(z), (f(z + h) - f(z - h)) / (2 * h), (f(z + h) - 2 * f(z) + f(z - h)) / h**2
        np.testing.assert_allclose(loss_at(kind, z), expected, atol=1e-4)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([np.float32, np.float64]))
def test_sums_and_gradients_match_scipy(n, width, dtype):
    rng = np.random.default_rng(n)
    scores = rng.normal(0, 8, (n, width)).astype(dtype)
    y = rng.integers(max(width, 2), size=n, dtype=np.int32)
    weights = rng.random((n, 1)).astype(dtype)
    target = np.eye(max(width, 2))[y][:, -width:]
    exact, tol = scores.astype(np.float64), 100 * float(np.finfo(dtype).eps)

    gradient, curvature = scores.copy(), scores.copy()
    value = losses.margin_losses(losses.LOG, gradient, y, weights.ravel(), False)
    losses.margin_losses(losses.LOG, curvature, y, weights.ravel(), True)
    assert value == pytest.approx((weights * np.logaddexp(0, (1 - 2 * target) * exact)).sum(), tol)
    np.testing.assert_allclose(gradient, weights * (expit(exact) - target), atol=tol)
    np.testing.assert_allclose(curvature, weights * expit(exact) * expit(-exact), atol=tol)
    if width > 1:
        value = losses.softmax_loss(scores, y, weights.ravel())
        assert value == pytest.approx(-(weights * target * log_softmax(exact, 1)).sum(), tol)
        np.testing.assert_allclose(scores, weights * (softmax(exact, 1) - target), atol=tol)


@pytest.mark.parametrize("width", [2, 3, 16, 37])
def test_probabilities_are_the_softmax(width):
    scores = np.random.default_rng(0).normal(0, 200, (21, width))
    scores[0, 0] = -np.inf
    before = scores.copy()
    np.testing.assert_allclose(losses.probabilities(scores), softmax(scores, 1), 1e-12, 1e-300)
    np.testing.assert_array_equal(scores, before)


def test_one_score_keeps_both_tails_accurate():
    scores = np.array([-np.inf, -500, -40, 0, 40, 500, np.inf])
    expected = np.column_stack([expit(-scores), expit(scores)])
    np.testing.assert_allclose(losses.probabilities(scores), expected, rtol=1e-12)
