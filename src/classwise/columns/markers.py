"""The words that people write for a missing value, for yes and for no, in normalized form."""

from collections.abc import Mapping
from typing import TypeVar

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "(blank)", "(null)", "<null>"}
)
# These are often real levels of a category, so only numbers and dates take them as missing.
_PLACEHOLDERS = {"none", "nil", "missing", "-", "--", "---", "–", "—", ".", "..", "$-", "$ -"}
MISSING_OR_PLACEHOLDER = MISSING | _PLACEHOLDERS
YES = frozenset({"yes", "y", "true", "t", "1"})
NO = frozenset({"no", "n", "false", "f", "0"})

T = TypeVar("T")


class Unreadable:
    """The result of parsing a cell that is filled, but not with a value of its column's kind."""


UNREADABLE = Unreadable()


def with_yes_no_synonyms(known: Mapping[str, T]) -> Mapping[str, T]:
    """If the keys are one word for yes and one for no, map all their synonyms to the same values.

    >>> with_yes_no_synonyms({"n": 0, "y": 1})["true"]
    1
    """
    if len(known) != 2 or not (YES & known.keys() and NO & known.keys()):
        return known
    return {word: known[min(side & known.keys())] for side in (YES, NO) for word in side}
