"""From a `Table` to the matrix that a family needs. This step is fitted inside each fold.

An encoder is a sequence of parts, each giving some adjacent columns, like a `ColumnTransformer`.
The matrix is C-ordered float32, or CSR if any part is sparse. It is float64 only where float32
would merge raw values, or exact ones are asked for.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.errors import InputError
from classwise.features.encoders import categories
from classwise.features.encoders.blocks import fit_blocks
from classwise.features.encoders.crosses import choose_crosses, fit_crossed_onehot, padded
from classwise.features.encoders.date_differences import fit_date_differences
from classwise.features.encoders.exact import fit_exact_codes, fit_exact_numbers
from classwise.features.encoders.found import fit_found_features
from classwise.features.encoders.numbers import (
    fit_missing_indicators,
    fit_numbers,
    fit_special_codes,
    n_distinct,
    without_special_codes,
)
from classwise.features.encoders.part import Encoding, Feature, FittedPart, Part, TrainingRows
from classwise.features.encoders.rotation import fit_rotation
from classwise.features.encoders.screening import screen_numbers
from classwise.features.encoders.summary import SAMPLE_ROWS, ColumnSummary, summarize_some
from classwise.features.encoders.target_encoding import fit_target_encoder
from classwise.features.rare import apply_pooling, fit_pooling
from classwise.features.table import Layout, Shape, Table, sparse_rows
from classwise.messages import suggest
from classwise.runtime.records import record, require, require_indices

__all__ = ["Encoder", "Encoding", "Feature", "fit_encoder"]

_DISTINCT_SHARE = 0.5  # A number repeats if a sample has fewer distinct values than this share.


@record("encoder")
class Encoder:
    """Turns tables into matrices, as it learned from one fold's training rows.

    `pooling` recodes the categories that were rare in those rows, before any part sees them.
    """

    shape: Shape
    parts: tuple[Part, ...]
    pooling: categories.LevelLookup | None = None

    @cached_property
    def n_features(self) -> int:
        return max(1, sum(part.width for part in self.parts))

    @cached_property
    def categorical(self) -> np.ndarray:
        """The mask of the features that hold native category codes."""
        masks = [np.full(part.width, isinstance(part, categories.Codes)) for part in self.parts]
        return np.concatenate(masks) if masks else np.zeros(1, bool)

    def transform(self, table: Table) -> Any:
        """Return the matrix of new rows. For the training rows, use what `fit_encoder` gave."""
        require(vars(table.layout.shape) == vars(self.shape), "a table of the training layout")
        table = apply_pooling(self.pooling, table)
        return _hstack([part.transform(table) for part in self.parts], table.n_rows)

    def describe(self, layout: Layout) -> list[Feature]:
        """Return what each feature means, given the layout of the extractor or of any table."""
        features = [feature for part in self.parts for feature in part.describe(layout)]
        return features or [Feature("constant", ())]

    def check(self) -> None:
        require(isinstance(self.shape, Shape), "a table's shape")
        if (pooling := self.pooling) is not None:
            require(isinstance(pooling, categories.LevelLookup), "a look-up")
            pooling.check_against(self.shape, max(self.shape.n_levels, default=0))
            for j, slots in zip(
                pooling.sources, np.split(pooling.slots, pooling.starts[1:-1]), strict=True
            ):
                require_indices(slots, "pooled codes", self.shape.n_levels[j], start=-1)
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

    `y` holds class indices, a column for each output. In the matrix, target encodings are
    cross-fitted: they come from other rows alone, and from other `groups` if given. So it differs
    from `transform(table)`.

    Examples
    --------
    >>> layout = Layout(("size",), np.array([0]), ("",), np.empty(0, np.int64), ())
    >>> table = Table(layout, np.array([[1.0], [3.0]]), np.empty((2, 0), np.int32))
    >>> encoder, X = fit_encoder(Encoding("standard"), table, np.array([[0], [1]]), (2,))
    >>> X.tolist(), encoder.describe(layout)[0].offset
    ([[-1.0], [1.0]], 2.0)
    """
    weight = np.ones(table.n_rows) if weight is None else np.asarray(weight, np.float64)
    pooling = fit_pooling(table)
    table = apply_pooling(pooling, table)
    train = TrainingRows(table, y.reshape(table.n_rows, -1), tuple(n_classes), weight, seed, groups)
    used, unconstrained, kept = _usable_numbers(encoding, train)
    summary = summarize_some(table.numbers, train.sample(SAMPLE_ROWS), kept)
    summary = without_special_codes(summary, table)
    if encoding.numbers == "exact":
        parts: list[Part] = [
            fit_exact_numbers(table.layout, used),
            *_date_parts(encoding, train, summary, used),
        ]
        parts += [fit_exact_codes(table)] if table.layout.categories else []
        fitted = [train.fitted(part) for part in parts if part.width]
    else:
        numbers: list[Part] = [*fit_numbers(encoding, summary, used)]
        numbers.append(fit_special_codes(table.layout.special, summary))
        numbers += _date_parts(encoding, train, summary, used)
        numbers += _derived_parts(encoding, train, summary, unconstrained)
        fitted = [
            *(train.fitted(part) for part in numbers if part.width),
            *_category_parts(encoding, train, _repeated(encoding, summary, unconstrained)),
            *map(train.fitted, fit_blocks(encoding, train)),
        ]
    fitted = [(part, features) for part, features in fitted if part.width]
    encoder = Encoder(table.layout.shape, tuple(part for part, _ in fitted), pooling)
    return encoder, _hstack([features for _, features in fitted], table.n_rows)


