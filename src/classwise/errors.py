"""The one error that means "the input is wrong", and the phrases that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the user's data, file or options.

    The message is whole: it names the file, column, value and remedy. The command prints it
    without a traceback and exits with 2.

    >>> import classwise as cw
    >>> issubclass(cw.InputError, ValueError)
    True
    """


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
    longer = [one for one in folded if len(wanted) > 2 and one.startswith(wanted)]
    closest = get_close_matches(wanted, folded, n=1)
    if nearest := dict.fromkeys([*sorted(longer, key=len)[:2], *closest]):
        return f"Did you mean {' or '.join(repr(folded[one]) for one in nearest)}?"
    return f"Choose from {list_some(list(map(repr, names)), 12)}."


def flag(keyword: str) -> str:
    """Return a keyword of `train` as the command spells it, which is how messages name both."""
    return "--" + keyword.replace("_", "-")


def missing_extra(extra: str, job: str) -> InputError:
    """Return the error for a `job` that needs an optional part of the package."""
    return InputError(
        f"{job} needs the '{extra}' extra. In the classwise folder, run: pip install '.[{extra}]'"
    )
