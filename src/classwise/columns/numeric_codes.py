"""Whole numbers that are not quantities: category codes, and dates stored as numbers.

The values alone rarely show which they are, so the column's name counts as evidence. Without
such a name, a column is a code only if its frequencies are unlike those of an amount.
"""

import re
from datetime import datetime

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.dates import parse_date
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
    name = name_words(values.name)
    is_named = ID_NAME.fullmatch(name) or _CODE_NAME.fullmatch(name)
    if not is_named and ((column.high or 0) < 10_000 or _AMOUNT_WORDS.search(name)):
        return False
    numbers = whole_numbers(values, 50_000)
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


def holds_serial_dates(column: Column) -> bool:
    """Tell whether a column named as a date holds a spreadsheet's counts of days, or 20240316."""
    is_named = _DATE_NAME.fullmatch(name_words(column.name)) is not None
    return is_named and all(isinstance(parse_date(x), datetime) for x in (column.low, column.high))
