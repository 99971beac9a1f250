"""The stratified validation split for early stopping.

Unlike scikit-learn's `train_test_split`, it accepts a class with a single row.
"""

import numpy as np


def hold_out(y: np.ndarray, weight: np.ndarray, size: float, seed: int) -> np.ndarray:
    """Return a mask of the validation rows: the same fraction of each class, but never all of one.

    `size` is that fraction or, from 1 on, a number of rows. Rows of weight zero are left out.

    >>> y = np.array([0, 0, 0, 0, 1, 1, 2])
    >>> y[hold_out(y, np.ones(7), 0.5, seed=0)].tolist()
    [0, 0, 1]
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    rows = rows[np.argsort(y[rows], kind="stable")]
    counts = np.bincount(y[rows])
    ends = np.cumsum(counts)
    fraction = size if size < 1 else size / len(rows)
    # Rounding the running total, and not each class's count, keeps the overall fraction right.
    n_taken = np.minimum(np.diff(np.round(ends * fraction), prepend=0), counts - 1)
    held_out = np.zeros(len(y), bool)
    stops = ends - counts + n_taken
    held_out[rows[np.arange(len(rows)) < stops[y[rows]]]] = True
    if fraction >= 1 or not held_out.any():
        raise ValueError(
            f"validation_fraction={size} cannot split {len(rows)} rows for training and "
            "validation; change it, or set early_stopping=False."
        )
    return held_out
