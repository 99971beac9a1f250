"""Finding the columns that identify a row and say nothing about it: IDs and row numbers.

Whole numbers alone rarely show it, since incomes are as unique as account numbers. So the column's
name counts as evidence, and without such a name the numbers must be consecutive.
"""

import re

import numpy as np
import polars as pl

from classwise.columns import numeric_codes
from classwise.columns.column import Column
from classwise.columns.numeric_codes import ID_NAME, PEOPLE, RECORDS, name_words
from classwise.columns.subsample import distinct_share, systematic_sample
from classwise.io.names import is_generated_name

_SERIAL_NAME = re.compile(
    rf"{numeric_codes.OWNER} ?(?:number|num|nbr|no|nr|key|ref|code)?|(?:row )?(?:index|idx)"
    r"|no|nr|#|key|ssn|(?:s|sl|sr) ?no|reference|e ?mail(?: address)?"
)
_PERSON_NAME = re.compile(rf"id|(?:.* )?(?:{PEOPLE}) ?(?:id|number|num|nbr|no|nr|key)")
_MIN_ROWS = 20
_MIN_WHOLE_SHARE = 0.8


def find_identifier(column: Column, values: pl.Series) -> str | None:
    """Return "id" or "row number" if a column tells rows apart and says nothing about them."""
    name = name_words(values.name)
    is_id, is_serial = ID_NAME.fullmatch(name), _SERIAL_NAME.fullmatch(name)
    if column.kind == "number":
        return _numeric_identifier(column, values, bool(is_id), bool(is_serial))
    if column.kind not in ("category", "text") or values.count() < 4:
        return None
    n_distinct, share = distinct_share(values)
    if n_distinct >= _MIN_ROWS and _PERSON_NAME.fullmatch(name):
        return "id"
    if share <= 0.5:
        return None
    cells = systematic_sample(values, 100).cast(pl.String).str.strip_chars().to_list()
    if sum(cell.count(" ") for cell in cells) > 1.5 * len(cells) and not is_id:
        return None
    is_unique = n_distinct >= 10 and share >= 0.8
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
    numbers = _mostly_whole(values) if is_id or is_serial or is_dense else None
    if numbers is None or n < 4:
        return None
    steps = np.diff(numbers)
    n_distinct = n if (steps > 0).all() else len(np.unique(numbers))
    name = name_words(values.name)
    # A bare "loan" or "order" may be an amount, so it needs the evidence of consecutive numbers.
    is_serial = is_serial and not re.fullmatch(RECORDS, name)
    if (is_id and n_distinct > n / 2) or (n_distinct >= _MIN_ROWS and _PERSON_NAME.fullmatch(name)):
        return "id"
    if is_serial and np.mean(steps == 1) > 0.9:
        return "row number"
    if is_serial and n_distinct > 0.8 * n:
        return "id"
    in_order = (steps > 0).all() or (steps < 0).all()
    is_count = in_order or (low <= 1 and high - low == n - 1) or is_generated_name(values.name)
    return "row number" if is_dense and n_distinct == n and is_count else None


def _mostly_whole(values: pl.Series) -> np.ndarray | None:
    """Return the filled cells if none is negative and few have a fraction, as 17.5 for 17b."""
    numbers = values.drop_nulls().to_numpy()
    is_id_like = (
        len(numbers) and numbers.min() >= 0 and np.mean(numbers % 1 == 0) >= _MIN_WHOLE_SHARE
    )
    return numbers if is_id_like else None
