"""Training rows that a model keeps, as nearest neighbours and the kernel SVM do."""

from typing import Any

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.runtime.records import require, require_array, require_indices

_FLOATS = (np.float64, np.float32)


def dense_if_full(X: Matrix) -> Matrix:
    """Return a sparse matrix as an array if it is full enough for dense kernels to be faster."""
    if isinstance(X, np.ndarray) or 12 * X.nnz < X.shape[0] * X.shape[1]:
        return X
    return X.toarray()


def require_matrix(X: Any, name: str) -> None:
    """Require a finite float array, or a CSR array of that kind whose indices are in range."""
    if getattr(X, "format", None) == "csr":
        require(X.ndim == 2, f"{name} to have two dimensions")
        require_array(X.data, name, _FLOATS, (None,))
        require_array(X.indices, f"the columns of {name}", (np.int32, np.int64), X.data.shape)
        require_array(X.indptr, f"the offsets of {name}", (np.int32, np.int64), (X.shape[0] + 1,))
        require_indices(X.indices, f"the columns of {name}", X.shape[1])
        ordered = X.indptr[0] == 0 and (X.indptr[1:] >= X.indptr[:-1]).all()
        require(ordered and X.indptr[-1] == len(X.data), f"the offsets of {name} to be in order")
        values = X.data
    else:
        require_array(X, name, _FLOATS, (None, None))
        values = X
    require(X.shape[1] > 0 and np.isfinite(values).all(), f"{name} to have finite columns")
