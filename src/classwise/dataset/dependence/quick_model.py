"""A small forest that remembers rows well, scored on two ways of splitting the same rows.

Its loss is the Brier score, which is bounded, so that no single row decides a test.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from classwise.runtime.pool import parallel_map

N_FOLDS = 3
_N_TREES = 16
_MIN_Z = 3.0
_MIN_SHARE_OF_BASELINE = 0.01


@dataclass(frozen=True)
class Gap:
    """The losses with a structure shared between training and scored rows, and with it held out."""

    shared: float
    held_out: float
    standard_error: float
    baseline: float

    def exceeds(self, share: float) -> bool:
        """Whether the loss clearly rises, by more than this share and not only near zero."""
        least = max(share * self.shared, _MIN_SHARE_OF_BASELINE * self.baseline)
        return self.held_out - self.shared > max(least, _MIN_Z * self.standard_error)

    def __str__(self) -> str:
        return f"a quick model's Brier score goes from {self.shared:.3f} to {self.held_out:.3f}"


def random_folds(units: np.ndarray) -> np.ndarray:
    """Return each row's fold. The rows of a unit share one."""
    codes = np.unique(units, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(codes.max() + 1)[codes] % N_FOLDS


def residuals(
    X: np.ndarray, y: np.ndarray, fold_of: np.ndarray, folds: Iterable[int] = range(N_FOLDS)
) -> np.ndarray:
    """Return the one-hot labels less the out-of-fold probabilities, for the rows of `folds`."""
    from classwise.classifiers.trees.forest import ExtraTreesClassifier

    result = np.eye(y.max() + 1)[y]

    def score(fold: int) -> None:
        scored = fold_of == fold
        classes = np.unique(y[~scored])
        if len(classes) < 2 or not scored.any():
            result[np.ix_(scored, classes)] -= 1
            return
        forest = ExtraTreesClassifier(
            _N_TREES, min_samples_leaf=2, max_features=min(8, X.shape[1]), random_state=fold
        ).fit(X[~scored], y[~scored])
        result[np.ix_(scored, classes)] -= forest.predict_proba(X[scored])

    parallel_map(score, list(folds))
    return result


def gap(shared: np.ndarray, held_out: np.ndarray, y: np.ndarray, units: np.ndarray) -> Gap:
    """Compare two sets of residuals, with a standard error that is clustered by `units`."""
    before, after = (shared**2).sum(axis=1) / 2, (held_out**2).sum(axis=1) / 2
    rise = after - before
    totals = np.bincount(np.unique(units, return_inverse=True)[1], rise - rise.mean())
    baseline = (1 - ((np.bincount(y) / len(y)) ** 2).sum()) / 2
    return Gap(before.mean(), after.mean(), np.sqrt(totals @ totals) / len(y), baseline)


def holding_out(X: np.ndarray, y: np.ndarray, fold_of: np.ndarray, units: np.ndarray) -> Gap:
    """Compare the folds `fold_of` with random folds of `units`."""
    return gap(residuals(X, y, random_folds(units)), residuals(X, y, fold_of), y, units)
