"""Choosing the rows to optimise next.

A working set is the rows that break the optimality conditions most, and the free rows of the last
set, without which the rounds would undo each other. Row `i` belongs to heat `i % size`, and only
each heat's worst offenders are ranked. That takes one pass, and as few rounds as a full ranking.
"""

import numpy as np

from classwise.classifiers.svm.smo import Survey
from classwise.runtime.jit import kernel
from classwise.runtime.vector import LANES_64, convert, iota, load, load_part, minimum, store, where


def next_working_set(survey: Survey, last: np.ndarray, size: int) -> np.ndarray:
    """Return the worst offenders on both sides, and then the last set's newest free rows."""
    rising, falling = survey.rising, survey.falling
    kept = last[rising[last] == falling[last]][: size // 2]
    rising[kept], falling[kept] = -np.inf, np.inf
    count, chosen = (size - len(kept)) // 2, np.zeros(len(rising) + 1, bool)
    for values, sign in (rising, -1.0), (falling, 1.0):
        least, winners = np.full(size, np.inf), np.full(size, len(values))
        _run_heats(values, sign, least, winners)
        chosen[winners[least.argpartition(count)[:count]]] = True
    return np.concatenate([chosen[:-1].nonzero()[0], kept])


@kernel
def _run_heats(values: np.ndarray, sign: float, least: np.ndarray, winners: np.ndarray) -> None:
    """Lower each heat's `least` to its least `sign * values`, and note the row that has it."""
    for first in range(0, len(values), len(least)):
        for heat in range(0, min(len(least), len(values) - first), LANES_64):
            rows = convert(iota(np.int32, LANES_64), np.int64) + first + heat
            own = sign * load_part(values, first + heat, len(values) - first - heat)
            own = where(rows < len(values), own, np.inf)
            store(winners, heat, where(own < load(least, heat), rows, load(winners, heat)))
            store(least, heat, minimum(own, load(least, heat)))
