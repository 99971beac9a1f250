"""The one error that means "the input is wrong"."""


class InputError(ValueError):
    """A mistake in the user's data, file or options.

    It is a `ValueError` whose message names the file, column, value and remedy. The command prints
    it without a traceback and exits with 2.

    Parameters
    ----------
    message : str
        What is wrong, and what to change.

    Examples
    --------
    >>> import classwise as cw
    >>> issubclass(cw.InputError, ValueError)
    True
    """


def missing_extra(extra: str, job: str) -> InputError:
    """Return the error for a `job` that needs an optional part of the package."""
    return InputError(
        f"{job} needs the '{extra}' extra. In the classwise folder, run: pip install '.[{extra}]'. "
        f"For a wheel or a git URL, install 'classwise[{extra}] @ URL'."
    )
