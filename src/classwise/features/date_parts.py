"""The numbers that a date gives: its place in time, and in the year, month, week and day."""

from collections.abc import Callable

import numpy as np

ELAPSED = "days since 1970"

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "D")


def _since_start_of(unit: str, moments: np.ndarray) -> np.ndarray:
    return moments - moments.astype(f"datetime64[{unit}]")


def _month(moments: np.ndarray) -> np.ndarray:
    return _since_start_of("Y", moments.astype("datetime64[M]")) / np.timedelta64(1, "M") + 1


# Each maps datetime64 to float64, and NaT to NaN. Monday is weekday 1; 1970 began on a Thursday.
DATE_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    ELAPSED: lambda moments: (moments - _EPOCH) / _DAY,
    "month": _month,
    "day of month": lambda moments: np.floor(_since_start_of("M", moments) / _DAY) + 1,
    "weekday": lambda moments: (np.floor((moments - _EPOCH) / _DAY) + 3) % 7 + 1,
    "hour": lambda moments: _since_start_of("D", moments) / np.timedelta64(1, "h"),
}


def useful_parts(moments: np.ndarray) -> list[str]:
    """Return the elapsed time, and each other part that varies among these dates.

    >>> useful_parts(np.array(["2020-03-01", "2021-03-01"], "datetime64[us]"))
    ['days since 1970', 'weekday']
    """
    known = moments[~np.isnat(moments)]
    return [
        name
        for name, part in DATE_PARTS.items()
        if name == ELAPSED or (known.size and np.ptp(part(known)) > 0)
    ]
