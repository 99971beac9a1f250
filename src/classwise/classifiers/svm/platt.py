"""Platt scaling (Platt, 1999) with no offset: P(first class) = sigmoid(slope * margin).

Well separated classes need a steeper slope than overlapping ones. Each pair's slope is fitted to
approximate leave-one-out margins, after the span bound of Vapnik and Chapelle (2000), which costs
no further fit.
"""

import math

import numpy as np

from classwise.classifiers.losses import sigmoid
from classwise.classifiers.svm.points import KernelPoints
from classwise.runtime.jit import kernel
from classwise.runtime.vector import LANES, load_part, minimum, splat, total

# Leaving a row out lowers its margin by its coefficient, times its squared distance from the span
# of the other support vectors. This is that distance as a fraction of the rows' variance.
_SPAN_FRACTION = 0.4
_SAMPLE_SIZE = 48
_MIN_SLOPE, MAX_SLOPE = 0.05, 30.0


def estimate_span(points: KernelPoints) -> float:
    """Return about how far a row's own term, at a coefficient of 1, moves its margin."""
    sample = points.take(np.arange(0, len(points), math.ceil(len(points) / _SAMPLE_SIZE)))
    gram = sample.gram()[:, : len(sample)]
    with np.errstate(all="ignore"):  # The solver reports a kernel that overflows.
        return _SPAN_FRACTION * max(float(gram.diagonal().mean() - gram.mean()), 0.0)


@kernel
def fit_slope(
    gradient: np.ndarray, intercept: float, beta: np.ndarray, signs: np.ndarray, span: float
) -> float:
    """Return the slope that minimises the log loss. Newton's method approaches it from below."""
    slope, target = _MIN_SLOPE, 1 - 1 / (len(signs) + 2)
    for _ in range(30):
        descent = curvature = splat(0.0, LANES)
        for i in range(0, len(signs), LANES):
            count = len(signs) - i
            sign, coef = load_part(signs, i, count, LANES), load_part(beta, i, count, LANES)
            margin = sign * (sign - load_part(gradient, i, count, LANES) + intercept)
            margin -= minimum(span * abs(coef), 1)
            proba = sigmoid(slope * margin)
            descent += margin * (target - proba)
            curvature += margin * margin * proba * (1 - proba)
        step = total(descent) / total(curvature)
        if not step > 0.003 * slope:
            break
        slope = min(slope + step, MAX_SLOPE)
    return slope
