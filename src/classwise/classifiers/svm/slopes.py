"""Slopes that turn each pair's margins into log-odds.

Well separated classes need a steeper slope than overlapping ones. Each pair's slope is fitted, as
in Platt's method but with no offset, to the margins that the training rows would roughly have had
if left out. That costs no further fit.
"""

import numpy as np

from classwise.classifiers.losses import sigmoid
from classwise.classifiers.svm.points import Points
from classwise.runtime.jit import kernel
from classwise.runtime.vector import LANES, load_part, minimum, splat, total

# Leaving a row out lowers its margin by its coefficient, times its squared distance from the span
# of the other support vectors. This is that distance as a share of the rows' variance.
_SPAN_SHARE = 0.4
_SAMPLE = 48
_LEAST_SLOPE, MOST_SLOPE = 0.05, 30.0


def typical_span(points: Points) -> float:
    """Return about how far a row's own term, at a coefficient of 1, moves its margin."""
    sample = points.take(np.arange(0, len(points), -(-len(points) // _SAMPLE)))
    gram = sample.gram()[:, : len(sample)]
    with np.errstate(all="ignore"):  # The solver reports a kernel that overflows.
        return _SPAN_SHARE * max(float(gram.diagonal().mean() - gram.mean()), 0.0)


@kernel
def pair_slope(
    gradient: np.ndarray, intercept: float, beta: np.ndarray, signs: np.ndarray, span: float
) -> float:
    """Return the slope of least log loss. Newton's method nears it from below."""
    slope, target = _LEAST_SLOPE, 1 - 1 / (len(signs) + 2)
    for _ in range(30):
        descent = curvature = splat(0.0, LANES)
        for i in range(0, len(signs), LANES):
            count = len(signs) - i
            sign, own = load_part(signs, i, count, LANES), load_part(beta, i, count, LANES)
            margin = sign * (sign - load_part(gradient, i, count, LANES) + intercept)
            margin -= minimum(span * abs(own), 1)
            chance = sigmoid(slope * margin)
            descent += margin * (target - chance)
            curvature += margin * margin * chance * (1 - chance)
        step = total(descent) / total(curvature)
        if not step > 0.003 * slope:
            break
        slope = min(slope + step, MOST_SLOPE)
    return slope
