"""Rows with too few or too many cells.

A short row is padded. A long row has several readings: any one column may hold the unquoted
separators, or a separator may be doubled. It is repaired if exactly one reading fits what the
columns hold in the regular rows. Otherwise its surplus cells stay in the last column.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from classwise.io.header import MISSING, NUMERIC, is_categorical, is_numeric_column
from classwise.io.raw import RawTable
from classwise.messages import list_some

_MIN_REGULAR_ROWS, _MAX_REGULAR_ROWS = 10, 1_000


@dataclass(frozen=True)
class _Profile:
    """What a column holds. `categories` is empty unless a few values recur."""

    numeric: bool
    categories: frozenset[str]
    prose: bool
    padded: bool

    @classmethod
    def of(cls, column: Sequence[str]) -> "_Profile":
        cells = [cell for cell in map(str.strip, column) if not MISSING.fullmatch(cell)]
        categories = frozenset(cells if is_categorical(cells) else ())
        prose = not categories and sum(" " in cell for cell in cells) * 4 >= len(cells)
        padded = sum(cell[:1] == " " for cell in column) * 10 > len(column)
        return cls(is_numeric_column(cells), categories, prose, padded)

    def fits_kind(self, cell: str) -> bool:
        if MISSING.fullmatch(text := cell.strip()):
            return True
        is_stray_space = cell[0] == " " and not self.padded
        return not is_stray_space and (not self.numeric or bool(NUMERIC.fullmatch(text)))

    def fits_values(self, cell: str) -> bool:
        text = cell.strip()
        is_known = self.numeric or not self.categories or text in self.categories
        return self.fits_kind(cell) and (is_known or bool(MISSING.fullmatch(text)))

    def is_punctuated(self, pieces: list[str]) -> bool:
        """Tell whether a space follows each separator, as in a sentence and not in this table."""
        return not self.numeric and not self.padded and all(p[:1] == " " for p in pieces[1:])

    def can_hold(self, pieces: list[str], separator: str) -> bool:
        text = separator.join(pieces).strip()
        if self.numeric and not self.categories:
            return all(map(str.strip, pieces)) and bool(NUMERIC.fullmatch(text))
        is_likely = text in self.categories or self.prose or self.is_punctuated(pieces)
        return is_likely and self.fits_kind(separator.join(pieces))


class RowFitter:
    """Fits the rows of one file, a block at a time, to its columns."""

    def __init__(self, names: list[str], separator: str) -> None:
        self._names, self._separator = names, separator
        self._regular: list[Sequence[str]] = []

    def fit(self, rows: list[list[str]], lines: Sequence[int]) -> RawTable:
        """Return the rows as a table of text. `rows` is changed in place."""
        width, ragged, long = len(self._names), {}, []
        for row, cells in enumerate(rows):
            if not "".join(cells).strip():
                rows[row] = [""] * width
            elif len(cells) < width:
                ragged[lines[row]] = len(cells)
                cells += [""] * (width - len(cells))
            elif "".join(cells[width:]).strip():
                long.append(row)
            else:
                del cells[width:]
        profiles, repaired = self._profiles(rows) if long else [], []
        for row in long:
            if profiles and (reading := _only_reading(rows[row], profiles, self._separator)):
                rows[row] = reading
                repaired.append(lines[row])
            else:
                ragged[lines[row]] = len(rows[row])
                rows[row][width - 1 :] = [self._separator.join(rows[row][width - 1 :])]
        columns = zip(*rows, strict=True) if rows else [()] * width
        series = (pl.Series([cell or None for cell in cells], dtype=pl.String) for cells in columns)
        note = (
            f"Kept the rows with an extra separator at line {list_some(repaired)}, "
            "in the only way that fits the columns."
        )
        return RawTable(
            pl.DataFrame(dict(zip(self._names, series, strict=True))),
            notes=(note,) if repaired else (),
            lines=pl.Series(lines, dtype=pl.Int64).to_numpy(),
            ragged=ragged,
        )

    def _profiles(self, rows: list[list[str]]) -> list[_Profile]:
        """Describe the columns by these rows and, if they are few, by those of earlier blocks."""
        regular = [cells for cells in rows if len(cells) == len(self._names) and any(cells)]
        sample = regular[:: 1 + len(regular) // _MAX_REGULAR_ROWS]
        self._regular = [*sample, *self._regular][:_MAX_REGULAR_ROWS]
        if len(self._regular) < _MIN_REGULAR_ROWS:
            return []
        return list(map(_Profile.of, zip(*self._regular, strict=True)))


def _only_reading(cells: list[str], profiles: list[_Profile], separator: str) -> list[str] | None:
    """Return a long row's cells under their columns, if exactly one reading fits."""
    surplus = len(cells) - len(profiles)
    # The cells before the extra separators count from the left, and those after from the right.
    left = list(zip(profiles, cells, strict=False))
    right = list(zip(profiles, cells[surplus:], strict=True))
    left_kinds = _leading([profile.fits_kind(cell) for profile, cell in left])
    left_values = _leading([profile.fits_values(cell) for profile, cell in left])
    right_kinds = _leading([profile.fits_kind(cell) for profile, cell in reversed(right)])
    right_values = _leading([profile.fits_values(cell) for profile, cell in reversed(right)])
    readings: dict[tuple[int, str], bool] = {}  # Whether all of its categories are known.
    for at in range(max(0, len(profiles) - 1 - right_kinds), min(left_kinds + 1, len(profiles))):
        profile, pieces = profiles[at], cells[at : at + surplus + 1]
        is_known = len(profiles) - 1 - at <= right_values
        if not any(pieces[:-1]) and pieces[-1] and profile.fits_values(pieces[-1]):
            text = pieces[-1]
        elif pieces[-1] and profile.can_hold(pieces, separator):
            text = separator.join(pieces)
        else:
            continue
        if is_known or profile.is_punctuated(pieces):
            readings[at, text] = is_known and at <= left_values
    fitting = [key for key, is_known in readings.items() if is_known or len(readings) == 1]
    if len(fitting) != 1:
        return None
    at, text = fitting[0]
    return [*cells[:at], text, *cells[at + surplus + 1 :]]


def _leading(fits: list[bool]) -> int:
    return [*fits, False].index(False)


def note_ragged_rows(raw: RawTable) -> RawTable:
    """Add notes that give the lines of the short and the long rows."""
    width, notes = raw.frame.width, list(raw.notes)
    ragged = raw.ragged_rows()
    short = [row for row, n_cells in ragged.items() if n_cells < width]
    long = [row for row, n_cells in ragged.items() if n_cells > width]
    for rows, what, remedy in (
        (short, "Fewer", "the rest are read as blank"),
        (long, "More", "quote any separator in a cell"),
    ):
        if rows:
            lines = list_some(raw.line_numbers()[rows].tolist())
            notes.append(f"{what} cells than the {width} columns at line {lines}; {remedy}.")
    return replace(raw, notes=tuple(notes))