def _usable_numbers(encoding: Encoding, train: TrainingRows) -> tuple[np.ndarray, ...]:
    """Return the numbers to use, those of them with no constraint, and all that screening keeps."""
    layout = train.table.layout
    unconstrained = np.ones(len(layout.number_columns), bool)
    if encoding.monotone:
        names = [layout.names[column] for column in layout.number_columns]
        for name in encoding.monotone:
            if name not in names:
                raise InputError(
                    f"Column {name!r} cannot be increasing or decreasing, as it is not among the "
                    f"number and date columns in use. {suggest(name, dict.fromkeys(names))}"
                )
        unconstrained[:] = [name not in encoding.monotone for name in names]
    unconstrained[layout.special.indicators] = False  # They are a part of their own.
    ordered, kept = layout.is_plain.copy(), np.ones(len(unconstrained), bool)
    ordered[layout.elapsed] = True
    unconstrained[list(layout.withheld)] = ordered[list(layout.withheld)] = False
    if encoding.screen is not None:
        kept = ~(unconstrained & layout.is_plain)
        kept[screen_numbers(train, np.flatnonzero(~kept), encoding.screen)] = True
    masks = unconstrained | ordered, unconstrained, True
    return tuple(np.flatnonzero(kept & mask) for mask in masks)


def _date_parts(
    encoding: Encoding, train: TrainingRows, summary: ColumnSummary, used: np.ndarray
) -> Iterator[Part]:
    """Yield the differences between dates, and whether a date with no other feature is missing."""
    layout = train.table.layout
    dates = layout.elapsed
    columns = layout.number_columns[dates]
    yield fit_missing_indicators(summary, dates[~np.isin(columns, layout.number_columns[used])])
    is_free = np.array([layout.names[column] not in encoding.monotone for column in columns], bool)
    yield from fit_date_differences(encoding, train, summary, dates[is_free])


def _derived_parts(
    encoding: Encoding, train: TrainingRows, summary: ColumnSummary, unconstrained: np.ndarray
) -> Iterator[Part]:
    varying = unconstrained[summary.deviation[unconstrained] > 0]
    if encoding.non_negative:
        return
    if encoding.arithmetic:
        yield from fit_found_features(encoding, train, summary, varying)
    if encoding.rotation and len(varying) > 1:
        yield fit_rotation(train, summary, varying, encoding.rotation)


def _repeated(encoding: Encoding, summary: ColumnSummary, unconstrained: np.ndarray) -> np.ndarray:
    """Return the numbers to treat as categories too."""
    if not encoding.repeated_numbers:
        return unconstrained[:0]
    distinct = n_distinct(summary.ordered[unconstrained])
    n_known = summary.n_ordered[unconstrained]
    return unconstrained[(distinct > 2) & (distinct < _DISTINCT_SHARE * n_known)]


def _category_parts(
    encoding: Encoding, train: TrainingRows, repeated: np.ndarray
) -> Iterator[FittedPart]:
    """Encode each category directly if it has few enough levels, and otherwise by its target."""
    table, counts = train.table, categories.level_counts(train.table)
    sparse = encoding.categories == "sparse"
    style = "onehot" if encoding.non_negative else encoding.categories
    limits = {"onehot": encoding.max_onehot, "native": categories.MAX_NATIVE, "target": 2}
    limit = table.n_rows if sparse else limits[style]
    direct = {
        j: count
        for j, count in enumerate(counts)
        if encoding.non_negative or np.count_nonzero(count[1:]) <= limit
    }
    if direct and style == "native":
        yield train.fitted(categories.fit_codes(direct))
    elif direct:
        drop_if_binary = not encoding.non_negative
        yield train.fitted(categories.fit_onehot(direct, sparse, limit + 1, drop_if_binary))
    members = [*range(len(counts)), *(len(counts) + repeated).tolist()]
    singles = [(member,) for member in members if member not in direct]
    combined = padded([*singles, *choose_crosses(train, members, encoding.crosses)])
    if len(combined) and sparse:
        yield train.fitted(fit_crossed_onehot(table, combined, encoding.min_level_rows))
    elif len(combined) and not encoding.non_negative:
        yield fit_target_encoder(train, combined, encoding.min_level_rows)


def _hstack(blocks: list[Any], n_rows: int) -> Any:
    if not blocks:  # Learners need a column, and from a constant one they learn the class shares.
        return np.zeros((n_rows, 1), np.float32)
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.ascontiguousarray(blocks[0] if len(blocks) == 1 else np.hstack(blocks))
    from scipy.sparse import csr_array, hstack

    if len(blocks) == 1:
        return blocks[0]
    if n_rows != 1:
        return hstack(list(map(csr_array, blocks)), format="csr")
    # For one row, SciPy's checks of each block take longer than the model.
    data, indices, width = [], [], 0
    for block in blocks:
        is_dense = isinstance(block, np.ndarray)
        columns = block.nonzero()[1] if is_dense else block.indices
        data.append(block[0, columns] if is_dense else block.data)
        indices.append(columns + width)
        width += block.shape[1]
    values = np.concatenate(data)
    columns, ends = np.concatenate(indices, dtype=np.int32), np.array([0, len(values)], np.int32)
    return sparse_rows(read_only(values), read_only(columns), read_only(ends), width)
