"""Column names: making them unique, and finding one that is spelled a little differently."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from classwise.errors import InputError
from classwise.io.limits import check_width
from classwise.io.raw import RawTable
from classwise.messages import list_some, suggest

_WORD_SEPARATORS = re.compile(r"[\s_.\-]+")
_GENERATED_NAME = re.compile(r"column_\d+|Unnamed: \d+")


def clean_names(cells: Sequence[object], table: str) -> list[str]:
    """Trim the cells of a header, name the blank ones and number the repeats.

    >>> clean_names([" age ", None, "age"], "a.csv")
    ['age', 'column_2', 'age_2']
    """
    check_width(len(cells), table)
    wanted = [clean_name(cell) or f"column_{position}" for position, cell in enumerate(cells, 1)]
    taken = set(wanted)
    if len(taken) == len(wanted):
        return wanted
    names: list[str] = []
    copies: dict[str, int] = {}
    for base in wanted:
        name = base
        while base in copies and name in taken:
            copies[base] += 1
            name = f"{base}_{copies[base]}"
        copies.setdefault(base, 1)
        taken.add(name)
        names.append(name)
    return names


@lru_cache(maxsize=4)
def cached_clean_names(cells: tuple[Hashable, ...]) -> tuple[str, ...]:
    """Return `clean_names` of a table in memory. The next one mostly has the same."""
    return tuple(clean_names(cells, RawTable.name))


def clean_name(cell: object) -> str:
    """Return a name without padding, line breaks or decomposed accents."""
    name = "" if cell is None else unicodedata.normalize("NFC", " ".join(str(cell).split()))
    return name + "_" if is_polars_selector(name) else name


def is_polars_selector(name: str) -> bool:
    """Tell whether Polars would take a name for a selection of columns, not for one column."""
    return name == "*" or (name[:1] == "^" and name[-1] == "$")


def has_polars_selector(names: list[str]) -> bool:
    """Tell whether any name `is_polars_selector`, at once where none has its first character."""
    joined = "".join(names)
    return ("*" in joined or "^" in joined) and any(map(is_polars_selector, names))


def name_key(name: str) -> str:
    """Return the key by which names match: no case, spaces, dots, hyphens or underscores."""
    return _WORD_SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def name_keys(names: Sequence[str]) -> list[str]:
    """Return `name_key` of each name, from one call where no name has the joining character."""
    joined = "\0".join(names)
    if joined.count("\0") != len(names) - 1:
        return list(map(name_key, names))
    return name_key(joined).split("\0")


def is_generated_name(name: str) -> bool:
    """Tell whether a reader gave this name to a column that had none."""
    return _GENERATED_NAME.fullmatch(name) is not None


def find_columns(
    raw: RawTable, wanted: Iterable[str], role: str = "", remedy: str = ""
) -> list[str]:
    """Return the table's name for each wanted column, or raise an error that names the absent.

    An exact name wins. Otherwise one column that differs only in case or spacing is taken. The
    `remedy` is for one absent column, if the table has no name like it.
    """
    wanted, columns = list(wanted), raw.frame.columns
    present = set(columns)
    if present.issuperset(wanted):
        return wanted
    unclaimed = present.difference(wanted)
    unmatched = [name for name in columns if name in unclaimed]
    by_key: dict[str, list[str]] = {}
    for name in unmatched:
        by_key.setdefault(name_key(name), []).append(name)
    found = [[name] if name in present else by_key.pop(name_key(str(name)), []) for name in wanted]
    absent = [name for name, matches in zip(wanted, found, strict=True) if len(matches) != 1]
    if absent:
        if len(absent) > 1:
            shown = list_some(list(map(repr, columns)))
            remedy = f"Check that it is the right table: it has {shown}."
        elif not remedy or _has_close_match(absent[0], unmatched):
            remedy = suggest(str(absent[0]), unmatched or columns)
        raise InputError(
            f"{raw.name} has no column {list_some([repr(name) for name in absent])}"
            f"{role and ', ' + role}. {remedy}"
        )
    return [matches[0] for matches in found]


def _has_close_match(name: str, others: list[str]) -> bool:
    return bool(get_close_matches(name_key(name), list(map(name_key, others)), n=1, cutoff=0.7))
