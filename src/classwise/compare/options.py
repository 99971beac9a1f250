"""What the user asks of a comparison, checked before any work starts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from classwise.compare.budget import WorkBudget
from classwise.compare.validation.folds import MAX_FOLDS
from classwise.errors import InputError
from classwise.families import FAMILIES
from classwise.messages import suggest
from classwise.runtime.memory import parse_size

PREFERENCES = ("accuracy", "speed", "simple")


@dataclass(frozen=True)
class CompareOptions:
    """The options of `classwise.train` that shape the comparison.

    `models` are family names, and `classifiers` the user's own scikit-learn classifiers, by name.
    """

    models: tuple[str, ...]
    classifiers: Mapping[str, Any]
    prefer: str
    budget: WorkBudget
    seed: int
    folds: Any  # A number, a scikit-learn splitter, or None.
    holdout: float | None
    shareable: bool
    store_rows: bool
    max_size: float | None = None  # In bytes. None is the default bound.

    def __post_init__(self) -> None:
        if self.prefer not in PREFERENCES:
            raise InputError(
                f"--prefer is {self.prefer!r}. {suggest(str(self.prefer), PREFERENCES)}"
            )
        seconds = self.budget.time_limit
        _check("time-limit", seconds, Real, 0, math.inf, "a number of seconds above 0")
        _check("seed", self.seed, Integral, -1, 2**32, "a whole number from 0 to 4294967295")
        if self.folds is not None and not is_splitter(self.folds):
            wanted = f"a whole number from 2 to {MAX_FOLDS}"
            _check("folds", self.folds, Integral, 1, MAX_FOLDS + 1, wanted)
        if self.holdout is not None:
            _check("holdout", self.holdout, Real, 0, 1, "a fraction between 0 and 1, such as 0.2")
            if self.folds is not None:
                raise InputError("--folds and --holdout each set the validation. Give one.")
        if self.shareable and self.store_rows:
            raise InputError("--shareable forbids what --store-rows allows. Give one.")

    @property
    def ranked_only(self) -> frozenset[str]:
        """The families that store rows without permission, which are never chosen or blended.

        Naming no other family gives permission, as `store_rows` does.
        """
        storing = frozenset(name for name in self.models if FAMILIES[name].holds_rows)
        is_allowed = self.store_rows or len(storing) == len(self.models)
        return frozenset() if is_allowed else storing

    @property
    def preferred(self) -> frozenset[str]:
        """The families that `--prefer simple` chooses from. They go first, and are not dropped."""
        readable = frozenset(name for name in self.models if FAMILIES[name].readable)
        return readable if self.prefer == "simple" else frozenset()

    @property
    def has_ensemble(self) -> bool:
        """Whether an ensemble is tried: not if the user named a single model."""
        return len(self.models) + len(self.classifiers) > 1

    def favours(self, family: str) -> bool:
        """Whether a family is likely to be chosen alone: it is preferred, or has no rival."""
        return family in self.preferred or (family in self.models and not self.has_ensemble)


def parse_max_size(given: Any) -> float | None:
    """Read `--max-size`: bytes, a text with a unit, or "none" for no bound.

    >>> parse_max_size("500kB"), parse_max_size("none"), parse_max_size(None)
    (500000, inf, None)
    """
    if given is None:
        return None
    if str(given).strip().lower() in ("none", "inf"):
        return math.inf
    if not (size := parse_size(given)):
        raise InputError(f"--max-size is {given!r}. Give a size such as 500kB or 20MB, or none.")
    return size


def is_splitter(folds: Any) -> bool:
    """Tell whether `folds` is a scikit-learn splitter."""
    return hasattr(folds, "get_n_splits") and hasattr(folds, "split")


def _check(option: str, value: Any, kind: Any, above: float, below: float, wanted: str) -> None:
    if not isinstance(value, kind) or not above < value < below:
        raise InputError(f"--{option} is {value!r}. Give {wanted}.")
