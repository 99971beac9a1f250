"""Finding special codes: numbers such as -9 or 99999999 that stand for a case, not for a quantity.

These are the sentinel values of surveys and credit bureaus, also called disguised missing values
(Pearson, 2006). A code is taken only if it has a form that codebooks use, and also lies apart from
all of the column's other values. So zeros, real negatives and top-coded amounts stay quantities.
The labels are not used.
"""

import re
from itertools import takewhile

import numpy as np

_NINES = re.compile(r"9+[5-9]|9{2,}\.9+")
_REPEATED_DIGIT = re.compile(r"([678])\1+")
_SMALL_CODES = (-9.0, -8.0, -7.0, -6.0, -5.0)
_MIN_ROWS = 3
_FEW_VALUES = 10
_FAR = 10  # A code this many times the other values is one, whatever their distribution.
_TAIL_DEVIATIONS = 5  # Of the logarithms.


def may_have_codes(low: float, high: float) -> bool:
    """Tell, from a column's range alone, whether `find_codes` can find any."""
    return low == -1 or low in _SMALL_CODES or _is_long_code(min(low, 0)) or _is_long_code(high)


def find_codes(numbers: np.ndarray) -> list[float]:
    """Return the special codes among a column's numbers, in ascending order. NaN is ignored.

    >>> find_codes(np.array([-9, -9, -9, -7, *range(20)])), find_codes(np.arange(-9, 20).repeat(3))
    ([-9.0, -7.0], [])
    """
    values, counts = np.unique(numbers[~np.isnan(numbers)].astype(float), return_counts=True)
    # Codes at one end must not count among the quantities that the other end is compared with.
    start = max(0, min(_n_leading_codes(values), int(np.count_nonzero(values < -1))))
    stop = len(values) - _n_far_codes(values[start:], counts[start:])
    start = _n_negative_codes(values[:stop], counts[:stop]) or _n_far_codes(
        -values[:stop][::-1], counts[:stop][::-1]
    )
    if _is_minus_one_a_code(values[start:stop], counts[start:stop], has_others=start > 0):
        start += 1
    return [*values[:start].tolist(), *values[stop:].tolist()]


def _is_long_code(number: float) -> bool:
    """Tell whether a number is written as 99, 998, 999.9 or 777 is, with either sign."""
    if abs(number) < 66:  # The least of them.
        return False
    digits = f"{abs(number):.7g}" if number % 1 else f"{abs(number):.0f}"
    return bool(_NINES.fullmatch(digits) or _REPEATED_DIGIT.fullmatch(digits))


def _n_leading_codes(values: np.ndarray) -> int:
    """Count the lowest values that have the form of a negative code."""
    return sum(1 for _ in takewhile(lambda x: x in _SMALL_CODES or _is_long_code(x), values[:20]))


def _is_scale(values: np.ndarray) -> bool:
    """Tell whether there are many values, or else a few that run like 0, 1, 2, 4."""
    is_dense = not (values % 1).any() and np.ptp(values) < 2 * len(values)
    return len(values) >= _FEW_VALUES or bool(is_dense)


def _n_negative_codes(values: np.ndarray, counts: np.ndarray) -> int:
    """Count the negative codes of a column whose quantities are never negative."""
    n = int(np.count_nonzero(values < -1))
    rest = values[n:]
    if not 0 < n <= _n_leading_codes(values) or len(rest) < 2 or counts[:n].max() < _MIN_ROWS:
        return 0
    # Among a few values, -8 may be a time zone. Codebooks count down from -9.
    is_usual = values[0] <= (-7 if len(rest) >= _FEW_VALUES else -9)
    has_fractions = ((rest > -1) & (rest < 0)).any()
    return n if is_usual and _is_scale(rest) and not has_fractions else 0


def _n_far_codes(values: np.ndarray, counts: np.ndarray) -> int:
    """Count the greatest values that are codes far beyond the others."""
    n_candidates = sum(1 for _ in takewhile(lambda x: x > 0 and _is_long_code(x), values[:-20:-1]))
    for n in range(min(n_candidates, len(values) - 2), 0, -1):
        if _lie_apart(values[-n:], counts[-n:], values[:-n], counts[:-n]):
            return n
    return 0


def _lie_apart(
    codes: np.ndarray, code_counts: np.ndarray, rest: np.ndarray, rest_counts: np.ndarray
) -> bool:
    ratio = codes[0] / max(rest[-1], -rest[0] if rest[-1] <= 0 else 0)
    if code_counts.max() < _MIN_ROWS and (ratio < _FAR or codes[0] < 9_999):
        return False
    sizes = np.abs(rest)
    if np.mean((sizes > 9) & ((sizes % 10 == 9) | np.isclose(sizes % 1, 0.99, atol=1e-3))) >= 0.5:
        return False  # A price list: 19, 49, 99 or 9.99.
    if ratio >= _FAR:
        return True
    if codes[0] < 1000:
        return ratio >= (3 if len(codes) == 1 else 2) and _is_scale(rest)
    # An amount's tail is long, so it can be top-coded at a few times the next value.
    logs = np.log(np.repeat(rest[rest > 0], rest_counts[rest > 0]))
    is_beyond_tail = len(logs) and np.log(codes[0]) > logs.mean() + _TAIL_DEVIATIONS * logs.std()
    return bool(ratio >= 3 and len(rest) >= _FEW_VALUES and is_beyond_tail)


def _is_minus_one_a_code(values: np.ndarray, counts: np.ndarray, has_others: bool) -> bool:
    """Tell whether -1 is the only negative value, and is apart from or far commoner than the next.

    On a short scale, such as -1, 0, 1, it is a step like the others.
    """
    if len(values) <= _FEW_VALUES or values[0] != -1 or values[1] < 0:
        return False
    is_apart = values[1] + 1 > 3 * max(1, np.median(np.diff(values[1:_FEW_VALUES])))
    is_spike = counts[0] >= 5 * counts[1:4].max()
    return has_others or (counts[0] >= _MIN_ROWS and bool(is_apart or is_spike))


def show_code(code: float) -> str:
    """Return a code as it is typed, which reads back as the same number.

    >>> show_code(99999999.0), show_code(-999.9)
    ('99999999', '-999.9')
    """
    return np.format_float_positional(code, trim="-")


def name_code(code: float) -> str:
    """Return a code in words, so that no reader takes it for a quantity."""
    return f"special code {show_code(code)}"
