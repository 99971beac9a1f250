"""Date features: elapsed time, month, day of month, weekday and hour."""

from collections.abc import Callable

import numpy as np

ELAPSED = "days since 1970"

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "D")


def _since_start_of(unit: str, dates: np.ndarray) -> np.ndarray:
    return dates - dates.astype(f"datetime64[{unit}]")


def _month(dates: np.ndarray) -> np.ndarray:
    return _since_start_of("Y", dates.astype("datetime64[M]")) / np.timedelta64(1, "M") + 1


# Each maps datetime64 to float64, and NaT to NaN. Monday is weekday 1; 1970 began on a Thursday.
DATE_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    ELAPSED: lambda dates: (dates - _EPOCH) / _DAY,
    "month": _month,
    "day of month": lambda dates: np.floor(_since_start_of("M", dates) / _DAY) + 1,
    "weekday": lambda dates: (np.floor((dates - _EPOCH) / _DAY) + 3) % 7 + 1,
    "hour": lambda dates: _since_start_of("D", dates) / np.timedelta64(1, "h"),
}

# The span of dates that a part needs: every month once, and each shorter cycle a few times.
MIN_DAYS = {"month": 330, "day of month": 90, "weekday": 13, "hour": 2}


def useful_parts(dates: np.ndarray) -> list[str]:
    """Return the elapsed time, and each other part that varies among these dates.

    >>> useful_parts(np.array(["2020-03-01", "2021-03-01"], "datetime64[us]"))
    ['days since 1970', 'weekday']
    """
    known = dates[~np.isnat(dates)]
    return [
        name
        for name, part in DATE_PARTS.items()
        if name == ELAPSED or (known.size and np.ptp(part(known)) > 0)
    ]
