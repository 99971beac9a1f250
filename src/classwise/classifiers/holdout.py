"""The rows that early stopping judges by."""

import numpy as np


def hold_out(y: np.ndarray, weight: np.ndarray, size: float, seed: int) -> np.ndarray:
    """Mark the same share of each class's weighted rows, but never all of them.

    `size` is that share, or from 1 on a number of rows.

    >>> y = np.array([0, 0, 0, 0, 1, 1, 2])
    >>> y[hold_out(y, np.ones(7), 0.5, seed=0)].tolist()
    [0, 0, 1]
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    rows, counts = rows[np.argsort(y[rows], kind="stable")], np.bincount(y[rows])
    share, ends = size if size < 1 else size / len(rows), np.cumsum(counts)
    taken = np.minimum(np.diff(np.round(ends * share), prepend=0), counts - 1)
    held_out = np.zeros(len(y), bool)
    held_out[rows[np.arange(len(rows)) < (ends - counts + taken)[y[rows]]]] = True
    if share >= 1 or not held_out.any():
        raise ValueError(
            f"validation_fraction={size} cannot split {len(rows)} rows for training and "
            "validation; change it, or set early_stopping=False."
        )
    return held_out
