"""Working set selection for the decomposition solver.

A working set is the rows that violate the KKT conditions most, and the free rows of the last set,
without which successive sets would undo each other. The selection is a bucketed approximate top-k:
row `i` is in bucket `i % size`, and only each bucket's worst violator is ranked. That takes one
pass, and as few outer iterations as a full ranking. NumPy's `argmin` would copy the gradients.
"""

import numpy as np

from classwise.classifiers.svm.smo import KKTStatus
from classwise.runtime.jit import kernel
from classwise.runtime.vector import LANES_64, convert, iota, load, load_part, minimum, store, where


def next_working_set(status: KKTStatus, last: np.ndarray, size: int) -> np.ndarray:
    """Return the worst up and down violators, and then the last set's newest free rows."""
    up, down = status.up, status.down
    kept = last[up[last] == down[last]][: size // 2]
    up[kept], down[kept] = -np.inf, np.inf
    count = (size - len(kept)) // 2
    chosen = np.zeros(len(up) + 1, bool)  # Empty buckets point to the last entry.
    for values, sign in (up, -1.0), (down, 1.0):
        minima, argmin = np.full(size, np.inf), np.full(size, len(values))
        _bucket_argmin(values, sign, minima, argmin)
        chosen[argmin[minima.argpartition(count)[:count]]] = True
    return np.concatenate([chosen[:-1].nonzero()[0], kept])


@kernel
def _bucket_argmin(values: np.ndarray, sign: float, minima: np.ndarray, argmin: np.ndarray) -> None:
    """Set each bucket's minimum of `sign * values`, and the row that has it."""
    for first in range(0, len(values), len(minima)):
        for bucket in range(0, min(len(minima), len(values) - first), LANES_64):
            rows = convert(iota(np.int32, LANES_64), np.int64) + first + bucket
            signed = sign * load_part(values, first + bucket, len(values) - first - bucket)
            signed = where(rows < len(values), signed, np.inf)
            store(argmin, bucket, where(signed < load(minima, bucket), rows, load(argmin, bucket)))
            store(minima, bucket, minimum(signed, load(minima, bucket)))
