"""Whole numbers that are not quantities: category codes, and dates stored as numbers.

The values alone rarely show which they are, so the column's name counts as evidence. Without
such a name, a column is a code only if its frequencies are unlike those of an amount.
"""

import re
from datetime import date, datetime

import numpy as np
import polars as pl

from classwise.columns.column import MAX_EXACT, Column, plain_cells
from classwise.columns.dates import SHEET_EPOCH, parse_date
from classwise.columns.subsample import systematic_sample

PEOPLE = "client|customer|cust|user|patient|subject|person|member|individual|employee|student"
RECORDS = "account|acct|applicant|application|passenger|loan|order|case|record|row|sample|policy"
OWNER = rf"(?:{PEOPLE}|{RECORDS}|transaction|invoice|serial|phone|encounter)"
ID_NAME = re.compile(rf"(?:.* )?(?:id|uid|uuid|guid|identifier|{OWNER}id)|id .*")
_CODE_NAME = re.compile(r"(?:.* )?(?:code|zip|zipcode|postcode|sku)")
_AMOUNT_WORDS = re.compile(
    "income|amount|amt|price|salary|balance|value|cost|total|limit|revenue|sales|fee|charge|pay"
    "|count|population|size|area|weight|distance|mile|time|date|score|gain|loss|bytes|duration"
)
_DATE_NAME = re.compile(r"(?:.* )?(?:birth)?date|date .*|dob")
_PADDED_OR_LONG = r"^\s*(?:0[0-9]+|[0-9]{17,})\s*$"
_DIGITS = re.compile(r"\s*([0-9]{2,})(\.[0-9]+)?\s*")
_FIRST_RECENT_DAY = (datetime(1980, 1, 1) - SHEET_EPOCH).days


def name_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def whole_numbers(values: pl.Series, size: int) -> np.ndarray | None:
    """Return about `size` filled cells if they are whole and not negative."""
    if any(value and value % 1 for value in values.head(20).to_list()):
        return None
    numbers = systematic_sample(values, size).to_numpy()
    is_whole = len(numbers) and numbers.min() >= 0 and (numbers == np.floor(numbers)).all()
    return numbers if is_whole else None


def is_shared_code(column: Column, values: pl.Series) -> bool:
    """Tell whether numbers are labels that rows share, such as a shop's or a manager's."""
    low, high = column.low or 0, column.high or 0
    if high < 10_000 and (low < 0 or high % 1):  # Whatever its name.
        return False
    name = name_words(column.name)
    is_named = ID_NAME.fullmatch(name) or _CODE_NAME.fullmatch(name)
    if not is_named and (high < 10_000 or _AMOUNT_WORDS.search(name)):
        return False
    numbers = whole_numbers(values, len(values) if is_named else 50_000)
    if numbers is None:
        return False
    distinct, counts = np.unique(numbers, return_counts=True)
    if is_named:
        return 2 < len(distinct) <= len(numbers) / 2
    if not 10 <= len(distinct) <= len(numbers) / 2 or np.median(numbers) < 10_000:
        return False
    # Amounts repeat at round values, or as often as their neighbours. Codes do neither.
    is_round = counts[np.isin(distinct % 10, (0, 5, 9))].sum() > 0.8 * len(numbers)
    equal_pairs = counts @ (counts - 1.0)
    adjacent_pairs = (counts[1:] * counts[:-1])[np.diff(distinct) == 1].sum()
    is_skewed = np.sort(counts)[-5] >= max(10, 4 * np.median(counts))
    return bool(is_skewed and not is_round and equal_pairs > 2 * adjacent_pairs)


def is_padded_code(cells: pl.Series, sample: list[str]) -> bool:
    """Tell whether digits in text are labels, by their zeros in front: `01234`, `003.10`."""
    # Two digits with a zero are usually an hour or a month, which have an order.
    if max(map(len, sample), default=0) <= 2:
        return False
    is_whole = sum(cell.strip().isdecimal() for cell in sample) > 0.7 * len(sample)
    if is_whole and systematic_sample(cells, 5000).str.contains(_PADDED_OR_LONG).any():
        return True
    # Where all have one width, a single padded cell in any row is no typo.
    found = [match for match in map(_DIGITS.fullmatch, sample) if match]
    widths = {len(match[1]) for match in found}
    if len(widths) != 1 or len(found) <= 0.7 * len(sample):
        return False
    width = widths.pop()
    padded, shorter = rf"^0[0-9]{{{width - 1}}}(?:\.[0-9]+)?$", rf"^[0-9]{{1,{width - 1}}}(?:\.|$)"
    if any(map(re.compile(shorter).match, sample)):
        return False
    if not (from_zero := cells.str.starts_with("0")).any():
        return False
    if not cells.filter(from_zero).str.contains(padded).any() or cells.str.contains(shorter).any():
        return False
    decimals = {len(match[2] or ".") - 1 for match in found}
    if is_whole or len(decimals) > 1:
        return True
    # An instrument pads its readings too, but to one number of decimals, and they lie close.
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().unique().to_numpy()
    is_sparse = len(numbers) < 0.02 * np.ptp(numbers) * 10 ** decimals.pop()
    return bool(is_sparse and 2 * len(numbers) <= cells.count())


def is_long_code(column: Column, table: pl.DataFrame, values: pl.Series) -> bool:
    """Tell whether whole numbers too long for a float are labels: they repeat, or would merge."""
    if max(-(column.low or 0), column.high or 0) < MAX_EXACT or table[column.name].dtype.is_float():
        return False
    cells = plain_cells(table[column.name])
    if cells.cast(pl.Int128, strict=False).count() < values.count():
        return False
    n_distinct = cells.n_unique()
    return 2 * n_distinct <= cells.count() or values.n_unique() < 0.99 * n_distinct


def may_be_serial_dates(column: Column, values: pl.Series) -> bool:
    """Tell whether numbers, whatever their name, all fit a spreadsheet's counts of recent days."""
    if (column.low or 0) < _FIRST_RECENT_DAY:
        return False
    if (column.high or 0) > (datetime(date.today().year + 10, 1, 1) - SHEET_EPOCH).days:
        return False
    is_amount = column.symbols or column.unit or (values % 10 == 0).mean() > 0.5  # type: ignore[operator]
    return not is_amount and values.n_unique() >= 10


def holds_serial_dates(column: Column) -> bool:
    """Tell whether a column named as a date holds a spreadsheet's counts of days, or 20240316."""
    if (column.low or 0) < 1_000:
        return False
    is_named = _DATE_NAME.fullmatch(name_words(column.name)) is not None
    return is_named and all(isinstance(parse_date(x), datetime) for x in (column.low, column.high))
