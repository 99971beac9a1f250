"""The curves and pairs of an additive model.

Every bin is equally wide. Bins are quantiles or single values, so a long tail does not squeeze the
values that most rows have into a corner.
"""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from classwise.explain.terms import ColumnBins, ColumnTerm
from classwise.plots.style import (
    PALE,
    SIGNED_SHADES,
    add_legend,
    colour,
    label_rows,
    line_style,
    literal_text,
    point_style,
    set_labels,
    shorten,
)

_EDGE_TICKS, _INTERVALS_PER_NAME = 4, 7


def draw_curve(ax: Axes, term: ColumnTerm, outcomes: Sequence[int]) -> Axes:
    """Draw a number's steps in their band, with its special codes and blank apart on the right."""
    (column,), handles = term.columns, []
    n, n_apart = column.n_intervals, len(column.labels) - column.n_intervals
    edges, apart = np.linspace(0, 1, n + 1), 1.15 + 0.13 * np.arange(n_apart)
    for i, k in enumerate(outcomes):
        effects, margins = term.effects[:, k], term.margins[:, k]
        steps, band = np.append(effects[:n], effects[n - 1]), np.append(margins[:n], margins[n - 1])
        shading: Any = {"color": colour(i), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(edges, steps - band, steps + band, step="post", **shading)
        handles += ax.step(edges, steps, where="post", **line_style(i))
        ax.errorbar(apart, effects[n:], margins[n:], linestyle="", markersize=4, **point_style(i))
    ticks = _edge_ticks(column)
    texts = [*(column.edge_labels[at] for at in ticks), *column.labels[n:]]
    _set_slanted_ticks(ax.set_xticks, [*edges[ticks + 1], *apart], texts)
    ax.axhline(0, color=PALE, linewidth=1, zorder=0)
    ax.locator_params(axis="y", nbins=4)
    _name_outcomes(ax, handles, term, outcomes)
    return set_labels(ax, y="Effect on the log-odds")


def draw_levels(ax: Axes, term: ColumnTerm, outcomes: Sequence[int], bins: np.ndarray) -> Axes:
    """Draw these categories' effects, each with its interval."""
    handles = []
    for i, k in enumerate(outcomes):
        rows = np.arange(len(bins)) + 0.6 * ((i + 0.5) / len(outcomes) - 0.5)
        style: dict[str, Any] = point_style(i) | {"linestyle": "", "markersize": 4}
        handles.append(
            ax.errorbar(term.effects[bins, k], rows, None, term.margins[bins, k], **style)
        )
    ax.axvline(0, color=PALE, linewidth=1, zorder=0)
    ax.locator_params(axis="x", nbins=4)
    label_rows(ax, [term.columns[0].labels[at] for at in bins])
    _name_outcomes(ax, handles, term, outcomes)
    return set_labels(ax, x="Effect on the log-odds")


def draw_pair(ax: Axes, term: ColumnTerm, outcome: int, bins: Sequence[np.ndarray]) -> Axes:
    """Draw a pair's effects in these bins as a heat map, with its first column along x."""
    # A code or a blank beside many intervals is drawn wider, to have room for its name.
    widths = [max(1, ceil(one.n_intervals / _INTERVALS_PER_NAME)) for one in term.columns]
    repeated = [
        shown.repeat(np.where(shown < column.n_intervals, 1, width))
        for column, shown, width in zip(term.columns, bins, widths, strict=True)
    ]
    effects = term.effects[..., outcome][np.ix_(*repeated)]
    limit = np.abs(effects).max()
    colours: Any = {"cmap": SIGNED_SHADES, "vmin": -limit, "vmax": limit, "interpolation": "none"}
    image = ax.imshow(effects.T, origin="lower", aspect="auto", **colours)
    ax.figure.colorbar(image, ax=ax).ax.locator_params(nbins=4)
    for column, shown, width, is_x in zip(term.columns, bins, widths, (True, False), strict=True):
        ticks, n = _edge_ticks(column), column.n_intervals
        named = n - 0.5 + width * (np.arange(len(shown) - n) + 0.5)
        places = [*(ticks + 0.5), *named]
        texts = [column.edge_labels[at] for at in ticks] + [column.labels[at] for at in shown[n:]]
        _set_slanted_ticks(ax.set_xticks if is_x else ax.set_yticks, places, texts, is_x)
        if n:
            (ax.axvline if is_x else ax.axhline)(n - 0.5, color="white", linewidth=2)
    return set_labels(ax, *(shorten(column.name) for column in term.columns))


def _edge_ticks(column: ColumnBins) -> np.ndarray:
    """Return a few evenly spaced edges, clear of the end where the codes and the blank begin."""
    n_edges = len(column.edges)
    if n_edges <= _EDGE_TICKS:
        return np.arange(n_edges)
    return ((np.arange(_EDGE_TICKS) + 0.3) * n_edges / _EDGE_TICKS).astype(int)


def _set_slanted_ticks(
    set_ticks: Callable[..., Any], places: list[Any], names: list[str], slanted: bool = True
) -> None:
    texts = [shorten(name.removeprefix("special "), 14) for name in names]
    slant = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    set_ticks(places, texts, fontsize="x-small", **slant, **literal_text(*texts))


def _name_outcomes(ax: Axes, handles: list[Any], term: ColumnTerm, outcomes: Sequence[int]) -> None:
    if len(outcomes) > 1:
        add_legend(ax, handles, [term.outcomes[k] for k in outcomes])
