"""The marginal distributions of many columns at once, with nothing that only one row has.

Cells are a matrix with a row for each column, in ascending order with NaN last. A column with few
values loses those that only one row has. In any other, they are rounded.
"""

from typing import NamedTuple

import numpy as np

DAY = 86_400.0

_MAX_DISCRETE_VALUES = 24
_RESOLUTIONS = (1000, 500, 100, 50, 10, 5, 1, 0.5, 0.1, 0.01, 0.001, 1e-4)
_RESOLUTION_SAMPLE = 200


class Marginals(NamedTuple):
    """Each column's first `lengths` of `cells`, its `choices` and its `steps`: see `Background`."""

    cells: np.ndarray
    lengths: np.ndarray
    choices: list[np.ndarray]
    steps: np.ndarray

    def at(self, quantiles: np.ndarray) -> np.ndarray:
        """Return each column's cells at its own row of quantiles."""
        return np.take_along_axis(self.cells, (quantiles * self.lengths[:, None]).astype(int), 1)


def summarise(cells: np.ndarray, kind: str, n_intervals: int) -> Marginals:
    """Summarise sorted numbers or dates. Many values give `n_intervals` between the choices.

    >>> summarise(np.array([[1.0, 1, 2, 2], [10, 10, 20.3, 30.7]]), "number", 3).choices
    [array([1., 2.]), array([10., 20., 31.])]
    """
    is_first, is_known = _starts_run(cells), ~np.isnan(cells)
    is_single = is_first.copy()
    is_single[:, :-1] &= cells[:, :-1] != cells[:, 1:]
    n_single, n_known = is_single.sum(axis=1), is_known.sum(axis=1)
    is_discrete = (is_first.sum(axis=1) <= _MAX_DISCRETE_VALUES) & (n_single <= 0.02 * n_known)
    kept, steps = np.where(is_single, np.nan, cells), np.full(len(cells), np.nan)
    kept[is_discrete] = np.sort(kept[is_discrete])
    candidates = np.where(is_discrete[:, None], kept, np.nan)
    if (many := ~is_discrete).any():
        known, last = cells[many], n_known[many, None] - 1
        steps[many] = _resolutions(known, (DAY, 60, 1) if kind == "date" else _RESOLUTIONS)
        rounded = round_to(
            known, np.maximum(_coarse_steps(known, last, kind), steps[many])[:, None]
        )
        kept[many] = known = np.where(is_single[many], rounded, known)
        ranks = np.arange(n_intervals + 1) * last // n_intervals
        candidates = np.hstack([candidates, np.full((len(cells), n_intervals + 1), np.nan)])
        candidates[many, -n_intervals - 1 :] = np.sort(np.take_along_axis(known, ranks, 1))
    is_choice = _starts_run(candidates)
    choices = np.split(candidates[is_choice], is_choice.sum(axis=1).cumsum()[:-1])
    return Marginals(kept, cells.shape[1] - n_single * is_discrete, choices, steps)


def _starts_run(cells: np.ndarray) -> np.ndarray:
    is_first = ~np.isnan(cells)
    is_first[:, 1:] &= cells[:, 1:] != cells[:, :-1]
    return is_first


def _resolutions(cells: np.ndarray, steps: tuple[float, ...]) -> np.ndarray:
    """Return the greatest step that divides a sample of each column's distinct values, or 0."""
    is_first = _starts_run(cells)
    n_distinct = is_first.sum(axis=1, keepdims=True)
    stride = np.maximum(1, n_distinct // _RESOLUTION_SAMPLE)
    ranks = np.arange(min(2 * _RESOLUTION_SAMPLE, cells.shape[1]))
    ranks = np.minimum(ranks, (n_distinct - 1) // stride) * stride
    sample = cells[is_first][ranks + n_distinct.cumsum(axis=0) - n_distinct]
    found = np.zeros(len(cells))
    for step in reversed(steps):
        ratios = sample / step
        divides_all = (np.abs(ratios - np.round(ratios)) < 1e-6).all(axis=1)
        found[divides_all & (np.abs(ratios).max(axis=1) > 0.5)] = step
    return found


def _coarse_steps(cells: np.ndarray, last: np.ndarray, kind: str) -> np.ndarray:
    """Return a round step of at most a tenth of each column's interdecile range."""
    tenth = (last + 1) // 10
    least, low, high, greatest = np.take_along_axis(
        cells, np.hstack([0 * last, tenth, last - tenth, last]), 1
    ).T
    spread = np.select([high > low, greatest > least], [high - low, greatest - least], np.abs(low))
    steps = np.array(list(map(floor_power_of_ten, (spread / 10).tolist())))
    return np.select([steps >= DAY, steps >= 3600], [DAY, 3600], 60) if kind == "date" else steps


def floor_power_of_ten(size: float) -> float:
    """Return the greatest power of ten within a size, or 1 if there is none."""
    return float(10 ** np.floor(np.log10(size))) if 1e-300 < size < np.inf else 1.0


def round_to(cells: np.ndarray, step: float | np.ndarray) -> np.ndarray:
    """Return the nearest multiples of a step, as they would be typed.

    >>> round_to(np.array([0.29, 0.74]), 0.1).tolist()
    [0.3, 0.7]
    """
    return np.round(cells / step) * np.maximum(step, 1) / np.round(1 / np.minimum(step, 1))
