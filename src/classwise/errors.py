"""The one error that means "the input is wrong", as opposed to a fault of ours."""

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


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the `known` names, or else lists them.

    >>> suggest("incme", ["Income", "Age"])
    "Did you mean 'Income'?"
    """
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"Choose from {', '.join(map(repr, names[:12]))}{more}."


def missing_extra(extra: str, job: str) -> InputError:
    """Return the error for a `job` that needs an optional part of the package."""
    return InputError(
        f"{job} needs the '{extra}' extra. In the classwise folder, run: pip install '.[{extra}]'"
    )
