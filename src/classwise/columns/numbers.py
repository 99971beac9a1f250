"""Numbers as people write them: `$54,321`, `1 234,5`, `12%`, `(80)`, `70 kg` and `14:30`.

`parse_number` is the definition. Whole columns first go through Polars for the plain and the
most common formatted forms, and only the distinct cells that remain come here one by one.
"""

import math
import re
import unicodedata
from collections import Counter
from decimal import Decimal

import polars as pl

from classwise.columns.dates import hour_of_day
from classwise.columns.markers import MISSING_OR_PLACEHOLDER, UNREADABLE, Unreadable

CURRENCY_SYMBOLS = "$€£¥₹₩₽₺₪₫₱฿₦"
SYMBOLS = "%:" + CURRENCY_SYMBOLS  # Each says something of a number's unit or scale.
_CURRENCY = (
    rf"(?:[A-Z]{{1,2}}\$|[{CURRENCY_SYMBOLS}]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|Rs\.?|kr\.?|zł)"
)
_DIGITS = r"[.,]?[0-9](?:[0-9.,' ’]*[0-9])?\.?"
_NUMBER = re.compile(
    rf"(?:{_CURRENCY} ?)?(?P<open>\()? ?(?P<sign>[+-])? ?(?:{_CURRENCY} ?)?(?P<inner>-)?"
    rf"(?P<digits>{_DIGITS})(?:[eE](?P<power>[+-]?[0-9]{{1,3}}))? ?(?P<percent>%)?"
    rf"(?:{_CURRENCY})?(?P<close>\))?(?P<after>-)?(?: ?{_CURRENCY})?"
)
_WITH_UNIT = re.compile(
    rf"(?:[<>≤≥]=? ?)?[+-]?{_DIGITS} ?([^\W\d_]{{1,12}}(?:/[^\W_]{{1,6}}|[23])?|°[CF]?)"
)
_CLOCK = re.compile(r"([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]{1,9})?))? ?([ap]m)?")
OTHER_MARK = {".": ",", ",": "."}
_DIGIT_GROUPS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:(?:[{other} '’][0-9]{{3}})+|(?:,[0-9]{{2}})+,[0-9]{{3}}))"
        rf"(?:[{mark}]([0-9]*))?"
    )
    for mark, other in OTHER_MARK.items()
}
_COMMON_FORMAT = {
    mark: rf"^ *-?[$€£]?([0-9]+|[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+)"
    rf"([{mark}][0-9]+)?(%| ?€)? *$"
    for mark, other in OTHER_MARK.items()
}
_PLAIN_LINES = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?\n)++")
_PLAIN_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MAX_LENGTH = 400


def parse_number(cell: object, decimal: str = ".", unit: str = "") -> float | Unreadable | None:
    """Return a cell's number, None if it is missing, or `UNREADABLE`.

    `decimal` decides cells such as `1,234`. A cell that makes sense only with the other mark is
    read with that one.

    >>> [parse_number(cell) for cell in ("$54,321", "12.5%", "(80)", "1.234,5", "n/a")]
    [54321.0, 0.125, -80.0, 1234.5, None]
    """
    if isinstance(cell, bool):
        return UNREADABLE
    if isinstance(cell, int | float | Decimal):
        return _finite(float(cell))
    text = _normalize(str(cell))
    if text.isascii() and text.isdecimal() and len(text) <= _MAX_LENGTH:
        return _finite(float(text))
    if text.lower() in MISSING_OR_PLACEHOLDER:
        return None
    match = _match(text, unit)
    if match is None:
        return _hours(text)
    digits = match["digits"]
    preferred, other = _DIGIT_GROUPS[decimal], _DIGIT_GROUPS[OTHER_MARK[decimal]]
    grouped = preferred.fullmatch(digits) or other.fullmatch(digits)
    signs = [match["sign"] == "-", match["inner"], match["open"], match["after"]]
    n_signs = sum(map(bool, signs))
    if grouped is None or n_signs > 1 or bool(match["open"]) != bool(match["close"]):
        return UNREADABLE
    whole = "".join(filter(str.isdigit, grouped[1]))
    power = int(match["power"] or 0) - (2 if match["percent"] else 0)
    return _finite(float(f"{'-' if n_signs else ''}{whole}.{grouped[2] or 0}e{power}"))


def _hours(text: str) -> float | Unreadable:
    """Return a time of day, or a duration such as 1:30, in hours."""
    clock = _CLOCK.fullmatch(text.lower())
    if clock is None:
        return UNREADABLE
    hours = hour_of_day(int(clock[1]), clock[4])
    return hours + int(clock[2]) / 60 + float(clock[3] or 0) / 3600


def _finite(number: float) -> float | Unreadable | None:
    if math.isnan(number):
        return None
    return number if math.isfinite(number) else UNREADABLE


def _normalize(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    return text.strip()


def _match(text: str, unit: str = "") -> re.Match[str] | None:
    if len(text) > _MAX_LENGTH:
        return None
    if unit and text.lower().endswith(unit):
        text = text[: -len(unit)].rstrip()
    return _NUMBER.fullmatch(text)


def parse_numbers_in_bulk(text: pl.Series, decimal: str, formatted: bool) -> pl.Series:
    """Parse the plain, or else the most common `formatted`, cells as `parse_number` would."""
    cell = pl.first()
    if formatted:
        stripped = cell.str.strip_chars(" €").str.replace_many(
            ["$", "€", "£", OTHER_MARK[decimal], decimal, "%"], ["", "", "", "", ".", "e-2"]
        )
        common = pl.when(cell.str.contains(_COMMON_FORMAT[decimal])).then(stripped)
        return text.to_frame().select(common).to_series().cast(pl.Float64, strict=False)
    if decimal == ",":
        is_simple = ~cell.str.contains(r"\.|,(?:[^0-9]|$)")
        with_point = pl.when(is_simple).then(cell.str.replace(",", ".", literal=True))
        text = text.to_frame().select(with_point).to_series()
    return text.cast(pl.Float64, strict=False)


def are_plain(cells: list[str]) -> bool:
    """Tell, in one pass, whether there are cells and all are as a program writes numbers."""
    return _PLAIN_LINES.fullmatch("\n".join([*cells, ""])) is not None


def possible_marks(cell: str, unit: str = "") -> str:
    """Return the decimal marks with which a cell that has a point or a comma can be read.

    >>> [possible_marks(cell) for cell in ("1,234", "2,5", "1,234.5", "7")]
    ['.,', ',', '.', '']
    """
    if _PLAIN_THOUSANDS.fullmatch(cell):
        return ".,"
    if ("," in cell or "." in cell) and (match := _match(_normalize(cell), unit)):
        marks = "".join(mark for mark in ".," if _DIGIT_GROUPS[mark].fullmatch(match["digits"]))
        # Both readings of an ambiguous cell get compared and shown, so both must be numbers.
        if len(marks) < 2 or all(parse_number(cell, m, unit) is not UNREADABLE for m in marks):
            return marks
    return ""


def common_unit(cells: list[str]) -> str:
    """Return the unit, such as `kg`, that follows the number in most cells, or ''.

    >>> common_unit(["70 kg", "81kg"]), common_unit(["1st", "2nd"])
    ('kg', '')
    """
    if are_plain(cells):
        return ""
    found = (_WITH_UNIT.fullmatch(_normalize(cell[:_MAX_LENGTH])) for cell in cells)
    units = Counter(match[1].lower() for match in found if match)
    return next(iter(units)) if len(units) == 1 and units.total() * 2 > len(cells) else ""
