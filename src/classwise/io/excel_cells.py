"""One type for a sheet's column, whose cells each have their own.

Left to choose, fastexcel takes TRUE among numbers for 1 and refuses some mixtures. So a sheet is
loaded as text, in which numbers keep only nine decimals, as numbers, and as booleans, in which the
cells that hold text are null.
"""

from datetime import datetime, timedelta

import polars as pl

from classwise.io.in_memory import cell_text

# A time of day or a duration counts from day zero of the Windows or the Mac calendar.
_DAYS_ZERO = (datetime(1899, 12, 31), datetime(1904, 1, 1))
_LONGEST_DURATION = timedelta(hours=999)
_MOMENT = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$"


def typed_cells(text: pl.Series, numbers: pl.Series, flags: pl.Series) -> pl.Series:
    """Return a column as numbers, booleans or dates if all its cells are, and otherwise as text."""
    is_word = text.is_in(["true", "false"])
    is_number, n_filled = flags.is_not_null() & ~is_word.fill_null(True), text.count()
    if not n_filled:
        return text
    if is_number.sum() == n_filled:
        is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64 if is_whole else pl.Float64).alias(text.name)
    if is_word.sum() == flags.count() == n_filled:
        return flags.alias(text.name)
    rows = (is_number & (numbers % 1 != 0)).arg_true()
    if len(rows):
        text = text.clone().scatter(rows, list(map(cell_text, numbers.gather(rows))))
    return _with_times(text)


def _with_times(text: pl.Series) -> pl.Series:
    rows = text.str.contains(_MOMENT).arg_true()
    moments = text.gather(rows).str.to_datetime("%F %T%.f", time_unit="ms", strict=False)
    if moments.has_nulls() or moments.is_empty():
        return text
    for zero in _DAYS_ZERO:
        if moments.is_between(zero, zero + _LONGEST_DURATION).all():
            seconds = ((moments - zero).dt.total_milliseconds() + 500) // 1000
            clocks = [f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}" for n in seconds]
            return text.clone().scatter(rows, clocks)
    return moments.clear(len(text)).scatter(rows, moments) if len(rows) == text.count() else text
