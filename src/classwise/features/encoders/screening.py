"""Keeping only the numbers that say most about the labels, where they outnumber the rows.

This is sure independence screening (Fan and Lv, 2008). A number's score is its squared correlation
with each target, summed. For two classes that gives the order of the t test.
"""

import numpy as np

from classwise.features.encoders.part import TrainingRows
from classwise.runtime.pool import for_chunks

_CELLS_PER_CHUNK = 1 << 17


def screen_numbers(train: TrainingRows, numbers: np.ndarray, count: int) -> np.ndarray:
    """Return the best `count` of these positions in `Table.numbers`, in their own order."""
    if len(numbers) <= count:
        return numbers
    weight = train.weight / (train.weight.sum() or 1)
    targets = train.targets - weight @ train.targets
    targets *= weight[:, None] / np.sqrt(weight @ targets**2).clip(1e-150)

    def score(start: int, stop: int) -> np.ndarray:
        values = train.table.numbers[:, start:stop]
        with np.errstate(all="ignore"):
            centred = values - np.fmin.reduce(values)  # A constant is then exactly zero.
            if np.isnan(mean := weight @ centred).any():  # A blank counts as the mean.
                is_blank = np.isnan(centred)
                centred[is_blank] = 0
                centred -= ~is_blank * (weight @ centred / (weight @ ~is_blank))
            else:
                centred -= mean
            explained = np.square(targets.T @ centred).sum(axis=0)
            return np.nan_to_num(explained / (weight @ np.square(centred, out=centred)), posinf=0)

    n_rows, n_columns = train.table.numbers.shape
    scores = np.concatenate(for_chunks(score, n_columns, max(64, _CELLS_PER_CHUNK // n_rows)))
    return np.sort(numbers[np.argsort(-scores[numbers], kind="stable")[:count]])
