"""Lengths of time as they are written: `2 years`, `1h 30m`, `0 days 03:54:56`, `PT3H`.

A year is 365.25 days, and a month is a twelfth of it.
"""

import re

from classwise.columns.numbers import parse_number

_DAY = 86_400.0
_SPELLINGS = {
    "millisecond ms msec": 0.001,
    "second sec s": 1.0,
    "minute min": 60.0,
    "hour hr h": 3_600.0,
    "day d": _DAY,
    "week wk w": 7 * _DAY,
    "month mon mth mo": 365.25 / 12 * _DAY,
    "year yr y": 365.25 * _DAY,
}
SECONDS_IN = {
    spelling: seconds
    for words, seconds in _SPELLINGS.items()
    for word in words.split()
    for spelling in ((word, word + "s") if len(word) > 1 and word != "ms" else (word,))
}
_AMOUNT = r"[0-9]++(?:[.,][0-9]++)*+"
_TERM = re.compile(rf"({_AMOUNT}) ?([a-z]+)")
_WRITTEN = re.compile(
    rf"(?P<minus>-)?(?P<terms>(?:{_AMOUNT} ?[a-z]++\.?,? ?(?:and )?)*+)"
    r"(?:\+?(?P<h>[0-9]{1,6}):(?P<m>[0-5][0-9])(?::(?P<s>[0-5][0-9](?:\.[0-9]{1,9})?))?)?"
)
_ISO_8601 = re.compile(rf"(-?)p((?:{_AMOUNT}[ymwd])*+)(?:t((?:{_AMOUNT}[hms])++))?")


def parse_duration(text: str, decimal: str = ".") -> float | None:
    """Return the seconds in a normalized text, or None if it is no duration.

    >>> [parse_duration(text) for text in ("1h 30m", "1 day, 0:00:05", "pt2m", "5 m")]
    [5400.0, 86405.0, 120.0, None]
    """
    if iso := _ISO_8601.fullmatch(text):
        text = iso[1] + iso[2].replace("m", "mo") + (iso[3] or "").replace("m", "min")
    match = _WRITTEN.fullmatch(text)
    if match is None or not (match["terms"] or match["h"]):
        return None
    terms = _TERM.findall(match["terms"])
    units = {unit for _, unit in terms}
    seconds = 0.0
    for amount, unit in terms:
        if unit == "m" and len(units) > 1:  # Alone, it could be metres or millions.
            unit = "mo" if units & {"y", "yr", "yrs"} else "min"
        number = parse_number(amount, decimal)
        if unit not in SECONDS_IN or not isinstance(number, float):
            return None
        seconds += number * SECONDS_IN[unit]
    clock = int(match["h"] or 0) * 3_600 + int(match["m"] or 0) * 60 + float(match["s"] or 0)
    if match["minus"]:
        # Python and pandas write minus three hours as "-1 day, 21:00:00".
        return clock - seconds if terms else -clock
    return seconds + clock


def unit_for(texts: list[str]) -> str:
    """Return the unit in which to count some durations: the one that all name, or days or seconds.

    >>> unit_for(["1 year", "2 yrs"]), unit_for(["1 year", "3 weeks"]), unit_for(["1 day 2:00"])
    ('years', 'days', 'seconds')
    """
    words = {word for text in texts for word in re.findall("[a-z]+", text)}
    sizes = {SECONDS_IN[word] for word in words & SECONDS_IN.keys()}
    if not sizes or words & {"m", "p", "pt"} or any(":" in text for text in texts):
        return "seconds"
    if len(sizes) > 1:
        return "days" if min(sizes) >= _DAY else "seconds"
    return next(names.split()[0] + "s" for names, size in _SPELLINGS.items() if size in sizes)
