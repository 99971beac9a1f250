"""Where each output's classes lie in a matrix that holds the outputs side by side."""

from collections.abc import Sequence

import numpy as np


def first_columns(n_classes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return each output's first column. Adding it to class indices gives their columns.

    >>> first_columns((2, 3, 2))
    array([0, 2, 5])
    """
    return np.cumsum((0, *n_classes[:-1]))


def split_outputs(proba: np.ndarray, n_classes: Sequence[int]) -> list[np.ndarray]:
    """Return a view of each output's columns.

    >>> split_outputs(np.arange(5), (2, 3))
    [array([0, 1]), array([2, 3, 4])]
    """
    return np.split(proba, first_columns(n_classes)[1:], axis=-1)
