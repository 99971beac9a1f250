import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from classwise import LogisticRegression


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_meets_the_karush_kuhn_tucker_conditions(seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(500, 8)) + rng.normal(size=(500, 1))
    y = Z @ rng.normal(size=8) + rng.logistic(size=500) > 0
    scale = 10.0 ** rng.integers(-1, 3, 8)
    X, weight, signs = (Z + 3) * scale, rng.uniform(0.5, 2, 500), np.resize([1, -1, 0], 8)
    model = LogisticRegression(tol=1e-7, monotonic_cst=signs)
    coef = model.fit(sparse.csr_array(X) if seed % 2 else X, y, weight).coef_[0]
    residuals = weight * (expit(X @ coef + model.intercept_) - y)
    gradient = (residuals @ X + coef) / scale / 500
    at_bound = coef == 0
    assert (signs * coef >= 0).all() and at_bound.any() and abs(residuals.mean()) < 1e-5
    assert np.abs(gradient[~at_bound]).max() < 1e-5
    assert (signs * gradient)[at_bound].min() > -1e-5


def test_constraints_need_two_classes_and_no_l1():
    X = np.arange(6.0)[:, None]
    with pytest.raises(ValueError, match="two classes"):
        LogisticRegression(monotonic_cst=[1]).fit(X, [0, 1, 2] * 2)
    with pytest.raises(ValueError, match="L1"):
        LogisticRegression(l1_ratio=1, monotonic_cst=[1]).fit(X, [0, 1] * 3)
