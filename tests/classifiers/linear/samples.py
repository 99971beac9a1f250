"""Made-up data for the linear models' tests."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits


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


def awkward_counts(kind, n_classes=2, n=600, d=900, seed=0):
    """Word counts that are badly conditioned in one of several ways, and row weights."""
    random = np.random.default_rng(seed)
    words = (random.zipf(1.3, n * 8) - 1) % d
    X = sparse.csr_array((np.ones(n * 8), (np.repeat(np.arange(n), 8), words)), (n, d))
    if kind == "long rows":
        X = X * np.where(random.random((n, 1)) < 0.02, 100, 1)
    elif kind == "empty rows":
        X = X * (random.random((n, 1)) < 0.3)
    else:
        late = (np.arange(n) > 0.7 * n)[:, None] * random.uniform(0, 50, (n, 1))
        X = sparse.hstack([X, late])
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    scores = X @ random.normal(size=(X.shape[1], n_classes))
    y = (scores + random.normal(size=scores.shape)).argmax(axis=1)
    return X, y, random.integers(0, 4, n) * np.where(y == 1, 100.0, 1.0)


@threadpool_limits.wrap(limits=1)
def exact_scores(X, derivatives, n_scores, C, free_intercept):
    """The optimum's scores, by Newton's method with the whole Hessian, in the span of the rows.

    `derivatives` takes scores to the loss, its gradient, and a Hessian for each row.
    """
    values, vectors = np.linalg.eigh((X @ X.T).toarray().astype(float))
    kept = values > 1e-13 * values.max()
    A = np.column_stack([vectors[:, kept] * np.sqrt(values[kept]), np.ones(X.shape[0])])
    ridge = np.full((A.shape[1], n_scores), 1 / C)
    ridge[-1] *= 1e-6 if free_intercept else 1
    x = np.zeros_like(ridge)

    def value(x):
        return derivatives(A @ x)[0] + np.sum(ridge * x**2) / 2

    for _ in range(300):
        _, slopes, hessians = derivatives(A @ x)
        gradient = (A.T @ slopes + ridge * x).T.ravel()
        hessian = np.block(
            [
                [A.T * hessian_entry @ A for hessian_entry in row]
                for row in hessians.transpose(1, 2, 0)
            ]
        )
        step = np.linalg.solve(hessian + np.diag(ridge.T.ravel()), gradient).reshape(n_scores, -1).T
        if np.abs(A @ step).max() < 1e-3:
            return A @ x
        x = min((x - step / 2**k for k in range(25)), key=value)
    raise AssertionError("The reference did not converge.")
