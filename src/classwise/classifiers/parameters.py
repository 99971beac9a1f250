"""Declaring an estimator's hyperparameters, and the constraints that `fit` checks them by.

scikit-learn's own parameter validation is private, so it is not used. An estimator declares:

_rules = {"C": number(above=0), "max_depth": integer(at_least=1) | one_of(None)}
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def hyperparameters(*, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Give an estimator the `__init__` of a dataclass with its annotated fields and its parent's.

    The estimator does not itself become a dataclass: Dask would then hash and copy it by its
    fields alone, and so confuse two fitted models.
    """

    def add_init(cls: Any) -> Any:
        annotations = inspect.get_annotations(cls)
        namespace = {name: value for name, value in vars(cls).items() if name in annotations}
        parents = (cls._signature,) if hasattr(cls, "_signature") else ()
        fields = type(cls.__name__, parents, {**namespace, "__annotations__": annotations})
        cls._signature = dataclass(fields, kw_only=kw_only)
        cls.__init__ = cls._signature.__init__
        return cls

    return add_init


@dataclass(frozen=True)
class Rule:
    """A constraint on a parameter, and its description for errors. `|` joins alternatives."""

    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Rule") -> "Rule":
        def accepts(value: Any) -> bool:
            return self.accepts(value) or other.accepts(value)

        return Rule(accepts, f"{self.description} or {other.description}")


def one_of(*options: Any) -> Rule:
    """Accept these strings, None or numbers."""
    return Rule(
        lambda value: (value is None or isinstance(value, str | Real)) and value in options,
        " or ".join(map(repr, options)),
    )


def instance(*kinds: type) -> Rule:
    """Accept a value of any of these types."""
    return Rule(lambda v: isinstance(v, kinds), " or ".join(f"a {k.__name__}" for k in kinds))


def number(
    *,
    above: float | None = None,
    at_least: float = -math.inf,
    below: float | None = None,
    at_most: float = math.inf,
) -> Rule:
    """Accept a real number within the bounds. Infinity passes unless a bound excludes it."""

    def accepts(value: Any) -> bool:
        if not isinstance(value, Real) or not at_least <= float(value) <= at_most:
            return False
        return (above is None or float(value) > above) and (below is None or float(value) < below)

    bounds = {">": above, ">=": at_least, "<": below, "<=": at_most}
    limits = [f" {sign} {b:g}" for sign, b in bounds.items() if b is not None and math.isfinite(b)]
    return Rule(accepts, "a number" + " and".join(limits))


def integer(*, at_least: float = -math.inf, at_most: float = math.inf) -> Rule:
    """Accept an integer within the bounds."""
    rule = number(at_least=at_least, at_most=at_most)
    return Rule(
        lambda value: isinstance(value, Integral) and rule.accepts(value),
        rule.description.replace("a number", "a whole number"),
    )


BOOLEAN = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
CALLABLE = Rule(callable, "a function")
ARRAY = Rule(lambda value: hasattr(value, "__len__") and not isinstance(value, str), "an array")
NONE = one_of(None)
POSITIVE = number(above=0, below=math.inf)
NON_NEGATIVE = number(at_least=0, below=math.inf)

# Parameters that mean the same in every estimator that has them.
COMMON_RULES = {
    "n_jobs": Rule(lambda v: isinstance(v, Integral) and v != 0, "a whole number but 0") | NONE,
    "random_state": integer(at_least=0, at_most=2**32 - 1) | instance(np.random.RandomState) | NONE,
    "verbose": integer(at_least=0) | BOOLEAN,
    "warm_start": BOOLEAN,
    "fit_intercept": BOOLEAN,
}
