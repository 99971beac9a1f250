"""Printing: results to standard output, everything else to standard error.

Whatever is printed may hold text from the user's files, so none of it is read as markup, and
control characters are shown by their codes instead of reaching the terminal.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# C0 and C1 controls, and the marks that reorder the text around them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A file or pipe has no width to keep to, and a wrapped row is hard to search.
_UNLIMITED_WIDTH = 10_000
# A rule under the header alone. Rich's own fallback also draws every column's border.
_ASCII_RULE = box.Box("    \n" * 2 + " -- \n" + "    \n" * 5, ascii=True)

results = Console()
messages = Console(stderr=True)


def escape_controls(text: str) -> str:
    r"""Return the text with its control characters spelled out.

    >>> print(escape_controls("red\x1b[31m"))
    red\x1b[31m
    """
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text)


def show(line: str = "", style: str = "") -> None:
    """Print a line of the results."""
    results.print(Text(escape_controls(line), style), soft_wrap=True)


def log(line: str, style: str = "") -> None:
    """Print a line to standard error."""
    messages.print(Text(escape_controls(line), style), soft_wrap=True)


def log_notes(notes: Iterable[str]) -> None:
    """Print each note once."""
    for note in dict.fromkeys(notes):
        log(f"Note: {note}", "yellow")


def show_json(document: dict[str, Any]) -> None:
    """Print strict JSON in ASCII, which is right under any console encoding."""
    typer.echo(json.dumps(document, indent=2, allow_nan=False))


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], align: str = "", bold: int | None = None
) -> None:
    """Print a blank line and a table. `align` has a '>' for each right-aligned column."""
    rule = _ASCII_RULE if results.options.ascii_only else box.SIMPLE_HEAD
    table = Table(box=rule, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, side in zip(headers, align.ljust(len(headers)), strict=False):
        justify: Any = "right" if side == ">" else "left"
        table.add_column(Text(_encodable(header)), justify=justify, overflow="fold")
    for number, row in enumerate(rows):
        style = "bold" if number == bold else ""
        table.add_row(*(Text(_encodable(cell)) for cell in row), style=style)
    show()
    if results.is_terminal:
        results.print(table)
        return
    for line in Console(width=_UNLIMITED_WIDTH).render_lines(table, pad=False):
        show("".join(piece.text for piece in line).rstrip())


def _encodable(text: str) -> str:
    """Spell out now what the console cannot encode, so that columns are measured as printed."""
    return (
        escape_controls(text).encode(results.encoding, "backslashreplace").decode(results.encoding)
    )
