"""How a delimited file separates and quotes its cells, and splitting any text by that rule.

A cell is quoted only if its closing quote stands just before a separator or a line end. Any other
quote is a plain character, so one stray quote never swallows the rows after it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from classwise.errors import InputError
from classwise.io.raw import MAX_CELL_BYTES

# The comma comes late because it also stands inside numbers and sentences.
_SEPARATORS = "\t;|,"
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\n|\r|\Z)")
_LINE_END = re.compile(r"\r\n|\n|\r")
_SAMPLE_ROWS = 100

# The first line of a row, counted from 0; its cells; and where the next row starts in the text.
Row = tuple[int, list[str], int]


@dataclass(frozen=True)
class Dialect:
    """A separator and a quote. A space stands for any run of them; None, for a single column."""

    separator: str | None
    quote: str = '"'

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        mark = self.quote
        stop = re.escape(self.separator or "") + r"\r\n"
        pad = "" if self.separator == " " else " *+"
        doubled = rf"{mark}((?:[^{mark}]++|{mark}{mark})*+){mark}"
        escaped = rf"{mark}((?:[^{mark}\\\r\n]++|\\.)*+){mark}"
        return re.compile(rf" *+(?:{doubled}|{escaped}){pad}(?![^{stop}])|([^{stop}]*+)")

    def split(self, line: str) -> list[str]:
        """Split one line, taking every quote as a plain character."""
        if self.separator is None:
            return [line]
        return line.split() if self.separator == " " else line.split(self.separator)

    def rows(self, text: str, width: int = 0, final: bool = True) -> Iterator[Row]:
        """Yield the rows of `text`. Unless it is `final`, stop where a quote is still open.

        Once a stray quote has been seen, lines that each have `width` cells are separate rows
        even if a quote opens in the first and closes in the last.
        """
        at, number, strays = 0, 0, False
        while at < len(text):
            line = _LINE.match(text, at)
            assert line is not None
            cells, end, height = self.split(line[1]), line.end(), 1
            if self.quote in line[1]:
                quoted, stop, stray = self._quoted_row(text, at)
                if not final and stray >= 0 and self._may_close_later(text, stray):
                    return
                strays = strays or stray >= 0
                parts = _LINE_END.split(text[at:stop])
                apart = strays and len(parts) > 1
                if not (apart and all(len(self.split(part)) == width for part in parts)):
                    line_end = _LINE_END.match(text, stop)
                    cells, end, height = quoted, line_end.end() if line_end else stop, len(parts)
            yield number, cells, end
            at, number = end, number + height

    def _quoted_row(self, text: str, at: int) -> tuple[list[str], int, int]:
        """Return a row's cells, its end, and where a cell opens a quote in vain (or -1)."""
        cells, stray = [], -1
        while True:
            cell = self._cell.match(text, at)
            assert cell is not None
            doubled, escaped, plain = cell.groups()
            if doubled is not None:
                cells.append(doubled.replace(self.quote * 2, self.quote))
            elif escaped is not None:
                cells.append(escaped.replace("\\" + self.quote, self.quote))
            elif plain or self.separator != " ":
                cells.append(plain)
                stray = at if plain.startswith(self.quote) else stray
            at = cell.end() + 1
            if text[at - 1 : at] != self.separator:
                return cells, at - 1, stray

    def _may_close_later(self, text: str, opening: int) -> bool:
        unclosed = re.compile(rf"(?:[^{self.quote}]++|{self.quote * 2})*+\Z")
        return len(text) - opening <= MAX_CELL_BYTES and bool(unclosed.match(text, opening + 1))


def find_dialect(sample: str, separator: str | None) -> Dialect:
    """Return the dialect that splits the sample's lines most evenly.

    >>> find_dialect("size;price\\n1,5;2,25\\n2,5;3,75\\n", None).separator
    ';'
    """
    quote = _find_quote(sample)
    if separator is not None:
        separator = _SPELLED.get(separator.lower(), separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(
                f"--separator {separator!r} must be one character, such as ';' or tab."
            )
        return Dialect(separator, quote)
    fits = {
        mark: fit
        for mark in _SEPARATORS
        if mark in sample and (fit := _fit(Dialect(mark, quote), sample))
    }
    if fits:
        evenest = max(share for share, _ in fits.values())
        close = [mark for mark, (share, _) in fits.items() if share >= evenest - 0.1]
        # The true separator also splits the header, so its even lines start first.
        return Dialect(min(close, key=lambda mark: fits[mark][1]), quote)
    spaced = _fit(Dialect(" ", quote), sample)
    has_numbers = re.search(r"(?m)(?:^| )-?[\d.]+(?: |\r?$)", sample)
    return Dialect(" " if spaced and spaced[0] == 1 and has_numbers else None, quote)


def _find_quote(sample: str) -> str:
    wrapped = len(re.findall(r"(?m)(?:^|[,;\t|])'[^'\r\n]*'(?=[,;\t|\r]|$)", sample))
    return "'" if '"' not in sample and wrapped * 4 > sample.count("'") > 2 else '"'


def _fit(dialect: Dialect, sample: str) -> tuple[float, int] | None:
    """Return the share of rows with the usual width and the first of them, if they are split."""
    rows = islice(dialect.rows(sample), _SAMPLE_ROWS)
    widths = [len(cells) for _, cells, _ in rows if any(cells)]
    split = Counter(width for width in widths if width > 1)
    if not split:
        return None
    usual, count = split.most_common(1)[0]
    first = widths.index(usual)
    # Titles may stand above a table, but under its header nearly every line is split.
    below = widths[first:]
    unsplit = below.count(1)
    if unsplit > 0.2 * len(below) + (first == 0) or (first and count < max(2, 0.6 * len(below))):
        return (count / len(widths), first) if widths[0] > 1 and not unsplit else None
    return count / len(widths), first
