"""The parts of a page, and turning them into HTML.

Every part holds plain text, which the templates escape. The only markup made outside them is
Matplotlib's SVG, whose text Matplotlib escapes and the browser draws in its own fonts.
"""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_WIDTH, _HEIGHT = 3.6, 2.7  # Inches: a figure fits a phone at its own size.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "classwise", "font.size": 8.5}
_MOST_ROWS = 500
_drawing = threading.Lock()  # Matplotlib's settings are global.


@dataclass(frozen=True)
class Block:
    """A titled figure or table with its one-line reading. `kind` names its macro in blocks.html."""

    kind: str
    title: str
    reading: str
    content: Any
    wide: bool = False


@dataclass(frozen=True)
class Section:
    """A part of the page. It is left out if it has no blocks."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Tile:
    """One headline figure."""

    label: str
    value: str
    interval: str
    baseline: str


@dataclass(frozen=True)
class Answer:
    """What the page opens with."""

    subject: str
    headline: str
    sentences: Sequence[str]
    tiles: Sequence[Tile]
    warnings: Sequence[str]


def figure(title: str, reading: str, draw: Callable[[Any], Any], rows: int | None = None) -> Block:
    """Return a block of what `draw` puts on its axes, tall enough for `rows` lines of text."""
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    from classwise.plots.style import prepare

    height, text = _HEIGHT if rows is None else max(1.4, 0.7 + 0.19 * rows), io.StringIO()
    with _drawing, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        canvas = FigureCanvasSVG(Figure((_WIDTH, height), dpi=72))
        draw(prepare(canvas.figure.add_subplot()))
        canvas.figure.tight_layout(pad=0.5)
        canvas.print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = "<svg" + text.getvalue().partition("<svg")[2]
    # The groups' ids would repeat from one figure to the next.
    return Block("figure", title, reading, Markup(re.sub(r'<g id="[^"]*"', "<g", svg)))


def table(
    title: str, reading: str, headers: Sequence[str], rows: Iterable[Sequence[str]], texts: int = 1
) -> Block:
    """Return a table whose first `texts` columns are words, and whose others are numbers."""
    rows = list(rows)
    content = {"headers": headers, "rows": rows[:_MOST_ROWS], "more": len(rows[_MOST_ROWS:])}
    return Block(
        "table", title, reading, content | {"texts": texts}, wide=len(headers) > 3 or texts > 1
    )


def render(template: str, **values: Any) -> str:
    """Return a template filled in."""
    return _templates().get_template(template).render(values)


def render_page(answer: Answer, sections: Iterable[Section]) -> str:
    """Return the whole page."""
    return render("page.html", answer=answer, sections=[one for one in sections if one.blocks])


@cache
def _templates() -> Environment:
    loader = PackageLoader("classwise.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
