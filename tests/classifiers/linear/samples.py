"""Made-up data for the linear models' tests."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import normalize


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


def documents(n_classes=2, n=400, d=900, seed=0):
    """Sparse rows of unit length, of which a tenth are repeated under another class."""
    random = np.random.default_rng(seed)
    words = (d * random.random(n * 12) ** 3).astype(int)
    X = normalize(sparse.csr_array((np.ones(n * 12), (np.repeat(np.arange(n), 12), words)), (n, d)))
    y = (X @ random.normal(size=(d, n_classes))).argmax(axis=1)
    X = sparse.vstack([X, X[: n // 10]], format="csr")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    y = np.concatenate([y, (y[: n // 10] + 1) % n_classes])
    return X, y, random.integers(0, 4, len(y)).astype(float)
