"""The phrases that errors, warnings and notes share."""

from collections.abc import Iterable
from difflib import get_close_matches


def count_of(number: int, noun: str) -> str:
    """Return a count with its noun.

    >>> count_of(1, "row"), count_of(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quote(value: object) -> str:
    """Show a cell in a message, cut to a readable length."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def list_some(items: list, limit: int = 5, separator: str = ", ") -> str:
    """Join the first few items for a message.

    >>> list_some([3, 4, 9], limit=2)
    '3, 4 and 1 more'
    """
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(map(str, items[:limit])) + more


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the `known` names, or else lists them.

    >>> suggest("incme", ["Income", "Age"])
    "Did you mean 'Income'?"
    >>> suggest("claim", ["OLDCLAIM", "CLAIM_FLAG", "AGE"])
    "Did you mean 'CLAIM_FLAG' or 'OLDCLAIM'?"
    """
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    wanted = name.casefold()
    completions = [key for key in folded if len(wanted) > 2 and key.startswith(wanted)]
    closest = get_close_matches(wanted, folded, n=1)
    if nearest := dict.fromkeys([*sorted(completions, key=len)[:2], *closest]):
        return f"Did you mean {' or '.join(repr(folded[key]) for key in nearest)}?"
    return f"Choose from {list_some(list(map(repr, names)), 12)}."


def first_line(error: Exception) -> str:
    """Return the first line of a library's error, for quoting in a message."""
    return str(error).strip().partition("\n")[0]


def flag(keyword: str) -> str:
    """Return a keyword of `train` as the command spells it, which is how messages name both."""
    return "--" + keyword.replace("_", "-")
