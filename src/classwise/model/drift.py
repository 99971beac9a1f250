"""Drift: how far each column of new rows has moved from the training rows.

A column's values fall into bins: about ten between cuts taken from the background's `choices`, or
its commonest categories, or a text's lengths. The last bin holds what is missing, and for a
category all other values. The model keeps only the count in each bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.model.background import Background, cuts_of, value_of

_LEAST_PSI, _CHANCE = 0.1, 0.01
_RARE_ROWS, _RARE_SHARE = 30, 0.05


@dataclass(frozen=True)
class Drift:
    """One column's population stability index, and its largest `change` in words.

    It has `drifted` if the index is at least 0.1, and a chi-square test rules out chance.
    """

    column: str
    psi: float
    drifted: bool
    change: str


def measure_drift(
    schema: Schema, background: Background, counts: Sequence[np.ndarray]
) -> tuple[Drift, ...]:
    """Compare new rows' counts in each column's bins with training's. The drifted come first."""
    found, level = [], _CHANCE / len(schema.columns)
    parts = zip(schema.columns, background.choices, background.counts, counts, strict=True)
    for column, choices, old, new in parts:
        if column.kind == "image":
            continue
        if column.kind == "category":
            old, new = _pool_rare(old, old), _pool_rare(new, old)
        before, after = old / old.sum(), new / new.sum()
        # One row, spread as both samples together are, keeps an empty bin's logarithm finite.
        pooled, used = (old + new) / (old + new).sum(), old + new > 0
        p, q = ((side + pooled)[used] / (side.sum() + 1) for side in (old, new))
        psi, most = float((q - p) @ np.log(q / p)), int(np.argmax(after - before))
        name = _bin_names(column, choices)[most]
        change = f"{name}: {before[most]:.0%} then, {after[most]:.0%} now"
        drifted = psi >= _LEAST_PSI and _by_chance(old, new) < level
        found.append(Drift(column.name, psi, drifted, change))
    return tuple(sorted(found, key=lambda one: (not one.drifted, -one.psi)))


def _pool_rare(counts: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Count rare categories as other: the commonest of many are so by luck, which will not last."""
    rare = training < min(_RARE_ROWS, _RARE_SHARE * training.sum())
    pooled = np.where(rare, 0, counts)
    pooled[-1] += counts[rare].sum()
    return pooled


def _by_chance(old: np.ndarray, new: np.ndarray) -> float:
    """Return the p-value of the likelihood-ratio test, which one stray row cannot sway."""
    from scipy.special import chdtrc, rel_entr

    table = np.stack([old, new])[:, old + new > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(chdtrc(table.shape[1] - 1, 2 * rel_entr(table, expected).sum()))


def _bin_names(column: Column, choices: np.ndarray) -> list[str]:
    cuts = [value_of(column, cut) for cut in cuts_of(column, choices)]
    if column.kind == "category":
        return [*cuts, "other, new or missing"]
    ends = [f"{cut:%Y-%m-%d}" if column.kind == "date" else f"{cut:,.10g}" for cut in cuts]
    if not ends:
        return ["filled", "missing"]
    names = [f"under {ends[0]}", *(f"{a} to under {b}" for a, b in pairwise(ends))]
    unit = " characters" * (column.kind == "text")
    return [*(name + unit for name in [*names, f"{ends[-1]} or more"]), "missing"]
