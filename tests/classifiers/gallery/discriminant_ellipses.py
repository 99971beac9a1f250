"""The spread that LDA and QDA find for each species of iris."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

X, y = load_iris(return_X_y=True)
scores = {}
for kind in LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis:
    model = kind(store_covariance=True).fit(X[:, :2], y)
    scores[kind.__name__, "axes"] = np.linalg.eigvalsh(model.covariance_)
    scores[kind.__name__, "centres"] = model.means_
    scores[kind.__name__, "accuracy"] = model.score(X[:, :2], y)
