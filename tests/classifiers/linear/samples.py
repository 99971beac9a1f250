"""Made-up data for the linear models' tests."""

import numpy as np
from sklearn.datasets import make_classification


def table(n_classes=2, n=300, d=12, seed=0):
    """Overlapping classes in columns that are off centre and partly zero, and row weights."""
    X, y = make_classification(
        n, d, n_informative=8, n_classes=n_classes, flip_y=0.1, random_state=seed
    )
    X[np.abs(X) < 0.6] = 0
    X[:, :3] += 1
    return X, y, np.random.default_rng(seed).integers(0, 4, n).astype(float)


def margins(model, X, y):
    """Each row's score for each class against the rest, positive where it is on the right side."""
    scores = X @ model.coef_.T + model.intercept_
    return np.where(y[:, None] == model.classes_[-scores.shape[1] :], scores, -scores)
