"""Completing the lower half of a digit from its upper half, and smoothing a made-up wave."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsRegressor

upper, lower = np.hsplit(load_digits().data, 2)
scores = {
    "digits": KNeighborsRegressor().fit(upper[:900], lower[:900]).score(upper[900:], lower[900:])
}
rng = np.random.default_rng(0)
x, grid = rng.uniform(0, 6, (60, 1)), np.linspace(0, 6, 20)[:, None]
noisy = np.cos(x[:, 0]) + rng.normal(0, 0.2, 60)
for weights in "uniform", "distance":
    scores[weights] = KNeighborsRegressor(4, weights=weights).fit(x, noisy).predict(grid)
