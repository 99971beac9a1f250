"""What the parts of an encoder share: the options, the training rows, and a feature's meaning."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from classwise.features.table import Layout, Shape, Table
from classwise.runtime.outputs import first_columns

FeatureKind = Literal[
    "number", "curve", "missing", "special", "level", "code", "word", "letters", "found", "derived"
]

_MAX_TARGETS = 8


@dataclass(frozen=True)
class Encoding:
    """The form in which a family needs its features.

    Attributes
    ----------
    numbers
        "raw" keeps values and NaN, for trees. The rest impute missing values and add an indicator:
        "standard" scales by mean and standard deviation, "robust" by median and quartiles with a
        smooth clip, "quantile" maps to normal scores, and "piecewise" adds a piecewise linear
        encoding with `n_bins` bins to the robust value. "exact" keeps numbers and special codes as
        they were written, gives codes to all categories, and leaves out texts and images.
    categories
        "onehot" pools rare levels, and uses target encoding beyond `max_onehot` levels. "native"
        gives ordinal codes up to 254 levels, and target encoding beyond. "target" uses target
        encoding beyond two levels. "sparse" gives each level a column of a CSR matrix.
    crosses
        How many feature crosses (pairs, then triples of categories) are target encoded, or one-hot
        encoded under "sparse".
    repeated_numbers
        Whether numbers with many repeated values are also treated as categories.
    min_level_rows
        Target encoding drops a number or a cross with fewer rows, which would record a row's label.
    arithmetic
        The most found features to add: ratios, differences, products and sums of two numbers, and
        numbers against their category's mean. Only those that a quick model lacks are added.
    rotation
        How many discriminant, and then principal, components of the numbers to add.
    screen
        How many numbers to keep: those most correlated with the labels. None keeps all. Dates,
        indicators of special codes and `monotone` columns are always kept.
    reduce
        How many dense components each text, image or embedding gives. None keeps them whole, and
        text then makes the matrix CSR.
    characters
        Whether text gives character n-grams beside its words.
    max_terms
        The most n-grams that one text column gives.
    non_negative
        Whether every feature must be zero or more. This overrules the options that cannot be.
    monotone
        Columns that enter only as non-decreasing features of themselves alone, beside the
        indicators of their blanks and special codes.

    Examples
    --------
    >>> Encoding(numbers="raw", categories="native") in {Encoding("raw", "native")}
    True
    """

    numbers: Literal["raw", "exact", "standard", "robust", "quantile", "piecewise"] = "standard"
    categories: Literal["onehot", "native", "target", "sparse"] = "onehot"
    n_bins: int = 8
    max_onehot: int = 32
    crosses: int = 0
    repeated_numbers: bool = False
    min_level_rows: int = 2
    arithmetic: int = 0
    rotation: int = 0
    screen: int | None = None
    reduce: int | None = None
    characters: bool = True
    max_terms: int = 50_000
    non_negative: bool = False
    monotone: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Feature:
    """What one column of the matrix means.

    Attributes
    ----------
    name
        A readable name, such as "Income" or "Area is Urban".
    columns
        The positions of the schema columns that it depends on.
    kind
        "number": the column's own value is `offset + scale * x`. "curve": a non-decreasing
        function of one number. "missing": 1 where a number is absent or a special code.
        "special": 1 where it is the special code `values[0]`. "level": 1 where the category
        is one of `values`, in which None stands for missing. "code": x is a position in
        `values`. "word": the weight of the word or pair of words `values[0]`. "letters": that of a
        character n-gram. "found": arithmetic on two columns, which `values[0]` says in words.
        "derived": anything else.
    """

    name: str
    columns: tuple[int, ...]
    kind: FeatureKind = "derived"
    offset: float = 0.0
    scale: float = 1.0
    values: tuple[str | None, ...] = ()


class Part(Protocol):
    """A fitted record that gives some adjacent columns of the matrix."""

    @property
    def width(self) -> int: ...

    def transform(self, table: Table) -> Any:
        """Return the features, as a dense or CSR array."""

    def describe(self, layout: Layout) -> list[Feature]: ...

    def check_against(self, shape: Shape) -> None:
        """Raise `ValueError` unless the part can safely read tables of this shape."""


FittedPart = tuple[Part, Any]  # A part, and its features for the training rows.


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The training rows that an encoder learns from."""

    table: Table
    y: np.ndarray
    n_classes: tuple[int, ...]
    weight: np.ndarray
    seed: int
    groups: np.ndarray | None

    def rng(self) -> np.random.Generator:
        """Return a fresh generator, so that no part's draws depend on which others are used."""
        return np.random.default_rng(self.seed)

    def sample(self, size: int) -> np.ndarray:
        """Return up to `size` different rows, in random order."""
        return self.rng().choice(self.table.n_rows, min(size, self.table.n_rows), replace=False)

    @cached_property
    def targets(self) -> np.ndarray:
        """The labels as a few columns between 0 and 1.

        These are class indicators while there are few. Otherwise each column stands for a random
        half of the classes, so that every class still has a code of its own (error-correcting
        output codes; Dietterich and Bakiri, 1995).
        """
        starts, columns = first_columns(self.n_classes), np.arange(sum(self.n_classes))
        informative = np.setdiff1d(columns, starts[np.equal(self.n_classes, 2)])
        if len(informative) <= _MAX_TARGETS:
            class_codes = (columns[:, None] == informative).astype(np.float64)
        else:
            random_halves = np.tile(columns[:, None] % 2, _MAX_TARGETS)
            class_codes = self.rng().permuted(random_halves, axis=0) / len(self.n_classes)
        rows = (class_codes[start + y] for start, y in zip(starts, self.y.T, strict=True))
        return sum(rows, start=np.zeros(class_codes.shape[1]))

    def fitted(self, part: Part) -> FittedPart:
        """Pair a part with its features for these rows, if it needs no cross-fitting."""
        return part, part.transform(self.table)
