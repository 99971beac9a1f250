"""Tick labels that are short, differ from each other, and never overlap."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, ScalarFormatter

from classwise.numerals import distinct_digits, format_number

CHARACTER_WIDTH = 0.64  # That of a digit in the widest common fonts, in font sizes.
_MULTIPLES = ((1e12, 1e12, "T"), (1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e4, 1e3, "k"))


class Numbers(Formatter):
    """Writes the ticks of an axis with `show`, which takes a number and its significant digits.

    >>> Numbers().format_ticks([0, 50_000, 2_500_000]), Numbers().format_ticks([47.6, 47.6005])
    (['0', '50k', '2.5M'], ['47.6', '47.6005'])
    """

    def __init__(self, show: Callable[[float, int], str] = format_number) -> None:
        self.show = show

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Any) -> list[str]:
        # A tick at 0 can be off by a rounding error of the others.
        noise = 1e-15 * max(map(abs, values), default=0)
        values = [float(value) if abs(value) > noise else 0.0 for value in values]
        digits = distinct_digits(values) + 1
        return [_abbreviate(self.show(value, digits), value) for value in values]


def _abbreviate(text: str, value: float) -> str:
    """Replace a large number within a text by thousands, millions and so on, if that is shorter."""
    for least, unit, suffix in _MULTIPLES:
        if abs(value) >= least:
            whole, short = f"{abs(value):,.0f}", f"{abs(value) / unit:.15g}{suffix}"
            return text.replace(whole, short) if len(short) < len(whole) else text
    return text


class _Spaced(Formatter):
    """Another formatter's labels of an x axis, without those that would touch the next."""

    def __init__(self, ax: Axes, inner: Formatter) -> None:
        self.ax, self.inner = ax, inner

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.inner(x, pos)

    def get_offset(self) -> str:
        return self.inner.get_offset()

    def format_ticks(self, values: Any) -> list[str]:
        texts = list(self.inner.format_ticks(values))
        points = np.column_stack([values, np.zeros(len(texts))])
        places = self.ax.get_xaxis_transform().transform(points)[:, 0] * 72 / self.ax.figure.dpi
        stride = next(n for n in range(1, len(texts) + 2) if _fit(texts[::-n], places[::-n]))
        return [text if (len(texts) - 1 - i) % stride == 0 else "" for i, text in enumerate(texts)]


def _fit(texts: Sequence[str], places: np.ndarray) -> bool:
    widths = CHARACTER_WIDTH * rcParams["font.size"] * (np.array(list(map(len, texts))) + 0.5)
    return bool((np.abs(np.diff(places)) >= (widths[1:] + widths[:-1]) / 2).all())


def set_x_format(ax: Axes, formatter: Formatter) -> None:
    """Label the x axis with a formatter, at every tick or else as many as there is room for."""
    ax.xaxis.set_major_formatter(_Spaced(ax, formatter))


def space_ticks(ax: Axes) -> None:
    """Give plain numbers to each axis that still has Matplotlib's offsets and powers of ten."""
    if type(ax.xaxis.get_major_formatter()) is ScalarFormatter:
        set_x_format(ax, Numbers())
    if type(ax.yaxis.get_major_formatter()) is ScalarFormatter:
        ax.yaxis.set_major_formatter(Numbers())
