"""The parts of a page, and turning them into HTML.

Every part holds plain text, which the templates escape. The only markup made outside them is
Matplotlib's SVG, whose text Matplotlib escapes and the browser draws in its own fonts.
"""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from classwise.numerals import percent

_WIDTH, _HEIGHT = 3.6, 2.7  # Inches: a figure fits a phone at its own size.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "classwise", "font.size": 8.5}
MAX_TABLE_ROWS = 500
_drawing = threading.Lock()  # Matplotlib's settings are global.
_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters["percent"] = percent


@dataclass(frozen=True)
class Card:
    """A titled figure or table with its one-line caption. `kind` names its macro in blocks.html."""

    kind: str
    title: str
    caption: str
    content: Any
    wide: bool = False


@dataclass(frozen=True)
class Overview:
    """What the page opens with."""

    subject: str
    headline: str
    sentences: Sequence[str]
    tiles: Sequence[tuple[str, ...]]  # A metric's label, value, interval and baseline.
    warnings: Sequence[str]
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Columns, by reason.


def figure(title: str, caption: str, draw: Callable[..., Any], rows: int | None = None) -> Card:
    """Return a card of what `draw` puts on its `ax`, tall enough for `rows` lines of text."""
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    from classwise.plots.style import PAGE_COLOURS, prepare
    from classwise.plots.ticks import space_ticks

    height = _HEIGHT if rows is None else max(1.4, 0.7 + 0.19 * rows)
    text = io.StringIO()
    with _drawing, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        canvas = FigureCanvasSVG(Figure((_WIDTH, height), dpi=72))
        draw(ax=prepare(canvas.figure.add_subplot()))
        for ax in canvas.figure.axes:
            space_ticks(ax)
        canvas.figure.tight_layout(pad=0.5)
        canvas.print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = "<svg" + text.getvalue().partition("<svg")[2]
    # The groups' ids would repeat from one figure to the next.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)

    def with_variables(tag: re.Match[str]) -> str:
        markup = tag[0]
        for colour, name in PAGE_COLOURS.items():
            markup = markup.replace(f": {colour}", f": var(--{name})")
        return markup

    return Card("figure", title, caption, Markup(re.sub("<[^<>]*: #[^<>]*>", with_variables, svg)))


def table(
    title: str, caption: str, headers: Sequence[str], rows: Iterable[Sequence[str]], texts: int = 1
) -> Card:
    """Return a table whose first `texts` columns are words, and whose others are numbers."""
    rows = list(rows)
    content = {
        "headers": headers,
        "rows": rows[:MAX_TABLE_ROWS],
        "more": len(rows[MAX_TABLE_ROWS:]),
    }
    is_wide = len(headers) > 3 or texts > 1
    return Card("table", title, caption, content | {"texts": texts}, is_wide)


def render(template: str, **values: Any) -> str:
    """Return a template filled in."""
    return _templates.get_template(template).render(values)


def render_page(
    overview: Overview,
    sections: Mapping[str, Iterable[Card]],
    sources: Mapping[str, str] | None = None,
) -> str:
    """Return the whole page. `sections` are keyed by title, and an empty one is left out.

    `sources` says under a title which rows that section's figures come from.
    """
    listed = {title: list(cards) for title, cards in sections.items()}
    filled = {title: cards for title, cards in listed.items() if cards}
    return render("page.html", overview=overview, sections=filled, sources=sources or {})
