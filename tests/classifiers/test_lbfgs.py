import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from classwise.classifiers.lbfgs import minimize


def valley(x):
    return float(rosen(x)), rosen_der(x)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-7), (np.float32, 1e-2)])
def test_follows_a_curved_valley_until_rounding_ends_it(dtype, error):
    start = np.array([-1.2, 1.0, 0.5], dtype)
    solution = minimize(valley, start, max_iter=300, tol=0)
    assert solution.converged
    assert solution.x.dtype == dtype
    np.testing.assert_allclose(solution.x, 1, atol=error)
    assert start[0] == dtype(-1.2)


def test_says_when_it_ran_out_of_iterations():
    solution = minimize(valley, np.array([-1.2, 1.0]), max_iter=3, tol=1e-8)
    assert (solution.n_iter, solution.converged) == (3, False)


def test_backs_away_from_undefined_values():
    def barrier(x):
        return (float(50 * x[0] - np.log(x[0])) if x[0] > 0 else np.nan), 50 - 1 / x

    assert minimize(barrier, np.array([0.5]), max_iter=50, tol=1e-8).x == pytest.approx(0.02)
