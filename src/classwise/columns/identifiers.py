"""Telling a row's own ID from a code that many rows share, and both from a quantity.

Whole numbers alone rarely say which they are: incomes are as unique as account numbers. So the
column's name counts, and without it a column is an ID or a code only on strong evidence.
"""

import re
from datetime import datetime

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.dates import parse_date
from classwise.columns.words import spread_sample
from classwise.io.names import is_made_up

_PEOPLE = "client|customer|cust|user|patient|subject|person|member|individual|employee|student"
_RECORDS = "account|acct|applicant|application|passenger|loan|order|case|record|row|sample|policy"
_OWNER = rf"(?:{_PEOPLE}|{_RECORDS}|transaction|invoice|serial|phone|encounter)"
_ID_NAME = re.compile(rf"(?:.* )?(?:id|uid|uuid|guid|identifier|{_OWNER}id)|id .*")
_SERIAL_NAME = re.compile(
    rf"{_OWNER} ?(?:number|num|nbr|no|nr|key|ref|code)?|(?:row )?(?:index|idx)|no|nr|#|key|ssn"
    r"|(?:s|sl|sr) ?no|reference|e ?mail(?: address)?"
)
_PERSON_NAME = re.compile(rf"id|(?:.* )?(?:{_PEOPLE}) ?(?:id|number|num|nbr|no|nr|key)")
_CODE_NAME = re.compile(r"(?:.* )?(?:code|zip|zipcode|postcode|sku)")
_AMOUNT_WORDS = re.compile(
    "income|amount|amt|price|salary|balance|value|cost|total|limit|revenue|sales|fee|charge|pay"
    "|count|population|size|area|weight|distance|mile|time|date|score|gain|loss|bytes|duration"
)
_DATE_NAME = re.compile(r"(?:.* )?(?:birth)?date|date .*|dob")
_MIN_ROWS = 20


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def _whole_numbers(values: pl.Series, size: int) -> np.ndarray | None:
    """Return about `size` filled cells if they are whole and not negative."""
    if any(value and value % 1 for value in values.head(20).to_list()):
        return None
    numbers = spread_sample(values, size).to_numpy()
    is_whole = len(numbers) and numbers.min() >= 0 and (numbers == np.floor(numbers)).all()
    return numbers if is_whole else None


def is_shared_code(column: Column, values: pl.Series) -> bool:
    """Tell whether numbers are labels that rows share, such as a shop's or a manager's."""
    name = _words(values.name)
    is_named = _ID_NAME.fullmatch(name) or _CODE_NAME.fullmatch(name)
    if not is_named and ((column.high or 0) < 10_000 or _AMOUNT_WORDS.search(name)):
        return False
    numbers = _whole_numbers(values, 50_000)
    if numbers is None:
        return False
    distinct, counts = np.unique(numbers, return_counts=True)
    if is_named:
        return 2 < len(distinct) <= len(numbers) / 2
    if not 10 <= len(distinct) <= len(numbers) / 2 or np.median(numbers) < 10_000:
        return False
    # Amounts repeat at round values, or as often as their neighbours. Codes do neither.
    is_round = counts[np.isin(distinct % 10, (0, 5, 9))].sum() > 0.8 * len(numbers)
    same = counts @ (counts - 1.0)
    adjacent = (counts[1:] * counts[:-1])[np.diff(distinct) == 1].sum()
    is_uneven = np.sort(counts)[-5] >= max(10, 4 * np.median(counts))
    return bool(is_uneven and not is_round and same > 2 * adjacent)


def counts_days(column: Column) -> bool:
    """Tell whether a column named as a date holds a spreadsheet's counts of days, or 20240316."""
    is_named = _DATE_NAME.fullmatch(_words(column.name)) is not None
    return is_named and all(isinstance(parse_date(x), datetime) for x in (column.low, column.high))


def find_identifier(column: Column, values: pl.Series) -> str | None:
    """Return "id" or "row number" if a column tells rows apart and says nothing about them."""
    name = _words(values.name)
    is_id, is_serial = _ID_NAME.fullmatch(name), _SERIAL_NAME.fullmatch(name)
    if column.kind == "number":
        return _numeric_identifier(column, values, bool(is_id), bool(is_serial))
    if column.kind not in ("category", "text") or values.count() < 4:
        return None
    sample = spread_sample(values, 20_000)
    n_distinct = sample.n_unique()
    if n_distinct >= _MIN_ROWS and _PERSON_NAME.fullmatch(name):
        return "id"
    if n_distinct <= len(sample) / 2:
        return None
    cells = spread_sample(sample, 100).cast(pl.String).str.strip_chars().to_list()
    if sum(cell.count(" ") for cell in cells) > 1.5 * len(cells) and not is_id:
        return None
    is_unique = n_distinct >= max(10, 0.8 * len(sample))
    return "id" if is_id or is_serial or (is_unique and _are_codes(cells)) else None


def _are_codes(cells: list[str]) -> bool:
    """Tell whether cells follow one pattern with digits in it, as `LP001002` and UUIDs do."""
    with_digits = sum(any(map(str.isdigit, cell)) and " " not in cell for cell in cells)
    lengths = {len(cell) for cell in cells}
    patterns = {re.sub(r"\d+", "0", cell) for cell in cells}
    return with_digits >= 0.9 * len(cells) and (len(lengths) <= 2 or len(patterns) <= 2)


def _numeric_identifier(
    column: Column, values: pl.Series, is_id: bool, is_serial: bool
) -> str | None:
    n = values.count()
    low, high = column.low or 0, column.high or 0
    # Consecutive numbers past a billion are the seconds of a clock.
    is_dense = n >= _MIN_ROWS and n - 1 <= high - low <= 1.1 * n and low < 1e9
    numbers = _whole_numbers(values, n) if is_id or is_serial or is_dense else None
    if numbers is None or n < 4:
        return None
    steps = np.diff(numbers)
    n_distinct = n if (steps > 0).all() else len(np.unique(numbers))
    name = _words(values.name)
    # A bare "loan" or "order" may be an amount, so it needs the evidence of consecutive numbers.
    is_serial = is_serial and not re.fullmatch(_RECORDS, name)
    if (is_id and n_distinct > n / 2) or (n_distinct >= _MIN_ROWS and _PERSON_NAME.fullmatch(name)):
        return "id"
    if is_serial and np.mean(steps == 1) > 0.9:
        return "row number"
    if is_serial and n_distinct > 0.8 * n:
        return "id"
    in_order = (steps > 0).all() or (steps < 0).all()
    is_count = in_order or (low <= 1 and high - low == n - 1) or is_made_up(values.name)
    return "row number" if is_dense and n_distinct == n and is_count else None
