"""Data drift of each column: the population stability index (PSI), confirmed by a G-test.

    PSI = sum over the bins of (new - old) * log(new / old),  of the fractions of rows in each bin

A column has about ten bins: between quantiles, for its commonest categories, or of a text's length.
Rare and new categories share a bin, each special code has one, and missing values have the last.
The model stores only the training counts. New rows are always later, so a date has just two bins:
filled and missing.

The test's significance level is Bonferroni-corrected for the number of columns. Where training's
rows came in periods or groups, its statistic is divided by their design effect (Rao and Scott,
1981), so that a column may vary as much as it did among those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc, rel_entr

from classwise.columns.column import Column
from classwise.columns.special_codes import name_code
from classwise.model.background import bin_edges, value_of
from classwise.model.trained import TrainedModel
from classwise.numerals import distinct_digits

MIN_PSI = 0.1
_SIGNIFICANCE = 0.01
_FALL_WEIGHT = 2 / 3
_RARE_ROWS, _RARE_FRACTION = 30, 0.05


@dataclass(frozen=True)
class Drift:
    """One column's population stability index, and its largest `change` in words.

    It has `drifted` if the index is at least 0.1, and the G-test is significant.
    """

    column: str
    psi: float
    drifted: bool
    change: str


def measure_drift(
    trained: TrainedModel, counts: Sequence[np.ndarray], n_comparisons: int = 1
) -> tuple[Drift, ...]:
    """Compare new rows' bin counts with the training counts. Drifted columns come first.

    `n_comparisons` is how many such sets of rows share the chance of a false alarm.
    """
    schema, background, reference = trained.schema, trained.background, trained.reference
    drifts = []
    alpha = _SIGNIFICANCE / len(schema.columns) / n_comparisons
    columns = zip(schema.columns, background.choices, background.counts, counts, strict=True)
    for index, (column, choices, old, new) in enumerate(columns):
        if column.kind == "image":
            continue
        names = _bin_names(column, choices)
        design = (reference.design_effects[index], reference.part_rows) if reference else (1.0, 1)
        if column.kind == "date":
            names, design = ["filled", "missing"], (1.0, 1)
            old, new = (np.array([bins[:-1].sum(), bins[-1]]) for bins in (old, new))
        elif column.kind == "category":
            other = len(bin_edges(column, choices))
            old, new = _pool_rare(old, old, other), _pool_rare(new, old, other)
        before, after = old / old.sum(), new / new.sum()
        # Where rows went says more than where they left, unless they went to many bins.
        largest = int(np.argmax(np.maximum(after - before, _FALL_WEIGHT * (before - after))))
        change = f"{names[largest]}: {before[largest]:.0%} then, {after[largest]:.0%} now"
        psi = stability_index(old, new)
        drifted = psi >= MIN_PSI and g_test(old, new, *design) < alpha
        drifts.append(Drift(column.name, psi, drifted, change))
    return tuple(sorted(drifts, key=lambda drift: (not drift.drifted, -drift.psi)))


def stability_index(old: np.ndarray, new: np.ndarray) -> float:
    """Return the PSI between two sets of counts."""
    # Smoothing by one row of the pooled distribution keeps an empty bin's logarithm finite.
    pooled = (old + new) / (old + new).sum()
    p, q = ((counts + pooled)[pooled > 0] / (counts.sum() + 1) for counts in (old, new))
    return float((q - p) @ np.log(q / p))


def g_test(old: np.ndarray, new: np.ndarray, effect: float = 1.0, part_rows: int = 1) -> float:
    """Return the G-test's p-value, which one stray row sways less than Pearson's chi-square.

    `effect` is the design effect among parts of `part_rows` rows. New rows count as one such part
    at most, as they may all be of one period.
    """
    statistic, freedom = _g_statistic(np.stack([old, new]))
    n_old, n_new = old.sum(), new.sum()
    excess = (effect - 1) * (1 / min(n_new, part_rows) + 1 / n_old) / (1 / n_new + 1 / n_old)
    return float(chdtrc(freedom, statistic / (1 + excess))) if freedom else 1.0


def design_effect(parts: np.ndarray, bins: np.ndarray) -> float:
    """Return how many times more the bins' shares vary among parts than among random rows."""
    rows, columns = (np.unique(codes, return_inverse=True)[1] for codes in (parts, bins))
    table = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1))
    np.add.at(table, (rows, columns), 1)
    statistic, freedom = _g_statistic(table) if len(parts) else (0.0, 0)
    return max(statistic / freedom, 1.0) if freedom else 1.0


def _g_statistic(table: np.ndarray) -> tuple[float, int]:
    """Return the statistic for the independence of rows and columns, and its degrees of freedom."""
    table = table[:, table.sum(axis=0) > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = max(2 * float(rel_entr(table, expected).sum()), 0.0)
    return statistic, (table.shape[0] - 1) * (table.shape[1] - 1)


def _pool_rare(counts: np.ndarray, training: np.ndarray, other: int) -> np.ndarray:
    """Count rare categories as "other". Their training counts are biased upwards by selection."""
    rare = training < min(_RARE_ROWS, _RARE_FRACTION * training.sum())
    rare[other:] = False
    pooled = np.where(rare, 0, counts)
    pooled[other] += counts[rare].sum()
    return pooled


def _bin_names(column: Column, choices: np.ndarray) -> list[str]:
    edges = [value_of(column, edge) for edge in bin_edges(column, choices)]
    if column.kind == "category":
        return [
            *edges,
            *(["other or new", "missing"] if column.pools_rare else ["other or missing"]),
        ]
    if column.kind == "date":
        texts = [f"{edge:%Y-%m-%d}" for edge in edges]
    else:
        texts = list(map(partial(column.show, digits=distinct_digits(edges)), edges))
    others = [*map(name_code, column.special), "missing"]
    if not texts:
        return ["filled", *others]
    names = [f"under {texts[0]}", *(f"{a} to under {b}" for a, b in pairwise(texts))]
    unit = " characters" if column.kind == "text" else ""
    names.append(f"{texts[-1]} or more")
    return [name + unit for name in names] + others
