"""Shrinkage rescues LDA as columns of made-up noise are added."""

import numpy as np
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

rng, scores = np.random.default_rng(0), {}
y = np.arange(430) % 2
for width in 2, 20, 60:
    X = rng.normal(size=(len(y), width))
    X[:, 0] += 3 * y
    for number, options in enumerate(
        [{"shrinkage": 0.01}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}]
    ):
        model = LinearDiscriminantAnalysis(solver="lsqr", **options).fit(X[:30], y[:30])
        scores[width, number] = model.score(X[30:], y[30:])
