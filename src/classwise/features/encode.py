"""From a `Table` to the matrix that a family needs. This step is fitted inside each fold.

An encoder is a row of parts, each of which gives some adjacent columns. The matrix is C-ordered
float32, or CSR if any part is sparse. It is float64 only where float32 would merge raw values.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from classwise.errors import InputError
from classwise.features.date_parts import ELAPSED
from classwise.features.encoders.blocks import fit_blocks
from classwise.features.encoders.categories import (
    MAX_NATIVE,
    Codes,
    fit_codes,
    fit_onehot,
    level_counts,
)
from classwise.features.encoders.combinations import choose_crosses, fit_crossed_onehot, padded
from classwise.features.encoders.derived import fit_arithmetic, fit_rotation
from classwise.features.encoders.numbers import fit_numbers, n_distinct
from classwise.features.encoders.part import Encoding, Feature, Fitted, Fold, Part, with_features
from classwise.features.encoders.statistics import fit_statistics
from classwise.features.encoders.summary import SAMPLE_ROWS, Summary, summarise
from classwise.features.table import Layout, Shape, Table
from classwise.messages import suggest
from classwise.runtime.records import record, require

__all__ = ["Encoder", "Encoding", "Feature", "fit_encoder"]

_DISTINCT_SHARE = 0.5  # A number repeats if a sample has fewer distinct values than this share.


@record("encoder")
class Encoder:
    """Turns tables into matrices, as it learned from one fold's training rows."""

    shape: Shape
    parts: tuple[Part, ...]

    @cached_property
    def n_features(self) -> int:
        return max(1, sum(part.width for part in self.parts))

    @cached_property
    def categorical(self) -> np.ndarray:
        """The mask of the features that hold native category codes."""
        masks = [np.full(part.width, isinstance(part, Codes)) for part in self.parts]
        return np.concatenate(masks) if masks else np.zeros(1, bool)

    def transform(self, table: Table) -> Any:
        """Return the matrix of new rows. For the training rows, use what `fit_encoder` gave."""
        require(vars(table.layout.shape) == vars(self.shape), "a table of the training layout")
        return _side_by_side([part.transform(table) for part in self.parts], table.n_rows)

    def describe(self, layout: Layout) -> list[Feature]:
        """Return what each feature means, given the layout of the extractor or of any table."""
        features = [feature for part in self.parts for feature in part.describe(layout)]
        return features or [Feature("constant", ())]

    def check(self) -> None:
        require(isinstance(self.shape, Shape), "a table's shape")
        for part in self.parts:
            require(hasattr(part, "transform") and hasattr(part, "check_against"), "encoder parts")
            part.check_against(self.shape)


def fit_encoder(
    encoding: Encoding,
    table: Table,
    y: np.ndarray,
    n_classes: tuple[int, ...],
    weight: np.ndarray | None = None,
    seed: int = 0,
    groups: np.ndarray | None = None,
) -> tuple[Encoder, Any]:
    """Learn an encoder from training rows, and return it with their matrix.

    `y` holds class indices, a column for each output. In the matrix, target statistics come from
    other rows alone, and from other `groups` if given, so it differs from `transform(table)`.

    Examples
    --------
    >>> layout = Layout(("size",), np.array([0]), ("",), np.empty(0, np.int64), ())
    >>> table = Table(layout, np.array([[1.0], [3.0]]), np.empty((2, 0), np.int32))
    >>> encoder, X = fit_encoder(Encoding("standard"), table, np.array([[0], [1]]), (2,))
    >>> X.tolist(), encoder.describe(layout)[0].offset
    ([[-1.0], [1.0]], 2.0)
    """
    weight = np.ones(table.n_rows) if weight is None else np.asarray(weight, np.float64)
    fold = Fold(table, y.reshape(table.n_rows, -1), tuple(n_classes), weight, seed, groups)
    summary = summarise(table.numbers, fold.sample(SAMPLE_ROWS))
    used, free = _usable_numbers(encoding, table.layout)
    fitted = [
        *_number_parts(encoding, fold, summary, used, free),
        *_category_parts(encoding, fold, _repeated(encoding, summary, free)),
        *(with_features(part, table) for part in fit_blocks(encoding, fold)),
    ]
    fitted = [(part, features) for part, features in fitted if part.width]
    encoder = Encoder(table.layout.shape, tuple(part for part, _ in fitted))
    return encoder, _side_by_side([features for _, features in fitted], table.n_rows)


