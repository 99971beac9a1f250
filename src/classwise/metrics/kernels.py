"""Weighted sums and ranking metrics under many weightings of the rows at once.

`counts` is uint8 (n_units, n_weightings): how often each weighting takes each unit, which is a row
or a group of rows. The weightings lie along the contiguous axis, so a row is looked up once and
the inner loops vectorise. Both kernels add to their outputs, so callers can feed them in chunks.

The ranking metrics take one pass over rows sorted by score (Fawcett, 2006). A step is a run of tied
scores. It adds a trapezoid to the ROC area, and its positives times the precision to the AP.
"""

import numpy as np

from classwise.runtime.jit import kernel

# The last rows of `scan_thresholds`'s state.
ROC_AREA, PRECISION_SUM, KS_GAP = 4, 5, 6
N_STATE_ROWS = 7


@kernel
def add_to_bins(
    units: np.ndarray, values: np.ndarray, bins: np.ndarray, counts: np.ndarray, sums: np.ndarray
) -> None:
    """Add each value to its bin of `sums`, as often as each weighting takes its unit."""
    for i in range(len(units)):
        taken, total, value = counts[units[i]], sums[bins[i]], values[i]
        for b in range(len(total)):
            total[b] += value * taken[b]


@kernel
def scan_thresholds(
    units: np.ndarray,
    weights: np.ndarray,
    is_negative: np.ndarray,
    ends_step: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    state: np.ndarray,
) -> None:
    """Lower the threshold past rows that are sorted by falling score.

    `sizes` holds the positives' and the negatives' total weight. The rows of `state` are the
    positives and negatives of the step under way, those of the finished steps, and then the
    ROC area, the sum of precisions and the KS gap, none of them yet divided by `sizes`.
    """
    new_tp, new_fp, tp, fp = state[0], state[1], state[2], state[3]
    area, precision, gap = state[ROC_AREA], state[PRECISION_SUM], state[KS_GAP]
    positives, negatives = sizes[0], sizes[1]
    for i in range(len(units)):
        taken, step, weight = counts[units[i]], state[is_negative[i]], weights[i]
        for b in range(len(step)):
            step[b] += weight * taken[b]
        if not ends_step[i]:
            continue
        # Separate loops keep the aliasing checks few enough for the vectoriser to accept.
        for b in range(len(step)):
            area[b] += new_fp[b] * (tp[b] + 0.5 * new_tp[b])
        for b in range(len(step)):
            fp[b] += new_fp[b]
            new_fp[b] = 0.0
        for b in range(len(step)):
            total_tp = tp[b] + new_tp[b]
            precision[b] += new_tp[b] * total_tp / (total_tp + fp[b] + 1e-300)
            tp[b] = total_tp
            new_tp[b] = 0.0
        for b in range(len(step)):
            gap[b] = max(gap[b], abs(tp[b] * negatives[b] - fp[b] * positives[b]))
