"""Numbers as people read them, the same in messages, tables, figures and pages."""

from collections.abc import Iterable
from math import ceil, floor, isfinite, isnan, log10

ROUGH, PRECISE = 4, 6  # Significant digits: to describe the data, and to state a rule.
_MAX_DIGITS = 17
_SMALLEST_PLAIN, _LARGEST_PLAIN = 1e-8, 1e15  # Beyond these, a number has an exponent.


def format_number(value: float, digits: int = ROUGH) -> str:
    """Return a quantity to `digits` significant digits, but never rounded beyond a whole number.

    >>> [format_number(value) for value in (0.809623754, 330.0, 1234567.8, 0.0000331, 2024.0)]
    ['0.8096', '330', '1,234,568', '0.0000331', '2024']
    """
    if not _SMALLEST_PLAIN <= abs(value) < _LARGEST_PLAIN:
        return f"{value:z.{digits}g}"
    is_year = 1900 <= value <= 2100 and value % 1 == 0
    decimals = max(0, _decimals(value, digits))
    text = f"{value:{'' if is_year else ','}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def distinct_digits(values: Iterable[float], digits: int = ROUGH) -> int:
    """Return the fewest significant digits, from `digits` up, that tell these numbers apart.

    >>> distinct_digits([0.25, 0.5]), distinct_digits([47.6062, 47.6071])
    (4, 5)
    """
    distinct = set(values)
    enough = (
        n
        for n in range(digits, _MAX_DIGITS)
        if len({format_number(value, n) for value in distinct}) == len(distinct)
    )
    return next(enough, _MAX_DIGITS)


def format_score(value: float, decimals: int = 3) -> str:
    """Return a metric to `decimals` places, which a large cost needs fewer of and a tiny one more.

    >>> [format_score(value) for value in (0.5, 12.3456, 330.0, 12345.6, 0.00042, 0.0)]
    ['0.500', '12.35', '330', '12,346', '0.00042', '0.000']
    """
    if isnan(value):
        return "undefined"
    if isfinite(value) and abs(value) >= 10:
        return format_number(value, decimals + 1)
    if 1e-6 <= abs(value) < 10.0**-decimals:
        decimals = _decimals(value, 2)
    return f"{value:z.{decimals}f}"


def format_probability(value: float, digits: int = 3) -> str:
    """Return a probability with `digits` significant digits of its distance from 0 or 1.

    >>> [format_probability(value) for value in (0.5, 0.003312, 0.999612, 1.0)]
    ['0.5', '0.00331', '0.999612', '1']
    """
    if 0.9 < value < 1:
        digits = _decimals(1 - value, digits)
    return format_number(value, digits)


def percent(share: float) -> str:
    """Return a share with enough digits that almost all never reads as all.

    >>> [percent(share) for share in (0.8123, 0.9996, 1.0, 0.004, 0.0033, 0.02)]
    ['81%', '99.96%', '100%', '0.4%', '0.33%', '2%']
    """
    if isnan(share):
        return "undefined"
    edge = min(share, 1 - share)
    decimals = 0
    if 0 < edge < 0.045:
        decimals = min(max(_decimals(100 * edge, 2 if share < 0.5 else 1), 1), 4)
    return f"{round(100 * share, decimals):z.10g}%"


def format_size(n_bytes: float) -> str:
    """Return bytes as an option takes them, rounded up to three digits.

    >>> format_size(10_000_000), format_size(4_321), format_size(999_001), format_size(12)
    ('10MB', '4.33kB', '1MB', '12B')
    """
    step = 10 ** max(0, len(str(int(n_bytes))) - 3)
    rounded = ceil(n_bytes / step) * step
    power = min((len(str(rounded)) - 1) // 3, 3)
    return f"{rounded / 1000**power:g}{('', 'k', 'M', 'G')[power]}B"


def _decimals(value: float, digits: int) -> int:
    """Return the decimal places that give a number this many significant digits."""
    return digits - 1 - floor(log10(abs(value)))