def _usable_numbers(encoding: Encoding, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers to use, and those of them that no monotone constraint binds."""
    names = [layout.names[column] for column in layout.number_columns]
    for name in encoding.monotone:
        if name not in names:
            raise InputError(
                f"Column {name!r} cannot be increasing or decreasing, as it is not among the number"
                f" and date columns in use. {suggest(name, dict.fromkeys(names))}"
            )
    free = np.array([name not in encoding.monotone for name in names], bool)
    ordered = np.array([part in ("", ELAPSED) for part in layout.number_parts], bool)
    return np.flatnonzero(free | ordered), np.flatnonzero(free)


def _number_parts(
    encoding: Encoding, fold: Fold, summary: Summary, used: np.ndarray, free: np.ndarray
) -> list[Fitted]:
    parts: list[Part] = [*fit_numbers(encoding, summary, used, free)]
    varying = free[summary.deviation[free] > 0]
    if len(varying) > 1 and not encoding.non_negative:
        if encoding.arithmetic:
            parts.append(fit_arithmetic(fold, varying, encoding.arithmetic))
        if encoding.rotation:
            parts.append(fit_rotation(fold, summary, varying, encoding.rotation))
    return [with_features(part, fold.table) for part in parts if part.width]


def _repeated(encoding: Encoding, summary: Summary, free: np.ndarray) -> np.ndarray:
    """Return the numbers to treat as categories too."""
    if not encoding.repeated_numbers:
        return free[:0]
    distinct = n_distinct(summary.ordered[free])
    return free[(distinct > 2) & (distinct < _DISTINCT_SHARE * summary.n_ordered[free])]


def _category_parts(encoding: Encoding, fold: Fold, repeated: np.ndarray) -> Iterator[Fitted]:
    table, counts = fold.table, level_counts(fold.table)
    sparse = encoding.categories == "sparse"
    style = "onehot" if encoding.non_negative else encoding.categories
    limits = {"onehot": encoding.max_onehot, "native": MAX_NATIVE, "target": 2}
    most = table.n_rows if sparse else limits[style]
    direct = {
        j: count
        for j, count in enumerate(counts)
        if encoding.non_negative or np.count_nonzero(count[1:]) <= most
    }
    if direct and style == "native":
        yield with_features(fit_codes(direct), table)
    elif direct:
        yield with_features(fit_onehot(direct, sparse, most + 1, not encoding.non_negative), table)
    members = [*range(len(counts)), *(len(counts) + repeated).tolist()]
    singles = [(member,) for member in members if member not in direct]
    combined = padded([*singles, *choose_crosses(fold, members, encoding.crosses)])
    if len(combined) and sparse:
        yield with_features(fit_crossed_onehot(table, combined, encoding.min_level_rows), table)
    elif len(combined) and not encoding.non_negative:
        yield fit_statistics(encoding, fold, combined)


def _side_by_side(blocks: list[Any], n_rows: int) -> Any:
    if not blocks:  # Learners need a column, and from a constant one they learn the class shares.
        return np.zeros((n_rows, 1), np.float32)
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.ascontiguousarray(blocks[0] if len(blocks) == 1 else np.hstack(blocks))
    from scipy.sparse import csr_array, hstack

    return blocks[0] if len(blocks) == 1 else hstack(list(map(csr_array, blocks)), format="csr")
