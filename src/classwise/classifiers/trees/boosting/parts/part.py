"""A part of the rows: checking it, totalling it exactly, and coding it into shards."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import as_matrix, is_finite
from classwise.classifiers.trees.binning import check_categories
from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.codes import code_rows
from classwise.classifiers.trees.boosting.layout import HistogramLayout

_MAX_WEIGHT = float(np.finfo(np.float32).max)


class Part(NamedTuple):
    """Some consecutive rows of a fit. There may be none."""

    X: Any  # floats, dense or sparse, with NaN for a missing value
    y: np.ndarray  # the positions of their classes
    weight: np.ndarray | None = None
    held_out: np.ndarray | None = None  # whether a row is only monitored, for early stopping


@dataclass
class PartTotals:
    """What the grower needs to know of a part. None of it is rounded."""

    n_rows: int
    counts: np.ndarray  # for each class: its training rows that weigh anything
    weights: np.ndarray  # (2, classes) of `Fraction`: in training, in validation
    max_weight: np.ndarray  # for each class, in training
    has_missing: np.ndarray  # for each feature that may be split
    checksum: int = 0  # of the rows as they are stored


class CodedRows(NamedTuple):
    """The rows of one shard."""

    first_row: int  # in their part
    codes: np.ndarray  # (features, rows)
    y: np.ndarray
    weights: np.ndarray  # (2, rows): in training, in validation


@dataclass(frozen=True, kw_only=True)
class Coding:
    """How all parts are turned into shards."""

    bins: Bins
    features: np.ndarray
    layout: HistogramLayout
    blocks: np.ndarray
    n_classes: int
    n_output_groups: int
    shard_rows: int  # at most

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    def code(self, part: Part, min_shards: int) -> tuple[PartTotals, Iterator[CodedRows]]:
        """Return a part's totals, which are complete once its shards have all been taken."""
        y, weights = self._labels_and_weights(part)
        max_weight = np.zeros(self.n_classes, np.float32)
        np.maximum.at(max_weight, y, weights[0])
        totals = PartTotals(
            n_rows=len(y),
            counts=np.bincount(y[weights[0] > 0], minlength=self.n_classes),
            weights=np.array([_exact_sums(y, role, self.n_classes) for role in weights]),
            max_weight=max_weight,
            has_missing=np.zeros(len(self.features), bool),
            checksum=zlib.crc32(weights.data, zlib.crc32(y.data)),
        )
        n_shards = min(max(-(-len(y) // self.shard_rows), min_shards), len(y))
        bounds = np.arange(n_shards + 1) * len(y) // max(n_shards, 1)
        X = part.X.tocsr() if sparse.issparse(part.X) else part.X
        bins = self.bins.select(self.features)

        def shards() -> Iterator[CodedRows]:
            checksums = [0] * len(self.features)
            for start, stop in pairwise(bounds.tolist()):
                codes = code_rows(bins, self._checked(X[start:stop]), self.features)
                totals.has_missing |= codes.max(axis=1) == bins.counts
                checksums = list(map(zlib.crc32, codes, checksums))
                yield CodedRows(start, codes, y[start:stop], weights[:, start:stop])
            totals.checksum = zlib.crc32(np.array(checksums).data, totals.checksum)

        return totals, shards()

    def _labels_and_weights(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        y = np.ascontiguousarray(part.y, np.int32)
        weight = np.ones(len(y), np.float32) if part.weight is None else np.asarray(part.weight)
        held_out = (
            np.zeros(len(y), bool) if part.held_out is None else np.asarray(part.held_out, bool)
        )
        shapes = [part.X.shape, y.shape, weight.shape, held_out.shape]
        if shapes != [(len(y), len(self.bins.counts)), *[(len(y),)] * 3]:
            raise ValueError(
                f"A part's X, y, weight and held_out have the shapes {shapes}. They need the same "
                f"rows, and X needs {len(self.bins.counts)} columns."
            )
        if not ((y >= 0) & (y < self.n_classes)).all():
            raise ValueError(f"A part's y must hold positions from 0 to {self.n_classes - 1}.")
        if not ((weight >= 0) & (weight <= _MAX_WEIGHT)).all():
            raise ValueError(f"sample_weight must hold numbers from 0 to {_MAX_WEIGHT:.2g}.")
        return y, weight.astype(np.float32) * np.array([~held_out, held_out])

    def _checked(self, X: Any) -> np.ndarray:
        X = X.toarray() if sparse.issparse(X) else X
        X = as_matrix(X if X.dtype == np.float32 else np.asarray(X, np.float64), by_columns=True)
        if not is_finite(X, True, None):
            raise ValueError("Input X contains infinity. Use NaN for a missing value.")
        check_categories(X, self.bins.categorical)
        return X


def _exact_sums(y: np.ndarray, weight: np.ndarray, n_classes: int) -> np.ndarray:
    """Add up each class's float32 weights with no rounding, those of one exponent at a time."""
    exponents = (weight.view(np.uint32) >> 23) & 0xFF
    totals = np.full(n_classes, Fraction(0))
    for exponent in np.flatnonzero(np.bincount(exponents)):
        chosen = exponents == exponent
        # A float64 has 29 bits to spare, which is more rows than a part can hold.
        totals += [Fraction(x) for x in np.bincount(y[chosen], weight[chosen], n_classes).tolist()]
    return totals
