"""Logistic regression on weights of evidence, as a non-negative garrote (Breiman, 1995).

No coefficient may be negative, so no feature's points run against its own evidence. Each pays a
penalty in proportion to its degrees of freedom (Yuan and Lin, 2006), which offsets what its bins
gained from being fitted to these same rows, and sets the coefficients of weak features to zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit

from classwise.runtime.stopping import checkpoint

# A normal prior on the coefficients. A lone feature's would be 1, and overlap makes them less.
PRIOR_MEAN, PRIOR_PRECISION = 0.6, 10.0
_MAX_STEPS, _TOLERANCE = 50, 2e-2  # The error after such a step is about its square.
_ROWS_PER_CHUNK = 4096


class Penalty(NamedTuple):
    """For each coefficient: `linear * coef + precision * (coef - mean) ** 2 / 2`."""

    linear: np.ndarray
    mean: np.ndarray
    precision: np.ndarray


def usual_penalty(linear: np.ndarray) -> Penalty:
    """Return the penalty of an intercept, which is all but free, and of these features."""
    ones = np.ones(len(linear))
    return Penalty(
        np.append(0.0, linear),
        np.append(0.0, PRIOR_MEAN * ones),
        np.append(1e-9, PRIOR_PRECISION * ones),
    )


def fit_garrote(
    evidence: np.ndarray, y: np.ndarray, weight: np.ndarray, penalty: Penalty, max_features: int
) -> np.ndarray:
    """Return a coefficient for each row of `evidence`. The first, of ones, has the intercept.

    While more than `max_features` are in use, those that add least go (backward elimination). A
    feature with no linear penalty always stays.
    """
    penalties = penalty.linear
    coef, kept = np.zeros(len(evidence)), np.arange(len(evidence))
    coef[0] = np.log(weight @ y + 1e-9) - np.log(weight @ (1 - y) + 1e-9)
    while True:
        rows = evidence if len(kept) == len(evidence) else evidence[kept]
        of_kept = Penalty(*(part[kept] for part in penalty))
        coef[kept], hessian = newton(rows, y, weight, of_kept, coef[kept])
        is_used = (coef[kept] > 0) | (penalties[kept] == 0)
        kept, hessian = kept[is_used], hessian[np.ix_(is_used, is_used)]
        n_extra = min(len(kept) - 1 - max_features, int(np.count_nonzero(penalties[kept])))
        if n_extra <= 0:
            return coef
        wald = coef[kept] ** 2 / np.diag(np.linalg.inv(hessian))
        weakest = np.argsort(np.where(penalties[kept] > 0, wald, np.inf))[: (n_extra + 1) // 2]
        coef[kept[weakest]] = 0
        kept = np.delete(kept, weakest)


def newton(
    evidence: np.ndarray, y: np.ndarray, weight: np.ndarray, penalty: Penalty, coef: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum, by Newton's method with a line search, and the Hessian near it."""
    ridge, penalties = penalty.precision, penalty.linear - penalty.precision * penalty.mean

    def objective(coef: np.ndarray) -> tuple[float, np.ndarray]:
        scores = coef @ evidence
        losses = np.log1p(np.exp(-np.abs(scores))) + scores.clip(min=0) - y * scores
        return weight @ losses + (penalties + ridge * coef / 2) @ coef, scores

    loss, scores = objective(coef)
    for _ in range(_MAX_STEPS):
        checkpoint()
        proba = expit(scores)
        gradient = evidence @ (weight * (proba - y)) + penalties + ridge * coef
        hessian, roots = np.diag(ridge), np.sqrt(weight * proba * (1 - proba))
        for start in range(0, len(y), _ROWS_PER_CHUNK):
            rows = slice(start, start + _ROWS_PER_CHUNK)
            scaled = evidence[:, rows] * roots[rows]
            hessian += scaled @ scaled.T
        hessian[np.diag_indices(len(coef))] *= 1 + 1e-10  # Large weights would drown the ridge.
        step = _minimize_quadratic(hessian, hessian @ coef - gradient) - coef
        while (trial := objective(coef + step))[0] > loss and np.abs(step).max() > _TOLERANCE:
            step /= 2
        coef, (loss, scores) = coef + step, trial
        if np.abs(step).max() <= _TOLERANCE:
            break
    return coef, hessian


def _minimize_quadratic(hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Minimise `x @ hessian @ x / 2 - linear @ x`, with every entry but the first at least 0."""
    factor = cholesky(hessian)
    target = solve_triangular(factor, linear, trans="T")
    # Only the first row of the factor holds the first entry, which can always satisfy that row.
    rest = nnls(factor[1:, 1:], target[1:])[0] if len(linear) > 1 else np.empty(0)
    return np.append((target[0] - factor[0, 1:] @ rest) / factor[0, 0], rest)
