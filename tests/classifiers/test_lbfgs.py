import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from classwise.classifiers.lbfgs import LBFGS


def descend(objective, start):
    search = LBFGS(objective, start)
    while search.advance(search.direction()):
        assert search.n_iter < 300
    return search


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-7), (np.float32, 1e-2)])
def test_follows_a_curved_valley_until_rounding_ends_it(dtype, error):
    start = np.array([-1.2, 1.0, 0.5], dtype)
    search = descend(lambda x: (float(rosen(x)), rosen_der(x)), start)
    assert search.x.dtype == dtype
    np.testing.assert_allclose(search.x, 1, atol=error)
    assert start[0] == dtype(-1.2)


def test_backs_away_from_undefined_values():
    def barrier(x):
        return (float(50 * x[0] - np.log(x[0])) if x[0] > 0 else np.nan), 50 - 1 / x

    assert descend(barrier, np.array([0.5])).x == pytest.approx(0.02)


def test_an_exact_preconditioner_solves_a_quadratic_in_one_step():
    curvature = np.array([1e-6, 1.0, 1e6])
    search = LBFGS(lambda x: (curvature @ (x - 2) ** 2 / 2, curvature * (x - 2)), np.zeros(3))
    search.advance(search.direction(lambda vector: vector / curvature))
    np.testing.assert_allclose(search.x, 2)
