"""A simple random sample of rows."""

import numpy as np


def sample_rows(n_rows: int, size: int, seed: int = 0) -> np.ndarray:
    """Return the positions of `size` random rows in order, or of all if there are no more.

    >>> sample_rows(3, 10)
    array([0, 1, 2])
    """
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, size), replace=False))
