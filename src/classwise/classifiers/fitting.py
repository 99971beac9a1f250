"""Wrappers for `fit`: it succeeds or changes nothing, and its warnings point at its caller."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any


def all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a fit that fails, or is interrupted, restore the estimator's attributes.

    Otherwise the new data's `classes_` and `n_features_in_` would be paired with the old predictor,
    which would give wrong labels, or read past the end of a row.
    """

    @functools.wraps(fit)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *arguments, **keywords)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called the estimator."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
