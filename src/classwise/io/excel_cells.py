"""One type for a sheet's column, whose cells each have their own.

Left to choose, fastexcel takes TRUE among numbers for 1 and refuses some mixtures. So a sheet is
loaded as text, in which numbers keep only nine decimals, as numbers, and as booleans, in which the
cells that hold text are null.
"""

from datetime import datetime, timedelta

import polars as pl

from classwise.io.in_memory import cell_text

# A time of day or a duration counts from day zero of the Windows or the Mac calendar.
_EPOCHS = (datetime(1899, 12, 31), datetime(1904, 1, 1))
_LONGEST_DURATION = timedelta(hours=999)
_TIMESTAMP = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$"


def typed_cells(text: pl.Series, numbers: pl.Series, booleans: pl.Series) -> pl.Series:
    """Return a column as numbers, booleans or dates if all its cells are, and otherwise as text."""
    is_boolean_word = text.is_in(["true", "false"])
    is_number = booleans.is_not_null() & ~is_boolean_word.fill_null(True)
    n_filled = text.count()
    if not n_filled:
        return text
    if is_number.sum() == n_filled:
        is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64 if is_whole else pl.Float64).alias(text.name)
    if is_boolean_word.sum() == booleans.count() == n_filled:
        return booleans.alias(text.name)
    rows = (is_number & (numbers % 1 != 0)).arg_true()
    if len(rows):
        text = text.clone().scatter(rows, list(map(cell_text, numbers.gather(rows))))
    return _with_times(text)


def _with_times(text: pl.Series) -> pl.Series:
    """Return timestamps as dates, or as `hh:mm:ss` where the sheet stores only a time."""
    rows = text.str.contains(_TIMESTAMP).arg_true()
    timestamps = text.gather(rows).str.to_datetime("%F %T%.f", time_unit="ms", strict=False)
    if timestamps.has_nulls() or timestamps.is_empty():
        return text
    for epoch in _EPOCHS:
        if timestamps.is_between(epoch, epoch + _LONGEST_DURATION).all():
            seconds = ((timestamps - epoch).dt.total_milliseconds() + 500) // 1000
            times = [f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}" for n in seconds]
            return text.clone().scatter(rows, times)
    if len(rows) < text.count():
        return text
    return timestamps.clear(len(text)).scatter(rows, timestamps)
