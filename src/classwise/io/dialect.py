"""Detecting a delimited file's separator and quote, and splitting text by them.

A cell is quoted only if its closing quote comes just before a separator or a line end. Any other
quote is a plain character, whereas the standard `csv` module lets one stray quote merge the rows
after it. `csv.Sniffer` is not used because it fails on title lines and ragged rows, and can take a
decimal comma for the separator.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from classwise.errors import InputError
from classwise.io.limits import MAX_CELL_BYTES

# The comma comes late because it also occurs inside numbers and sentences.
_SEPARATORS = "\t;|,"
_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\n|\r|\Z)")
_LINE_END = re.compile(r"\r\n|\n|\r")
_QUOTED_NAMES = re.compile(r'"[^"\r\n]*+"(?: "[^"\r\n]*+")++ *+[\r\n]')
_SAMPLE_ROWS = 100

# The first line of a row, counted from 0; its cells; and where the next row starts in the text.
Row = tuple[int, list[str], int]


@dataclass(frozen=True)
class Dialect:
    """A separator and a quote. A space stands for any run of them; None, for a single column."""

    separator: str | None
    quote: str = '"'

    @cached_property
    def _cell_pattern(self) -> re.Pattern[str]:
        """Match a cell: quoted with doubled quotes, quoted with backslash escapes, or plain."""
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
        position, number, seen_stray = 0, 0, False
        while position < len(text):
            line = _LINE.match(text, position)
            assert line is not None
            cells, end, n_lines = self.split(line[1]), line.end(), 1
            if self.quote in line[1]:
                quoted, stop, stray = self._quoted_row(text, position)
                if not final and stray >= 0 and self._may_close_later(text, stray):
                    return
                seen_stray = seen_stray or stray >= 0
                parts = _LINE_END.split(text[position:stop])
                may_be_separate = seen_stray and len(parts) > 1
                if not (may_be_separate and all(len(self.split(part)) == width for part in parts)):
                    line_end = _LINE_END.match(text, stop)
                    cells, end, n_lines = quoted, line_end.end() if line_end else stop, len(parts)
            yield number, cells, end
            position, number = end, number + n_lines

    def _quoted_row(self, text: str, position: int) -> tuple[list[str], int, int]:
        """Return a row's cells, its end, and the position of an unclosed quote (or -1)."""
        cells, stray = [], -1
        while True:
            cell = self._cell_pattern.match(text, position)
            assert cell is not None
            doubled, escaped, plain = cell.groups()
            if doubled is not None:
                cells.append(doubled.replace(self.quote * 2, self.quote))
            elif escaped is not None:
                cells.append(escaped.replace("\\" + self.quote, self.quote))
            elif plain or self.separator != " ":
                cells.append(plain)
                stray = position if plain.startswith(self.quote) else stray
            position = cell.end() + 1
            if text[position - 1 : position] != self.separator:
                return cells, position - 1, stray

    def _may_close_later(self, text: str, opening: int) -> bool:
        unclosed = re.compile(rf"(?:[^{self.quote}]++|{self.quote * 2})*+\Z")
        return len(text) - opening <= MAX_CELL_BYTES and bool(unclosed.match(text, opening + 1))


def find_dialect(sample: str, separator: str | None) -> Dialect:
    """Return the dialect that gives the sample's lines the most consistent width.

    >>> find_dialect("size;price\\n1,5;2,25\\n2,5;3,75\\n", None).separator
    ';'
    """
    quote = _find_quote(sample)
    if separator is not None:
        separator = _BY_NAME.get(separator.lower(), separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(
                f"--separator {separator!r} must be one character, such as ';' or tab."
            )
        return Dialect(separator, quote)
    if from_r(sample):
        return Dialect(" ", quote)
    scores = {
        mark: score
        for mark in _SEPARATORS
        if mark in sample and (score := _consistency(Dialect(mark, quote), sample))
    }
    if scores:
        best = max(share for share, _ in scores.values())
        close = [mark for mark, (share, _) in scores.items() if share >= best - 0.1]
        # The true separator also splits the header, so its consistent lines start first.
        return Dialect(min(close, key=lambda mark: scores[mark][1]), quote)
    rows = islice(Dialect(" ", quote).rows(sample), _SAMPLE_ROWS)
    header, *widths = [len(cells) for _, cells, _ in rows if any(cells)] or [0]
    # R writes no name over its row names.
    is_regular = header > 1 and (set(widths) <= {header} or set(widths) == {header + 1})
    has_numbers = re.search(r"(?m)(?:^| )-?[\d.]+(?: |\r?$)", sample)
    return Dialect(" " if is_regular and has_numbers else None, quote)


def from_r(sample: str) -> bool:
    """Tell whether the first line is quoted names between spaces, as R's `write.table` has it."""
    return _QUOTED_NAMES.match(sample) is not None


def _find_quote(sample: str) -> str:
    n_single_quoted = len(re.findall(r"(?m)(?:^|[,;\t|])'[^'\r\n]*'(?=[,;\t|\r]|$)", sample))
    return "'" if '"' not in sample and n_single_quoted * 4 > sample.count("'") > 2 else '"'


def _consistency(dialect: Dialect, sample: str) -> tuple[float, int] | None:
    """Return the share of rows with the usual width and the first of them, if they are split."""
    rows = islice(dialect.rows(sample), _SAMPLE_ROWS)
    widths = [len(cells) for _, cells, _ in rows if any(cells)]
    split = Counter(width for width in widths if width > 1)
    if not split:
        return None
    usual_width, count = split.most_common(1)[0]
    first = widths.index(usual_width)
    # Titles may come above a table, but under its header nearly every line is split.
    below = widths[first:]
    unsplit = below.count(1)
    allowed_unsplit = 0.2 * len(below) + (1 if first == 0 else 0)
    if unsplit > allowed_unsplit or (first > 0 and count < max(2, 0.6 * len(below))):
        return (count / len(widths), first) if widths[0] > 1 and not unsplit else None
    return count / len(widths), first
