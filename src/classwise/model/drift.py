"""Data drift of each column: the population stability index (PSI), confirmed by a G-test.

    PSI = sum over the bins of (new - old) * log(new / old),  of the fractions of rows in each bin

A column has about ten bins: between quantiles, for its commonest categories, or of a text's length.
Rare and new categories share a bin, each special code has one, and missing values have the last.
The model stores only the training counts. The test's significance level is Bonferroni-corrected for
the number of columns. New rows are always later, so a date that the model uses only through its
calendar parts and differences has just two bins: filled and missing.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.columns.special_codes import name_code
from classwise.model.background import Background, bin_edges, value_of

_MIN_PSI, _SIGNIFICANCE = 0.1, 0.01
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
    schema: Schema,
    background: Background,
    counts: Sequence[np.ndarray],
    relative_dates: Collection[int],
) -> tuple[Drift, ...]:
    """Compare new rows' bin counts with the training counts. Drifted columns come first."""
    drifts = []
    alpha = _SIGNIFICANCE / len(schema.columns)
    columns = zip(schema.columns, background.choices, background.counts, counts, strict=True)
    for index, (column, choices, old, new) in enumerate(columns):
        if column.kind == "image":
            continue
        names = _bin_names(column, choices)
        if index in relative_dates:
            names = ["filled", "missing"]
            old, new = (np.array([bins[:-1].sum(), bins[-1]]) for bins in (old, new))
        elif column.kind == "category":
            other = len(bin_edges(column, choices))
            old, new = _pool_rare(old, old, other), _pool_rare(new, old, other)
        before, after = old / old.sum(), new / new.sum()
        largest_rise = int(np.argmax(after - before))
        name = names[largest_rise]
        change = f"{name}: {before[largest_rise]:.0%} then, {after[largest_rise]:.0%} now"
        psi = _psi(old, new)
        drifted = psi >= _MIN_PSI and _g_test(old, new) < alpha
        drifts.append(Drift(column.name, psi, drifted, change))
    return tuple(sorted(drifts, key=lambda drift: (not drift.drifted, -drift.psi)))


def _psi(old: np.ndarray, new: np.ndarray) -> float:
    # Smoothing by one row of the pooled distribution keeps an empty bin's logarithm finite.
    pooled = (old + new) / (old + new).sum()
    p, q = ((counts + pooled)[pooled > 0] / (counts.sum() + 1) for counts in (old, new))
    return float((q - p) @ np.log(q / p))


def _pool_rare(counts: np.ndarray, training: np.ndarray, other: int) -> np.ndarray:
    """Count rare categories as "other". Their training counts are biased upwards by selection."""
    rare = training < min(_RARE_ROWS, _RARE_FRACTION * training.sum())
    rare[other:] = False
    pooled = np.where(rare, 0, counts)
    pooled[other] += counts[rare].sum()
    return pooled


def _g_test(old: np.ndarray, new: np.ndarray) -> float:
    """Return the G-test's p-value, which one stray row sways less than Pearson's chi-square."""
    from scipy.special import chdtrc, rel_entr

    table = np.stack([old, new])[:, old + new > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(chdtrc(table.shape[1] - 1, 2 * rel_entr(table, expected).sum()))


def _bin_names(column: Column, choices: np.ndarray) -> list[str]:
    edges = [value_of(column, edge) for edge in bin_edges(column, choices)]
    if column.kind == "category":
        return [
            *edges,
            *(["other or new", "missing"] if column.pools_rare else ["other or missing"]),
        ]
    texts = [f"{edge:%Y-%m-%d}" if column.kind == "date" else f"{edge:,.10g}" for edge in edges]
    others = [*map(name_code, column.special), "missing"]
    if not texts:
        return ["filled", *others]
    names = [f"under {texts[0]}", *(f"{a} to under {b}" for a, b in pairwise(texts))]
    unit = " characters" if column.kind == "text" else ""
    names.append(f"{texts[-1]} or more")
    return [name + unit for name in names] + others
