"""Special codes in a `Table`: a code's cell is NaN, and a 0/1 column beside it says which code.

So a code is never a quantity to an encoder, and is a bin of its own to every family. An indicator
is a part of its column, as a month is of a date, and its name holds the code: "code -9".
"""

from typing import NamedTuple

import numpy as np

from classwise.columns.special_codes import show_code

_PREFIX = "code "


def code_part(code: float) -> str:
    """Return the name of a code's indicator, for `Layout.number_parts`."""
    return _PREFIX + show_code(code)


class SpecialCodes(NamedTuple):
    """Each code, with the positions in `Table.numbers` of its indicator and of its quantity."""

    codes: np.ndarray
    indicators: np.ndarray
    quantities: np.ndarray

    def split(self, numbers: np.ndarray, among: np.ndarray | None = None) -> None:
        """Set the indicators and blank the codes, in place, where numbers are still as written.

        If given, `among` are the only positions in which they are.
        """
        if len(self.codes):
            chosen = slice(None) if among is None else np.isin(self.quantities, among)
            codes, indicators, quantities = (part[chosen] for part in self)
            numbers[:, indicators] = is_code = numbers[:, quantities] == codes
            rows, found = np.nonzero(is_code)
            numbers[rows, quantities[found]] = np.nan


def is_code_part(part: str) -> bool:
    """Tell whether a part of a column is a code's indicator."""
    return part.startswith(_PREFIX)


def find_indicators(columns: np.ndarray, parts: tuple[str, ...]) -> SpecialCodes:
    """Return the special codes of a layout's numbers.

    >>> find_indicators(np.array([0, 1, 1]), ("", "", code_part(-9.0)))
    SpecialCodes(codes=array([-9.]), indicators=array([2]), quantities=array([1]))
    """
    indicators = [position for position, part in enumerate(parts) if is_code_part(part)]
    plain = {column: j for j, column in enumerate(columns.tolist()) if not parts[j]}
    return SpecialCodes(
        np.array([float(parts[j].removeprefix(_PREFIX)) for j in indicators]),
        np.array(indicators, np.int64),
        np.array([plain.get(columns[j], -1) for j in indicators], np.int64),
    )
