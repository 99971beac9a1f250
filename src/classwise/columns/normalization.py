"""The words that people write for nothing, yes and no, and when two spellings are the same."""

import re
import unicodedata
from collections.abc import Mapping
from typing import TypeVar

import polars as pl

# "None" and "-" are often real levels of a category, so only numbers and dates take them as gaps.
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "(blank)", "(null)", "<null>"}
)
MISSING_OR_PLACEHOLDER = MISSING | {
    "none",
    "nil",
    "missing",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "$-",
    "$ -",
}
YES = frozenset({"yes", "y", "true", "t", "1"})
NO = frozenset({"no", "n", "false", "f", "0"})

FEW_ROWS = 16  # Up to here, Python handles each cell sooner than Polars can be asked.

T = TypeVar("T")

_WHOLE = re.compile(r"-?\d+\.0+")


class Unreadable:
    """The result of parsing a cell that is filled, but not with a value of its column's kind."""


UNREADABLE = Unreadable()


def trimmed_text(cell: object) -> str:
    """Return a cell of any type as trimmed text, with whole numbers written without a point.

    >>> trimmed_text(" New  York "), trimmed_text(3.0), trimmed_text("3.0"), trimmed_text(True)
    ('New York', '3', '3', 'true')
    """
    if isinstance(cell, bool):
        return "true" if cell else "false"
    text = " ".join(str(cell).rstrip("\0").split())
    return text.partition(".")[0] if text.endswith("0") and _WHOLE.fullmatch(text) else text


def normalized_text(cell: object) -> str:
    """Return what is left of a cell without its case, padding and Unicode form."""
    text = trimmed_text(cell)
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def category_key(cell: object) -> str:
    """Return `normalized_text` of a cell, without a full stop after its last letter.

    >>> category_key("Salaried. "), category_key("3."), category_key("n.a.")
    ('salaried', '3.', 'n.a.')
    """
    key = normalized_text(cell)
    return key.removesuffix(".") if key[-2:-1].isalpha() and key not in MISSING else key


def with_yes_no_synonyms(known: Mapping[str, T]) -> Mapping[str, T]:
    """Let every word for yes or no find its value, if the folded keys are one of each.

    >>> with_yes_no_synonyms({"n": 0, "y": 1})["true"]
    1
    """
    if len(known) != 2 or not (YES & known.keys() and NO & known.keys()):
        return known
    return {word: known[min(side & known.keys())] for side in (YES, NO) for word in side}


def by_frequency(values: pl.Series) -> list:
    """Return the distinct filled cells, the commonest first and equally common ones in order."""
    cell = pl.col("cell")
    counts = values.to_frame("cell").drop_nulls().group_by(cell).len()
    return counts.sort("len", cell, descending=[True, False]).to_series().to_list()


def systematic_sample(values: pl.Series, size: int) -> pl.Series:
    """Return about `size` filled cells, from all over the column."""
    if values.count() <= size:
        return values.drop_nulls()
    step = values.count() // size | 1  # An odd step does not fall in with rows that alternate.
    if values.has_nulls():
        return values.gather(values.is_not_null().arg_true().gather_every(step))
    return values.gather_every(step)
