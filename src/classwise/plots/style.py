"""Shared style: the Okabe-Ito palette, and text properties that draw users' names literally."""

from collections.abc import Sequence
from functools import cache
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import fontManager
from matplotlib.ticker import LogLocator, NullLocator

from classwise.plots.ticks import CHARACTER_WIDTH, Numbers, set_x_format

BLUE, ORANGE, GREY, PALE = "#0072b2", "#d55e00", "#666666", "#c9ced4"
COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", ORANGE, "#000000")
# The CSS variable that stands for each colour on a page, so that figures follow its dark mode.
PAGE_COLOURS = {"#000000": "ink", "#ffffff": "paper", BLUE: "blue", GREY: "dim", PALE: "pale"}
ON_SHADE = "#fafafa"  # Text on a strong shade, which stays light in dark mode.
# Heat maps fade to transparent, not to white, to suit any background.
SHADES = LinearSegmentedColormap.from_list("shades", ["#0b62b000", "#0b62b0"])
SIGNED_SHADES = LinearSegmentedColormap.from_list(
    "signed shades", [(0, BLUE), (0.5, BLUE + "00"), (0.5, ORANGE + "00"), (1, ORANGE)]
)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^DvPX*"
_SCRIPTS = ("CJK", "YaHei", "PingFang", "Hiragino", "Malgun", "Nirmala", "Arial Uni", "Noto Sans ")
_MAX_FALLBACKS = 40
_LAST_CYRILLIC = "\u052f"  # Later scripts may be missing from the default font.


def prepare(ax: Axes | None) -> Axes:
    """Return the given axes or new ones, without the top and right frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(index: int) -> str:
    """Return a class's colour."""
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """Return a class's colour and dashes, which tell it apart in grey print too."""
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)]}


def point_style(index: int) -> dict[str, Any]:
    """Return a class's colour and marker."""
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def shorten(name: Any, width: int = 24) -> str:
    """Return a name on one line. A long one loses its middle, since names often differ at the end.

    >>> shorten("a very long column name, in cm", 16), shorten("重量重量重量", 9)
    ('a very l…, in cm', '重量…重量')
    """
    text = "".join(c if c.isprintable() else " " for c in " ".join(str(name).split()))
    widths = np.array([2 if east_asian_width(c) in "WF" else 1 for c in text])
    if widths.sum() <= width:
        return text
    head = (widths.cumsum() <= width // 2).sum()
    tail = (widths[::-1].cumsum() <= (width - 1) // 2).sum()
    return f"{text[:head]}…{text[len(text) - tail :]}"


def literal_text(*texts: str) -> dict[str, Any]:
    """Return the text properties that draw these texts as they are, in any script."""
    properties: dict[str, Any] = {"parse_math": False, "usetex": False}
    if max("".join(texts), default="") > _LAST_CYRILLIC and rcParams["svg.fonttype"] != "none":
        properties["fontfamily"] = [*rcParams["font.family"], *_fallback_fonts()]
    return properties


@cache
def _fallback_fonts() -> list[str]:
    installed = sorted({font.name for font in fontManager.ttflist})
    found = (name for script in _SCRIPTS for name in installed if script in name)
    return list(dict.fromkeys(found))[:_MAX_FALLBACKS]


def set_labels(ax: Axes, x: str = "", y: str = "") -> Axes:
    """Name the axes."""
    ax.set_xlabel(x, **literal_text(x))
    ax.set_ylabel(y, **literal_text(y))
    return ax


def label_rows(ax: Axes, names: Sequence[Any], width: int = 24) -> None:
    """Name the rows 0, 1, … from the top."""
    texts = [shorten(name, width) for name in names]
    ax.set_yticks(range(len(texts)), texts, **literal_text(*texts))
    ax.set_ylim(max(len(texts), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def width_in_characters(ax: Axes) -> float:
    """Return about how many characters fit across the axes."""
    return float(ax.bbox.width / ax.figure.dpi * 72 / (CHARACTER_WIDTH * rcParams["font.size"]))


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    """Put a legend above the axes, where it covers nothing."""
    texts = [shorten(name, 30) for name in names]
    columns = int(np.clip((width_in_characters(ax) + 6) // (max(map(len, texts)) + 6), 1, 4))
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
    box = ax.legend(
        handles, texts, ncols=columns, frameon=False, fontsize="small", columnspacing=1, **above
    )
    for text in box.get_texts():
        text.set(**literal_text(*texts))


def set_log_x(ax: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers. Call it once the data is drawn."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 5 * low:  # With under two ticks in view, Matplotlib crowds in linear ones.
        margin = (5 * low / high) ** 0.5
        low, high = ax.set_xlim(low / margin, high * margin)
    steps = (1,) if high > 100 * low else (1, 3) if high > 20 * low else (1, 2, 5)
    ax.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
    ax.xaxis.set_minor_locator(NullLocator())
    set_x_format(ax, Numbers())


def draw_bars(ax: Axes, names: Sequence[Any], values: Any, spans: Any = None) -> None:
    """Draw a named bar for each value, with a line from each low to each high of `spans`."""
    ax.barh(range(len(names)), values, height=0.65, color=BLUE)
    if spans is not None:
        ax.hlines(range(len(names)), *np.reshape(spans, (-1, 2)).T, color="black", linewidth=1)
    ax.locator_params(axis="x", nbins=4)
    label_rows(ax, names)
