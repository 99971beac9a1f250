"""The ground truth of out-of-fold predictions, and choosing among them without selection bias.

The best of many cross-validated scores is optimistic, because the same rows both choose and score.
So every choice is cross-fitted. The scored rows are divided into parts, usually the folds. Each
part's predictions come from the hyperparameter, calibration, ensemble or model that did best on
the other parts. Unlike nested cross-validation that needs no refit, and it leaves predictions that
any metric can score as it would score new rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from classwise.runtime.outputs import first_columns

# Probabilities are clipped here, so that one row's log loss cannot decide a choice.
MIN_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The classes, weights and parts of some rows.

    `shares` is the class priors, each class's share of all training rows. `weight` has a
    mean of 1. If `in_time`, the parts are periods, and new rows come from a later one.
    """

    y: np.ndarray
    n_classes: tuple[int, ...]
    shares: np.ndarray
    weight: np.ndarray
    parts: np.ndarray
    in_time: bool = False

    @cached_property
    def n_parts(self) -> int:
        return int(self.parts.max()) + 1

    @cached_property
    def true_columns(self) -> np.ndarray:
        """Each row's true columns of `proba`, one for each output."""
        return self.y + first_columns(self.n_classes)

    def take(self, rows: np.ndarray | slice) -> "GroundTruth":
        return replace(self, y=self.y[rows], weight=self.weight[rows], parts=self.parts[rows])

    def likelihoods(self, proba: np.ndarray) -> np.ndarray:
        """Return the probability given to the true class: (n_rows, n_outputs)."""
        return np.maximum(np.take_along_axis(proba, self.true_columns, axis=1), MIN_PROBABILITY)

    def part_losses(self, proba: np.ndarray) -> np.ndarray:
        """Return each part's contribution to the mean log loss."""
        losses = -np.log(self.likelihoods(proba), dtype=np.float64).mean(axis=1) * self.weight
        return np.bincount(self.parts, losses, self.n_parts) / len(losses)

    def select_by_part(self, options: Sequence[np.ndarray], choices: np.ndarray) -> np.ndarray:
        """Return each part's rows from the option chosen for it."""
        first, *others = np.unique(choices)
        selected = options[first].copy() if others else options[first]
        for choice in others:
            rows = choices[self.parts] == choice
            selected[rows] = options[choice][rows]
        return selected


def best_on_other_parts(part_losses: np.ndarray) -> np.ndarray:
    """Return for each part the option, a row of `part_losses`, that did best on the other parts."""
    return (part_losses.sum(axis=1, keepdims=True) - part_losses).argmin(axis=0)
